"""Sample global batches. Every process draws the same random values, so the world size changes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tacverse_baselines.config import Augmentation, OptimizationConfig
from tacverse_baselines.data.loader import Batch, DeviceBatchLoader, move_to_device
from tacverse_baselines.data.transforms import RANDOM_VALUE_COUNT, augment_batch
from tacverse_baselines.metrics import FloatArray, IndexArray
from tacverse_baselines.training.objectives import Objective


@dataclass(frozen=True)
class GlobalBatch:
    """The row indices and random values of one optimizer step, before any image is loaded."""

    loader: DeviceBatchLoader
    indices: IndexArray
    weights: NDArray[np.float32]
    noise: NDArray[np.float32]
    random_values: NDArray[np.float32]
    augmentations: Sequence[Augmentation]
    min_crop_area: float
    unlabelled: GlobalBatch | None = None

    def __len__(self) -> int:
        return len(self.indices)

    def load(self, samples: slice | IndexArray) -> Batch:
        """Load and augment the `samples` of this batch."""
        loader, indices = self.loader, self.indices[samples]
        arrays = (
            loader.labels[indices],
            loader.sensor_ids[indices],
            self.weights[samples],
            self.noise[samples],
        )
        random_values = move_to_device(self.random_values[samples], loader.device)
        images = augment_batch(
            loader.load_images(indices), self.augmentations, random_values, self.min_crop_area
        )
        labels, sensor_ids, weights, noise = (move_to_device(array, loader.device) for array in arrays)
        unlabelled = self.unlabelled.load(samples) if self.unlabelled else None
        return Batch(images, labels, sensor_ids, weights, noise, unlabelled)


def iter_global_batches(
    loader: DeviceBatchLoader, objective: Objective, settings: OptimizationConfig, rng: np.random.Generator
) -> Iterator[GlobalBatch]:
    """Yield the shuffled batches of one epoch. The last one may be smaller."""

    def create_batch(source: DeviceBatchLoader, indices: IndexArray, weights: FloatArray) -> GlobalBatch:
        return GlobalBatch(
            source,
            indices,
            weights=(weights / weights.sum()).astype(np.float32),
            noise=rng.random((len(indices), objective.noise_size), np.float32),
            random_values=rng.random((len(indices), RANDOM_VALUE_COUNT), np.float32),
            augmentations=settings.augment or (),
            min_crop_area=objective.min_crop_area,
        )

    sample_weights = objective.compute_sample_weights(loader.labels)
    boundaries = range(settings.batch_size, len(loader), settings.batch_size)
    for indices in np.split(rng.permutation(len(loader)), boundaries):
        batch = create_batch(loader, indices, sample_weights[indices])
        if second_loader := objective.unlabelled_loader:
            second_indices = rng.choice(
                len(second_loader), len(batch), replace=len(second_loader) < len(batch)
            )
            batch = replace(
                batch, unlabelled=create_batch(second_loader, second_indices, np.ones(len(batch)))
            )
        yield batch
