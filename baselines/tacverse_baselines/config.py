"""Typed settings. The same dataclasses define the command-line flags and the Python API's arguments."""

import os
from dataclasses import dataclass, fields
from typing import Any, Literal, get_type_hints

from tacverse_data.constants import DEFAULT_STORE, FEWSHOT_PERCENTS
from tacverse_data.errors import InvalidArgumentError, require
from tacverse_data.utils.validation import check_range, check_type

Augmentation = Literal["none", "crop", "flip", "sensor"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
LabelColumn = Literal["label", "pattern", "joint"]
MethodName = Literal["auto", "finetune"]
EncoderName = Literal["vit-random", "vit-mini"]
StudyName = Literal["shape", "grating", "force", "fewshot", "representation", "loso", "transfer"]

DEFAULT_CONFIG = "force-GelSightNoMarker"
DEFAULT_MODEL = "vit-imagenet"
DEFAULT_IMAGE_SIZE = 224
DEFAULT_RUNS_DIRECTORY = "runs"
MAE_BACKBONE = "vit-mae"
PRESET_REPOSITORIES = {
    "vit-imagenet": "timm/vit_small_patch16_224.augreg_in21k_ft_in1k",
    "resnet18": "microsoft/resnet-18",
}
# The inclusive minimum and maximum of each numeric field, in whichever config class has it.
_FIELD_RANGES: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(["epochs", "batch_size", "patience", "shots", "mae_epochs", "mae_batch_size"], (1,)),
    **dict.fromkeys(["lr", "clip", "mae_lr"], (1e-12,)),
    **dict.fromkeys(["weight_decay", "warmup_epochs"], (0,)),
    "beta2": (0, 0.999999),
    "final_lr_share": (0, 1),
    "image_size": (16, 1024),
    "seed": (0, 2**32 - 1),
    "mask_ratio": (0.05, 0.95),
    "percent": (0, 100),
}


@dataclass(frozen=True, kw_only=True)
class OptimizationConfig:
    """Settings that supervised training and pretraining share. The defaults are the paper's."""

    epochs: int = 30
    """The maximum number of epochs."""
    batch_size: int = 128
    """The global batch size: frames per optimizer step, summed over all processes."""
    lr: float = 1e-4
    """AdamW's peak learning rate."""
    weight_decay: float = 1e-4
    """AdamW's weight decay. Biases and normalization parameters are exempt."""
    beta2: float = 0.999
    """AdamW's second beta. The first is 0.9."""
    warmup_epochs: float = 1.0
    """Epochs of linear warm-up before the cosine decay."""
    final_lr_share: float = 0.01
    """The final learning rate, as a fraction of the peak rate."""
    clip: float = 1.0
    """The maximum gradient norm."""
    image_size: int | None = None
    """The side length in pixels that frames are resized to. Default: the parent run's, or 224."""
    augment: tuple[Augmentation, ...] | None = None
    """Default: `crop flip` for classification, `flip` for gratings and `crop` for regression. `sensor`
    randomizes colors, lighting and markers, to improve transfer to other sensors."""
    seed: int = 42
    """The seed of weight initialization, shuffling, augmentation and few-shot subsets."""
    precision: Precision = "auto"
    """`auto` is bf16 where the hardware supports it natively, fp16 on older GPUs, and otherwise fp32."""

    def __post_init__(self) -> None:
        """Normalize every field, and check its type and range."""
        for name, annotation in get_type_hints(type(self)).items():
            value = _normalize_value(getattr(self, name), annotation)
            object.__setattr__(self, name, value)
            check_type(name, os.fspath(value) if isinstance(value, os.PathLike) else value, annotation)
            if name in _FIELD_RANGES:
                check_range(name, value, *_FIELD_RANGES[name])
        require(
            not self.augment or "none" not in self.augment or len(self.augment) == 1,
            f"augment={self.augment} combines `none` with other augmentations. Pass --augment none alone.",
            InvalidArgumentError,
        )

    @property
    def resolved_image_size(self) -> int:
        """`image_size`, or the paper's 224 if it is None."""
        return self.image_size or DEFAULT_IMAGE_SIZE


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(OptimizationConfig):
    """Settings of supervised training."""

    patience: int = 10
    """Stop early after this many epochs without a better validation score."""
    label: LabelColumn | None = None
    """The class column. Default: `label`, or the adapted run's. Only gratings have the other two."""
    freeze: bool = False
    """Freeze the encoder, and train only the head."""
    no_class_weights: bool = False
    """Do not weight the loss by inverse class frequency."""


