"""Progress messages and progress bars. The level of a package's logger controls both."""

import logging
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm


class _FallbackHandler(logging.Handler):
    """Writes messages to stderr above any progress bar, unless the application configured a root handler."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        if not logging.root.handlers:
            tqdm.write(self.format(record), file=sys.stderr)


_FALLBACK_HANDLER = _FallbackHandler()


def configure_package_logger(name: str) -> None:
    """Make the logger `name` print progress by default. A level that the application set is preserved."""
    logger = logging.getLogger(name)
    logger.setLevel(logger.level or logging.INFO)
    logger.addHandler(_FALLBACK_HANDLER)


def create_progress_bar(
    logger: logging.Logger, description: str, total: int, unit: str = "frame", *, disable: bool = False
) -> tqdm[Any]:
    """Create a bar on stderr if `logger` is enabled for INFO. In a log file, it updates every 15 seconds."""
    from tqdm import tqdm

    interval_seconds = 0.1 if sys.stderr.isatty() else 15
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        leave=False,
        delay=interval_seconds,
        mininterval=interval_seconds,
        disable=disable or not logger.isEnabledFor(logging.INFO),
    )
