"""Create the `Accelerator`, and coordinate its processes.

Only the main process accesses the run directory, so the machines need no shared file system.
"""

import atexit
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, GradScalerKwargs, PartialState
from accelerate.state import AcceleratorState, GradientState
from accelerate.tracking import get_available_trackers
from accelerate.utils import broadcast_object_list, parse_flag_from_env
from joblib import cpu_count
from safetensors import SafetensorError
from torch import Tensor

from tacverse_baselines.config import Precision
from tacverse_baselines.data.loader import DeviceBatchLoader
from tacverse_baselines.launcher import get_cpu_process_count, get_world_size
from tacverse_baselines.models.batch_inference import run_inference
from tacverse_baselines.models.precision import resolve_precision
from tacverse_baselines.runs.directory import Run
from tacverse_baselines.runs.records import RunRecord
from tacverse_data.errors import InvalidArgumentError, TacverseError, require
from tacverse_data.utils.text import format_truncated_list


@contextmanager
def create_accelerator(
    precision: Precision = "fp32", log_with: Sequence[str] = (), log_directory: Path | None = None
) -> Iterator[Accelerator]:
    """Yield an `Accelerator` with its own state, and restore the calling program's state afterwards.

    Accelerate keeps one mixed precision mode per process, but runs in one process may differ in it.
    """
    _check_trackers(log_with)
    precision = resolve_precision(precision, _initialize_process().device)
    saved_states = {state: dict(state._shared_state) for state in (AcceleratorState, GradientState)}
    try:
        for state in saved_states:
            state._reset_state()
        accelerator = Accelerator(
            mixed_precision="no" if precision == "fp32" else precision,
            step_scheduler_with_optimizer=False,  # otherwise the scheduler steps once per process
            log_with=list(log_with) or None,
            project_dir=log_directory,
            kwargs_handlers=[
                # Some backbones have unused parameters. The Trainer averages BatchNorm buffers itself.
                DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False),
                # An fp16 overflow skips a step, which can be a whole epoch of a few-shot run.
                GradScalerKwargs(init_scale=2.0**10),
            ],
        )
        require(
            precision == "fp32" or accelerator.native_amp,  # Accelerate would silently train in float32
            f"precision={precision} is not supported for training on {accelerator.device.type}. "
            "Use --precision auto, and remove the launcher's --mixed_precision.",
            InvalidArgumentError,
        )
        yield accelerator
    finally:
        for state, values in saved_states.items():
            state._reset_state()
            state._shared_state.update(values)


def get_precision(accelerator: Accelerator) -> Precision:
    return "fp32" if accelerator.mixed_precision == "no" else accelerator.mixed_precision


def run_on_main_process[Result](accelerator: Accelerator, function: Callable[[], Result]) -> Result:
    """Call `function` in the main process. Every process returns its result, or raises its error."""
    if accelerator.num_processes == 1:
        return function()
    result_and_error: list[Any] = [None, None]
    if accelerator.is_main_process:
        try:
            result_and_error[0] = function()
        except (TacverseError, OSError, SafetensorError) as error:
            result_and_error[1] = error
    result, main_process_error = broadcast_object_list(result_and_error)
    if main_process_error:
        raise main_process_error
    return result  # type: ignore[no-any-return]


@contextmanager
def lock_run(accelerator: Accelerator, run: Run, record: RunRecord, *, wait: bool = True) -> Iterator[None]:
    """Enter `run.lock` in the main process."""
    with ExitStack() as stack:
        run_on_main_process(accelerator, lambda: stack.enter_context(run.lock(record, wait=wait)))
        yield


def run_distributed_inference(
    accelerator: Accelerator,
    function: Callable[[Tensor], Tensor],
    loader: DeviceBatchLoader,
    dtype: torch.dtype,
) -> Tensor:
    """Shard the rows of `loader` over the processes. Each process returns every row's output, once."""
    with accelerator.split_between_processes(list(range(len(loader))), apply_padding=True) as indices:
        outputs = run_inference(function, loader, np.array(indices), dtype)
        row_indices = accelerator.gather(torch.tensor(indices, device=accelerator.device))
    _, first_occurrences = np.unique(row_indices.cpu().numpy(), return_index=True)  # drops the padding
    return accelerator.gather(outputs)[first_occurrences]  # type: ignore[no-any-return]


@cache
def _initialize_process() -> PartialState:
    # Without `cpu=True`, several processes on a machine without a GPU would train independently.
    use_cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or (
        get_world_size() > 1 and not torch.accelerator.is_available()
    )
    state = PartialState(cpu=use_cpu)
    if state.device.type == "cpu" and (process_count := get_cpu_process_count()):
        torch.set_num_threads(max(1, cpu_count(only_physical_cores=True) // process_count))
    if not state.is_main_process:
        logging.getLogger("tacverse_baselines").setLevel(logging.ERROR)
    if state.num_processes > 1:
        atexit.register(state.destroy_process_group)
    return state


def _check_trackers(names: Sequence[str]) -> None:
    """Raise for a tracker that is not installed, which Accelerate would skip."""
    available = [str(tracker) for tracker in get_available_trackers()]
    for name in names:
        require(
            name in available,
            f"log_with={name!r} is not an installed tracker (installed: "
            f"{format_truncated_list(available, 12) or 'none'}). Install its package, such as tensorboard.",
            InvalidArgumentError,
        )
