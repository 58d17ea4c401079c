"""Overlap checkpoint writes with the next epoch."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

# After a longer epoch, the overlap saves under 10 %, which does not justify a copy of the optimizer state.
MAX_EPOCH_SECONDS_FOR_OVERLAP = 5


class BackgroundWriter(ThreadPoolExecutor):
    """Run one write at a time in a thread. The next `start` or `wait` raises its exception."""

    def __init__(self) -> None:
        super().__init__(max_workers=1)
        self._future: Future[None] | None = None

    def start(self, write: Callable[[], None]) -> None:
        self.wait()
        self._future = self.submit(write)

    def wait(self) -> None:
        if self._future:
            self._future.result()
