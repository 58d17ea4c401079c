from functools import partial

import pytest

from support.cli import run_command
from tacverse_data.cli import main


@pytest.fixture(scope="session")
def tacverse():
    """Run a dataset command in this process. It must succeed, or fail if `fails=True` is passed."""
    return partial(run_command, main)
