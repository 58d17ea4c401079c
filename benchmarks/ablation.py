"""Measure each optimization in `tacverse_baselines.performance` by disabling it."""

import logging
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import tyro

import tacverse_data
from benchmarks.inputs import CONFIG, list_source_frames, write_recording
from tacverse_baselines import Adapt, Predictor, Pretrain, Train, adapt, pretrain, train
from tacverse_baselines.config import Precision

# For each optimization: the attribute that disables it, its replacement, and the workloads that it affects.
ABLATIONS: dict[str, tuple[str, Any, list[str]]] = {
    "thread-pool": ("performance.thread_pool._MAX_WORKER_COUNT", 1, ["training", "contended_training"]),
    "micro-batches": ("performance.micro_batches._CPU_PIXELS_PER_THREAD", 2**40, ["training"]),
    "class-token": ("performance.encoder.prune_last_layer", lambda _: None, ["adaptation"]),
    "background-writer": (
        "performance.background.BackgroundWriter.start",
        lambda _, write: write(),
        ["short_epochs"],
    ),
    "cast-weights": ("inference.predictor.cast_matrix_weights", lambda *_: None, ["single_frame"]),
    "eager-attention": (
        "performance.encoder.select_attention_implementation",
        lambda *_: "sdpa",
        ["training"],
    ),
    "compilation": ("training.trainer.should_compile", lambda *_: False, ["training", "mae"]),
}


@dataclass(frozen=True)
class AblationSettings:
    """Time workloads of ViT-S/16 with and without each optimization, alternately."""

    folder: Path | None = None
    """A directory of frames. Default: simulated frames."""
    only: tuple[str, ...] = ("thread-pool", "micro-batches", "class-token", "background-writer")
    """The optimizations. `cast-weights` and `eager-attention` need bf16, and `compilation` needs CUDA."""
    frames: int = 64
    """The number of training frames."""
    image_size: int = 224
    """The image size in pixels."""
    epochs: int = 1
    """The number of training epochs. The last one is timed."""
    precision: Precision = "auto"
    """The precision of every workload."""
    rounds: int = 5
    """The number of timed pairs."""


class Workloads:
    """Each `time_*` method returns seconds. `output` is an empty directory."""

    def __init__(self, settings: AblationSettings, directory: Path) -> None:
        source_paths = list_source_frames(settings.folder, directory)
        self.frames = write_recording(source_paths, round(settings.frames / 0.6), (640, 480), directory)
        self.store = str(directory / "store")
        tacverse_data.prepare(self.frames.parent, store=self.store, dedup=False)
        self.options: dict[str, Any] = {"store": self.store, "precision": settings.precision}
        self.options |= {"image_size": settings.image_size, "epochs": settings.epochs}
        self.training = Train(config=(CONFIG,), model="vit-random", **self.options)
        self.model = str(train(replace(self.training, output=str(directory / "run"))).model_directory)

    def time_training(self, output: str) -> float:
        return train(replace(self.training, output=output)).history[-1].seconds

    def time_contended_training(self, output: str) -> float:
        """Time training while another process keeps one core busy."""
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
            try:
                return self.time_training(output)
            finally:
                process.kill()

    def time_mae(self, output: str) -> float:
        return pretrain(Pretrain(output=output, **self.options)).history[-1].seconds

    def time_adaptation(self, output: str) -> float:
        arguments = Adapt(run=self.model, config=CONFIG, percent=100, output=output, **self.options)
        return measure_seconds(lambda: adapt(arguments))

    def time_short_epochs(self, output: str) -> float:
        """Time a whole run whose epochs take about as long as a checkpoint, as they do on a GPU."""
        return measure_seconds(lambda: train(replace(self.training, image_size=32, epochs=10, output=output)))

    def time_single_frame(self, output: str) -> float:
        predictor, path = Predictor(self.model, precision=self.training.precision), min(self.frames.iterdir())
        return statistics.median(measure_seconds(lambda: predictor.predict(path)) for _ in range(30))


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def print_ablation(workloads: Workloads, name: str, workload: str, rounds: int) -> None:
    """Print the median and range of the per-round speed-up."""
    target, replacement, _ = ABLATIONS[name]
    seconds: dict[bool, list[float]] = {True: [], False: []}
    for round_index in range(rounds):
        for is_enabled in (True, False) if round_index % 2 else (False, True):
            ablation = nullcontext() if is_enabled else patch(f"tacverse_baselines.{target}", replacement)
            with ablation, TemporaryDirectory() as output:
                seconds[is_enabled].append(getattr(workloads, f"time_{workload}")(output))
    ratios = [disabled / enabled for enabled, disabled in zip(seconds[True], seconds[False], strict=True)]
    print(
        f"{name}, {workload}: {statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f}); "
        f"{statistics.median(seconds[True]):.4g} s against {statistics.median(seconds[False]):.4g} s",
        flush=True,
    )


if __name__ == "__main__":
    ablation_settings = tyro.cli(AblationSettings)
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as working_directory:
        suite = Workloads(ablation_settings, Path(working_directory))
        for optimization in ablation_settings.only:
            for workload_name in ABLATIONS[optimization][2]:
                print_ablation(suite, optimization, workload_name, ablation_settings.rounds)
