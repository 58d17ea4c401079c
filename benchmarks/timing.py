"""Measure the wall time and peak memory of a Python subprocess. This needs Linux."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

TACVERSE_MODULE = ("-m", "tacverse_baselines")


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_gigabytes: float  # the resident memory of the largest process
    peak_anonymous_gigabytes: float  # that of the main process, without memory-mapped files
    stdout: str


def measure_python_process(*arguments: object, cache_directory: Path) -> Measurement:
    """Run `python *arguments` with its caches in `cache_directory`. Exit with its stderr if it fails."""
    command = [sys.executable, *map(str, arguments)]
    caches = {"TACVERSE_CACHE": str(cache_directory), "HF_DATASETS_CACHE": str(cache_directory / "datasets")}
    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        start_time, peak_anonymous_gigabytes = time.perf_counter(), 0.0
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=os.environ | caches)
        while not (wait_result := os.wait4(process.pid, os.WNOHANG))[0]:
            peak_anonymous_gigabytes = max(peak_anonymous_gigabytes, _read_anonymous_gigabytes(process.pid))
            time.sleep(0.02)
        seconds = time.perf_counter() - start_time
        _, process.returncode, usage = wait_result
        stdout.seek(0)
        if process.returncode:
            stderr.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{stderr.read()[-2000:]}")
        return Measurement(seconds, usage.ru_maxrss * 1024 / 1e9, peak_anonymous_gigabytes, stdout.read())


def _read_anonymous_gigabytes(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024 / 1e9
