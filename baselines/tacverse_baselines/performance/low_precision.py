"""Cast weights once for bf16 and fp16 inference."""

import torch
from torch import nn


def cast_matrix_weights(module: nn.Module, dtype: torch.dtype) -> None:
    """Cast linear and convolution layers in place for inference. Autocast would recast them on every call."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.to(dtype)
