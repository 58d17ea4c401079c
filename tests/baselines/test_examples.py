"""Run the examples unmodified, and the benchmarks at their smallest size."""

import runpy
import sys
from pathlib import Path

import pytest

from support.tiny_runs import POSE_A, TINY_FLAGS

REPOSITORY_ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("example", "expected_output"),
    [
        ("dataloader", "3, 64, 64]) torch.Size(["),
        pytest.param("trainer", "'rmse': ", marks=pytest.mark.download),
        pytest.param("probe", "force-ViTacTip {'mae': ", marks=pytest.mark.download),
    ],
)
def test_example_runs_on_simulated_store(tacverse, capsys, example, expected_output):
    configs = ("force-GelSightNoMarker", "force-ViTacTip")
    tacverse("prepare", "--simulated", "--configs", *configs, "--trajectories", 5, "--resolution", 48)
    runpy.run_path(str(REPOSITORY_ROOT / "examples" / f"{example}.py"))
    assert expected_output in capsys.readouterr().out


@pytest.fixture
def run_benchmark(monkeypatch, capsys):
    def run_module(name, *flags):
        monkeypatch.syspath_prepend(REPOSITORY_ROOT)
        monkeypatch.setenv("PYTHONPATH", str(REPOSITORY_ROOT))
        monkeypatch.setattr(sys, "argv", [name, *map(str, flags)])
        runpy.run_module(f"benchmarks.{name}", run_name="__main__")
        return capsys.readouterr().out

    return run_module


def test_transfer_benchmark_reads_directory_of_recordings(run_benchmark, store):
    Path("recordings").mkdir()
    for sensor in "AB":
        Path("recordings", sensor).symlink_to(f"{store}-side-{sensor}")
    flags = ("--model", "vit-mini", "--image-size", 16, "--epochs", 1, "--seeds", 1, "--percents", 20)
    table = run_benchmark("transfer", "recordings", *flags, "--skip", "published", "finetune")
    assert all(text in table for text in ("A → B", "B → A", "adapt, 20 %", "Ridge", "Trained on the target"))


def test_parity_benchmark_reports_both_implementations(run_benchmark, store):
    output = run_benchmark("parity", "--store", store, "--config", POSE_A, *TINY_FLAGS, "--seeds", 1, 2)
    assert [line.split()[:2] for line in output.splitlines()] == [
        ["tacverse:", "rmse"],
        ["reference:", "rmse"],
    ]
