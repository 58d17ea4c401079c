"""Run a command in the test process and capture its output."""

import json
import logging
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from unittest.mock import patch

TACVERSE_CLI = (sys.executable, "-m", "tacverse_baselines")


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def run_command(main, *arguments, fails=False):
    """Call `main(arguments)`, and assert that it succeeds or, with `fails=True`, exits with an error."""
    exit_code = 0
    with (
        redirect_stdout(StringIO()) as stdout,
        redirect_stderr(StringIO()) as stderr,
        patch.object(logging.root, "handlers", []),  # pytest's handlers would capture the progress lines
    ):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            exit_code = system_exit.code
    assert bool(exit_code) == fails, stdout.getvalue() + stderr.getvalue()
    return CommandResult(exit_code, stdout.getvalue(), stderr.getvalue())
