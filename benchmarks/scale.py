"""Measure each command's time and peak memory, without memory-mapped files, on stores of increasing size."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tyro
from PIL import Image

from benchmarks.inputs import CONFIG, create_add_arguments, write_force_table
from benchmarks.timing import TACVERSE_MODULE, measure_python_process
from tacverse_data.utils.text import format_text_table

TRAINING_FLAGS = ("--model", "resnet-mini", "--image-size", 32, "--epochs", 1)
LOAD_DATASET_SCRIPT = "import datasets, sys; datasets.load_dataset(*sys.argv[1:])"


def write_noise_recording(directory: Path, frame_count: int) -> None:
    directory.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for index in range(frame_count):
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(directory / f"{index}.jpg")
    rows = ([f"{index}.jpg", *rng.normal(size=3).round(3)] for index in range(frame_count))
    write_force_table(directory, rows)


def iter_commands(root: Path, frame_count: int) -> Iterator[tuple[str, Sequence[object]]]:
    """Yield each command's name and Python arguments. A command must run before the next one is requested."""
    recording, store, runs_directory = root / "Force_Regression" / "Timed", root / "store", root / "runs"
    write_noise_recording(recording, frame_count)
    store_flag, config_flag = ("--store", store), ("--config", CONFIG)
    benchmark = ("benchmark", *store_flag, "--task", "force", *TRAINING_FLAGS, "--output", runs_directory)
    yield from {
        "prepare": (*TACVERSE_MODULE, "prepare", recording.parent, "--store", root / "prepared"),
        "add": (*TACVERSE_MODULE, *create_add_arguments(recording), *store_flag),
        "info": (*TACVERSE_MODULE, "info", *store_flag),
        "audit": (*TACVERSE_MODULE, "audit", *store_flag),
        "load_dataset": ("-c", LOAD_DATASET_SCRIPT, store, CONFIG),
        "benchmark, one epoch": (*TACVERSE_MODULE, *benchmark),
        "benchmark, nothing to do": (*TACVERSE_MODULE, *benchmark),
    }.items()
    (run,) = runs_directory.glob("force-*")
    adapt_flags = (*config_flag, "--percent", 100 * 60 / (0.6 * frame_count), "--output", root / "adapted")
    yield from {
        "score": (*TACVERSE_MODULE, "score", *run.glob("evaluations/*.csv"), *store_flag, *config_flag),
        "adapt, 60 labels": (*TACVERSE_MODULE, "adapt", run, *store_flag, *adapt_flags),
        "report": (*TACVERSE_MODULE, "report", runs_directory),
    }.items()


def main(counts: tuple[int, ...] = (1_000, 10_000, 100_000)) -> None:
    """Measure each command on stores of 32 px frames.

    Args:
        counts: The number of frames in each store.
    """
    cells = defaultdict(list)
    for frame_count in counts:
        with tempfile.TemporaryDirectory() as root:
            for name, arguments in iter_commands(Path(root), frame_count):
                result = measure_python_process(*arguments, cache_directory=Path(root, "cache"))
                cells[name].append(f"{result.seconds:.1f} s, {1000 * result.peak_anonymous_gigabytes:.0f} MB")
    header = ["frames", *(f"{frame_count:,}" for frame_count in counts)]
    print(format_text_table(header, [[name, *row] for name, row in cells.items()]))


if __name__ == "__main__":
    tyro.cli(main)
