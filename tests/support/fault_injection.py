"""Run a command repeatedly, each time on a copy of a directory and with a different injected fault.

    python fault_injection.py FAULT DIRECTORY COPIES_DIRECTORY COMMAND...

`{}` in the command is replaced by the copy's path, and the run's cache is inside the copy. Each run is a
fork of this process, so libraries are imported only once. FAULT is one of:

    kill-at-step    SIGKILL before the first file system change in the copy, then the second, and so on
    kill-at-random  SIGKILL after a random delay
    full-at-step    ENOSPC at each file system change
    full-at-size    RLIMIT_FSIZE, at several sizes
"""

import errno
import itertools
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from functools import partial
from importlib import import_module
from pathlib import Path

from tacverse_data.cli import COMMANDS as DATA_COMMANDS


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def raise_disk_full():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def install_step_hook(fault_step, directory, inject_fault):
    """Call `inject_fault` before the file system change in `directory` whose index is `fault_step`."""
    steps = itertools.count()

    def handle_audit_event(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_change = is_write or event in ("os.rename", "os.remove", "os.mkdir")
        # All faults inside the staging directory are equivalent, so only renames out of it are counted.
        paths = [str(path) for path in arguments[:2] if "staging/" not in str(path)]
        if is_change and any(path.startswith(str(directory)) for path in paths) and next(steps) == fault_step:
            os.mkfifo(directory.with_suffix(".injected"))  # `mkfifo` raises no audit event
            inject_fault()

    sys.addaudithook(handle_audit_event)


def run_on_copy(main, directory, command, copy, install_fault):
    if directory.exists():
        shutil.copytree(directory, copy)
    read_descriptor, write_descriptor = os.pipe()
    if not os.fork():
        os.dup2(write_descriptor, 2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        try:
            install_fault()
            os.environ["TACVERSE_CACHE"] = str(copy / "cache")
            main([argument.replace("{}", str(copy)) for argument in command])
        except SystemExit as system_exit:
            os._exit(system_exit.code)
        except BaseException:
            traceback.print_exc()
            os._exit(99)
        os._exit(0)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor) as stderr:
        return {
            "directory": str(copy),
            "stderr": stderr.read(),
            "exit_code": os.waitstatus_to_exitcode(os.wait()[1]),
        }


def iter_fault_results(fault, run, copies_directory, is_training):
    if fault.endswith("at-step"):
        # Training makes over a hundred file system changes. Set STRIDE=1 to test all of them.
        for step in itertools.count(step=int(os.environ.get("STRIDE", 7 if is_training else 1))):
            copy = copies_directory / str(step)
            inject_fault = kill_process if fault == "kill-at-step" else raise_disk_full
            result = run(copy, partial(install_step_hook, step, copy, inject_fault))
            if not copy.with_suffix(".injected").exists():
                return
            yield result
    elif fault == "full-at-size":
        for size in (0, 300, 3_000, 10_000, *([100_000, 400_000] if is_training else [])):
            set_limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))
            yield run(copies_directory / str(size), set_limit)
    else:
        start_time = time.monotonic()
        run(copies_directory / "timed", lambda: None)
        duration, rng = time.monotonic() - start_time, random.Random(0)
        for index in range(int(os.environ.get("KILLS", 8))):
            timer = threading.Timer(rng.uniform(0, duration), kill_process)
            yield run(copies_directory / str(index), timer.start)


def run_with_faults(fault, directory, command):
    """Return the paths of the copies after the runs. Asserts that each failure was reported cleanly."""
    results = json.loads(
        subprocess.check_output([sys.executable, __file__, fault, directory, "copies", *map(str, command)])
    )
    if fault.startswith("kill"):
        assert {result["exit_code"] for result in results} - {0} == {-signal.SIGKILL}
    else:
        failures = [result for result in results if result["exit_code"]]
        assert len(failures) > len(results) / 2
        for result in failures:
            assert "Free disk space" in result["stderr"], result["stderr"]
            assert "Traceback" not in result["stderr"]
    return [result["directory"] for result in results]


def import_main(command_name):
    """Import the command's libraries before forking, and return its `main`."""
    modules = ["tacverse_data.api", "tacverse_data.builder"]
    if command_name == "train":
        modules += ["tacverse_baselines.execution"]
    for module in modules:
        import_module(module)
    return import_module(
        "tacverse_data.cli" if command_name in DATA_COMMANDS else "tacverse_baselines.cli"
    ).main


if __name__ == "__main__":
    fault, directory, copies_directory, *command = sys.argv[1:]
    run = partial(run_on_copy, import_main(command[0]), Path(directory), command)
    Path(copies_directory).mkdir()
    results = iter_fault_results(fault, run, Path(copies_directory).absolute(), command[0] == "train")
    print(json.dumps(list(results)))
