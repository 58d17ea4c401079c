"""Apply a model to many images, in micro-batches and without gradients."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Protocol

import torch
from torch import Tensor

from tacverse_baselines.metrics import IndexArray
from tacverse_baselines.models.precision import autocast
from tacverse_baselines.performance.thread_pool import map_micro_batches


class ImageLoader(Protocol):
    """Loads model inputs of `image_size` pixels onto `device`, by index."""

    @property
    def image_size(self) -> int: ...

    @property
    def device(self) -> torch.device: ...

    @property
    def load_images(self) -> Callable[[IndexArray], Tensor]: ...


@torch.no_grad()
def map_batches[Result](
    function: Callable[[Tensor], Result], loader: ImageLoader, indices: IndexArray, dtype: torch.dtype
) -> list[Result]:
    """Return `function(images)` for each micro-batch of `indices`, in order, under autocast to `dtype`."""

    def process_micro_batches(slices: Iterable[slice]) -> list[Result]:
        return [function(loader.load_images(indices[samples])) for samples in slices]

    with autocast(loader.device, dtype):
        return [
            *chain(*map_micro_batches(process_micro_batches, len(indices), loader.image_size, loader.device))
        ]


def run_inference(
    function: Callable[[Tensor], Tensor], loader: ImageLoader, indices: IndexArray, dtype: torch.dtype
) -> Tensor:
    """Return the concatenated results of `map_batches`, on the loader's device."""
    return torch.cat(map_batches(function, loader, indices, dtype))
