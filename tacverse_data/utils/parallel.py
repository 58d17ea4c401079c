"""Parallel map over a reusable pool of worker processes."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import batched, chain, islice
from pathlib import Path

from joblib import Parallel, cpu_count, delayed


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], batch_size: int = 1
) -> Iterator[Result]:
    """Yield `function(item)` in order, sending `batch_size` items to a worker at a time.

    Only a few batches are in memory at once. A single batch runs in the calling process.
    """
    batches = batched(items, batch_size, strict=False)
    first_batches = list(islice(batches, 2))
    if len(first_batches) < 2:
        return map(function, chain.from_iterable(first_batches))
    pool = Parallel(
        cpu_count(), batch_size=1, return_as="generator", initializer=_start_watchdog, initargs=(os.getpid(),)
    )
    create_task = partial(delayed(_map_batch), Path.cwd(), function)
    return chain.from_iterable(pool(map(create_task, chain(first_batches, batches))))


def _map_batch[Item, Result](
    working_directory: Path, function: Callable[[Item], Result], batch: Iterable[Item]
) -> list[Result]:
    os.chdir(working_directory)  # a reused worker may have started in another directory
    return list(map(function, batch))


def _start_watchdog(parent_pid: int) -> None:
    """Exit the worker when its parent exits. Otherwise a killed command's workers idle for minutes."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()
