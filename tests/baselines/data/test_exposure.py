"""Data leakage: changing rows that a model must not read leaves its weights bit-identical."""

from pathlib import Path

import pytest

import tacverse_data
from support.tiny_runs import (
    POSE_A,
    POSE_B,
    TEST_ROWS,
    TINY_FLAGS,
    TRAIN_ROWS,
    VALIDATION_ROWS,
    add_pose_config,
    compute_max_weight_difference,
)
from tacverse_baselines import Run

HELD_OUT_ROWS = [*VALIDATION_ROWS, *TEST_ROWS]
ALL_ROWS = [*TRAIN_ROWS, *HELD_OUT_ROWS]


@pytest.fixture
def is_model_affected(tacverse):
    """Return whether the weights that `command` produces depend on the changed rows of `sensor`."""

    def compare_runs(command, sensor, **changes):
        changed_store = f"changed{len(list(Path().glob('changed*')))}"
        for store, options in (("original", {}), (changed_store, changes)):
            tacverse(
                *command, "--store", add_pose_config(store, sensor, **options), "--output", f"run-{store}"
            )
        return compute_max_weight_difference("run-original", f"run-{changed_store}") > 0

    return compare_runs


def test_pretraining_reads_no_labels_or_held_out_images(is_model_affected):
    command = ("pretrain", *TINY_FLAGS)
    assert not is_model_affected(command, "A", changed_frames=HELD_OUT_ROWS, changed_labels=ALL_ROWS)
    assert is_model_affected(command, "A", changed_frames=[0])


def test_model_selection_reads_no_test_rows(is_model_affected):
    command = ("train", "--config", POSE_A, *TINY_FLAGS, "--epochs", 8)
    assert not is_model_affected(command, "A", changed_labels=TEST_ROWS, changed_frames=TEST_ROWS)
    assert is_model_affected(command, "A", changed_labels=VALIDATION_ROWS)


def test_zero_shot_model_reads_no_target_rows(tacverse):
    runs = []
    for store, rows in (("original", ()), ("changed", ALL_ROWS)):
        add_pose_config(add_pose_config(store, "A"), "B", changed_labels=rows, changed_frames=rows)
        flags = ("--store", store, "--output", f"runs-{store}", "--task", "pose", "--sources", "A")
        results = tacverse("benchmark", *flags, *TINY_FLAGS, "--json").json["results"]
        (zero_shot,) = [result for result in results if result["target"] == POSE_B]
        assert not any(zero_shot["seen"].values())
        runs.append(Path(f"runs-{store}", zero_shot["run"]))
    assert compute_max_weight_difference(*runs) == 0


def test_unlabelled_adaptation_reads_only_training_images(is_model_affected, pose_run):
    command = ("adapt", pose_run, "--config", POSE_B, "--percent", 0)
    assert not is_model_affected(command, "B", changed_labels=ALL_ROWS, changed_frames=HELD_OUT_ROWS)
    assert is_model_affected(command, "B", changed_frames=[0])
    assert str(Run("run-original").evaluations[0].seen) == "90 unlabelled images"


@pytest.mark.parametrize("method", ["auto", "finetune"])
def test_adaptation_reads_only_labels_of_fewshot_subset(is_model_affected, pose_run, store, method):
    sample_ids = tacverse_data.load(POSE_B, store=store, split="train", fewshot=10)["sample_id"]
    subset_rows = [int(Path(sample_id).stem) for sample_id in sample_ids]
    other_rows = [row for row in TRAIN_ROWS if row not in subset_rows]
    unread_rows = HELD_OUT_ROWS if method == "auto" else TEST_ROWS
    command = ("adapt", pose_run, "--config", POSE_B, "--percent", 10, "--method", method, "--epochs", 2)
    assert not is_model_affected(
        command, "B", changed_labels=[*other_rows, *unread_rows], changed_frames=unread_rows
    )
    assert is_model_affected(command, "B", changed_labels=subset_rows[:1])
    counts = Run("run-original").evaluations[0].seen
    assert (counts.train_labels, counts.validation_labels) == (9, 0 if method == "auto" else 30)


def test_evaluation_rejects_former_training_rows_after_resplit(tacverse, pose_run):
    add_pose_config("shorter", "A", count=100)
    assert (
        "used to train this model" in tacverse("evaluate", pose_run, "--store", "shorter", fails=True).stderr
    )
