"""The paper's metrics and their bootstrap confidence intervals.

Every metric is a function of sufficient statistics that are sums over rows. A bootstrap resample is therefore
a weighted sum of per-group statistics, and all resamples together are one matrix product.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

RESAMPLE_COUNT = 1000
_RESAMPLES_PER_CHUNK = 50

type IndexArray = NDArray[np.int64]
type FloatArray = NDArray[np.float64]
# Class ids of shape (row_count,), or regression values of shape (row_count, target_count).
type LabelArray = NDArray[Any]
type Interval = tuple[float, float] | None


class MetricInfo(NamedTuple):
    """How a metric is displayed and ranked."""

    display_name: str
    higher_is_better: bool


METRICS = {
    "accuracy": MetricInfo("Accuracy", higher_is_better=True),
    "precision": MetricInfo("Precision", higher_is_better=True),
    "recall": MetricInfo("Recall", higher_is_better=True),
    "f1": MetricInfo("F1", higher_is_better=True),
    "mae": MetricInfo("MAE", higher_is_better=False),
    "mse": MetricInfo("MSE", higher_is_better=False),
    "rmse": MetricInfo("RMSE", higher_is_better=False),
    "r2": MetricInfo("R²", higher_is_better=True),
}


def get_ranking_score(metric: str, value: float) -> float:
    """Return `value` or its negative, so that a higher result is always better."""
    return value if METRICS[metric].higher_is_better else -value


@dataclass(frozen=True)
class MetricSet:
    """The metrics of one kind of task."""

    # (labels, predictions, group_ids) -> array of shape (group_count, statistic_count, output_count)
    sum_statistics: Callable[[LabelArray, LabelArray, IndexArray], FloatArray]
    # One array of shape (resample_count, output_count) per statistic -> each metric per resample
    compute_from_statistics: Callable[..., dict[str, FloatArray]]

    def compute(self, labels: LabelArray, predictions: LabelArray) -> dict[str, float]:
        """Compute each metric over all rows."""
        statistics = self.sum_statistics(labels, predictions, np.zeros(len(labels), np.int64))
        metrics = self.compute_from_statistics(*statistics.swapaxes(0, 1))
        return {name: float(values[0]) for name, values in metrics.items()}

    def bootstrap(
        self, labels: LabelArray, predictions: LabelArray, group_ids: IndexArray
    ) -> dict[str, FloatArray]:
        """Compute each metric on `RESAMPLE_COUNT` resamples of the groups.

        The resamples depend only on the group count, so the results of two models are paired.
        """
        statistics, rng = self.sum_statistics(labels, predictions, group_ids), np.random.default_rng(0)
        group_count, chunks = len(statistics), []
        for _ in range(RESAMPLE_COUNT // _RESAMPLES_PER_CHUNK):
            resamples = rng.integers(group_count, size=(_RESAMPLES_PER_CHUNK, group_count))
            counts = np.array([np.bincount(row, minlength=group_count) for row in resamples], np.float64)
            chunks.append(np.tensordot(counts, statistics, 1))
        return self.compute_from_statistics(*np.concatenate(chunks).swapaxes(0, 1))


def compute_percentile_interval(resamples: FloatArray, estimate: float) -> Interval:
    """Return the 95 % percentile interval, extended to contain `estimate`.

    Resamples that omit a rare class bias the macro metrics, and can leave the estimate outside.
    """
    low, high = np.percentile(resamples, [2.5, 97.5])
    return min(float(low), estimate), max(float(high), estimate)


def _sum_class_counts(labels: LabelArray, predictions: LabelArray, group_ids: IndexArray) -> FloatArray:
    counts = np.zeros((group_ids.max() + 1, 3, max(labels.max(), predictions.max()) + 1))
    np.add.at(counts[:, 0], (group_ids, labels), labels == predictions)
    np.add.at(counts[:, 1], (group_ids, labels), 1)
    np.add.at(counts[:, 2], (group_ids, predictions), 1)
    return counts


def _compute_classification_metrics(
    true_positives: FloatArray, label_counts: FloatArray, prediction_counts: FloatArray
) -> dict[str, FloatArray]:
    # As in scikit-learn, a class with no label and no prediction is excluded, and 0/0 is 0.
    class_count = (label_counts + prediction_counts > 0).sum(axis=1)

    def compute_macro_average(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
        return np.asarray((numerator / np.maximum(denominator, 1)).sum(axis=1) / class_count)

    return {
        "accuracy": true_positives.sum(axis=1) / label_counts.sum(axis=1),
        "precision": compute_macro_average(true_positives, prediction_counts),
        "recall": compute_macro_average(true_positives, label_counts),
        "f1": compute_macro_average(2 * true_positives, label_counts + prediction_counts),
    }


def _sum_regression_errors(labels: LabelArray, predictions: LabelArray, group_ids: IndexArray) -> FloatArray:
    values = labels.astype(np.float64)
    errors, centered = predictions - values, values - values.mean(axis=0)
    terms = np.stack([np.ones_like(errors), abs(errors), errors**2, centered, centered**2], axis=1)
    sums = np.zeros((group_ids.max() + 1, *terms.shape[1:]))
    np.add.at(sums, group_ids, terms)
    return sums


def _compute_regression_metrics(
    row_count: FloatArray,
    absolute_error: FloatArray,
    squared_error: FloatArray,
    label_sum: FloatArray,
    squared_label_sum: FloatArray,
) -> dict[str, FloatArray]:
    total_sum_of_squares = squared_label_sum - label_sum**2 / row_count
    is_constant = total_sum_of_squares <= 1e-12 * squared_label_sum
    # As in scikit-learn, the R² of a constant target is 1 if the error is zero, and 0 otherwise.
    unexplained = squared_error / np.where(is_constant, 1, total_sum_of_squares)
    r2 = np.where(is_constant, squared_error == 0, 1 - unexplained).mean(axis=1)
    mse = (squared_error / row_count).mean(axis=1)
    return {"mae": (absolute_error / row_count).mean(axis=1), "mse": mse, "rmse": np.sqrt(mse), "r2": r2}


CLASSIFICATION_METRICS = MetricSet(_sum_class_counts, _compute_classification_metrics)
REGRESSION_METRICS = MetricSet(_sum_regression_errors, _compute_regression_metrics)
