"""Nested few-shot subsets. Rows are ranked by SHA-256, so no platform or library version affects them."""

import hashlib
from collections.abc import Hashable, Sequence

from tacverse_data.errors import InvalidArgumentError, require
from tacverse_data.utils.collections import group_by


def compute_sampling_order(sample_ids: Sequence[str], seed: int) -> list[int]:
    """Return the row indices in the order in which `seed` samples them."""
    digests = [hashlib.sha256(f"{seed}/{sample_id}".encode()).digest() for sample_id in sample_ids]
    return sorted(range(len(digests)), key=digests.__getitem__)


def compute_inclusion_percents(sample_ids: Sequence[str], seed: int) -> list[float]:
    """Return, for each row, the smallest percentage whose subset includes it."""
    percents = [0.0] * len(sample_ids)
    for rank, index in enumerate(compute_sampling_order(sample_ids, seed)):
        percents[index] = 100 * (rank + 0.5) / len(sample_ids) if rank else 0.0
    return percents


def select_percent_subset(sample_ids: Sequence[str], percent: float, seed: int) -> list[int]:
    """Return the sorted indices of `percent` percent of the rows, and of at least one row."""
    require(
        0 < percent <= 100,
        f"The few-shot percentage {percent:g} is out of range: it must be above 0 and at most 100.",
        InvalidArgumentError,
    )
    return [
        index for index, value in enumerate(compute_inclusion_percents(sample_ids, seed)) if value <= percent
    ]


def select_shots_subset(
    sample_ids: Sequence[str], labels: Sequence[Hashable], shots: int, seed: int
) -> list[int]:
    """Return the sorted indices of the first `shots` sampled rows of each class."""
    class_indices = group_by(compute_sampling_order(sample_ids, seed), labels.__getitem__)
    label = min(reversed(class_indices), key=lambda label: len(class_indices[label]))
    row_count = len(class_indices[label])
    require(
        row_count >= shots,
        f"shots={shots}, but class {label!r} has {row_count} training rows. "
        f"Use --shots {row_count} or fewer.",
        InvalidArgumentError,
    )
    return sorted(index for indices in class_indices.values() for index in indices[:shots])
