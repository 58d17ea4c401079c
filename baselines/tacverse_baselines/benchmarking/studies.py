"""One function per study. Each yields the cells of its table, with the job whose model fills the cell."""

from collections.abc import Callable, Iterator
from functools import partial

from tacverse_baselines.benchmarking.scope import StudyScope
from tacverse_baselines.config import MethodName
from tacverse_baselines.runs.studies import WITHIN_SENSOR, ZERO_SHOT, CellKey, StudyLayout
from tacverse_baselines.training.jobs import Job

SENSOR_AUGMENTATION = "sensor augmentation"
TRANSFER_METHODS: tuple[MethodName, ...] = ("auto", "finetune")

type CellJobs = Iterator[tuple[CellKey, Job]]


def plan_matrix_study(scope: StudyScope) -> CellJobs:
    """Train on each source, and evaluate on every sensor."""
    for source in scope.source_configs:
        yield from (_plan_direct_transfer(scope, source, target) for target in scope.configs)


def plan_source_study(scope: StudyScope) -> CellJobs:
    """Evaluate the source's model on each target, beside the target's own model."""
    for target in scope.configs:
        sources = [source for source in scope.source_configs if source != target]
        yield from (_plan_direct_transfer(scope, source, target) for source in [*sources, target])


def plan_fewshot_study(scope: StudyScope) -> CellJobs:
    """Fine-tune the source's model on each percentage of each target."""
    for source, target in scope.source_target_pairs:
        yield from (_plan_direct_transfer(scope, config, target) for config in (source, target))
        for percent in sorted(scope.arguments.percents):
            key = CellKey(target=target, source=source, method="finetune", percent=percent)
            yield key, scope.add_adaptation(scope.add_training([source]), target, "finetune", percent)


def plan_transfer_study(scope: StudyScope) -> CellJobs:
    """Compare zero-shot transfer, sensor augmentation and the `TRANSFER_METHODS`."""
    for source, target in scope.source_target_pairs:
        yield from (_plan_direct_transfer(scope, config, target) for config in (source, target))
        source_job, create_key = scope.add_training([source]), partial(CellKey, target=target, source=source)
        augmentations = (name for name in source_job.settings.augment or () if name != "none")
        augmented_job = scope.add_training([source], augment=(*augmentations, "sensor"))
        yield create_key(method=SENSOR_AUGMENTATION), augmented_job
        for name, parent in (("auto", source_job), (f"{SENSOR_AUGMENTATION} + auto", augmented_job)):
            yield create_key(method=name, percent=0), scope.add_adaptation(parent, target, "auto", 0)
        for percent in sorted(scope.arguments.percents):
            for method in TRANSFER_METHODS:
                job = scope.add_adaptation(source_job, target, method, percent)
                yield create_key(method=method, percent=percent), job


def plan_representation_study(scope: StudyScope) -> CellJobs:
    """Train each backbone on each sensor, and evaluate it on the same sensor."""
    for backbone in scope.arguments.backbones:
        for config in scope.configs:
            yield (
                CellKey(target=config, source=config, method=backbone),
                scope.add_training([config], backbone),
            )
        for source in scope.configs[:1]:  # the report compares this model's Grad-CAM across sensors
            scope.add_evaluations(scope.add_training([source], backbone), scope.configs)


def plan_leave_one_out_study(scope: StudyScope) -> CellJobs:
    """Train on all sensors except one, and evaluate on that one."""
    for target in scope.configs:
        if sources := [config for config in scope.configs if config != target]:
            yield CellKey(target=target, source="", method=ZERO_SHOT), scope.add_training(sources)
            yield _plan_direct_transfer(scope, target, target)


def _plan_direct_transfer(scope: StudyScope, source: str, target: str) -> tuple[CellKey, Job]:
    method = WITHIN_SENSOR if source == target else ZERO_SHOT
    return CellKey(target=target, source=source, method=method), scope.add_training([source])


STUDIES: dict[str, tuple[StudyLayout, Callable[[StudyScope], CellJobs]]] = {
    "matrix": ("matrix", plan_matrix_study),
    "shape": ("matrix", plan_matrix_study),
    "grating": ("source", plan_source_study),
    "force": ("source", plan_source_study),
    "fewshot": ("fewshot", plan_fewshot_study),
    "representation": ("representation", plan_representation_study),
    "loso": ("loso", plan_leave_one_out_study),
    "transfer": ("transfer", plan_transfer_study),
}
