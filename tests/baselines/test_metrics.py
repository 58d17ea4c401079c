"""The metrics against scikit-learn, and their confidence intervals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from tacverse_baselines import ClassificationTask
from tacverse_baselines.evaluation.scoring import compute_scores
from tacverse_baselines.metric_modules import Classification, Regression

TARGET_VALUES = st.lists(st.integers(-20, 20).map(lambda quarters: quarters / 4), min_size=3, max_size=3)
TASK = ClassificationTask()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=30))
def test_classification_metrics_match_scikit_learn(pairs):
    labels, predictions = zip(*pairs, strict=True)
    macro = sklearn_metrics.precision_recall_fscore_support(
        labels, predictions, average="macro", zero_division=0
    )
    expected = dict(zip(["precision", "recall", "f1"], macro[:3], strict=True))
    expected["accuracy"] = sklearn_metrics.accuracy_score(labels, predictions)
    assert Classification().compute(references=labels, predictions=predictions) == pytest.approx(expected)


@given(st.lists(st.tuples(TARGET_VALUES, TARGET_VALUES), min_size=2, max_size=30))
def test_regression_metrics_match_scikit_learn(pairs):
    labels, predictions = zip(*pairs, strict=True)
    expected = {
        "mae": sklearn_metrics.mean_absolute_error(labels, predictions),
        "mse": sklearn_metrics.mean_squared_error(labels, predictions),
        "rmse": sklearn_metrics.mean_squared_error(labels, predictions) ** 0.5,
        "r2": sklearn_metrics.r2_score(labels, predictions),
    }
    assert Regression().compute(references=labels, predictions=predictions) == pytest.approx(expected)


def test_trial_bootstrap_covers_true_accuracy_with_correlated_frames():
    rng, trial_ids = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    coverage_counts = {"trials": 0, "frames": 0}
    for _ in range(40):
        predictions = (rng.random(60) < 0.7)[trial_ids].astype(int)
        for unit, group_ids in (("trials", trial_ids), ("frames", np.arange(600))):
            low, high = compute_scores(TASK, np.ones(600, int), predictions, group_ids).intervals["accuracy"]
            coverage_counts[unit] += low <= 0.7 <= high
    assert coverage_counts["trials"] >= 35
    assert coverage_counts["frames"] < 30


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=4, max_size=30))
def test_interval_contains_estimate(pairs):
    labels, predictions = np.array(pairs).T
    scores = compute_scores(TASK, labels, predictions, np.arange(len(pairs)) // 2)
    assert all(low <= scores.metrics[name] <= high for name, (low, high) in scores.intervals.items())


def test_single_trial_has_no_interval():
    assert set(compute_scores(TASK, np.arange(3), np.arange(3), np.zeros(3, int)).intervals.values()) == {
        None
    }
