"""Plan runs without importing torch. A job's run id follows from its settings, data and initial weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tacverse_baselines.config import (
    AdaptationConfig,
    Augmentation,
    OptimizationConfig,
    PretrainingConfig,
    TrainingConfig,
    convert_config,
)
from tacverse_baselines.data.labels import create_task, extend_task
from tacverse_baselines.data.subsets import SplitSubset, select_fewshot_subset
from tacverse_baselines.models.sources import (
    ModelSource,
    PretrainedBackbone,
    RandomInitialization,
    TrainedModel,
)
from tacverse_baselines.runs.directory import Run
from tacverse_baselines.runs.records import RunKind, RunRecord
from tacverse_baselines.runs.run_id import compute_run_id, sanitize_name, serialize_settings
from tacverse_baselines.tasks import AnyTask, ClassificationTask
from tacverse_data.errors import InvalidArgumentError, require
from tacverse_data.schema import get_sensor_name, get_task_name
from tacverse_data.store.reader import Store

MIN_ALIGNMENT_FRAMES = 16  # fewer frames give unreliable sensor statistics

# Up to this many labels, the method `auto` trains only the last block, with fixed hyperparameters.
MAX_LAST_BLOCK_LABELS = 256
LAST_BLOCK_CONFIGURABLE_FIELDS = ("image_size", "seed", "precision", "label")
_LAST_BLOCK_SETTINGS = TrainingConfig(epochs=1, batch_size=32, lr=3e-4, warmup_epochs=0.1, augment=("none",))


@dataclass(frozen=True)
class _Job[Settings, Source]:
    record: RunRecord  # without `seen`, which is counted during training
    settings: Settings  # with `image_size`, `augment` and `label` resolved
    source: Source

    @property
    def configs(self) -> list[str]:
        return list(self.record.data)

    def get_run(self, runs_directory: str | Path) -> Run:
        return Run(Path(runs_directory, self.record.name))


@dataclass(frozen=True)
class TrainJob(_Job[TrainingConfig, ModelSource]):
    """Supervised training with a new head."""


@dataclass(frozen=True)
class PretrainJob(_Job[PretrainingConfig, RandomInitialization]):
    """MAE pretraining."""


@dataclass(frozen=True)
class AdaptJob(_Job[AdaptationConfig, TrainedModel]):
    """Adaptation of a trained model to a target sensor."""

    labelled_subset: SplitSubset  # the only rows whose training labels may be read
    unlabelled_splits: tuple[SplitSubset, ...]  # the first one contains `labelled_subset`
    trains_last_block_only: bool


type Job = TrainJob | PretrainJob | AdaptJob


def plan_training(
    store: Store, configs: Sequence[str], source: ModelSource, settings: TrainingConfig
) -> TrainJob:
    configs = sorted(configs)
    require(configs, "config is empty. Pass at least one name to --config.", InvalidArgumentError)
    task = create_task(store, configs, settings.label or "label")
    settings = _resolve_defaults(settings, source, configs, task)
    prefix = configs[0] if len(configs) == 1 else f"{get_task_name(configs[0])}-{len(configs)}sensors"
    record = _create_record("train", prefix, store, configs, source, settings, task, configs)
    return TrainJob(record, settings, source)


def plan_pretraining(
    store: Store, configs: Sequence[str], encoder: str, settings: PretrainingConfig
) -> PretrainJob:
    configs = sorted(configs or list_trainable_configs(store))
    require(configs, "The store has no training split. Run `tacverse prepare` or `tacverse add`.")
    augmentations: Sequence[Augmentation] = settings.augment or ("crop", "flip")
    settings = replace(
        settings, image_size=settings.resolved_image_size, augment=tuple(sorted(augmentations))
    )
    source = RandomInitialization(encoder)
    record = _create_record("pretrain", "mae", store, configs, source, settings, ClassificationTask(), ())
    return PretrainJob(record, settings, source)


def plan_adaptation(store: Store, config: str, source: TrainedModel, settings: AdaptationConfig) -> AdaptJob:
    task, percent, shots = source.record.outputs, settings.percent, settings.shots
    unlabelled_config = settings.unlabelled or config
    require(
        settings.label in (None, task.column),
        f"label={settings.label!r}, but the model predicts {task.column!r}. Remove --label, or retrain.",
    )
    require(not shots or task.classes, f"shots={shots} counts rows per class. For regression, use --percent.")
    if percent != 0:  # without labels, the config may have any task
        task = extend_task(task, store, config)
    splits = tuple(SplitSubset(name, "train") for name in dict.fromkeys([config, unlabelled_config]))
    frame_count = sum(split.count_rows(store) for split in splits)
    require(
        get_sensor_name(unlabelled_config) == get_sensor_name(config),
        f"{unlabelled_config} and {config} are from different sensors. Pass the same sensor to --unlabelled.",
    )
    require(
        percent != 0 or frame_count >= MIN_ALIGNMENT_FRAMES,
        f"{config} has {frame_count} training frames, but adaptation without labels needs at least "
        f"{MIN_ALIGNMENT_FRAMES}. Add more frames.",
    )
    labelled = select_fewshot_subset(store, config, task.column, percent, shots, settings.seed)
    trains_last_block_only = settings.method == "auto" and labelled.count_rows(store) <= MAX_LAST_BLOCK_LABELS
    if trains_last_block_only:
        names = (*LAST_BLOCK_CONFIGURABLE_FIELDS, "method", "percent", "shots", "unlabelled")
        overrides = {name: getattr(settings, name) for name in names}
        settings = convert_config(_LAST_BLOCK_SETTINGS, AdaptationConfig, **overrides)
    settings = _resolve_defaults(settings, source, [config], task)
    prefix = f"{config}-{settings.method}-" + (f"{shots}shot" if shots else f"{percent:g}pc")
    extra_spec = (
        {"unlabelled_digest": store.get_config(unlabelled_config).digest} if settings.unlabelled else {}
    )
    record = _create_record(
        "adapt", prefix, store, [config], source, settings, task, source.record.sources, extra_spec
    )
    return AdaptJob(record, settings, source, labelled, splits, trains_last_block_only)


def list_trainable_configs(store: Store) -> list[str]:
    return [name for name, config in store.configs.items() if "train" in config.splits]


def _resolve_defaults[Settings: TrainingConfig](
    settings: Settings, source: ModelSource, configs: Sequence[str], task: AnyTask
) -> Settings:
    parent_settings = source.record.settings if isinstance(source, TrainedModel) else settings
    return replace(
        settings,
        image_size=settings.image_size or parent_settings.resolved_image_size,
        augment=tuple(sorted(settings.augment or task.get_default_augmentations(configs))),
        label=task.column,  # type: ignore[arg-type]
    )


def _create_record(
    kind: RunKind,
    name_prefix: str,
    store: Store,
    configs: Sequence[str],
    source: ModelSource,
    settings: OptimizationConfig,
    task: AnyTask,
    source_configs: Sequence[str],
    extra_spec: Mapping[str, object] | None = None,
) -> RunRecord:
    for config in configs:
        store.get_shards(config, "train")  # raises if the config has no training split
    spec = serialize_settings(settings) | dict(extra_spec or {})
    data = {config: store.get_config(config).digest for config in configs}
    parent = source.record if isinstance(source, TrainedModel) else None
    weights_digest = source.digest if isinstance(source, PretrainedBackbone) else None
    run_id = compute_run_id(kind, spec, data, parent.id if parent else weights_digest or source.backbone)
    backbone_name = sanitize_name(source.backbone.rpartition("/")[2], r"\w.-")[:40]
    return RunRecord(
        id=run_id,
        name=f"{name_prefix}-{backbone_name}-{run_id[:8]}",
        kind=kind,
        backbone=source.backbone,
        spec=spec,
        data=data,
        parent=parent.id if parent else None,
        weights=weights_digest,
        sources=tuple(source_configs),
        outputs=task,
        simulated=store.manifest.simulated or bool(parent and parent.simulated),
    )
