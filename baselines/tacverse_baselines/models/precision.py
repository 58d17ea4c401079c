"""Resolve `--precision` for a device."""

import torch

from tacverse_baselines.config import Precision
from tacverse_data.errors import InvalidArgumentError, require

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_MIN_IMAGE_SIZE_FOR_LOW_PRECISION_INFERENCE = 128
_MIN_TENSOR_CORE_CAPABILITY = (7, 0)


def resolve_precision(precision: Precision, device: torch.device) -> Precision:
    """Replace `auto` with the fastest precision that `device` supports natively."""
    is_cuda = device.type == "cuda"
    require(
        precision != "bf16" or not is_cuda or has_native_bf16(device),
        "precision=bf16 is not supported by this GPU. Use --precision fp16 or fp32.",
        InvalidArgumentError,
    )
    if precision != "auto":
        return precision
    if has_native_bf16(device):
        return "bf16"
    has_tensor_cores = is_cuda and torch.cuda.get_device_capability(device) >= _MIN_TENSOR_CORE_CAPABILITY
    return "fp16" if has_tensor_cores else "fp32"


def resolve_inference_dtype(precision: Precision, device: torch.device, image_size: int) -> torch.dtype:
    """As `resolve_precision`, except that `auto` is float32 for small images, where that is fast enough."""
    is_small = image_size < _MIN_IMAGE_SIZE_FOR_LOW_PRECISION_INFERENCE
    return DTYPES[resolve_precision("fp32" if precision == "auto" and is_small else precision, device)]


def has_native_bf16(device: torch.device) -> bool:
    """Return whether `device` has bf16 instructions. Emulated bf16 is several times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Return an autocast context for inference. It is disabled for float32."""
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)
