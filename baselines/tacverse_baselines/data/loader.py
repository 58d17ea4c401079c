"""Load batches onto a device by row index."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tacverse_baselines.data.dataset import FrameDataset
from tacverse_baselines.data.transforms import convert_to_images
from tacverse_baselines.metrics import IndexArray, LabelArray

_MAX_GPU_MEMORY_FRACTION = 0.4  # of the free memory, for a dataset that is preloaded
_PRELOAD_CHUNK_SIZE = 1024


@dataclass(frozen=True)
class Batch:
    """The samples that an `Objective` receives. The first dimension of every tensor is the sample.

    Attributes:
        images: Augmented float32 images from 0 to 255, of shape (batch, 3, image_size, image_size).
        labels: Class ids or regression values. Unlabelled samples have shape (batch, 0).
        sensor_ids: The index of each sample's sensor among the store's sorted sensor names.
        weights: Each sample's loss weight. They sum to 1 over the global batch.
        noise: Uniform random values of shape (batch, objective.noise_size), independent of sharding.
        unlabelled: Equally many samples from the objective's `unlabelled_loader`, if it has one.
    """

    images: Tensor
    labels: Tensor
    sensor_ids: Tensor
    weights: Tensor
    noise: Tensor
    unlabelled: Batch | None = None

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, samples: slice) -> Batch:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return Batch(**{name: value[samples] for name, value in values.items() if value is not None})


@dataclass(frozen=True)
class DeviceBatchLoader:
    """Indexable samples, whose images are loaded onto `device` on demand."""

    load_images: Callable[[IndexArray], Tensor]
    image_size: int
    device: torch.device
    labels: LabelArray
    sensor_ids: IndexArray

    def __len__(self) -> int:
        return len(self.labels)


def create_loader(
    dataset: FrameDataset, device: torch.device, labels: LabelArray | None = None
) -> DeviceBatchLoader:
    """Create a loader. A GPU preloads all frames if they fit, and otherwise reads from pinned memory."""
    frame_shape, is_cuda = (dataset.image_size, dataset.image_size, 3), device.type == "cuda"

    def copy_frames(indices: IndexArray) -> Tensor:
        frames = torch.empty(len(indices), *frame_shape, dtype=torch.uint8, pin_memory=is_cuda)
        dataset.copy_frames(indices, frames.numpy())
        return frames.to(device, non_blocking=is_cuda)

    preloaded, shape = None, (len(dataset), *frame_shape)
    if is_cuda and np.prod(shape) < _MAX_GPU_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]:
        preloaded = torch.empty(shape, dtype=torch.uint8, device=device)
        for index, chunk in enumerate(preloaded.split(_PRELOAD_CHUNK_SIZE)):
            chunk.copy_(copy_frames(index * _PRELOAD_CHUNK_SIZE + np.arange(len(chunk))))

    def load_images(indices: IndexArray) -> Tensor:
        frames = copy_frames(indices) if preloaded is None else preloaded[move_to_device(indices, device)]
        return convert_to_images(frames)

    labels = np.empty((len(dataset), 0), np.float32) if labels is None else labels
    return DeviceBatchLoader(load_images, dataset.image_size, device, labels, dataset.sensor_ids)


def move_to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Convert `array` to a tensor on `device`, without synchronizing with a GPU."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
