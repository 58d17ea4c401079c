"""The run directory: its file layout, locking and atomic updates."""

import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from tacverse_baselines.runs.records import EpochRecord, Evaluation, RunRecord, RunResult, TrainingHistory
from tacverse_data.errors import require
from tacverse_data.utils.filesystem import (
    TEMPORARY_PREFIX,
    is_empty_directory,
    lock_directory,
    replace_durably,
)
from tacverse_data.utils.validation import check_type

RUN_RECORD_FILENAME = "run.json"
# The files that tacverse adds to a transformers model directory.
MODEL_RECORD_FILENAME = "tacverse.json"
FINGERPRINTS_FILENAME = "trained_on.npy"
SENSOR_STATISTICS_FILENAME = "reference.safetensors"
# The only model files that are downloaded, hashed and uploaded. None contains a pickle or code.
MODEL_FILE_PATTERNS = [
    "config.json",
    "preprocessor_config.json",
    "model.safetensors",
    "model-*-of-*.safetensors",
    "model.safetensors.index.json",
    MODEL_RECORD_FILENAME,
    FINGERPRINTS_FILENAME,
    SENSOR_STATISTICS_FILENAME,
]
_RECORDED_LIBRARIES = ("tacverse", "accelerate", "datasets", "numpy", "pillow", "torch", "transformers")


@dataclass(frozen=True, init=False)
class Run:
    """A run directory, finished or not. The properties read its files on every access.

    A property raises `TacverseError` if its file is corrupt or has a newer format version.

    Attributes:
        folder: The path of the run directory.
    """

    folder: Path

    def __init__(self, folder: str | Path) -> None:
        """Refer to the run directory `folder`, which need not exist yet."""
        check_type("folder", folder, str | Path)
        object.__setattr__(self, "folder", Path(folder))

    @property
    def exists(self) -> bool:
        """Whether the directory contains a run."""
        return (self.folder / RUN_RECORD_FILENAME).is_file()

    @property
    def finished(self) -> bool:
        """Whether training and evaluation are complete."""
        return (self.folder / "result.json").is_file()

    @property
    def record(self) -> RunRecord:
        """The run's id, settings and data digests."""
        require(self.exists, f"{self.folder} has no {RUN_RECORD_FILENAME}. Pass a run directory.")
        return RunRecord.read(self.folder / RUN_RECORD_FILENAME)

    @property
    def result(self) -> RunResult:
        """The best epoch, device and library versions of a finished run."""
        require(self.finished, f"The run in {self.folder} has not finished. Repeat its command to resume it.")
        return RunResult.read(self.folder / "result.json")

    @property
    def history(self) -> list[EpochRecord]:
        """The statistics of each completed epoch."""
        path = self.folder / "history.json"
        return TrainingHistory.read(path).epochs if path.is_file() else []

    @property
    def evaluations(self) -> list[Evaluation]:
        """The test scores on each evaluated config."""
        return [Evaluation.read(path) for path in sorted((self.folder / "evaluations").glob("[!.]*.json"))]

    @property
    def model_directory(self) -> Path:
        """The transformers model directory."""
        return self.folder / "model"

    @property
    def checkpoint_path(self) -> Path:
        """The training state after the last epoch. It is deleted when the run finishes."""
        return self.folder / "checkpoint.safetensors"

    @property
    def logs_directory(self) -> Path:
        """The output of experiment trackers."""
        return self.folder / "logs"

    @property
    def reconstructions_path(self) -> Path:
        """The example reconstructions of a pretraining run."""
        return self.folder / "reconstructions.npz"

    def get_evaluation_path(self, config: str, digest: str, suffix: str = ".json") -> Path:
        """Return the path of the scores (.json), predictions (.csv) or arrays (.npz) for these data."""
        return self.folder / "evaluations" / f"{config}-{digest[:8]}{suffix}"

    def check_model_saved(self) -> None:
        """Raise `TacverseError` unless the run is finished and has a model."""
        require(self.record.kind != "scored", f"{self.folder} contains scored predictions, but no model.")
        _ = self.result

    def check_compatible(self, expected: RunRecord) -> None:
        """Raise `TacverseError` if the directory contains unrelated files or a run other than `expected`."""
        if not is_empty_directory(self.folder):
            require(
                self.exists, f"{self.folder} contains other files. Set --output to a new or empty directory."
            )
            actual = self.record
            require(
                actual.id == expected.id,
                f"{self.folder} contains a different run ({_describe_differences(actual, expected)}). "
                "Choose another --output, or delete that directory.",
            )

    @contextmanager
    def lock(self, record: RunRecord, *, wait: bool = True) -> Iterator[None]:
        """Lock the directory for `record`. With `wait=False`, raise `filelock.Timeout` if it is locked."""
        self.check_compatible(record)
        with lock_directory(self.folder, wait=wait):
            self.check_compatible(record)
            yield

    def save_record(self, record: RunRecord) -> None:
        """Write `run.json`."""
        record.write(self.folder / RUN_RECORD_FILENAME)

    def save_history(self, epochs: list[EpochRecord]) -> None:
        """Write `history.json`."""
        TrainingHistory(epochs=epochs).write(self.folder / "history.json")

    @contextmanager
    def stage_model(self) -> Iterator[Path]:
        """Yield a temporary directory, whose files are moved to `model_directory` on success."""
        staging_directory = self.folder / f"{TEMPORARY_PREFIX}model"
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir()
        try:
            yield staging_directory
            self.model_directory.mkdir(exist_ok=True)
            # config.json moves last, because it makes the directory loadable.
            for path in sorted(staging_directory.iterdir(), key=lambda path: path.name == "config.json"):
                shutil.copymode(staging_directory / "config.json", path)  # safetensors writes mode 0600
                replace_durably(path, self.model_directory / path.name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)

    def save_result(self, result: RunResult) -> None:
        """Write `result.json`, which marks the run as finished, and delete the checkpoint."""
        result.write(self.folder / "result.json")
        self.delete_checkpoint()

    def delete_checkpoint(self) -> None:
        """Delete the checkpoint if it exists."""
        self.checkpoint_path.unlink(missing_ok=True)

    def delete_unfinished(self) -> None:
        """Delete the files of a run that cannot be resumed, so that the directory can be reused."""
        shutil.rmtree(self.logs_directory, ignore_errors=True)
        for path in (self.checkpoint_path, self.folder / "history.json", self.folder / RUN_RECORD_FILENAME):
            path.unlink(missing_ok=True)


def list_model_files(model_directory: Path) -> list[Path]:
    """Return the files in `model_directory` that match `MODEL_FILE_PATTERNS`, sorted."""
    return sorted(path for pattern in MODEL_FILE_PATTERNS for path in model_directory.glob(pattern))


def get_library_versions() -> dict[str, str]:
    """Return the versions of Python and of the installed libraries that affect results."""
    versions = {name: package.version for name in _RECORDED_LIBRARIES for package in distributions(name=name)}
    return {"python": platform.python_version()} | versions


def _describe_differences(actual: RunRecord, expected: RunRecord) -> str:
    differences = [
        f"its {name} is {actual.spec[name]}, not {value}"
        for name, value in expected.spec.items()
        if actual.spec.get(name, value) != value
    ]
    if actual.data != expected.data:
        differences.append("it read different data")
    return "; ".join(differences) or f"it is {actual.name}"
