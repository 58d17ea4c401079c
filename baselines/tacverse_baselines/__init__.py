"""Baselines for TacVerse: train, adapt, benchmark and deploy tactile models.

Progress is logged to the `tacverse_baselines` logger. Set its level to `logging.WARNING` to silence it.
"""

from typing import TYPE_CHECKING

from tacverse_baselines.config import Adapt, Benchmark, LabelColumn, Precision, Pretrain, Train
from tacverse_data.utils.imports import create_lazy_getattr
from tacverse_data.utils.logging import configure_package_logger

if TYPE_CHECKING:
    from tacverse_baselines.api import adapt, evaluate, pretrain, train
    from tacverse_baselines.benchmarking.runner import BenchmarkResult, benchmark
    from tacverse_baselines.evaluation.external import score
    from tacverse_baselines.inference.predictor import Frame, Predictor
    from tacverse_baselines.report import write_report
    from tacverse_baselines.runs.directory import Run
    from tacverse_baselines.runs.experiments import Experiment
    from tacverse_baselines.runs.records import (
        EpochRecord,
        Evaluation,
        ExposureCounts,
        RunRecord,
        RunResult,
        Scores,
    )
    from tacverse_baselines.runs.upload import push
    from tacverse_baselines.tasks import ClassificationTask, Prediction, RegressionTask
    from tacverse_baselines.training.trainer import TrainingDivergedError

__all__ = [
    "Adapt",
    "Benchmark",
    "BenchmarkResult",
    "ClassificationTask",
    "EpochRecord",
    "Evaluation",
    "Experiment",
    "ExposureCounts",
    "Frame",
    "LabelColumn",
    "Precision",
    "Prediction",
    "Predictor",
    "Pretrain",
    "RegressionTask",
    "Run",
    "RunRecord",
    "RunResult",
    "Scores",
    "Train",
    "TrainingDivergedError",
    "adapt",
    "benchmark",
    "evaluate",
    "pretrain",
    "push",
    "score",
    "train",
    "write_report",
]

# Imported on first access, so that the dataset's commands work without torch.
__getattr__ = create_lazy_getattr(
    __name__,
    {
        **dict.fromkeys(["adapt", "evaluate", "pretrain", "train"], "api"),
        **dict.fromkeys(["BenchmarkResult", "benchmark"], "benchmarking.runner"),
        **dict.fromkeys(["Frame", "Predictor"], "inference.predictor"),
        **dict.fromkeys(["ClassificationTask", "Prediction", "RegressionTask"], "tasks"),
        **dict.fromkeys(["EpochRecord", "Evaluation", "ExposureCounts"], "runs.records"),
        **dict.fromkeys(["RunRecord", "RunResult", "Scores"], "runs.records"),
        "Experiment": "runs.experiments",
        "Run": "runs.directory",
        "TrainingDivergedError": "training.trainer",
        "push": "runs.upload",
        "score": "evaluation.external",
        "write_report": "report",
    },
)
configure_package_logger(__name__)
