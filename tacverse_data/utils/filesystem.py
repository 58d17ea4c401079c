"""Atomic writes, directory locks and the cache directory."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

logger = logging.getLogger(__name__)

# Distinguishes lock files and incomplete files from the user's files.
TEMPORARY_PREFIX = ".tacverse-"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success. Concurrent writers must hold a lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(TEMPORARY_PREFIX + path.name)
    try:
        yield temporary_path
        replace_durably(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text_atomically(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(text.encode())


def replace_durably(source: Path, destination: Path) -> None:
    """Flush `source` to disk, then rename it to `destination`."""
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    source.replace(destination)


@contextmanager
def lock_directory(directory: Path, *, wait: bool = True) -> Iterator[None]:
    """Create `directory` and hold an exclusive lock on it, which the OS releases if the process is killed.

    With `wait=False`, raises `filelock.Timeout` if another process holds the lock.
    """
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / f"{TEMPORARY_PREFIX}lock")
    try:
        acquired_lock = lock.acquire(timeout=2 if wait else 0)
    except Timeout:
        if not wait:
            raise
        logger.info("Waiting for another command that is writing to %s", directory)
        acquired_lock = lock.acquire()
    with acquired_lock:
        yield


def is_empty_directory(directory: Path) -> bool:
    """Return whether `directory` does not exist or contains only temporary files and `.DS_Store`."""
    if not directory.is_dir():
        return not directory.exists()
    return all(
        path.name.startswith(TEMPORARY_PREFIX) or path.name == ".DS_Store" for path in directory.iterdir()
    )


def get_cache_directory() -> Path:
    """Return `$TACVERSE_CACHE`, or by default `$HF_HOME/tacverse`. The directory may not exist yet."""
    from huggingface_hub.constants import HF_HOME

    return Path(os.environ.get("TACVERSE_CACHE") or Path(HF_HOME, "tacverse")).expanduser().absolute()
