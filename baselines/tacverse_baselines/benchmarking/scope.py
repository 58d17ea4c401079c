"""The configs and jobs that are available to one seed of one study."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tacverse_baselines.config import (
    MAE_BACKBONE,
    AdaptationConfig,
    Benchmark,
    MethodName,
    PretrainingConfig,
    TrainingConfig,
    convert_config,
)
from tacverse_baselines.data.labels import is_task_compatible
from tacverse_baselines.models.sources import (
    ModelSource,
    PretrainedBackbone,
    TrainedModel,
    resolve_model_source,
)
from tacverse_baselines.runs.run_id import serialize_settings
from tacverse_baselines.runs.studies import Study
from tacverse_baselines.training.jobs import (
    Job,
    list_trainable_configs,
    plan_adaptation,
    plan_pretraining,
    plan_training,
)
from tacverse_data.constants import CORE_SENSORS, SENSORS, TASK_DIRECTORIES
from tacverse_data.schema import get_sensor_name, get_task_name
from tacverse_data.store.reader import Store

PAPER_SOURCE_SENSORS = {"grating": "GelSightMarker", "force": "GelSightNoMarker"}


@dataclass
class BenchmarkPlan:
    """The work of a benchmark. A job that several studies need appears once."""

    jobs: dict[str, Job] = field(default_factory=dict)  # by run id, each after its parent
    test_configs: dict[str, list[str]] = field(default_factory=dict)  # by run id
    studies: list[Study] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    model_sources: dict[str, ModelSource] = field(default_factory=dict)  # avoids hashing weights repeatedly


@dataclass
class StudyScope:
    """One seed of the study `name` on `task`. Its `add_*` methods add jobs to `plan`."""

    arguments: Benchmark
    store: Store
    plan: BenchmarkPlan
    name: str
    task: str
    seed: int

    @property
    def follows_paper(self) -> bool:
        return self.name in TASK_DIRECTORIES or not self.arguments.task

    @property
    def requested_configs(self) -> list[str]:
        """The configs that the study needs, whether or not the store has them."""
        sensors: Iterable[str] = self.arguments.sensors
        if not sensors and self.follows_paper:
            sensors = SENSORS if self.task == "shape" and self.name != "representation" else CORE_SENSORS
        configs = [f"{self.task}-{sensor}" for sensor in sensors]
        return configs or [config for config in self.store.configs if get_task_name(config) == self.task]

    @property
    def configs(self) -> list[str]:
        return self._filter_available(self.requested_configs)

    @property
    def source_configs(self) -> list[str]:
        if self.arguments.sources:
            return self._filter_available(f"{self.task}-{sensor}" for sensor in self.arguments.sources)
        if self.follows_paper and self.task in PAPER_SOURCE_SENSORS:
            return [name for name in self.configs if get_sensor_name(name) == PAPER_SOURCE_SENSORS[self.task]]
        return self.configs

    @property
    def source_target_pairs(self) -> list[tuple[str, str]]:
        return [
            (source, target) for source in self.source_configs for target in self.configs if source != target
        ]

    def serialize_settings(self) -> dict[str, Any]:
        """Return the settings that distinguish experiments of this study, for its variant hash."""
        settings = serialize_settings(self._create_settings(TrainingConfig))
        del settings["seed"]
        if self.name != "representation":
            source = self._resolve_model(self.arguments.model)
            digest = source.digest if isinstance(source, PretrainedBackbone) else None
            return settings | {"model": source.backbone, "weights": digest}
        mae = serialize_settings(self._create_mae_settings()) | {
            "model": self.arguments.mae_model,
            "seed": None,
        }
        return settings | ({"mae": mae} if MAE_BACKBONE in self.arguments.backbones else {})

    def add_training(self, configs: Sequence[str], model: str | None = None, **overrides: Any) -> Job:
        source = self._resolve_model(model or self.arguments.model)
        settings = self._create_settings(TrainingConfig, **overrides)
        return self._add_job(plan_training(self.store, configs, source, settings))

    def add_adaptation(self, parent: Job, target: str, method: MethodName, percent: float) -> Job:
        settings = self._create_settings(AdaptationConfig, method=method, percent=percent)
        return self._add_job(plan_adaptation(self.store, target, self._get_trained_model(parent), settings))

    def add_evaluations(self, job: Job, configs: Iterable[str]) -> None:
        """Evaluate the job's model on those of `configs` that are compatible with its task."""
        test_configs = self.plan.test_configs[job.record.id]
        test_configs += [
            config
            for config in configs
            if config not in test_configs and is_task_compatible(job.record.outputs, self.store, config)
        ]

    def _add_job(self, job: Job) -> Job:
        self.plan.test_configs.setdefault(job.record.id, [])
        return self.plan.jobs.setdefault(job.record.id, job)

    def _resolve_model(self, model: str) -> ModelSource:
        if model == MAE_BACKBONE:
            return self._get_trained_model(self._add_pretraining())
        if model not in self.plan.model_sources:
            self.plan.model_sources[model] = resolve_model_source(model)
        return self.plan.model_sources[model]

    def _add_pretraining(self) -> Job:
        arguments = self.arguments
        configs = [
            config
            for config in self.store.configs
            if get_task_name(config) in ([arguments.task] if arguments.task else TASK_DIRECTORIES)
            and (not arguments.sensors or get_sensor_name(config) in arguments.sensors)
        ]
        return self._add_job(
            plan_pretraining(self.store, configs, arguments.mae_model, self._create_mae_settings())
        )

    def _get_trained_model(self, job: Job) -> TrainedModel:
        return TrainedModel(job.get_run(self.arguments.output).model_directory, job.record)

    def _filter_available(self, configs: Iterable[str]) -> list[str]:
        available = list_trainable_configs(self.store)
        return [config for config in configs if config in available]

    def _create_settings[Settings: TrainingConfig](
        self, config_class: type[Settings], **overrides: Any
    ) -> Settings:
        label = self.arguments.label if self.task == "grating" else None
        return convert_config(self.arguments, config_class, seed=self.seed, label=label, **overrides)

    def _create_mae_settings(self) -> PretrainingConfig:
        arguments = self.arguments
        scaled_epochs = max(1, round(PretrainingConfig.epochs * arguments.epochs / TrainingConfig.epochs))
        return PretrainingConfig(
            epochs=arguments.mae_epochs or scaled_epochs,
            batch_size=arguments.mae_batch_size,
            lr=arguments.mae_lr,
            mask_ratio=arguments.mask_ratio,
            normalise_patches=arguments.normalise_patches,
            image_size=arguments.image_size,
            precision=arguments.precision,
            seed=self.seed,
        )
