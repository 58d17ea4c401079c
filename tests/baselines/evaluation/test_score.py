"""The `score` command."""

from pathlib import Path

import pytest

from support.source_files import format_table
from support.tiny_runs import POSE_A, SIDE_A, read_predictions
from tacverse_baselines import Run


@pytest.fixture
def score(tacverse, store):
    def run_score(text, config, *flags, **options):
        Path("predictions.csv").write_text(text, newline="")
        return tacverse(
            "score", "predictions.csv", "--store", store, "--config", config, "--json", *flags, **options
        )

    return run_score


def read_prediction_rows(run, config):
    rows = read_predictions(run, config)
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def test_saved_predictions_reproduce_evaluation_in_any_order_and_dialect(score, pose_run, side_run):
    for run, config in ((pose_run, POSE_A), (side_run, SIDE_A)):
        header, *rows = read_prediction_rows(run, config)
        comma_rows = [
            [sample_id, *(cell.replace(".", ",") for cell in cells)] for sample_id, *cells in rows[::-1]
        ]
        semicolon_text = "\ufeffMy model\r\n" + format_table([header, *comma_rows], ";", "\r\n")
        (expected,) = [
            saved.model_dump(mode="json") for saved in Run(run).evaluations if saved.target == config
        ]
        for text in (format_table([header, *rows]), semicolon_text):
            (actual,) = score(text, config).json["results"]
            assert (actual["metrics"], actual["intervals"]) == (expected["metrics"], expected["intervals"])


def test_named_scores_appear_escaped_in_report(tacverse, score, pose_run):
    score(
        format_table(read_prediction_rows(pose_run, POSE_A)),
        POSE_A,
        "--name",
        "<My> net",
        "--sources",
        POSE_A,
    )
    tacverse("report")
    assert "&lt;My&gt; net" in Path("runs/report.html").read_text()


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda rows: rows[:-1], "no prediction for pose-A/149.png"),
        (lambda rows: [*rows, rows[1]], "line 32: pose-A/120.png is also on line 2"),
        (lambda rows: [*rows, ["pose-A/0.png", 1, 2]], "line 32: the test split has no pose-A/0.png"),
        (lambda rows: [*rows[:-1], [rows[-1][0], "nan", 1]], "line 31: x"),
        (lambda rows: [*rows[:-1], [rows[-1][0], "1e200", 1]], "line 31: x"),
        (lambda rows: [row[:2] for row in rows], "'y'"),
    ],
)
def test_invalid_predictions_file_is_reported(score, pose_run, corrupt, message):
    text = format_table(corrupt(read_prediction_rows(pose_run, POSE_A)))
    assert message in score(text, POSE_A, fails=True).stderr


def test_class_ids_are_rejected_as_class_names(score, side_run):
    header, *rows = read_prediction_rows(side_run, SIDE_A)
    text = format_table([header, *([sample_id, 0] for sample_id, _ in rows)])
    assert "not its id" in score(text, SIDE_A, fails=True).stderr
