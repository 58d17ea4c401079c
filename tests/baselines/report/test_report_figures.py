"""The data and labels that the figures draw."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from support.fake_runs import FORCE_TASK, FakeRunWriter, load_sections
from tacverse_baselines.report.content import Plot, list_items
from tacverse_baselines.report.plots.predictions import (
    MAX_SCATTER_POINTS,
    compute_confusion_matrix,
    compute_tsne,
)
from tacverse_baselines.report.plots.rendering import format_label, wrap_label
from tacverse_baselines.runs.experiments import SavedEvaluation
from tacverse_baselines.runs.formatting import format_number
from tacverse_baselines.runs.records import ExposureCounts
from tacverse_baselines.runs.studies import WITHIN_SENSOR, ZERO_SHOT, CellKey
from tacverse_baselines.tasks import ClassificationTask


def draw_plot(directory, name):
    """Draw the plot `name` of the report on `directory`, and return its axes."""
    (plot,) = (plot for plot in list_items(Plot, load_sections(directory).values()) if plot.name == name)
    plot.draw(figure := Figure())
    return figure.axes


def test_heatmap_has_sources_as_rows_and_targets_as_columns(tmp_path):
    runs = FakeRunWriter(tmp_path, FORCE_TASK).write_matrix_study(["grip-A", "grip-B"])
    (runs["grip-B"].folder / "result.json").unlink()
    (axes,) = draw_plot(tmp_path, "grip-matrix-rmse")
    within_sensor, zero_shot = (
        format_number(evaluation.metrics["rmse"]) for evaluation in runs["grip-A"].evaluations
    )
    annotations = {text.get_position(): text.get_text() for text in axes.texts}
    assert annotations == {(0, 0): within_sensor, (1, 0): zero_shot, (0, 1): "–", (1, 1): "–"}
    assert (axes.get_ylabel(), axes.get_yticklabels()[0].get_text()) == ("Trained on", "A")


def test_fewshot_curve_starts_at_zero_shot_and_has_dashed_within_sensor_line(tmp_path):
    writer, exposures = FakeRunWriter(tmp_path, FORCE_TASK), {"grip-B": ExposureCounts(train_labels=3)}
    runs = {
        ("grip-A", "finetune", 10): writer.write_run("ten-percent", "grip-A", {"grip-B": 0.3}, exposures),
        ("grip-A", "finetune", 1): writer.write_run("one-percent", "grip-A", {"grip-B": 0.6}, exposures),
        ("grip-A", ZERO_SHOT, None): writer.write_run("zero-shot", "grip-A", {"grip-B": 0.9}),
        ("grip-B", WITHIN_SENSOR, None): writer.write_run("within-sensor", "grip-B", {"grip-B": 0.1}),
    }
    runs_by_key = {
        CellKey(source=source, target="grip-B", method=method, percent=percent): run
        for (source, method, percent), run in runs.items()
    }
    writer.write_study("fewshot", "fewshot", runs_by_key)
    ten_percent, one_percent, zero_shot, within_sensor = (
        run.evaluations[0].metrics["rmse"] for run in runs.values()
    )
    curve, reference_line = draw_plot(tmp_path, "grip-fewshot-rmse")[0].lines
    assert list(curve.get_ydata()) == [zero_shot, one_percent, ten_percent]
    assert (reference_line.get_linestyle(), reference_line.get_ydata()[0]) == ("--", within_sensor)

    for run in list(runs.values())[:3]:
        (run.folder / "result.json").unlink()
    assert not list_items(Plot, load_sections(tmp_path).values())


def test_confusion_matrix_matches_classes_by_name(tmp_path):
    writer = FakeRunWriter(tmp_path, ClassificationTask(classes=("star", "cone")))
    run = writer.write_run("run", "grip-A", {"grip-A": 0})
    result = SavedEvaluation(run, run.evaluations[0], seed=1)
    np.savez(result.arrays_path, truth=[0, 0, 0, 0, 1], predicted=[0, 0, 0, 1, 1])
    matrix = compute_confusion_matrix(result, ("cone", "ring", "star"))
    assert matrix.tolist() == [[1, 0, 0], [0, 0, 0], [0.25, 0, 0.75]]


def test_scatter_plot_subsamples_large_split_and_has_one_panel_per_axis(tmp_path):
    writer = FakeRunWriter(tmp_path, FORCE_TASK, row_count=20_000)
    writer.write_run("run", "grip-A", {"grip-A": 0.1})
    for index, axes in enumerate(draw_plot(tmp_path, "run-predictions")):
        assert axes.get_xlabel() == f"True {FORCE_TASK.targets[index]}"
        assert len(plotted_labels := axes.lines[0].get_xdata()) == MAX_SCATTER_POINTS
        assert np.isin(plotted_labels, writer.generate_labels("grip-A")[:, index]).all()


@pytest.mark.parametrize("embeddings", [np.ones((1, 8)), np.ones((9, 8)), np.eye(2, 8), np.eye(5, 8)])
def test_tsne_is_finite_for_few_frames_and_identical_features(embeddings):
    points = compute_tsne(embeddings)
    assert points.shape == (len(embeddings), 2)
    assert np.isfinite(points).all()


def test_long_and_unprintable_names_have_distinct_labels():
    assert format_label("a-very-long-name-for-a-sensor-1") != format_label("a-very-long-name-for-a-sensor-2")
    assert format_label("Ωж\n\U00013000") == r"Ωж\n\U00013000"
    assert wrap_label("GelSightNoMarker", 13) == "GelSight\nNoMarker"
