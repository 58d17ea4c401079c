"""The demo: simulate data, run every study with small models, and write the report."""

import os
from pathlib import Path
from unittest.mock import patch

from tacverse_baselines.benchmarking.runner import benchmark
from tacverse_baselines.config import DEFAULT_RUNS_DIRECTORY, MAE_BACKBONE, Benchmark
from tacverse_baselines.report import write_report
from tacverse_baselines.runs.experiments import Experiment
from tacverse_data.api import prepare
from tacverse_data.constants import DEFAULT_STORE
from tacverse_data.simulator.settings import Simulation

_SIMULATION = Simulation(resolution=64, presses=50, grating_sizes=6, grating_trials=10, trajectories=50)


def run_demo(output_directory: str | Path) -> tuple[list[Experiment], Path]:
    """Return the results of the studies, and the path of the report."""
    import torch  # noqa: F401  (without the `baselines` extra, fail before simulating)

    store_directory = Path(output_directory, DEFAULT_STORE).absolute()
    prepare(store=store_directory, simulated=_SIMULATION)
    arguments = Benchmark(
        store=str(store_directory),
        output=str(Path(output_directory, DEFAULT_RUNS_DIRECTORY)),
        model="resnet-mini",
        backbones=("resnet-mini", "vit-mini", MAE_BACKBONE),
        image_size=48,
        epochs=12,
        batch_size=32,
        lr=2e-3,
        mae_model="vit-mini",
        mae_epochs=8,
        mae_batch_size=64,
        mae_lr=2e-3,
    )
    with patch.dict(os.environ, TACVERSE_CACHE=str(Path(output_directory, "cache"))):
        experiments = benchmark(arguments).experiments
    return experiments, write_report(arguments.output)
