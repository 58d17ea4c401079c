"""The `train` and `evaluate` commands, and the run directory."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import r2_score, root_mean_squared_error

from support.source_files import read_directory, write_files
from support.tiny_runs import (
    POSE_A,
    POSE_B,
    SIDE_A,
    SIDE_B,
    TEST_ROWS,
    TINY_FLAGS,
    add_pose_config,
    add_side_config,
    compute_max_weight_difference,
    get_metrics,
    list_frame_paths,
    load_weights,
    read_losses,
    read_predictions,
    sample_positions,
)
from tacverse_baselines import Run


@pytest.fixture
def train(tacverse, store):
    def run_train(*flags, **options):
        return tacverse(
            "train", "--store", store, "--config", POSE_A, *TINY_FLAGS, "--json", *flags, **options
        )

    return run_train


def test_regression_scores_match_saved_predictions_in_label_units(pose_run):
    (evaluation,) = [evaluation for evaluation in Run(pose_run).evaluations if evaluation.target == POSE_A]
    predictions = np.array([[float(row["x"]), float(row["y"])] for row in read_predictions(pose_run, POSE_A)])
    labels = sample_positions("A")[TEST_ROWS] * [20, 0.1] + [100, 0]
    assert evaluation.metrics["r2"] == pytest.approx(r2_score(labels, predictions), abs=1e-4)
    assert evaluation.metrics["r2"] > 0.9
    expected_rmse = root_mean_squared_error(labels[:, 1], predictions[:, 1])
    assert evaluation.per_axis["y"].metrics["rmse"] == pytest.approx(expected_rmse, rel=1e-3)
    assert (evaluation.resampled, evaluation.groups) == ("blocks", 6)


def test_early_stopping_keeps_best_epoch(train):
    run = Run(train("--epochs", 40, "--patience", 1, "--lr", 0.05).json["run"])
    errors = [epoch.validation["rmse"] for epoch in run.history]
    assert run.result.best_epoch == np.argmin(errors) + 1 == len(errors) - 1 < 39


def test_learning_rate_warms_up_then_decays_to_one_percent(train):
    history = Run(train("--epochs", 3).json["run"]).history
    assert [epoch.lr for epoch in history] == pytest.approx([1e-3, 1e-3 * 0.505, 1e-5])
    assert {(epoch.steps, epoch.frames) for epoch in history} == {(6, 90)}


def test_run_records_settings_and_versions_but_no_paths(train, store):
    result = train()
    run = Run(result.json["run"])
    assert result.json["results"][0].keys() >= {"target", "sources", "n", "metrics", "intervals"}
    assert run.record.spec["augment"] == ["crop"]
    assert {"torch", "transformers", "tacverse"} <= run.result.versions.keys()
    assert not run.checkpoint_path.exists()
    assert len({path.stat().st_mode for path in run.model_directory.iterdir()}) == 1
    paths = [str(path).encode() for path in (store.parent, Path.cwd())]
    assert not [
        name for name, data in read_directory(run.folder).items() if any(path in data for path in paths)
    ]


def test_run_is_reused_only_for_same_settings_and_data(train):
    first = train()
    run = first.json["run"]
    assert "Epoch 2/2" in first.stderr
    assert "Epoch" not in train().stderr
    assert train("--store", add_pose_config("moved", "A")).json["run"] == run
    assert train("--store", add_pose_config("edited", "A", changed_labels=[0])).json["run"] != run
    assert train("--seed", 1).json["run"] != run

    train("--output", "repeated")
    assert compute_max_weight_difference(run, "repeated") == 0
    assert "its lr is 0.001, not 0.1" in train("--output", "repeated", "--lr", 0.1, fails=True).stderr


def test_output_directory_with_user_files_is_rejected_unchanged(train):
    write_files("thesis", {"model/notes.txt": "user text"})
    assert "contains other files" in train("--output", "thesis", fails=True).stderr
    assert [path.name for path in Path("thesis").rglob("*")] == ["model", "notes.txt"]


def test_divergence_leaves_output_directory_reusable(train):
    assert (
        "Training diverged in epoch 1"
        in train("--lr", 1e30, "--log-with", "tensorboard", "--output", "run", fails=True).stderr
    )
    assert read_directory("run") == {}
    train("--output", "run")


def test_frozen_encoder_keeps_weights_and_batch_norm_statistics(train):
    train("--model", "resnet-mini", "--output", "parent")
    train("--model", "parent", "--freeze", "--output", "probe")
    parent, probe = load_weights("parent"), load_weights("probe")
    assert {key.split(".")[0] for key in parent if not np.array_equal(parent[key], probe[key])} == {
        "classifier"
    }


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_matches_fp32_accuracy(train, fp16_on_cpu, precision):
    expected, actual = (train("--epochs", 12, "--precision", name) for name in ("fp32", precision))
    assert Run(actual.json["run"]).result.precision == precision
    assert read_losses(actual.json["run"]) != read_losses(expected.json["run"])
    assert get_metrics(actual)["r2"] == pytest.approx(get_metrics(expected)["r2"], abs=0.05)
    assert get_metrics(actual)["r2"] > 0.8


@pytest.mark.skipif(torch.accelerator.is_available(), reason="needs a machine without an accelerator")
def test_fp16_training_on_cpu_is_rejected(train):
    assert (
        "precision=fp16 is not supported for training on cpu"
        in train("--precision", "fp16", fails=True).stderr
    )


def test_classes_are_matched_by_name_across_sensors(tacverse, side_run):
    add_side_config("renamed", "A", ("left", "centre", "right"))
    add_side_config("renamed", "B", ("left", "middle"))
    shutil.copytree(side_run, "run")
    result = tacverse("evaluate", "run", "--store", "renamed", "--config", SIDE_A, "--json")
    assert get_metrics(result)["accuracy"] == pytest.approx(2 / 3)

    joint = tacverse("train", "--store", "renamed", "--config", SIDE_A, SIDE_B, *TINY_FLAGS, "--json").json
    assert Run(joint["run"]).record.outputs.classes == ("centre", "left", "middle", "right")
    assert [(result["target"], result["n"]) for result in joint["results"]] == [(SIDE_A, 18), (SIDE_B, 12)]


def test_cross_sensor_evaluation_is_saved_with_exposure_counts(tacverse, store, pose_run):
    shutil.copytree(pose_run, "run")
    command = ("evaluate", "run", "--store", store, "--json", "--config")
    source, target = tacverse(*command, POSE_A, POSE_B).json["results"]
    assert source["seen"] == {"unlabelled": 0, "train_labels": 90, "validation_labels": 30}
    assert not any(target["seen"].values())
    assert target["metrics"]["r2"] < source["metrics"]["r2"] - 0.3
    assert POSE_B in Path("run/model/README.md").read_text()
    assert "model's task" in tacverse(*command, SIDE_A, fails=True).stderr


@pytest.mark.parametrize(("label", "class_count"), [("label", 3), ("pattern", 2), ("joint", 6)])
def test_gratings_train_on_each_label_column_and_are_marked_simulated(tacverse, label, class_count):
    config = "grating-ViTacTip"
    tacverse("prepare", "--simulated", "--configs", config, "--resolution", 32, "--grating-sizes", 3)
    result = tacverse("train", "--config", config, *TINY_FLAGS, "--label", label, "--output", "run")
    record = Run("run").record
    assert (len(record.outputs.classes), record.settings.augment) == (class_count, ("flip",))
    assert "Simulated" in result.stdout
    assert "Made from simulated data" in Path("run/model/README.md").read_text()


def test_log_with_writes_each_epoch_to_tracker(train):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train("--log-with", "tensorboard", "--output", "run")
    events = EventAccumulator("run/logs/tacverse").Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx(read_losses("run"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--config", "pose-C"), "pose-C"),
        (("--store", "missing"), "tacverse prepare"),
        (("--config", POSE_A, SIDE_A), "same kind of label"),
        (("--model", "vit-tiny"), "The presets are"),
        (("--image-size", 20), "multiple of the model's patch size"),
        (("--epochs", 0), "epochs=0"),
        (("--lr", "nan"), "lr=nan"),
        (("--warmup-epochs", "inf"), "warmup_epochs=inf"),
        (("--augment", "none", "flip"), "--augment none alone"),
        (("--label", "joint"), "no class column"),
        (("--log-with", "unknown"), "not an installed tracker"),
        (("--public",), "needs --push-to-hub"),
    ],
)
def test_invalid_flags_are_reported_and_write_no_files(train, flags, message):
    assert message in train(*flags, fails=True).stderr
    assert read_directory(".") == {}


@pytest.mark.parametrize("filename", ["run.json", "model/tacverse.json"])
def test_newer_format_version_is_rejected(tacverse, store, pose_run, filename):
    path = shutil.copytree(pose_run, Path("run")) / filename
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2, "new": 1}))
    assert "pgrade" in tacverse("predict", "run", list_frame_paths(store, POSE_A)[0], fails=True).stderr
