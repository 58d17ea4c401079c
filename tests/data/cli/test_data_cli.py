"""The dataset's command line, without the baselines."""

import pytest

from support.source_files import run_python
from tacverse_data.cli import COMMANDS

HELP_SCRIPT = """
import runpy, sys
try:
    runpy.run_module("tacverse_data", run_name="__main__")
finally:
    assert not {"numpy", "datasets", "pydantic", "huggingface_hub", "tacverse_baselines"} & set(sys.modules)
"""


@pytest.mark.parametrize("arguments", [[], ["--help"]])
def test_help_lists_commands_without_importing_libraries(arguments):
    output = run_python(HELP_SCRIPT, *arguments)
    assert all(name in output for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_command_help_does_not_import_libraries(name):
    assert "--store" in run_python(HELP_SCRIPT, name, "--help")


def test_exit_code_distinguishes_usage_errors_from_failures(tacverse):
    assert tacverse("info", "--unknown-flag", fails=True).exit_code == 2
    assert tacverse("info", fails=True).exit_code == 1
