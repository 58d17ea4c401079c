"""Exception types for errors that the user can fix."""

import errno


class TacverseError(Exception):
    """Base class of all tacverse errors. The message states the cause, its location and the fix."""


class InvalidArgumentError(TacverseError):
    """An argument has an invalid type or value."""


class UnreadableFileError(TacverseError):
    """A file cannot be read or decoded. The message contains only the cause; the caller adds the path."""


def require(condition: object, message: str, error_type: type[TacverseError] = TacverseError) -> None:
    """Validate user input. Unlike `assert`, the check also runs under `python -O`.

    Args:
        condition: The value that must be truthy.
        message: The error message.
        error_type: The exception class to raise.

    Raises:
        TacverseError: An instance of `error_type`, if `condition` is falsy.
    """
    if not condition:
        raise error_type(message)


def is_disk_full(error: OSError) -> bool:
    """Return whether `error` reports a full disk, an exceeded quota or an exceeded file size limit."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
