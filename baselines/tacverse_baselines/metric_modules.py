"""The benchmark's metrics as offline `evaluate` modules. Every saved test score comes from these."""

from typing import Any, ClassVar

import datasets
import evaluate
import numpy as np

from tacverse_baselines.metrics import CLASSIFICATION_METRICS, REGRESSION_METRICS, MetricSet


class _MetricModule(evaluate.Metric):  # type: ignore[misc]
    feature: ClassVar[Any]
    metric_set: ClassVar[MetricSet]

    def __init__(self, **options: Any) -> None:
        # Only distributed evaluation needs a cache file.
        super().__init__(**{"keep_in_memory": options.get("num_process", 1) == 1} | options)

    def _info(self) -> evaluate.MetricInfo:
        features = datasets.Features({"predictions": self.feature, "references": self.feature})
        return evaluate.MetricInfo(description=type(self).__doc__, citation="", features=features)

    def _compute(self, predictions: list[Any], references: list[Any]) -> dict[str, float]:
        return self.metric_set.compute(np.array(references), np.array(predictions))


class Classification(_MetricModule):
    """Accuracy, and macro precision, recall and F1.

    `compute(references=..., predictions=...)` takes one class id per sample, and returns a dict with the keys
    `accuracy`, `precision`, `recall` and `f1`.
    """

    feature = datasets.Value("int64")
    metric_set = CLASSIFICATION_METRICS


class Regression(_MetricModule):
    """MAE, MSE and RMSE pooled over targets, and R² averaged over targets.

    `compute(references=..., predictions=...)` takes one list of target values per sample, and returns a dict
    with the keys `mae`, `mse`, `rmse` and `r2`.
    """

    feature = datasets.List(datasets.Value("float64"))
    metric_set = REGRESSION_METRICS
