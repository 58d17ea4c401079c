"""The transfer study's exposure groups, baselines and paired intervals."""

import numpy as np
import pytest

from support.fake_runs import (
    FORCE_TASK,
    FakeRunWriter,
    get_displayed_rows,
    load_sections,
    load_tables,
    parse_csv,
)
from tacverse_baselines.metrics import REGRESSION_METRICS
from tacverse_baselines.report.content import Plot, list_items
from tacverse_baselines.report.plots.rendering import render_plot
from tacverse_baselines.report.table_formats import format_as_csv
from tacverse_baselines.runs.experiments import SavedEvaluation
from tacverse_baselines.runs.records import ExposureCounts
from tacverse_baselines.runs.studies import CellKey

CONFIGS = ["grip-A", "grip-B"]
FEW_LABELS = ExposureCounts(train_labels=5, unlabelled=90)
WITH_VALIDATION_LABELS = ExposureCounts(train_labels=5, validation_labels=60)
METHODS = {
    ("finetune", 5): (0.41, WITH_VALIDATION_LABELS),
    ("published", 5): (0.6, WITH_VALIDATION_LABELS),
    ("ridge", 5): (0.4, FEW_LABELS),
    ("ridge", 1): (0.5, FEW_LABELS),
    ("ridge", 0): (0.7, ExposureCounts(unlabelled=90)),
    ("robust", None): (0.8, ExposureCounts()),
}


def load_summary_records(directory):
    records = load_tables(directory)["grip-transfer"].records
    return {(record["method"], record["percent"]): record for record in records}


def bootstrap_rmse(run, target):
    (evaluation,) = (evaluation for evaluation in run.evaluations if evaluation.target == target)
    arrays = SavedEvaluation(run, evaluation, run.record.seed).load_arrays("truth", "predicted", "groups")
    return REGRESSION_METRICS.bootstrap(*arrays)["rmse"]


def test_methods_are_grouped_by_exposure_and_compared_with_their_baseline(tmp_path):
    FakeRunWriter(tmp_path, FORCE_TASK).write_transfer_study([*CONFIGS, "grip-C"], METHODS)
    section = load_sections(tmp_path)["grip-transfer"]
    rows = get_displayed_rows(section.items[0])
    assert [(row["Saw of the target"], row["Method"], row["Against"], row["Better in"]) for row in rows] == [
        ("nothing", "zero-shot", "", ""),
        ("nothing", "robust", "zero-shot", "6 of 6"),
        ("unlabelled images", "ridge", "zero-shot", "6 of 6"),
        ("few labels", "ridge 1 %", "zero-shot", "6 of 6"),
        ("few labels", "ridge 5 %", "finetune 5 %", "6 of 6"),
        ("few labels and validation labels", "finetune 5 %", "zero-shot", "6 of 6"),
        ("few labels and validation labels", "published 5 %", "finetune 5 %", "0 of 6"),
        ("all labels", "within-sensor", "", ""),
    ]
    assert [row["Difference"].is_bold for row in section.items[0].rows[5:7]] == [True, False]
    assert [render_plot(plot).png[1:4] for plot in list_items(Plot, [section])] == [b"PNG"] * 2


def test_pair_interval_uses_paired_resamples_averaged_over_seeds(tmp_path):
    writer = FakeRunWriter(tmp_path, FORCE_TASK)
    runs_by_seed = [writer.write_transfer_study(CONFIGS, METHODS, seed) for seed in (1, 2)]
    method_key, baseline_key = (
        CellKey(source="grip-A", target="grip-B", method=method, percent=5)
        for method in ("ridge", "finetune")
    )
    differences = [
        bootstrap_rmse(runs[method_key], "grip-B") - bootstrap_rmse(runs[baseline_key], "grip-B")
        for runs in runs_by_seed
    ]

    rows = parse_csv(format_as_csv(load_tables(tmp_path)["grip-transfer-pairs"]))
    row = next(row for row in rows if (row["target"], row["method"], row["percent"]) == ("B", "ridge", "5.0"))
    bounds = float(row["mean_difference_low"]), float(row["mean_difference_high"])
    assert bounds == pytest.approx(np.percentile(np.mean(differences, axis=0), [2.5, 97.5]))
    # Pairing detects an improvement that is much smaller than either method's unpaired interval.
    assert bounds[1] < 0
    assert -bounds[0] < (float(row["rmse_high"]) - float(row["rmse_low"])) / 3


def test_different_targets_are_resampled_independently(tmp_path):
    """Both targets have the same errors, so identical resamples would not narrow their mean's interval."""
    runs = FakeRunWriter(tmp_path, FORCE_TASK).write_transfer_study(CONFIGS, {})
    low, high = np.percentile(bootstrap_rmse(next(iter(runs.values())), "grip-B"), [2.5, 97.5])
    record = load_summary_records(tmp_path)["zero-shot", None]
    assert (record["rmse_high"] - record["rmse_low"]) / (high - low) == pytest.approx(0.5**0.5, abs=0.1)


def test_pair_is_not_compared_if_baseline_is_unfinished(tmp_path):
    runs = FakeRunWriter(tmp_path, FORCE_TASK).write_transfer_study(CONFIGS, METHODS)
    baseline_run = runs[CellKey(source="grip-A", target="grip-B", method="finetune", percent=5)]
    (baseline_run.folder / "result.json").unlink()
    record = load_summary_records(tmp_path)["ridge", 5]
    assert (record["pairs"], record["pairs_compared"]) == (2, 1)


def test_single_test_trial_has_difference_without_interval(tmp_path):
    FakeRunWriter(tmp_path, trial_count=1).write_transfer_study(CONFIGS, METHODS)
    record = load_summary_records(tmp_path)["ridge", 0]
    assert record["mean_difference"] > 0
    assert record["mean_difference_low"] is None
