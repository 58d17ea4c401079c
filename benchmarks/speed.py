"""Compare the speed of tacverse with other implementations. Each runs in a new process, with empty caches."""

import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import tyro

from benchmarks.inputs import CONFIG, create_add_arguments, list_source_frames, write_recording
from benchmarks.timing import TACVERSE_MODULE, Measurement, measure_python_process
from tacverse_data import Store
from tacverse_data.constants import SENSORS
from tacverse_data.schema import SPLITS

Workload = Literal["training", "mae", "evaluation", "prediction", "frame", "filter", "matrix"]

# The keys of `implementations.create_timers`. Ratios are relative to the first of each workload.
IMPLEMENTATION_NAMES = {
    "training": [
        "tacverse_training",
        "reference_training",
        "transformers_training",
        "tacverse_input",
        "matmul_training",
    ],
    "mae": ["tacverse_mae", "reference_mae", "matmul_mae"],
    "evaluation": ["tacverse_evaluation", "reference_evaluation"],
    "prediction": ["tacverse_prediction", "reference_prediction"],
    "frame": ["tacverse_frame", "pipeline_frame"],
}
REFERENCE_MATRIX_SCRIPT = """
import sys, time
from benchmarks.reference import Store, Train, train_and_evaluate

store, model, image_size, epochs, run_count = sys.argv[1:]
start_time = time.perf_counter()
settings = {"model": model, "image_size": int(image_size), "epochs": int(epochs)}
for config in list(Store.open(store).configs)[: int(run_count)]:
    train_and_evaluate(Train(store=store, config=(config,), **settings))
print((time.perf_counter() - start_time) * 49 / int(run_count))
"""


@dataclass(frozen=True)
class SpeedSettings:
    """Time tacverse and other implementations. A ratio is a median time, divided by that of the first row."""

    folder: Path | None = None
    """A directory of input frames, whose names sort in recording order. Default: simulated frames."""
    only: tuple[Workload, ...] = get_args(Workload)
    """The workloads to time."""
    model: Literal["vit-imagenet", "vit-random"] = "vit-imagenet"
    """The backbone. Both have the same cost, and `vit-random` needs no download."""
    rounds: int = 2
    """The number of measurements per implementation. The implementations alternate."""
    frames: int = 256
    """The number of training frames. There are a third as many test frames."""
    filter_frames: int = 1500
    """The number of frames for the SSIM filter, at each resolution."""
    matrix_presses: int = 20
    """The simulated presses per class and sensor in the transfer matrix."""
    matrix_size: int = 128
    """The image size of the transfer matrix."""
    matrix_epochs: int = 8
    """The epochs per run of the transfer matrix."""
    matrix_timed: Literal[1, 2, 3, 4, 5, 6, 7] = 2
    """The number of reference runs to time. All 49 have the same size, so their mean is multiplied by 49."""


