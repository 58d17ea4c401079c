"""`accelerate launch` with real processes, and several workers on one benchmark."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.cli import TACVERSE_CLI
from support.source_files import read_directory
from support.tiny_runs import (
    POSE_A,
    SIDE_A,
    TINY_FLAGS,
    add_pose_config,
    compute_max_weight_difference,
    get_metrics,
    read_losses,
    read_predictions,
)
from tacverse_baselines import Run

SCRIPTS = Path(__file__).parents[3] / "baselines"
LAUNCHER = (sys.executable, "-m", "accelerate.commands.launch")
# The 54 rows of `side-A` give one batch with uneven shards, and one batch with an empty shard.
RECIPE_FLAGS = (*TINY_FLAGS, "--batch-size", 53, "--precision", "fp32")


def start_process(*command, **variables):
    defaults = {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(
        [str(argument) for argument in command],
        env=os.environ | defaults | variables,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def launch_two_processes(port, *arguments):
    address = ("--main_process_ip", "127.0.0.1", "--main_process_port", port)
    return start_process(*LAUNCHER, "--multi_gpu", "--num_processes", 2, *address, *arguments)


def wait_for_processes(*processes, exit_code=0):
    """Return the stdout and stderr of each process."""
    try:
        outputs = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.terminate()
    assert [process.returncode for process in processes] == [exit_code] * len(processes), outputs
    return outputs


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def train_flags(store):
    return ("--store", store, "--config", SIDE_A, *TINY_FLAGS)


def assert_runs_match(distributed_directory, single_directory):
    distributed, single = Run(distributed_directory), Run(single_directory)
    assert (distributed.result.processes, single.result.processes) == (2, 1)
    for actual, expected in zip(distributed.history, single.history, strict=True):
        assert (actual.lr, actual.steps, actual.frames) == (expected.lr, expected.steps, expected.frames)
        assert actual.loss == pytest.approx(expected.loss, rel=1e-4)
    assert compute_max_weight_difference(distributed.folder, single.folder) < 1e-3


def test_two_process_training_matches_single_process(tacverse, port):
    # 19 test rows do not divide evenly between the processes.
    flags = (
        "--store",
        add_pose_config("store", "A", count=93),
        "--config",
        POSE_A,
        *RECIPE_FLAGS,
        "--batch-size",
        55,
    )
    process = launch_two_processes(port, SCRIPTS / "train.py", *flags, "--json", "--output", "distributed")
    ((stdout, stderr),) = wait_for_processes(process)
    expected = tacverse("train", *flags, "--json", "--output", "single")
    assert_runs_match("distributed", "single")
    (result,) = json.loads(stdout)["results"]
    assert result["n"] == 19
    assert result["metrics"] == pytest.approx(get_metrics(expected), rel=1e-3)
    assert stderr.count("Epoch 2/2") == 1


def test_two_process_classification_with_micro_batches_matches_single_process(tacverse, store, port):
    flags = ("--store", store, "--config", SIDE_A, *RECIPE_FLAGS, "--image-size", 96)
    wait_for_processes(launch_two_processes(port, SCRIPTS / "train.py", *flags, "--output", "distributed"))
    tacverse("train", *flags, "--output", "single")
    assert_runs_match("distributed", "single")
    assert read_predictions("distributed", SIDE_A) == read_predictions("single", SIDE_A)


def test_multi_node_pretraining_matches_single_process(tacverse, store, port):
    flags = ("--store", store, "--configs", POSE_A, *RECIPE_FLAGS)
    command = (SCRIPTS / "pretrain.py", *flags, "--output", "distributed")
    wait_for_processes(
        *(
            launch_two_processes(port, "--num_machines", 2, "--machine_rank", rank, *command)
            for rank in (0, 1)
        )
    )
    tacverse("pretrain", *flags, "--output", "single")
    assert_runs_match("distributed", "single")


def test_launcher_mixed_precision_and_dynamo_backend_take_effect(tacverse, train_flags):
    launcher_flags = ("--mixed_precision", "bf16", "--dynamo_backend", "eager")
    command = (*LAUNCHER, *launcher_flags, SCRIPTS / "train.py", *train_flags, "--output", "launched")
    ((_, stderr),) = wait_for_processes(start_process(*command, TORCH_LOGS="graph_code"))
    assert "TRACED GRAPH" in stderr
    tacverse("train", *train_flags, "--precision", "bf16", "--output", "direct")
    assert Run("launched").result.precision == "bf16"
    assert Run("launched").record.id == Run("direct").record.id
    assert read_losses("launched") == pytest.approx(read_losses("direct"), rel=1e-2)


@pytest.mark.parametrize(
    ("launcher_flags", "message"),
    [
        (("--mixed_precision", "no"), "mixed_precision=no, and precision=bf16"),
        (("--cpu", "--num_processes", 2), "num_processes=2, but started 1"),
        (("--gradient_accumulation_steps", 4), "gradient_accumulation_steps=4"),
    ],
)
def test_launcher_flag_that_cannot_be_honored_is_rejected(train_flags, launcher_flags, message):
    command = (*LAUNCHER, *launcher_flags, SCRIPTS / "train.py", *train_flags, "--precision", "bf16")
    ((_, stderr),) = wait_for_processes(start_process(*command), exit_code=1)
    assert message in stderr
    assert read_directory(".") == {}


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("ACCELERATE_USE_FSDP", "true", "--use_fsdp"),
        ("ACCELERATE_USE_DEEPSPEED", "true", "--use_deepspeed"),
        ("ACCELERATE_MIXED_PRECISION", "fp8", "mixed_precision=fp8"),
    ],
)
def test_unsupported_launcher_environment_is_rejected(
    tacverse, train_flags, monkeypatch, variable, value, message
):
    monkeypatch.setenv(variable, value)
    assert message in tacverse("train", *train_flags, fails=True).stderr


def test_benchmark_workers_split_runs_and_resume_those_of_killed_worker(store):
    command = (
        *TACVERSE_CLI,
        "benchmark",
        "--store",
        store,
        "--task",
        "pose",
        "--study",
        "fewshot",
        *TINY_FLAGS,
    )
    command += ("--seeds", 1, 2, "--json")
    with start_process(*command) as killed_worker:
        while not list(Path("runs").glob("*/result.json")):
            assert killed_worker.poll() is None, killed_worker.stderr.read()
            time.sleep(0.01)
        killed_worker.kill()
    finished_count = len(list(Path("runs").glob("*/result.json")))

    outputs = wait_for_processes(start_process(*command), start_process(*command))
    first, second = (json.loads(stdout) for stdout, _ in outputs)
    assert finished_count + first["trained"] + second["trained"] == 24
    assert first["results"] == second["results"]
    assert not list(Path("runs").glob("*/checkpoint*"))
