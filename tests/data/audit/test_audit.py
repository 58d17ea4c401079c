"""`audit` detects each injected defect, and passes a valid store."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.source_files import (
    ADD_COMMAND,
    CONFIG_NAME,
    create_classification_rows,
    create_grating_files,
    create_jpeg,
    create_noise_pixels,
    create_recording_files,
    create_regression_rows,
    encode_image,
    read_directory,
    write_files,
)
from tacverse_data import Store
from tacverse_data.utils.hashing import hash_file
from tacverse_data.utils.images import decode_image

VALUES = [1, 4, 2, 3, 1, 2, 3, 2, 2, 3]


@pytest.fixture
def add_config(tacverse):
    def build(rows, replaced_files=(), *, sensor="Lab", task="touch", seed=None):
        directory = write_files(
            f"{task}-{sensor}", create_recording_files(rows, seed or sensor) | dict(replaced_files)
        )
        targets = [] if "label" in rows[0] else ["--targets", rows[0][1]]
        tacverse("add", directory, "--task", task, "--sensor", sensor, *targets)

    return build


@pytest.fixture
def get_only_finding(tacverse):
    def audit(kind, *, fails):
        report = tacverse("audit", "--json", fails=fails).json
        assert [(finding["kind"], finding["fails"]) for finding in report["findings"]] == [(kind, fails)]
        assert report["passed"] != fails
        return report["findings"][0]

    return audit


def rewrite_shard(split, mutate_rows):
    """Modify a shard's rows and update its digest in the manifest, to simulate a bug in the writer."""
    shard = Store.open().get_shards(CONFIG_NAME, split)[0]
    path, manifest_path = Path("tacverse", shard.path), Path("tacverse/manifest.json")
    table = pq.read_table(path)
    rows = table.to_pylist()
    mutate_rows(rows)
    pq.write_table(pa.Table.from_pylist(rows, table.schema), path)
    updated_manifest = Store.open().manifest.model_copy(deep=True)
    updated_manifest.configs[CONFIG_NAME].splits[split].shards[0] = shard.model_copy(
        update={"sha256": hash_file(path), "bytes": path.stat().st_size}
    )
    updated_manifest.write(manifest_path)


def test_valid_store_passes_and_is_not_modified(tacverse, add_config):
    add_config(create_classification_rows(), task="object")
    add_config(create_regression_rows(VALUES))
    add_config(create_regression_rows(2 * value for value in VALUES), sensor="Stiffer")
    tacverse("prepare", write_files("Grating_Classification.zip", create_grating_files("TacTip", trials=[1])))
    snapshot = read_directory("tacverse")

    report = tacverse("audit", "--json").json

    assert report["findings"] == []
    assert sum(report["rows_checked"].values()) == 56
    assert read_directory("tacverse") == snapshot


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("corrupt_shard", [flip_bit, Path.unlink, lambda path: path.write_bytes(b"PAR1")])
def test_corrupt_shard_fails_until_deleted_and_rebuilt(tacverse, get_only_finding, corrupt_shard):
    write_files("frames", create_recording_files(create_classification_rows()))
    tacverse(*ADD_COMMAND)
    shard = next(Path("tacverse").rglob("train-*.parquet"))
    corrupt_shard(shard)
    assert shard.name in get_only_finding("damage", fails=True)["message"]

    shard.unlink(missing_ok=True)
    tacverse(*ADD_COMMAND)
    tacverse("audit")


def test_stale_card_fails(add_config, get_only_finding):
    add_config(create_regression_rows(VALUES))
    card = Path("tacverse/README.md").read_bytes()
    add_config(create_regression_rows(VALUES), seed="modified")
    Path("tacverse/README.md").write_bytes(card)
    assert "README.md" in get_only_finding("damage", fails=True)["message"]


def test_undecodable_image_fails(add_config, get_only_finding):
    add_config(create_regression_rows(VALUES))
    rewrite_shard("test", lambda rows: rows[1]["image"].update(bytes=create_jpeg(0)[:-60]))
    assert get_only_finding("damage", fails=True)["samples"] == [[f"{CONFIG_NAME}/img_9.jpg"]]


def test_row_count_mismatch_fails(add_config, get_only_finding):
    add_config(create_regression_rows(VALUES))
    rewrite_shard("train", list.pop)
    assert "6 train rows, but the shards contain 5" in get_only_finding("damage", fails=True)["message"]


