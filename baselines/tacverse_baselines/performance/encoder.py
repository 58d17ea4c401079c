"""Apply the optimizations that modify a transformers model. Its weights and saved files do not change."""

from typing import Any

import torch

from tacverse_baselines.performance.class_token import prune_last_layer


def optimize_encoder(model: Any, device: torch.device, dtype: torch.dtype) -> None:
    prune_last_layer(model)
    if model._supports_sdpa:
        model.set_attn_implementation(select_attention_implementation(device, dtype))


def select_attention_implementation(device: torch.device, dtype: torch.dtype) -> str:
    """Select SDPA, except for bf16 on a CPU, where eager attention is faster."""
    return "eager" if (device.type, dtype) == ("cpu", torch.bfloat16) else "sdpa"
