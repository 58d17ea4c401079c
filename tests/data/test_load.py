"""Loading a store with `datasets.load_dataset` and `tacverse_data.load`, and the store format."""

import hashlib
import json
import shutil
from pathlib import Path

import datasets
import pyarrow.parquet as pq
import pytest

from support.source_files import (
    ADD_COMMAND,
    CONFIG_NAME,
    create_classification_rows,
    create_force_files,
    create_recording_files,
    create_regression_rows,
    read_config_digests,
    read_directory,
    read_image_names,
    read_rows,
    run_python,
    write_files,
)
from tacverse_data import Store, TacverseError, builder, load

VERSION_1_STORE = Path(__file__).parents[1] / "fixtures" / "store-v1"

LOAD_DATASET_SCRIPT = """
import hashlib, json, sys
from datasets import Image, load_dataset

def summarize_rows(**options):
    splits = load_dataset("tacverse", "force-GelSightNoMarker", **options)
    splits = splits.cast_column("image", Image(decode=False))
    return {
        split: [
            [row["sample_id"], row["fz"], hashlib.sha256(row["image"]["bytes"]).hexdigest()] for row in rows
        ]
        for split, rows in splits.items()
    }

fewshot = {"filters": [("fewshot_seed42", "<=", 10)]}
options = [{}, {"streaming": True}, fewshot, {"streaming": True, **fewshot}]
print(json.dumps([summarize_rows(**kwargs) for kwargs in options]))
assert not [name for name in sys.modules if name.startswith("tacverse")]
"""


def test_load_dataset_works_without_tacverse_and_reflects_rebuild(tacverse):
    files = create_force_files("GelsightNoMarker", count=50)
    tacverse("prepare", write_files("Force_Regression.zip", files))

    all_rows, streamed_rows, fewshot_rows, streamed_fewshot_rows = json.loads(run_python(LOAD_DATASET_SCRIPT))
    assert {split: len(rows) for split, rows in all_rows.items()} == {
        "train": 30,
        "validation": 10,
        "test": 10,
    }
    for sample_id, _, digest in (row for rows in all_rows.values() for row in rows):
        assert digest == hashlib.sha256(files[f"GelsightNoMarker/{Path(sample_id).name}"]).hexdigest()
    assert (streamed_rows, streamed_fewshot_rows) == (all_rows, fewshot_rows)
    assert (len(fewshot_rows["train"]), fewshot_rows["test"]) == (3, all_rows["test"])

    name = "GelsightNoMarker/GelsightNoMarker.csv"
    tacverse(
        "prepare",
        write_files("Force_Regression.zip", files | {name: files[name].replace("0.5\n", "0.7\n", 1)}),
    )
    assert json.loads(run_python(LOAD_DATASET_SCRIPT))[0]["test"][-1][1] == pytest.approx(0.7)


def test_stores_with_same_name_have_separate_cache_entries(tacverse, monkeypatch, tmp_path):
    for value in (1, 2):
        monkeypatch.chdir(
            write_files(
                tmp_path / str(value) / "frames", create_recording_files(create_regression_rows([value] * 5))
            ).parent
        )
        tacverse(*ADD_COMMAND, "--targets", "depth")
        assert datasets.load_dataset("tacverse", CONFIG_NAME, split="test")["depth"] == [value]


def test_load_raises_for_missing_store_despite_cached_copy(tacverse):
    write_files("frames", create_recording_files(create_classification_rows()))
    tacverse(*ADD_COMMAND)
    assert load(CONFIG_NAME)["train"].features["label"].names == ["ball", "cube"]
    shutil.rmtree("tacverse")
    with pytest.raises(TacverseError, match="There is no store"):
        load(CONFIG_NAME)


def test_store_loads_after_source_is_deleted(tacverse):
    files = create_recording_files(create_classification_rows())
    tacverse("add", write_files("frames", files), *ADD_COMMAND[2:], "--store", "glob [characters]")
    shutil.rmtree("frames")
    assert load(CONFIG_NAME, store="glob [characters]", split="test")[0]["image"].size == (24, 16)


@pytest.mark.parametrize("streaming", [False, True])
def test_fewshot_subset_matches_stored_columns(tacverse, streaming):
    write_files("frames", create_recording_files(create_regression_rows(range(100))))
    tacverse(*ADD_COMMAND, "--targets", "depth")

    def load_sample_ids(seed):
        rows = load(CONFIG_NAME, split="train", fewshot=10, seed=seed, streaming=streaming)
        return [row["sample_id"] for row in rows]

    assert load_sample_ids(43) == [
        row["sample_id"] for row in read_rows(split="train") if row["fewshot_seed43"] <= 10
    ]
    assert len(load_sample_ids(7)) == 6
    assert load_sample_ids(7) != load_sample_ids(43)


def test_large_split_is_sharded_in_order_with_100_row_groups(tacverse, monkeypatch):
    monkeypatch.setattr(builder, "MAX_SHARD_BYTES", 50_000)
    write_files("frames", create_recording_files(create_regression_rows(range(400))))
    tacverse(*ADD_COMMAND, "--targets", "depth")

    shards = Store.open().get_shards(CONFIG_NAME, "train")
    assert [shard.rows for shard in shards] == [100, 100, 40]
    assert pq.read_metadata(Path("tacverse", shards[0].path)).num_row_groups == 1
    assert datasets.load_dataset("tacverse", CONFIG_NAME, split="train")["depth"] == list(range(240))


def test_errors_state_the_fix(tacverse):
    assert "tacverse prepare" in tacverse("info", fails=True).stderr
    write_files("frames", create_recording_files(create_classification_rows()))
    tacverse(*ADD_COMMAND)
    with pytest.raises(TacverseError, match="Did you mean touch-Lab"):
        load("touch-lab")
    with pytest.raises(TacverseError, match="no val split, only train, validation, test"):
        load(CONFIG_NAME, split="val")
    with pytest.raises(TacverseError, match="at most 100"):
        load(CONFIG_NAME, fewshot=250)
    next(Path("tacverse").rglob("test-*.parquet")).unlink()
    with pytest.raises(TacverseError, match="is missing"):
        load(CONFIG_NAME)


def test_version_1_store_opens_passes_audit_and_can_be_extended(tacverse):
    shutil.copytree(VERSION_1_STORE, "tacverse")
    snapshot = read_config_digests()
    assert tacverse("audit", "--json").json["rows_checked"] == {"force-TacTip": 29, "shape-TacTip": 27}
    assert load("force-TacTip", split="test")[0]["image"].height == 32
    assert datasets.load_dataset("tacverse", "shape-TacTip", split="test").features["label"].num_classes == 9

    tacverse(
        "prepare", "--simulated", "--configs", "shape-ViTac", "--resolution", 32, "--presses", 3, "--no-dedup"
    )
    assert read_config_digests().items() > snapshot.items()
    assert read_image_names("shape-ViTac")


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade tacverse"),
        ('"configs": {', '"configs": [', "is corrupt"),
        ('"path": "data/', '"path": "../data/', "is corrupt"),
    ],
)
def test_newer_or_corrupt_manifest_is_rejected_and_not_modified(tacverse, old, new, expected_message):
    manifest = shutil.copytree(VERSION_1_STORE, Path("tacverse")) / "manifest.json"
    manifest.write_text(manifest.read_text().replace(old, new))
    snapshot = read_directory("tacverse")
    write_files("frames", create_recording_files(create_classification_rows()))

    for command in (["info"], ["audit"], ADD_COMMAND):
        assert expected_message in tacverse(*command, fails=True).stderr
    assert read_directory("tacverse") == snapshot
