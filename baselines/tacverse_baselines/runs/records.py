"""The JSON files of a run directory. Every field name is a stored key."""

from dataclasses import fields
from functools import cached_property
from typing import Any, Literal

from tacverse_baselines.config import AdaptationConfig, OptimizationConfig, PretrainingConfig, TrainingConfig
from tacverse_baselines.metrics import Interval
from tacverse_baselines.tasks import AnyTask, ClassificationTask
from tacverse_data.schema import Origin, get_sensor_name
from tacverse_data.utils.serialization import FrozenModel, VersionedDocument

RunKind = Literal["train", "pretrain", "adapt", "scored"]
_CONFIG_CLASSES = {"pretrain": PretrainingConfig, "adapt": AdaptationConfig}


class ExposureCounts(FrozenModel):
    """The number of rows that a model and its ancestors were trained or selected on.

    Attributes:
        unlabelled: Images read without their labels.
        train_labels: Labelled rows of training splits.
        validation_labels: Labelled rows of validation splits.
    """

    unlabelled: int = 0
    train_labels: int = 0
    validation_labels: int = 0

    def __add__(self, other: ExposureCounts) -> ExposureCounts:
        """Add the counts field by field."""
        return ExposureCounts(**{name: count + getattr(other, name) for name, count in self})

    def __str__(self) -> str:
        """List the nonzero counts."""
        counts = {
            "training labels": self.train_labels,
            "validation labels": self.validation_labels,
            "unlabelled images": self.unlabelled,
        }
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "nothing"


class RunRecord(VersionedDocument):
    """The contents of `run.json`, and of `tacverse.json` in the model directory. It contains no paths.

    Attributes:
        id: The run id: a SHA-256 of the kind, settings, data and initial weights.
        name: The default name of the run directory.
        kind: The command that created the run. `scored` is a run of `tacverse score`.
        backbone: The preset, Hub id or directory name of the backbone.
        spec: The settings as stored. `settings` is their typed form.
        data: The digest of each config that the run read.
        parent: The id of the run whose model initialized this one.
        weights: The digest of the initial weights, if they are pretrained and have no parent run.
        sources: The configs of the supervised training that the model originates from.
        outputs: The task: the classes or targets that the model predicts.
        simulated: Whether the model or an ancestor was trained on simulated data.
        seen: The rows of each config that the model and its ancestors read.
    """

    description = "run"
    id: str
    name: str
    kind: RunKind
    backbone: str
    spec: dict[str, Any]
    data: dict[str, str]
    parent: str | None = None
    weights: str | None = None
    sources: tuple[str, ...]
    outputs: AnyTask = ClassificationTask()
    simulated: bool
    seen: dict[str, ExposureCounts] = {}

    @cached_property
    def settings(self) -> OptimizationConfig:
        """The typed settings. A field that `spec` omits has its default."""
        config_class = _CONFIG_CLASSES.get(self.kind, TrainingConfig)
        names = self.spec.keys() & {field.name for field in fields(config_class)}
        return config_class(**{name: self.spec[name] for name in names})  # type: ignore[no-any-return]

    @property
    def seed(self) -> int | None:
        """The training seed, or None for scored predictions."""
        return None if self.kind == "scored" else self.settings.seed

    def get_sensor_exposure(self, config: str) -> ExposureCounts | None:
        """Sum `seen` over all configs of `config`'s sensor. It is unknown (None) for scored predictions."""
        sensor = get_sensor_name(config)
        counts = (counts for name, counts in self.seen.items() if get_sensor_name(name) == sensor)
        return None if self.kind == "scored" else sum(counts, ExposureCounts())


class EpochRecord(FrozenModel):
    """The statistics of one training epoch.

    Attributes:
        epoch: The epoch number, starting at 1.
        loss: The mean training loss.
        lr: The learning rate of the last step.
        steps: The number of optimizer steps.
        frames: The number of frames, summed over all processes.
        seconds: The training time, without validation.
        validation: The validation metrics. Empty if the run reads no validation split.
    """

    epoch: int
    loss: float
    lr: float
    steps: int
    frames: int
    seconds: float
    validation: dict[str, float] = {}


class TrainingHistory(VersionedDocument):
    """The contents of `history.json`."""

    description = "run history"
    epochs: list[EpochRecord]


class RunResult(VersionedDocument):
    """The contents of `result.json`, which is written last and marks the run as finished.

    Attributes:
        best_epoch: The epoch whose weights were saved, or None if no training step ran.
        chosen: The hyperparameters that the adaptation method selected.
        device: The device type.
        processes: The world size.
        precision: The training precision: fp32, bf16 or fp16.
        versions: The versions of Python and the main libraries.
    """

    description = "run result"
    best_epoch: int | None = None
    chosen: dict[str, Any] = {}
    device: str = ""
    processes: int = 1
    precision: str = ""
    versions: dict[str, str]


class Scores(FrozenModel):
    """Test metrics with confidence intervals.

    Attributes:
        metrics: The value of each metric.
        intervals: Each metric's 95 % bootstrap interval, or None if the split has only one trial.
    """

    metrics: dict[str, float]
    intervals: dict[str, Interval]


class Evaluation(VersionedDocument, Scores):
    """The scores of one model on the test split of one config.

    Attributes:
        run: The run's name.
        target: The evaluated config.
        sources: The configs that the model was trained on.
        n: The number of test rows.
        per_axis: The scores of each regression target. Empty for classification.
        resampled: The bootstrap's unit: trials or, if they are unknown, contiguous blocks of rows.
        groups: The number of those units.
        seen: The rows of the target sensor that the model read, or None if unknown.
        outputs: The model's task, extended by classes that only `target` has.
        digest: The digest of the target config's data.
        origin: The origin of the target config's data.
        simulated: Whether the model or the test data are simulated.
    """

    description = "evaluation"
    run: str
    target: str
    sources: tuple[str, ...]
    n: int
    per_axis: dict[str, Scores]
    resampled: Literal["trials", "blocks"]
    groups: int
    seen: ExposureCounts | None
    outputs: AnyTask
    digest: str
    origin: Origin
    simulated: bool
