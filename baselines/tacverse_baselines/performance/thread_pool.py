"""Data parallelism over CPU threads, which is faster than running each operator on all threads."""

import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from tacverse_baselines.data.loader import Batch
from tacverse_baselines.performance.micro_batches import get_micro_batch_size, split_micro_batches

_MAX_WORKER_COUNT = 8  # each worker keeps its own gradients
_DROPOUT_RATE_ATTRIBUTES = ("p", "drop_prob", "dropout", "dropout_prob", "attention_dropout")


def get_worker_count(device: torch.device) -> int:
    """Return the largest divisor of torch's thread count up to the maximum, or 1 on an accelerator."""
    thread_count = torch.get_num_threads() if device.type == "cpu" else 1
    return max(count for count in range(1, _MAX_WORKER_COUNT + 1) if thread_count % count == 0)


def map_micro_batches[Result](
    function: Callable[[Iterable[slice]], Result], sample_count: int, image_size: int, device: torch.device
) -> list[Result]:
    """Call `function` once per worker on its contiguous micro-batches, and return the results in order.

    The assignment is static, so floating-point sums are reproducible. Workers inherit the caller's gradient
    and autocast modes.
    """
    worker_count, cancelled = get_worker_count(device), threading.Event()
    shards = split_micro_batches(range(sample_count), math.ceil(sample_count / worker_count))
    grad_enabled = torch.is_grad_enabled()
    autocast_state = torch.get_autocast_dtype(device.type), torch.is_autocast_enabled(device.type)

    def run_worker(shard: slice) -> Result:
        slices = split_micro_batches(range(sample_count)[shard], get_micro_batch_size(image_size, device))
        with torch.set_grad_enabled(grad_enabled), torch.autocast(device.type, *autocast_state):
            return function(takewhile(lambda _: not cancelled.is_set(), slices))

    if len(shards) == 1:
        return [run_worker(shards[0])]
    try:
        return list(_get_executor(worker_count, torch.get_num_threads()).map(run_worker, shards))
    finally:
        cancelled.set()  # stops the other workers after an exception or KeyboardInterrupt


def supports_thread_parallel(module: nn.Module, device: torch.device) -> bool:
    """Return whether there are several workers and no dropout, which would race for torch's generator."""
    rates = (
        getattr(layer, name, 0)
        for layer in module.modules()
        for name in _DROPOUT_RATE_ATTRIBUTES
        if layer.training
    )
    return get_worker_count(device) > 1 and not any(isinstance(rate, float) and rate > 0 for rate in rates)


class ThreadParallel(nn.Module):
    """Like `nn.DataParallel` on CPU threads, for a module that maps a `Batch` to the sum of its losses.

    Each worker also runs the backward pass of its micro-batches. The backward pass of the result returns
    the summed gradients, so DDP and gradient accumulation work as usual.
    """

    ROUNDS_PER_CALL = 12  # micro-batches per worker; it bounds the memory of the loaded images

    def __init__(self, module: nn.Module, image_size: int) -> None:
        super().__init__()
        self.module, self._image_size = module, image_size

    def forward(self, batch: Batch) -> Tensor:
        parameters = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        sizes = [1, *(parameter.numel() for parameter in parameters)]

        def add_micro_batch(totals: Tensor, samples: slice) -> None:
            loss = self.module(batch[samples])
            with torch.autocast("cpu", enabled=False):
                gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            for total, value in zip(totals.split(sizes), [loss.detach(), *gradients], strict=True):
                total.view_as(value).add_(value)

        def sum_micro_batches(slices: Iterable[slice]) -> Tensor:
            # One flat buffer for the loss and all gradients does not fragment the heap.
            totals = torch.zeros(sum(sizes))
            for samples in slices:
                add_micro_batch(totals, samples)
            return totals

        worker_totals = map_micro_batches(
            sum_micro_batches, len(batch), self._image_size, batch.images.device
        )
        loss, *gradients = reduce(Tensor.add_, worker_totals).split(sizes)
        gradients = [*map(Tensor.view_as, gradients, parameters, strict=True)]
        return _PrecomputedGradients.apply(loss[0], gradients, *parameters)  # type: ignore[no-any-return]


class _PrecomputedGradients(torch.autograd.Function):
    """Return `loss`, with `gradients` as its derivatives with respect to `parameters`."""

    @staticmethod
    def forward(context: Any, loss: Tensor, gradients: list[Tensor], *parameters: Tensor) -> Tensor:
        context.gradients = gradients
        return loss.clone()

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradients, context.gradients = context.gradients, None
        return None, None, *(gradient.mul_(output_gradients[0]) for gradient in gradients)


@cache
def _get_executor(worker_count: int, thread_count: int) -> ThreadPoolExecutor:
    """Start workers that divide `thread_count` intra-op threads equally."""
    barrier = threading.Barrier(worker_count)

    def initialize_worker(_: int) -> None:
        torch.get_num_threads()  # a thread's first call resets its count to the default
        torch.set_num_threads(thread_count // worker_count)
        barrier.wait()

    executor = ThreadPoolExecutor(worker_count, "tacverse-worker")
    list(executor.map(initialize_worker, range(worker_count)))
    torch.set_num_threads(thread_count)  # the workers also changed the default for new threads
    return executor
