import pytest
from accelerate.state import AcceleratorState, GradientState

from support.cli import run_command
from support.tiny_runs import POSE_A, SIDE_A, TINY_FLAGS, add_pose_config, add_side_config
from tacverse_baselines.cli import main


@pytest.fixture(autouse=True)
def _reset_accelerate_state():
    """Accelerate's state is global: an `Accelerator` in one test would fix the precision of later ones."""
    yield
    AcceleratorState._reset_state()
    GradientState._reset_state()


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """A read-only store with a regression and a classification task on two sensors."""
    store = tmp_path_factory.mktemp("lab") / "store"
    for sensor in "AB":
        add_side_config(add_pose_config(store, sensor), sensor)
    return store


def _train_run(store, config):
    run = store.with_name(f"run-{config}")
    flags = ("--config", config, *TINY_FLAGS, "--epochs", 25, "--augment", "none")
    run_command(main, "train", "--store", store, *flags, "--output", run)
    return run


@pytest.fixture(scope="session")
def pose_run(store):
    return _train_run(store, POSE_A)


@pytest.fixture(scope="session")
def side_run(store):
    return _train_run(store, SIDE_A)