@dataclass
class BenchmarkSuite:
    settings: SpeedSettings
    working_directory: Path
    source_paths: list[Path]

    def run_workload(self, workload: Workload) -> None:
        if workload == "filter":
            self._compare_filters((640, 480))
            self._compare_filters((1280, 720))
        elif workload == "matrix":
            self._compare_matrices()
        else:
            self._compare_model_workload(workload)

    def _compare_implementations(
        self, title: str, implementations: dict[str, Callable[[], Measurement]]
    ) -> None:
        """Measure the implementations in alternation, and print a row for each."""
        rounds = [
            {name: measure() for name, measure in implementations.items()}
            for _ in range(self.settings.rounds)
        ]
        durations = {name: [results[name].seconds for results in rounds] for name in implementations}
        print(title)
        for name, values in durations.items():
            ratio = statistics.median(values) / statistics.median(next(iter(durations.values())))
            gigabytes = max(results[name].peak_gigabytes for results in rounds)
            seconds = " ".join(f"{value:.4g}" for value in values)
            print(f"  {name:<21} {ratio:7.3f}×  {gigabytes:5.2f} GB  seconds: {seconds}", flush=True)

    def _compare_filters(self, frame_size: tuple[int, int]) -> None:
        """Time complete commands, including start-up. The tacverse commands also write the store."""
        directory = write_recording(
            self.source_paths, self.settings.filter_frames, frame_size, self._create_directory()
        )
        kept_filenames: set[tuple[str, ...]] = set()

        def measure_tacverse(*arguments: object) -> Measurement:
            store_directory = self._create_directory()
            measurement = self._measure_process(*TACVERSE_MODULE, *arguments, "--store", store_directory)
            store = Store.open(store_directory)
            columns = [store.read_columns(CONFIG, split, ["sample_id"])["sample_id"] for split in SPLITS]
            kept_filenames.add(tuple(Path(sample_id).name for column in columns for sample_id in column))
            return measurement

        def measure_reference() -> Measurement:
            measurement = self._measure_process("-m", "benchmarks.reference_filter", directory)
            kept_filenames.add(tuple(measurement.stdout.split()))
            return measurement

        implementations: dict[str, Callable[[], Measurement]] = {
            "add": partial(measure_tacverse, *create_add_arguments(directory)),
            "prepare": partial(measure_tacverse, "prepare", directory.parent),
            "scikit-image": measure_reference,
        }
        self._compare_implementations(f"filter, {frame_size[0]}×{frame_size[1]}", implementations)
        assert len(kept_filenames) == 1, (
            "The implementations kept different frames, so the ratios are invalid."
        )

    def _compare_matrices(self) -> None:
        """Time the complete `benchmark` command, and the reference implementation without its start-up."""
        settings, store = self.settings, self._create_directory()
        model, image_size, epochs = settings.model, settings.matrix_size, settings.matrix_epochs
        simulator_flags = ("--simulated", "--presses", settings.matrix_presses, "--resolution", 240)
        configs = [f"shape-{sensor}" for sensor in SENSORS]
        self._measure_process(
            *TACVERSE_MODULE, "prepare", *simulator_flags, "--store", store, "--configs", *configs
        )

        def measure_tacverse() -> Measurement:
            return self._measure_process(
                *(*TACVERSE_MODULE, "benchmark", "--study", "shape", "--store", store, "--model", model),
                *("--image-size", image_size, "--epochs", epochs, "--output", self._create_directory()),
            )

        arguments = ("-c", REFERENCE_MATRIX_SCRIPT, store, model, image_size, epochs, settings.matrix_timed)
        measure_reference = partial(self._measure_process, *arguments, reports_seconds=True)
        self._compare_implementations(
            "matrix", {"tacverse": measure_tacverse, "49 reference runs": measure_reference}
        )

    def _compare_model_workload(self, workload: Workload) -> None:
        """Time the workload's `IMPLEMENTATION_NAMES`. All workloads share one store and one trained run."""
        if not (store := self.working_directory / "store").exists():
            frame_count = round(self.settings.frames / 0.6)  # the training split is 60 % of the recording
            directory = write_recording(self.source_paths, frame_count, (640, 480), self.working_directory)
            self._measure_process(
                *TACVERSE_MODULE, *create_add_arguments(directory), "--no-dedup", "--store", store
            )
        arguments = ("-m", "benchmarks.implementations", self.working_directory, self.settings.model)
        measure = partial(self._measure_process, *arguments, reports_seconds=True)
        if workload not in ("training", "mae") and not (self.working_directory / "run").exists():
            measure("run_creation")
        self._compare_implementations(
            workload, {name: partial(measure, name) for name in IMPLEMENTATION_NAMES[workload]}
        )

    def _create_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.working_directory))

    def _measure_process(self, *arguments: object, reports_seconds: bool = False) -> Measurement:
        """With `reports_seconds`, the process times itself, and prints the seconds on its last line."""
        with tempfile.TemporaryDirectory(dir=self.working_directory) as cache_directory:
            result = measure_python_process(*arguments, cache_directory=Path(cache_directory))
        return replace(result, seconds=float(result.stdout.splitlines()[-1])) if reports_seconds else result


if __name__ == "__main__":
    settings = tyro.cli(SpeedSettings)
    with tempfile.TemporaryDirectory() as temporary_directory:
        source_paths = list_source_frames(settings.folder, Path(temporary_directory))
        suite = BenchmarkSuite(settings, Path(temporary_directory), source_paths)
        for workload in settings.only:
            suite.run_workload(workload)
