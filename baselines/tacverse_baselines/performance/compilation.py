"""`torch.compile` for training, with a fallback to eager mode."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from tacverse_baselines.data.loader import Batch

logger = logging.getLogger(__name__)

# Compilation takes seconds, and saves tens of microseconds per frame.
_MIN_PIXELS_TO_COMPILE = 60_000 * 224 * 224


def should_compile(device: torch.device, pixel_count: int) -> bool:
    """Return whether a process that trains on `pixel_count` pixels in total gains from compilation."""
    return device.type == "cuda" and pixel_count >= _MIN_PIXELS_TO_COMPILE


class EagerFallback:
    """Call a compiled model. If that fails, as it does without a C compiler, continue in eager mode."""

    def __init__(self, model: Callable[[Batch], Tensor]) -> None:
        self._model, self._has_failed = model, False

    def __call__(self, batch: Batch) -> Tensor:
        if not self._has_failed:
            try:
                return self._model(batch)
            except Exception as error:  # an error that is unrelated to compilation recurs below
                self._has_failed = True
                reason = str(error).strip().partition("\n")[0]
                logger.warning("The compiled model failed, so training continues in eager mode: %s", reason)
        with torch.compiler.set_stance("force_eager"):
            return self._model(batch)
