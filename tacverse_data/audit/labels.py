"""Checks for missing classes and for inconsistent regression targets, which make scores misleading."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from tacverse_data.audit.findings import Finding, FindingKind
from tacverse_data.audit.scan import ConfigColumns
from tacverse_data.schema import UNSPLIT, get_task_name
from tacverse_data.utils.collections import group_by
from tacverse_data.utils.text import format_truncated_list

MAX_RMS_RATIO = 4  # the smallest common unit mismatch, pounds and newtons, has a ratio of 4.4
DOMINANT_SIGN_THRESHOLD = 0.8  # for |sum(values)| / sum(|values|)
RANGE_MARGIN = 0.1  # as a fraction of the training range, which test values often exceed slightly by chance


def check_labels(configs: Sequence[ConfigColumns]) -> Iterator[Finding]:
    configs = [config for config in configs if UNSPLIT not in config.splits]
    for config in configs:
        yield from _check_split_classes(config)
        yield from _check_target_ranges(config)
    for task_configs in group_by(configs, lambda config: get_task_name(config.name)).values():
        yield from _check_sensor_labels(task_configs)
        for target in dict.fromkeys(name for config in task_configs for name in config.label_schema.targets):
            values = {
                config.name: config.labels[target]
                for config in task_configs
                if target in config.label_schema.targets
            }
            yield from _check_target_scale(target, values)
            yield from _check_target_sign(target, values)


def _check_split_classes(config: ConfigColumns) -> Iterator[Finding]:
    for column, names in config.label_schema.classes.items():
        for split, rows in config.splits.items():
            class_ids = set(config.labels[column][rows].tolist())
            if missing := [name for class_id, name in enumerate(names) if class_id not in class_ids]:
                message = f"{split} has no row whose {column} is {format_truncated_list(missing, 12)}."
                yield Finding("missing_class", config.name, message)


def _check_target_ranges(config: ConfigColumns) -> Iterator[Finding]:
    for target in config.label_schema.targets:
        train, test = (config.labels[target][config.splits[split]] for split in ("train", "test"))
        margin = RANGE_MARGIN * np.ptp(train)
        if (outliers := np.flatnonzero((test < train.min() - margin) | (test > train.max() + margin))).size:
            message = (
                f"{target} spans {test.min():.4g} to {test.max():.4g} in test, but {train.min():.4g} to "
                f"{train.max():.4g} in train. {outliers.size:,} of {test.size:,} test rows are outside the "
                f"training range by more than {RANGE_MARGIN:.0%} of its width."
            )
            samples = [[config.sample_ids[config.splits["test"].start + index]] for index in outliers]
            yield Finding("target_range", config.name, message, samples)


def _check_sensor_labels(configs: Sequence[ConfigColumns]) -> Iterator[Finding]:
    """Find the classes and targets that a sensor lacks but another sensor of the same task has."""
    names: dict[tuple[FindingKind, str], list[tuple[str, ...]]] = {
        ("missing_class", "classes"): [config.label_schema.classes.get("label", ()) for config in configs],
        ("missing_target", "targets"): [config.label_schema.targets for config in configs],
    }
    for index, config in enumerate(configs):
        for (kind, noun), name_lists in names.items():
            present = set(name_lists[index])
            if missing := dict.fromkeys(
                name for other in name_lists for name in other if name not in present
            ):
                message = (
                    f"The config lacks {noun} that other sensors of its task have: "
                    f"{format_truncated_list(missing, 12)}."
                )
                yield Finding(kind, config.name, message)


def _check_target_scale(target: str, values: Mapping[str, NDArray[np.floating]]) -> Iterator[Finding]:
    rms_values = {name: float(np.sqrt(np.mean(column**2))) for name, column in values.items()}
    for config_name, rms in rms_values.items():
        if smaller := [
            f"{name} ({other:.3g})" for name, other in rms_values.items() if MAX_RMS_RATIO * other < rms
        ]:
            message = (
                f"{target} has a root mean square of {rms:.3g}, over {MAX_RMS_RATIO} times that of "
                f"{format_truncated_list(smaller)}. Check the units."
            )
            yield Finding("target_scale", config_name, message)


def _check_target_sign(target: str, values: Mapping[str, NDArray[np.floating]]) -> Iterator[Finding]:
    positive, negative = (
        [
            name
            for name, column in values.items()
            if sign * column.sum() > DOMINANT_SIGN_THRESHOLD * np.abs(column).sum()
        ]
        for sign in (1, -1)
    )
    if positive and negative:
        message = (
            f"{target} is mostly positive in {format_truncated_list(positive)}, "
            f"but mostly negative in {format_truncated_list(negative)}. Check the direction of the axis."
        )
        yield Finding("target_sign", min(positive, negative, key=len)[0], message)