@dataclass(frozen=True, kw_only=True)
class PretrainingConfig(OptimizationConfig):
    """Settings of masked autoencoder (MAE) pretraining."""

    epochs: int = 200
    """The number of epochs."""
    batch_size: int = 256
    """The global batch size: frames per optimizer step, summed over all processes."""
    lr: float = 1.5e-4
    """AdamW's peak learning rate."""
    weight_decay: float = 0.05
    """AdamW's weight decay. Biases and normalization parameters are exempt."""
    beta2: float = 0.95
    """AdamW's second beta. The first is 0.9."""
    augment: tuple[Augmentation, ...] | None = None
    """Default: `crop flip`, with crops of 20 to 100 % of the frame's area."""
    mask_ratio: float = 0.5
    """The fraction of patches to mask. The authors' code uses 0.75."""
    normalise_patches: bool = False
    """Predict per-patch normalized pixels, as the authors' code does."""


@dataclass(frozen=True, kw_only=True)
class AdaptationConfig(TrainingConfig):
    """Settings of adaptation to a target sensor."""

    method: MethodName = "auto"
    """`auto` reads no validation labels, and selects its own hyperparameters. `finetune` is the paper's
    protocol: it uses the training flags, and selects the best epoch on the full validation split."""
    percent: float | None = None
    """The percentage of the target's training labels to use. 0 reads training images only."""
    shots: int | None = None
    """The number of labelled rows per class, instead of --percent."""
    unlabelled: str | None = None
    """Another config of the target sensor, of any task, whose training frames are read without labels."""

    def __post_init__(self) -> None:
        """Check the fields that depend on each other."""
        super().__post_init__()
        require(
            (self.percent is None) != (self.shots is None),
            f"percent={self.percent}, shots={self.shots}: pass either --percent or --shots.",
            InvalidArgumentError,
        )
        require(
            self.method != "finetune" or not self.unlabelled,
            "method='finetune' reads labelled frames only. Remove --unlabelled or --method.",
            InvalidArgumentError,
        )
        require(
            self.method != "finetune" or self.percent != 0,
            "method='finetune' needs labels, but percent=0. Increase --percent, or remove --method.",
            InvalidArgumentError,
        )


@dataclass(frozen=True, kw_only=True)
class RunIOConfig:
    """The inputs and outputs of a run. These fields do not affect the run id."""

    store: str = DEFAULT_STORE
    """The store's directory or Hub id."""
    output: str | None = None
    """The run directory. Default: runs/<name>-<id>."""
    log_with: tuple[str, ...] = ()
    """Accelerate trackers that log each epoch, such as tensorboard or wandb."""
    push_to_hub: str | None = None
    """A Hub repository to upload the finished model to."""
    public: bool = False
    """Make that repository public, if it is new."""


@dataclass(frozen=True, kw_only=True)
class Train(RunIOConfig, TrainingConfig):
    """Train a supervised model, and evaluate it on the test splits of its configs."""

    config: tuple[str, ...] = (DEFAULT_CONFIG,)
    """The config to train on. Several configs train one model jointly."""
    model: str = DEFAULT_MODEL
    """vit-imagenet, vit-random, resnet18, vit-mini, resnet-mini, a run, or the Hub id or directory of a
    transformers backbone."""