def test_trial_in_two_splits_fails(add_config, get_only_finding):
    add_config(create_regression_rows(VALUES))
    rewrite_shard("test", lambda rows: rows[0].update(trial_id="img_2.jpg"))
    samples = get_only_finding("trial_in_two_splits", fails=True)["samples"]
    assert samples == [[f"{CONFIG_NAME}/img_2.jpg", f"{CONFIG_NAME}/img_8.jpg"]]


@pytest.mark.parametrize(
    "duplicate", [create_jpeg(0), encode_image(decode_image(create_jpeg(0)), "PNG")], ids=["file", "pixels"]
)
def test_identical_image_in_two_splits_fails(tacverse, add_config, get_only_finding, duplicate):
    add_config(
        create_regression_rows(VALUES),
        {"img_1.jpg": create_jpeg(0), "img_3.jpg": create_jpeg(0), "img_9.jpg": duplicate},
    )
    names = [f"{CONFIG_NAME}/img_{index}.jpg" for index in (1, 3, 9)]
    assert get_only_finding("identical_images", fails=True)["samples"] == [names]
    assert ", ".join(names) in tacverse("audit", fails=True).stdout


@pytest.mark.parametrize(
    ("second_config", "fails"), [({"sensor": "Other"}, True), ({"task": "other"}, False)]
)
def test_image_shared_between_configs_fails_only_within_task(
    add_config, get_only_finding, second_config, fails
):
    add_config(create_regression_rows(VALUES), {"img_1.jpg": create_jpeg(0)})
    add_config(create_regression_rows(VALUES), {"img_9.jpg": create_jpeg(0)}, seed="other", **second_config)
    assert len(get_only_finding("identical_images", fails=fails)["samples"][0]) == 2


def test_near_duplicates_are_retrieved_and_verified_by_ssim(add_config, get_only_finding):
    original = create_noise_pixels("original", (32, 32))
    noisy = np.clip(original + np.random.default_rng(0).normal(3, 4, original.shape), 0, 255).astype(np.uint8)
    # Swapping adjacent columns preserves the thumbnail but lowers the SSIM.
    same_thumbnail = original[:, np.arange(32) ^ 1]
    injected_frames = {"img_40.jpg": original, "img_280.jpg": noisy, "img_290.jpg": same_thumbnail}
    frames = {f"img_{index}.jpg": create_jpeg(index, (32, 32)) for index in range(300)}
    add_config(
        create_regression_rows([1] * 300),
        frames | {name: encode_image(frame, "PNG") for name, frame in injected_frames.items()},
    )

    samples = get_only_finding("near_duplicates", fails=False)["samples"]
    assert samples == [[f"{CONFIG_NAME}/img_40.jpg", f"{CONFIG_NAME}/img_280.jpg"]]


def test_class_missing_from_split_is_reported(add_config, get_only_finding):
    rows = create_classification_rows(["hold"])
    add_config(rows + [[f"slip{trial}.jpg", "slip", f"t0_{trial}"] for trial in (0, 1, 3)])
    assert get_only_finding("missing_class", fails=False)["message"] == "test has no row whose label is slip."


def test_class_missing_from_sensor_is_reported(add_config, get_only_finding):
    add_config(create_classification_rows(["ball", "cube", "ring"]))
    add_config(create_classification_rows(["ball", "ring"]), sensor="Other")
    finding = get_only_finding("missing_class", fails=False)
    assert (finding["config"], finding["message"].split()[-1]) == ("touch-Other", "cube.")


@pytest.mark.parametrize(("factor", "kind"), [(1000, "target_scale"), (-1, "target_sign")])
def test_target_scale_and_sign_mismatches_are_reported(add_config, get_only_finding, factor, kind):
    add_config(create_regression_rows(VALUES))
    add_config(create_regression_rows(VALUES), sensor="Same")
    add_config(create_regression_rows(factor * value for value in VALUES), sensor="Other")
    assert get_only_finding(kind, fails=False)["config"] == "touch-Other"


def test_target_missing_from_sensor_is_reported(tacverse, add_config):
    add_config(create_regression_rows(VALUES))
    add_config(create_regression_rows(VALUES, "height"), sensor="Other")
    assert [finding["kind"] for finding in tacverse("audit", "--json").json["findings"]] == [
        "missing_target"
    ] * 2


def test_test_targets_outside_training_range_are_reported(add_config, get_only_finding):
    add_config(create_regression_rows([*VALUES[:8], 4.1, 9]))
    assert get_only_finding("target_range", fails=False)["samples"] == [[f"{CONFIG_NAME}/img_9.jpg"]]
