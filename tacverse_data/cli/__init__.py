"""The dataset's command line. Each command imports its libraries only when it runs."""

from collections.abc import Sequence

from tacverse_data.cli.command import Command
from tacverse_data.cli.commands import AddCommand, AuditCommand, InfoCommand, PrepareCommand
from tacverse_data.cli.dispatch import dispatch_command

COMMANDS: dict[str, type[Command]] = {
    "prepare": PrepareCommand,
    "add": AddCommand,
    "info": InfoCommand,
    "audit": AuditCommand,
}


def main(arguments: Sequence[str] | None = None) -> None:
    dispatch_command(COMMANDS, arguments)
