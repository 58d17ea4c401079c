"""Derive tasks from a store's configs, and read labels in a task's output order."""

from collections.abc import Sequence

import numpy as np

from tacverse_baselines.data.subsets import SplitSubset
from tacverse_baselines.metrics import LabelArray
from tacverse_baselines.tasks import AnyTask, ClassificationTask, RegressionTask, Task
from tacverse_data.errors import require
from tacverse_data.schema import sort_class_names
from tacverse_data.store.reader import Store


def create_task(store: Store, configs: Sequence[str], label_column: str) -> AnyTask:
    """Create the task of one model trained on all `configs`. Classes and targets are matched by name."""
    merged_task, *other_tasks = (_read_config_task(store, config, label_column) for config in configs)
    for config, task in zip(configs[1:], other_tasks, strict=True):
        require(
            set(task.targets) == set(merged_task.targets),
            f"{configs[0]} has {merged_task.describe_outputs()}, but {config} has {task.describe_outputs()}. "
            "Joint training needs the same kind of label in every config.",
        )
        merged_task = merged_task.add_classes(task.classes)
    return merged_task.model_copy(update={"classes": sort_class_names(merged_task.classes)})


def is_task_compatible(task: Task, store: Store, config: str) -> bool:
    """Return whether `config` has the same regression targets as `task`, or at least one of its classes."""
    schema = store.get_config(config).task
    shared_names = set(task.names) & {*schema.targets, *schema.classes.get(task.column, ())}
    return set(schema.targets) == set(task.targets) and bool(shared_names)


def extend_task(task: AnyTask, store: Store, config: str) -> AnyTask:
    """Append the classes that only `config` has. Raise `TacverseError` if `config` is not compatible."""
    config_task = _read_config_task(store, config, task.column)
    require(
        is_task_compatible(task, store, config),
        f"The model predicts {task.describe_outputs()}, but {config} has {config_task.describe_outputs()}. "
        "Outputs are matched by name: choose a config of the model's task.",
    )
    return task.add_classes(config_task.classes)


def read_labels(store: Store, subsets: Sequence[SplitSubset], task: Task) -> LabelArray:
    """Read and concatenate the labels of `subsets`."""
    return np.concatenate(
        [
            task.encode_labels(
                {name: subset.read_column(store, name) for name in task.label_columns},
                store.get_config(subset.config).task,
            )
            for subset in subsets
        ]
    )


def _read_config_task(store: Store, config: str, label_column: str) -> AnyTask:
    schema = store.get_config(config).task
    if schema.targets and label_column == "label":
        return RegressionTask(targets=schema.targets)
    require(label_column in schema.classes, f"{config} has no class column {label_column!r}. Remove --label.")
    return ClassificationTask(column=label_column, classes=schema.classes[label_column])
