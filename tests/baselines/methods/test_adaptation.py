"""The `adapt` command."""

from pathlib import Path

import pytest

from support.source_files import format_table, write_files
from support.tiny_runs import (
    POSE_A,
    POSE_B,
    SIDE_A,
    SIDE_B,
    TINY_FLAGS,
    add_pose_config,
    add_side_config,
    compute_max_weight_difference,
    get_metrics,
    render_frame,
    sample_positions,
)
from tacverse_baselines import Run
from tacverse_baselines.training import jobs


@pytest.fixture
def adapt(tacverse, store):
    def run_adapt(model, config, *flags, **options):
        return tacverse("adapt", model, "--store", store, "--config", config, "--json", *flags, **options)

    return run_adapt


@pytest.fixture
def evaluate_zero_shot(tacverse, store):
    return lambda run, config: get_metrics(
        tacverse("evaluate", Path(run, "model"), "--store", store, "--config", config, "--json")
    )


def add_unlabelled_config(tacverse, positions):
    files = {f"{index}.png": render_frame("B", x, y) for index, (x, y) in enumerate(positions)}
    rows = [["file_name", "label"], *([name, "unknown"] for name in files)]
    write_files("frames", files | {"metadata.csv": format_table(rows)})
    tacverse("add", "frames", "--task", "unlabelled", "--sensor", "B", "--no-dedup")


def test_few_labels_adapt_regression_model(adapt, evaluate_zero_shot, pose_run):
    assert evaluate_zero_shot(pose_run, POSE_B)["r2"] < 0.3
    assert get_metrics(adapt(pose_run, POSE_B, "--percent", 15))["r2"] > 0.8


@pytest.mark.parametrize(("percent", "label_count"), [(0.5, 1), (2, 2)])
def test_one_or_two_labels_improve_on_zero_shot(adapt, evaluate_zero_shot, pose_run, percent, label_count):
    (result,) = adapt(pose_run, POSE_B, "--percent", percent).json["results"]
    assert result["seen"]["train_labels"] == label_count
    assert result["metrics"]["rmse"] < evaluate_zero_shot(pose_run, POSE_B)["rmse"]


@pytest.mark.parametrize(("model", "sensor"), [("vit-mini", "B"), ("resnet-mini", "C")])
def test_unlabelled_frames_halve_classification_error(tacverse, store, model, sensor):
    flags = ("--model", model, "--epochs", 25, "--augment", "none", "--image-size", 32, "--output", "run")
    tacverse("train", "--store", store, "--config", SIDE_A, *TINY_FLAGS, *flags)
    target_flags = ("run", "--store", add_side_config("new", sensor), "--config", f"side-{sensor}", "--json")
    zero_shot = get_metrics(tacverse("evaluate", *target_flags))
    adapted = get_metrics(tacverse("adapt", *target_flags, "--percent", 0))
    assert adapted["accuracy"] > (1 + zero_shot["accuracy"]) / 2


def test_alignment_with_source_sensor_preserves_metrics(adapt, evaluate_zero_shot, pose_run):
    expected = evaluate_zero_shot(pose_run, POSE_A)
    assert get_metrics(adapt(pose_run, POSE_A, "--percent", 0)) == pytest.approx(expected, rel=0.05)


def test_additional_unlabelled_config_reduces_error(tacverse, adapt, store, pose_run):
    add_unlabelled_config(tacverse, sample_positions("another recording"))
    flags = ("--store", add_pose_config("tacverse", "B", count=15), "--percent", 100)
    labelled_only = adapt(pose_run, POSE_B, *flags).json
    with_unlabelled = adapt(pose_run, POSE_B, *flags, "--unlabelled", "unlabelled-B").json
    assert with_unlabelled["results"][0]["seen"] == {
        "train_labels": 9,
        "validation_labels": 0,
        "unlabelled": 99,
    }
    errors = [
        get_metrics(tacverse("evaluate", result["run"], "--store", store, "--json"))["rmse"]
        for result in (labelled_only, with_unlabelled)
    ]
    assert errors[1] < errors[0]


def test_alignment_accepts_config_of_other_task(tacverse, adapt, pose_run):
    add_unlabelled_config(tacverse, sample_positions("B"))
    result = adapt(pose_run, "unlabelled-B", "--store", "tacverse", "--percent", 0).json
    assert result["results"] == []
    assert (
        compute_max_weight_difference(result["run"], adapt(pose_run, POSE_B, "--percent", 0).json["run"]) == 0
    )


@pytest.mark.parametrize("method", ["auto", "finetune"])
def test_shots_add_class_missing_from_source(adapt, side_run, method):
    flags = ("--shots", 3, "--method", method, "--lr", 1e-3, "--epochs", 150, "--patience", 150)
    store = add_side_config("new", "B", ("left", "centre", "right"))
    result = adapt(side_run, SIDE_B, "--store", store, *flags, "--augment", "none")
    assert result.json["results"][0]["seen"]["train_labels"] == 9
    assert get_metrics(result)["accuracy"] > 0.85
    assert ("ignores --epochs, --lr" in result.stderr) == (method == "auto")


def test_many_labels_train_whole_model_with_training_flags(adapt, pose_run, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_LAST_BLOCK_LABELS", 40)
    result = adapt(pose_run, POSE_B, "--percent", 50, "--epochs", 5, "--augment", "none")
    assert [(epoch.frames, epoch.validation) for epoch in Run(result.json["run"]).history] == [(45, {})] * 5
    assert get_metrics(result)["r2"] > 0.8


def test_adapted_model_adapts_again_at_other_image_size(adapt, pose_run):
    adapted_run = adapt(pose_run, POSE_B, "--percent", 15).json["run"]
    assert get_metrics(adapt(adapted_run, POSE_A, "--percent", 15, "--image-size", 24))["r2"] > 0.8


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        (POSE_B, (), "either --percent or --shots"),
        (POSE_B, ("--shots", 2), "For regression, use --percent"),
        (POSE_B, ("--percent", 101), "between 0 and 100"),
        (POSE_B, ("--percent", 0, "--method", "finetune"), "needs labels"),
        (SIDE_B, ("--percent", 5), "model's task"),
        (POSE_B, ("--percent", 5, "--unlabelled", SIDE_A), "different sensors"),
        (POSE_B, ("--percent", 5, "--unlabelled", "typo-B"), "typo-B"),
        (POSE_B, ("--percent", 5, "--unlabelled", SIDE_B, "--method", "finetune"), "labelled frames only"),
        (POSE_B, ("--percent", 0, "--store", "small"), "has 6 training frames"),
    ],
)
def test_invalid_adaptation_flags_are_reported(adapt, pose_run, config, flags, message):
    add_pose_config("small", "B", count=10)
    assert message in adapt(pose_run, config, *flags, fails=True).stderr
