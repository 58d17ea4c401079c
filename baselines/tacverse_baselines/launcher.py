"""The settings that `accelerate launch` passes to this process. This module does not import torch."""

import argparse
import os

from tacverse_baselines.config import Precision
from tacverse_data.errors import InvalidArgumentError, require

_MIXED_PRECISION_VARIABLE = "ACCELERATE_MIXED_PRECISION"
_PRECISIONS: dict[str, Precision] = {"no": "fp32", "bf16": "bf16", "fp16": "fp16"}
_UNSUPPORTED_FLAGS = ("use_deepspeed", "use_fsdp", "use_megatron_lm", "use_parallelism_config")


def get_world_size() -> int:
    """Return the number of processes that the launcher started, or 1 without a launcher."""
    return int(os.environ.get("WORLD_SIZE", "1"))


def is_main_process() -> bool:
    return get_world_size() == 1 or os.environ.get("RANK") == "0"


def get_cpu_process_count() -> int | None:
    """Return how many processes share this machine's cores, if the launcher limited each to one thread.

    That default is intended for GPU training, and is slow on CPUs.
    """
    is_limited = _MIXED_PRECISION_VARIABLE in os.environ and os.environ.get("OMP_NUM_THREADS") == "1"
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1")) if is_limited else None


def apply_launcher_settings(precision: Precision) -> Precision:
    """Return the precision that results from --precision and the launcher's --mixed_precision.

    Raises:
        InvalidArgumentError: The two conflict, or the launcher has a setting that the Trainer cannot honor.
    """
    flags = _parse_launcher_flags()
    for name in _UNSUPPORTED_FLAGS:
        require(
            not getattr(flags, name) and os.environ.get(f"ACCELERATE_{name.upper()}", "").lower() != "true",
            f"The launcher sets --{name}, but tacverse supports only data parallelism (DDP). "
            "Remove it from the command or from `accelerate config`.",
            InvalidArgumentError,
        )
    require(
        flags.gradient_accumulation_steps == 1,
        f"The launcher sets gradient_accumulation_steps={flags.gradient_accumulation_steps}. Remove it, and "
        "set the global batch size with --batch-size.",
        InvalidArgumentError,
    )
    require(
        flags.num_processes in (None, get_world_size()),
        f"The launcher was given num_processes={flags.num_processes}, but started {get_world_size()}. "
        "Pass --multi_gpu to it. On CPUs, also set ACCELERATE_USE_CPU=true instead of passing --cpu.",
        InvalidArgumentError,
    )
    mixed_precision = os.environ.get(_MIXED_PRECISION_VARIABLE, "no")
    if mixed_precision == "no" and flags.mixed_precision is None:  # the launcher's default, not a choice
        return precision
    require(
        mixed_precision in _PRECISIONS and precision in ("auto", _PRECISIONS[mixed_precision]),
        f"The launcher sets mixed_precision={mixed_precision}, and precision={precision}. "
        f"Set only one of them. --mixed_precision may be {', '.join(_PRECISIONS)}.",
        InvalidArgumentError,
    )
    return _PRECISIONS[mixed_precision]


def _parse_launcher_flags() -> argparse.Namespace:
    """Parse the parent process's command line: the launcher omits flags it ignores from the environment."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--mixed_precision", "--mixed-precision")
    parser.add_argument("--num_processes", "--num-processes", type=int)
    parser.add_argument(
        "--gradient_accumulation_steps",
        "--gradient-accumulation-steps",
        type=int,
        default=os.environ.get("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "1"),
    )
    for name in _UNSUPPORTED_FLAGS:
        parser.add_argument(f"--{name}", f"--{name.replace('_', '-')}", action="store_true")
    if _MIXED_PRECISION_VARIABLE not in os.environ:
        return parser.parse_args([])

    import psutil

    return parser.parse_known_args(psutil.Process(os.getppid()).cmdline())[0]
