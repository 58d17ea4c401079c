"""Argument parsing, error reporting and exit codes."""

import io
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

import tyro

from tacverse_data.cli.command import Command
from tacverse_data.errors import TacverseError, is_disk_full
from tacverse_data.utils.text import escape_control_characters

_DESCRIPTION = "The TacVerse cross-sensor tactile benchmark: its dataset and baselines."
_TYRO_CONFIG = (
    tyro.conf.FlagCreatePairsOff,
    tyro.conf.DisallowNone,
    tyro.conf.PositionalMetavarFromFieldName,
)


def dispatch_command(commands: Mapping[str, type[Command]], arguments: Sequence[str] | None) -> None:
    """Parse `arguments` (by default `sys.argv`) and execute the command that they select.

    The exit code is 1 for a `TacverseError` or `OSError`, 2 for a usage error, and 130 for Ctrl-C.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal's encoding may lack some characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _parse_command(commands, *(sys.argv[1:] if arguments is None else arguments)).execute()
    except TacverseError as error:
        exit_with_error(str(error))
    except OSError as error:
        fix = "Free disk space" if is_disk_full(error) else "Check the path and its permissions"
        exit_with_error(f"{error}. {fix}, and run the command again. Completed work is preserved.")
    except KeyboardInterrupt:
        exit_with_error("Interrupted. Run the command again to resume.", exit_code=130)


def exit_with_error(message: str, exit_code: int = 1) -> NoReturn:
    print("\n".join(map(escape_control_characters, f"error: {message}".split("\n"))), file=sys.stderr)
    raise SystemExit(exit_code)


def _parse_command(commands: Mapping[str, type[Command]], name: str = "--help", *flags: str) -> Command:
    if name in commands:
        return tyro.cli(commands[name], prog=f"tacverse {name}", args=flags, config=_TYRO_CONFIG)
    return tyro.extras.subcommand_cli_from_dict(
        dict(commands), prog="tacverse", description=_DESCRIPTION, args=[name, *flags], config=_TYRO_CONFIG
    )
