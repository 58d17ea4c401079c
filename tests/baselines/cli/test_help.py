"""The command line's help."""

import dataclasses

import pytest
from tyro._docstrings import get_field_docstring

from support.source_files import run_python
from tacverse_baselines.cli import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_has_help_text(tacverse, name):
    command = COMMANDS[name]
    assert f"tacverse {name}" in tacverse(name, "--help").stdout
    assert not [
        field.name
        for field in dataclasses.fields(command)
        if not get_field_docstring(command, field.name, ())
    ]


def test_help_imports_no_large_library():
    code = """
import sys
from tacverse_baselines.cli import main
try:
    main(["--help"])
finally:
    assert not {"torch", "datasets", "numpy", "huggingface_hub"} & set(sys.modules)
"""
    help_text = run_python(code)
    assert all(name in help_text for name in COMMANDS)
