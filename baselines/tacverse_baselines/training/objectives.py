"""Training objectives. Supervised training, MAE pretraining and adaptation differ only in their objective."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from torch import Tensor, nn

from tacverse_baselines.config import TrainingConfig
from tacverse_baselines.data.loader import Batch, DeviceBatchLoader
from tacverse_baselines.data.transforms import DEFAULT_MIN_CROP_AREA
from tacverse_baselines.metrics import FloatArray, LabelArray
from tacverse_baselines.models.mae import MaskedAutoencoder
from tacverse_baselines.models.tactile_model import TactileModel


class Objective(nn.Module, ABC):
    """A loss function. The Trainer optimizes the trainable parameters of its submodules.

    Attributes:
        unlabelled_loader: If set, each batch has equally many samples from it in `batch.unlabelled`.
        requires_full_batch: Set this if the loss depends on batch statistics. Each process's shard of the
            global batch then goes through one forward pass, instead of micro-batches.
        noise_size: The number of uniform random values per sample in `batch.noise`.
        min_crop_area: The smallest fraction of a frame that the `crop` augmentation keeps.
    """

    unlabelled_loader: DeviceBatchLoader | None = None
    requires_full_batch: bool = False
    noise_size: int = 0
    min_crop_area: float = DEFAULT_MIN_CROP_AREA

    @abstractmethod
    def compute_loss(self, batch: Batch) -> Tensor:
        """Return one loss per sample, or their mean as a scalar."""

    def compute_sample_weights(self, labels: LabelArray) -> FloatArray:
        """Return the relative loss weight of each training sample, given the labels of all of them."""
        return np.ones(len(labels))

    def forward(self, batch: Batch) -> Tensor:
        """Return the contribution of `batch` to the weighted mean loss of the global batch."""
        return (self.compute_loss(batch) * batch.weights).sum()


class SupervisedObjective(Objective):
    """The loss of the model's task."""

    def __init__(self, model: TactileModel, settings: TrainingConfig) -> None:
        super().__init__()
        self.model, self._settings = model, settings
        model.encoder.requires_grad_(not settings.freeze)

    def compute_loss(self, batch: Batch) -> Tensor:
        return self.model.task.compute_losses(self.model(batch.images), batch.labels, self.model.scale)

    def compute_sample_weights(self, labels: LabelArray) -> FloatArray:
        is_uniform = self._settings.no_class_weights
        return np.ones(len(labels)) if is_uniform else self.model.task.compute_sample_weights(labels)

    def train(self, mode: bool = True) -> Self:
        """Keep a frozen encoder in evaluation mode, so that its BatchNorm statistics stay fixed."""
        super().train(mode)
        self.model.encoder.train(mode and not self._settings.freeze)
        return self


class MAEObjective(Objective):
    """The mean squared error on masked patches."""

    min_crop_area = 0.2

    def __init__(self, model: MaskedAutoencoder) -> None:
        super().__init__()
        self.model, self.noise_size = model, model.patch_count

    def compute_loss(self, batch: Batch) -> Tensor:
        return self.model(batch.images, batch.noise)  # type: ignore[no-any-return]
