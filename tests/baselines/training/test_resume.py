"""Recovery from SIGKILL, a full disk and corrupt files, during frame caching and training."""

import os
import shutil
from pathlib import Path

import pytest
import torch

from support.fault_injection import run_with_faults
from support.source_files import read_directory
from support.tiny_runs import (
    POSE_A,
    TINY_FLAGS,
    add_pose_config,
    compute_max_weight_difference,
    read_losses,
    read_predictions,
)
from tacverse_baselines.training import trainer
from tacverse_baselines.training.trainer import Trainer


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))  # determines the summation order
    monkeypatch.setenv("TACVERSE_CACHE", "cache")
    store = add_pose_config("store", "A", count=20)
    return ("train", "--store", store, "--config", POSE_A, *TINY_FLAGS, "--model", "resnet-mini")


@pytest.mark.parametrize("fault", ["kill-at-step", "kill-at-random", "full-at-step", "full-at-size"])
def test_rerun_after_fault_matches_uninterrupted_run(tacverse, command, monkeypatch, fault):
    tacverse(*command, "--output", "expected")
    for directory in run_with_faults(fault, "missing", [*command, "--output", "{}/run"]):
        monkeypatch.setenv("TACVERSE_CACHE", f"{directory}/cache")
        run = Path(directory, "run")
        tacverse(*command, "--output", run)
        assert read_directory(run).keys() == read_directory("expected").keys()
        assert read_directory(run / "model") == read_directory("expected/model")
        assert read_losses(run) == read_losses("expected")
        assert read_predictions(run, POSE_A) == read_predictions("expected", POSE_A)


@pytest.fixture
def interrupt_in_third_epoch(tacverse, monkeypatch):
    train_epoch = Trainer.train_epoch

    def train_epoch_or_interrupt(self, epoch):
        if epoch == 3:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    def run_until_interrupt(*command):
        with monkeypatch.context() as patch:
            patch.setattr(Trainer, "train_epoch", train_epoch_or_interrupt)
            assert tacverse(*command, fails=True).exit_code == 130

    return run_until_interrupt


@pytest.mark.parametrize(
    ("subcommand", "writes_in_background"),
    [
        (("train", "--config", POSE_A), True),
        (("train", "--config", POSE_A), False),
        (("train", "--config", POSE_A, "--precision", "fp16"), True),
        (("pretrain", "--configs", POSE_A), True),
    ],
)
def test_run_resumes_exactly_from_last_epoch(
    tacverse, interrupt_in_third_epoch, fp16_on_cpu, store, monkeypatch, subcommand, writes_in_background
):
    monkeypatch.setattr(trainer, "MAX_EPOCH_SECONDS_FOR_OVERLAP", 1000 if writes_in_background else 0)
    command = (*subcommand, "--store", store, *TINY_FLAGS, "--epochs", 4)
    tacverse(*command, "--output", "expected")
    interrupt_in_third_epoch(*command, "--output", "run")
    assert "has not finished" in tacverse("predict", "run", "frame.png", fails=True).stderr
    shutil.copytree("run", "corrupt")

    log = tacverse(*command, "--output", "run").stderr
    assert "Epoch 3/4" in log
    assert "Epoch 2/4" not in log
    assert compute_max_weight_difference("run", "expected") == 0

    os.truncate("corrupt/checkpoint.safetensors", 1000)
    assert "restarts at epoch 1" in tacverse(*command, "--output", "corrupt").stderr
    assert compute_max_weight_difference("corrupt", "expected") == 0


@pytest.mark.parametrize("corrupt", [lambda data: data[:-9], lambda data: bytes(99) + data[99:]])
def test_corrupt_frame_cache_is_rebuilt(tacverse, command, corrupt):
    tacverse(*command, "--output", "first")
    cache_files = read_directory("cache")
    for name, data in cache_files.items():
        Path("cache", name).write_bytes(corrupt(data))
    tacverse(*command, "--output", "second")
    assert read_directory("cache") == cache_files
    assert compute_max_weight_difference("first", "second") == 0
