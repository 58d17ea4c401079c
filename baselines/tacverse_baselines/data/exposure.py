"""Track which rows a model and its ancestors were trained or selected on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tacverse_baselines.data.dataset import FrameDataset
from tacverse_baselines.data.subsets import SplitSubset
from tacverse_baselines.runs.directory import FINGERPRINTS_FILENAME, MODEL_RECORD_FILENAME
from tacverse_baselines.runs.records import ExposureCounts, RunRecord
from tacverse_data.errors import TacverseError, require
from tacverse_data.store.reader import Store


@dataclass
class ExposureTracker:
    """The row counts per config, and the fingerprints of all those rows."""

    counts: dict[str, ExposureCounts] = field(default_factory=dict)
    fingerprints: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))

    @classmethod
    def load(cls, model_directory: Path) -> ExposureTracker:
        record = RunRecord.read(model_directory / MODEL_RECORD_FILENAME)  # a planned record has no counts
        path = model_directory / FINGERPRINTS_FILENAME
        try:
            return cls(dict(record.seen), np.load(path, allow_pickle=False))
        except (ValueError, EOFError) as error:
            raise TacverseError(f"{path} is corrupt ({error}). Restore it.") from error

    def save(self, model_directory: Path) -> None:
        np.save(model_directory / FINGERPRINTS_FILENAME, self.fingerprints)

    def open_dataset(
        self, store: Store, subsets: Sequence[SplitSubset], image_size: int, *, labelled: bool
    ) -> FrameDataset:
        """Open frames for training or validation, and count them."""
        dataset = FrameDataset(store, subsets, image_size)
        is_new = ~np.isin(dataset.fingerprints, self.fingerprints)
        boundaries = np.cumsum([subset.count_rows(store) for subset in subsets])[:-1]
        for subset, subset_is_new in zip(subsets, np.split(is_new, boundaries), strict=True):
            field_name = f"{subset.split}_labels" if labelled else "unlabelled"
            previous = self.counts.get(subset.config, ExposureCounts())
            # Rows that an ancestor read are not counted twice.
            count = max(getattr(previous, field_name) + int(subset_is_new.sum()), len(subset_is_new))
            self.counts[subset.config] = previous.model_copy(update={field_name: count})
        self.fingerprints = np.union1d(self.fingerprints, dataset.fingerprints)
        return dataset

    def check_no_overlap(self, test_dataset: FrameDataset, config: str) -> None:
        """Raise `TacverseError` if a test row was read, as can happen after `config` is rebuilt."""
        overlap_count = np.isin(test_dataset.fingerprints, self.fingerprints).sum()
        require(
            not overlap_count,
            f"{overlap_count:,} test rows of {config} were used to train this model, when the config had "
            "other splits. Retrain on the current store, or evaluate on the store that it was trained on.",
        )
