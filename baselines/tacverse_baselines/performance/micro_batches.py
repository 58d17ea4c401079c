"""Split a batch into micro-batches that bound memory use and, on a CPU, keep activations in cache."""

import math
from typing import Any

import torch
from torch import nn

_CPU_PIXELS_PER_THREAD = 3 * 224 * 224
_ACCELERATOR_PIXELS = 256 * 224 * 224


def get_micro_batch_size(image_size: int, device: torch.device) -> int:
    """Return the maximum number of images per forward pass, for the calling thread's intra-op threads."""
    pixels = _CPU_PIXELS_PER_THREAD * torch.get_num_threads() if device.type == "cpu" else _ACCELERATOR_PIXELS
    return max(1, pixels // image_size**2)


def split_micro_batches(samples: range, max_size: int) -> list[slice]:
    """Split `samples` into the fewest slices of at most `max_size`, with sizes that differ by at most 1."""
    micro_batch_count = math.ceil(len(samples) / max_size)
    return [
        slice(
            *(samples.start + len(samples) * boundary // micro_batch_count for boundary in (index, index + 1))
        )
        for index in range(micro_batch_count)
    ]


def find_batch_norms(module: nn.Module) -> list[Any]:
    """Return the BatchNorm layers. In training mode, their output depends on the micro-batch size."""
    batch_norm_types = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm
    return [layer for layer in module.modules() if isinstance(layer, batch_norm_types)]