@dataclass(frozen=True, kw_only=True)
class Pretrain(RunIOConfig, PretrainingConfig):
    """Pretrain a masked autoencoder on training splits, without labels."""

    configs: tuple[str, ...] = ()
    """The configs to read. Default: every config with a training split."""
    model: EncoderName = "vit-random"
    """The encoder to train from scratch: the paper's ViT-S/16, or a small one for tests."""


@dataclass(frozen=True, kw_only=True)
class Adapt(RunIOConfig, AdaptationConfig):
    """Adapt a trained model to a target sensor, with few labels or none."""

    run: str
    """The model to adapt: a run directory or Hub id."""
    config: str = DEFAULT_CONFIG
    """The target sensor's config."""


@dataclass(frozen=True, kw_only=True)
class Benchmark(TrainingConfig):
    """Run the paper's studies, or the transfer matrix of any task. Finished runs are reused."""

    study: tuple[StudyName, ...] = ()
    """The studies to run. Default: the paper's five or, with --task, that task's transfer matrix."""
    task: str | None = None
    """Train on each sensor of this task and evaluate on all. Also the task of the fewshot, loso,
    representation and transfer studies."""
    sensors: tuple[str, ...] = ()
    """Use only these sensors."""
    sources: tuple[str, ...] = ()
    """Transfer only from these sensors. Default: the paper's source sensor or, with --task, every sensor."""
    seeds: tuple[int, ...] = ()
    """Repeat every run with each of these seeds. Default: once, with --seed."""
    model: str = DEFAULT_MODEL
    """The backbone, as for `train`."""
    percents: tuple[float, ...] = FEWSHOT_PERCENTS
    """The few-shot percentages."""
    backbones: tuple[str, ...] = ("resnet18", "vit-random", "vit-imagenet", MAE_BACKBONE)
    """The backbones of the representation study. `vit-mae` is pretrained first."""
    mae_model: EncoderName = "vit-random"
    """The encoder of `vit-mae`."""
    mae_epochs: int | None = None
    """The MAE's epochs. Default: the paper's 200, scaled in proportion to --epochs."""
    mae_batch_size: int = PretrainingConfig.batch_size
    """The MAE's global batch size."""
    mae_lr: float = PretrainingConfig.lr
    """The MAE's peak learning rate."""
    mask_ratio: float = PretrainingConfig.mask_ratio
    """The fraction of patches that the MAE masks."""
    normalise_patches: bool = False
    """The MAE predicts per-patch normalized pixels, as in the authors' code."""
    store: str = DEFAULT_STORE
    """The store's directory or Hub id."""
    output: str = DEFAULT_RUNS_DIRECTORY
    """The directory of runs. Several workers may share it."""
    log_with: tuple[str, ...] = ()
    """Accelerate trackers that log each epoch, such as tensorboard or wandb."""
    dry_run: bool = False
    """List the planned runs without executing them."""

    def __post_init__(self) -> None:
        """Check the few-shot percentages."""
        super().__post_init__()
        require(
            self.percents and all(0 < percent <= 100 for percent in self.percents),
            f"percents={self.percents}: each of --percents must be above 0 and at most 100.",
            InvalidArgumentError,
        )


def convert_config[Config: OptimizationConfig](
    source: OptimizationConfig, config_class: type[Config], **overrides: Any
) -> Config:
    """Create a `config_class` from the fields that it shares with `source`, and `overrides`."""
    names = {field.name for field in fields(config_class)} & {field.name for field in fields(source)}
    return config_class(**{name: getattr(source, name) for name in names} | overrides)


def _normalize_value(value: Any, annotation: object) -> Any:
    """Convert a NumPy value to Python's, and a list or single name to a tuple without duplicates."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str) and "tuple[" in str(annotation):
        return (value,)
    if isinstance(value, list | tuple | range):
        return tuple(item for index, item in enumerate(value) if item not in value[:index])
    return value
