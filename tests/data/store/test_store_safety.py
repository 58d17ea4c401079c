"""A store under crashes, full disks and concurrent commands, and alongside the user's files."""

import subprocess
from pathlib import Path

import datasets
import pytest

from support.fault_injection import run_with_faults
from support.source_files import (
    ADD_COMMAND,
    DATA_CLI,
    create_classification_rows,
    create_force_files,
    create_recording_files,
    create_regression_rows,
    read_config_digests,
    read_directory,
    read_rows,
    write_files,
)
from tacverse_data.utils.filesystem import lock_directory

PREPARE_COMMAND = ("prepare", "Force_Regression.zip")


def read_rows_with_datasets(store, config):
    splits = datasets.load_dataset(store, config, streaming=True)
    return [row for split in splits.values() for row in split.decode(False)]


@pytest.mark.parametrize("fault", ["kill-at-step", "kill-at-random", "full-at-step", "full-at-size"])
def test_interrupted_rebuild_is_atomic_and_rerun_matches_clean_build(tacverse, fault):
    config = "force-ViTacTip"
    tacverse("prepare", write_files(PREPARE_COMMAND[1], create_force_files("ViTacTip")))
    old_rows = read_rows(config)
    tacverse(
        "prepare",
        write_files(PREPARE_COMMAND[1], create_force_files("ViTacTip", 12, "modified")),
        "--store",
        "expected",
    )
    new_rows = read_rows(config, store="expected")

    for store in run_with_faults(fault, "tacverse", [*PREPARE_COMMAND, "--store", "{}"]):
        assert read_rows(config, store=store) in (old_rows, new_rows)
        assert read_rows_with_datasets(store, config) in (old_rows, new_rows)
        tacverse(*PREPARE_COMMAND, "--store", store)
        assert read_directory(store) == read_directory("expected")


@pytest.mark.parametrize("fault", ["kill-at-step", "full-at-step"])
def test_interrupted_first_build_can_be_rerun(tacverse, fault):
    write_files("frames", create_recording_files(create_regression_rows(range(5))))
    command = (*ADD_COMMAND, "--targets", "depth")
    tacverse(*command, "--store", "expected")
    for store in run_with_faults(fault, "tacverse", [*command, "--store", "{}"]):
        tacverse(*command, "--store", store)
        assert read_directory(store) == read_directory("expected")


def test_concurrent_commands_match_sequential_commands(tacverse):
    write_files("frames", create_recording_files(create_classification_rows()))
    write_files(PREPARE_COMMAND[1], create_force_files("ViTacTip") | create_force_files("TacTip"))
    for command in (ADD_COMMAND, PREPARE_COMMAND):
        tacverse(*command, "--store", "sequential")

    with lock_directory(Path("tacverse")):  # blocks all commands, so that they contend for the lock
        processes = [
            subprocess.Popen([*DATA_CLI, *command], stderr=subprocess.PIPE, text=True)
            for command in (ADD_COMMAND, PREPARE_COMMAND, PREPARE_COMMAND)
        ]
        for process in processes:
            assert "Waiting for another command" in process.stderr.readline()
    for process in processes:
        stderr = process.communicate()[1]
        assert process.returncode == 0, stderr
    assert read_directory("tacverse") == read_directory("sequential")


@pytest.mark.parametrize(
    "files",
    [
        {"thesis.tex": "x"},
        {"README.md": "x"},
        {"manifest.json": '{"name": "my app"}'},
        {"data/a.parquet": "x"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_non_store_directory_is_rejected_and_not_modified(tacverse, files):
    write_files("frames", create_recording_files(create_classification_rows()))
    directory = write_files("existing", files)
    snapshot = sorted(directory.rglob("*")), read_directory(directory)

    assert "directory" in tacverse(*ADD_COMMAND, "--store", directory, fails=True).stderr
    assert (
        "not a store" in tacverse(*ADD_COMMAND, "--store", directory / next(iter(files)), fails=True).stderr
    )
    assert (sorted(directory.rglob("*")), read_directory(directory)) == snapshot


def test_user_files_in_store_survive_rebuild(tacverse):
    write_files("frames", create_recording_files(create_classification_rows()))
    tacverse(*ADD_COMMAND)
    snapshot = read_config_digests()
    user_files = {"notes.txt": b"x", "data/touch-Lab/train-mine.parquet": b"y", "data/other/a.csv": b"z"}
    write_files("tacverse", user_files)
    write_files("frames", create_recording_files(create_classification_rows(), "modified"))

    tacverse(*ADD_COMMAND)
    assert read_config_digests() != snapshot
    assert read_directory("tacverse").items() > user_files.items()


def test_user_readme_is_not_overwritten(tacverse):
    write_files("frames", create_recording_files(create_classification_rows()))
    tacverse(*ADD_COMMAND)
    write_files("tacverse", {"README.md": "Our lab's notes"})

    assert "Rename the file" in tacverse(*ADD_COMMAND, fails=True).stderr
    Path("tacverse/README.md").rename("tacverse/NOTES.md")
    tacverse(*ADD_COMMAND)
    tacverse("audit")
    assert Path("tacverse/NOTES.md").read_text() == "Our lab's notes"
