"""Select rows of a split, without reading their images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tacverse_baselines.metrics import IndexArray
from tacverse_data.processing.fewshot import select_percent_subset, select_shots_subset
from tacverse_data.store.reader import Store


@dataclass(frozen=True)
class SplitSubset:
    """The rows of one split at the ascending `indices`, or all of its rows if `indices` is None."""

    config: str
    split: str
    indices: tuple[int, ...] | None = None

    def get_indices(self, store: Store) -> Sequence[int]:
        row_count = sum(shard.rows for shard in store.get_shards(self.config, self.split))
        return range(row_count) if self.indices is None else self.indices

    def count_rows(self, store: Store) -> int:
        return len(self.get_indices(store))

    def read_column(self, store: Store, name: str) -> list[Any]:
        values = store.read_columns(self.config, self.split, [name])[name]
        return [values[index] for index in self.get_indices(store)]


def select_fewshot_subset(
    store: Store, config: str, label_column: str, percent: float | None, shots: int | None, seed: int
) -> SplitSubset:
    """Select the training rows whose labels an adaptation may read: `shots` per class, or `percent`."""
    split = SplitSubset(config, "train")
    sample_ids = split.read_column(store, "sample_id")
    if shots:
        class_names = store.get_config(config).task.classes[label_column]
        labels = [class_names[class_id] for class_id in split.read_column(store, label_column)]
        indices = select_shots_subset(sample_ids, labels, shots, seed)
    else:
        indices = select_percent_subset(sample_ids, percent, seed) if percent else []
    return SplitSubset(config, "train", tuple(indices))


def read_bootstrap_groups(store: Store, subset: SplitSubset) -> IndexArray:
    """Return each row's group id: its trial or, if trials are unknown, one of √n contiguous blocks.

    Consecutive frames are correlated, so resampling single rows would give intervals that are too narrow.
    """
    if store.get_config(subset.config).trials_known:
        group_ids: dict[str, int] = {}
        trial_ids = subset.read_column(store, "trial_id")
        return np.array([group_ids.setdefault(trial_id, len(group_ids)) for trial_id in trial_ids])
    row_count = subset.count_rows(store)
    return np.arange(row_count) * math.ceil(math.sqrt(row_count)) // row_count


def select_evenly_spaced_indices(row_count: int, max_count: int) -> IndexArray:
    count = min(row_count, max_count)
    return (2 * np.arange(count) + 1) * row_count // max(1, 2 * count)


def subsample_splits(
    store: Store, splits: Sequence[SplitSubset], max_count: int
) -> tuple[IndexArray, list[SplitSubset]]:
    """Select at most `max_count` evenly spaced rows from the concatenation of complete `splits`.

    Returns the indices into the concatenation, and the same rows as one subset per split.
    """
    offsets = np.cumsum([0, *(split.count_rows(store) for split in splits)])
    indices = select_evenly_spaced_indices(offsets[-1], max_count)
    indices_per_split = np.split(indices, np.searchsorted(indices, offsets[1:-1]))
    return indices, [
        SplitSubset(split.config, split.split, tuple((split_indices - offset).tolist()))
        for split, split_indices, offset in zip(splits, indices_per_split, offsets[:-1], strict=True)
    ]
