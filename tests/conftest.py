import os
import tempfile
from functools import partial

# Set before the libraries read them, so that tests use their own caches and never the developer's login.
_CACHE_DIRECTORY = tempfile.TemporaryDirectory(prefix="tacverse-tests-")
os.environ |= {
    "TACVERSE_CACHE": f"{_CACHE_DIRECTORY.name}/tacverse",
    "HF_DATASETS_CACHE": f"{_CACHE_DIRECTORY.name}/datasets",
    "HF_METRICS_CACHE": f"{_CACHE_DIRECTORY.name}/metrics",
    "HF_TOKEN_PATH": f"{_CACHE_DIRECTORY.name}/token",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
os.environ.pop("HF_TOKEN", None)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

from support.cli import run_command  # noqa: E402
from tacverse_baselines.cli import main  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tacverse():
    """Run a `tacverse` command in this process. See `run_command`."""
    return partial(run_command, main)


@pytest.fixture(autouse=True)
def _change_to_empty_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
