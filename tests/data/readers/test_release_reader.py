"""`prepare` on the release's layout."""

from pathlib import Path

import pytest

from support.source_files import (
    ADD_COMMAND,
    create_classification_rows,
    create_force_files,
    create_grating_files,
    create_jpeg,
    create_recording_files,
    create_shape_files,
    format_table,
    prefix_paths,
    read_config_digests,
    read_directory,
    read_image_names,
    read_rows,
    run_python,
    write_files,
)
from tacverse_data import Store

FORCE_CONFIG = "force-ViTacTip"
SIMULATED_COMMAND = (
    "prepare",
    "--simulated",
    "--configs",
    "force-TacTip",
    "--resolution",
    32,
    "--trajectories",
    4,
)


def test_sensor_names_are_normalized_and_every_image_is_counted(tacverse):
    force_files = create_force_files("GelsightNoMarker") | create_force_files("ViTacTip2")
    force_files["GelsightNoMarker/img_3.jpg"] = force_files["GelsightNoMarker/img_2.jpg"]
    force_files["GelsightNoMarker/img_99.jpg"] = create_jpeg("in no row")
    shape_files = create_shape_files("GelsigntNoMarker") | create_shape_files("New Sensor (v2)")
    write_files("zips/Force_Regression.zip", force_files)
    write_files("zips/Shape_Classification.zip", prefix_paths("wrapper/Shape_Classification", shape_files))
    write_files(
        "zips/Grating_Classification.zip",
        prefix_paths("Grating_Classification", create_grating_files("GelsightMarker")),
    )
    write_files("zips/Other.zip", {"photo.jpg": create_jpeg(0), "model.stl": "solid"})

    result = tacverse("prepare", "zips", "--json").json

    assert {name: config["counts"]["found"] for name, config in result["configs"].items()} == {
        "force-GelSightNoMarker": 11,
        "force-ViTacTip2": 10,
        "grating-GelSightMarker": 80,
        "shape-GelSightNoMarker": 10,
        "shape-New_Sensor_v2": 10,
    }
    config = result["configs"]["force-GelSightNoMarker"]
    assert config["counts"] == {"found": 11, "duplicates": 1, "unlisted": 1, "bad": 0}
    assert sum(split["rows"] for split in config["splits"].values()) == 9
    notes = "\n".join(result["notes"])
    assert "img_99.jpg" in notes
    assert "Other.zip: 2 files, 1 of them images" in notes
    assert tacverse("info").stdout.splitlines()[-1].split() == ["all", "121", "119", "106,800"]


def test_force_frames_are_sorted_by_number_and_preserve_bytes_and_labels(tacverse):
    files = create_force_files("ViTacTip")
    tacverse("prepare", write_files("Force_Regression.zip", files))

    assert read_image_names(FORCE_CONFIG) == [
        f"img_{sequence_number}.jpg" for sequence_number in range(1, 11)
    ]
    assert read_image_names(FORCE_CONFIG, "validation") == ["img_7.jpg", "img_8.jpg"]
    for sequence_number, row in enumerate(read_rows(FORCE_CONFIG), 1):
        assert row["image"] == {"bytes": files[f"ViTacTip/img_{sequence_number}.jpg"], "path": None}
        assert (row["fx"], row["fy"], row["fz"], row["origin"]) == (
            sequence_number / 4,
            -sequence_number,
            0.5,
            "release",
        )
    assert not Store.open().get_config(FORCE_CONFIG).trials_known


def test_repeated_sequence_numbers_make_prefix_the_trial_id(tacverse):
    names = [f"traj{trial}_{frame}.jpg" for trial in (1, 2, 10) for frame in (9, 10)]
    rows = [["image_name", "fx", "fy", "fz"], *([name, 0, 0, 0] for name in sorted(names))]
    write_files(
        "Force_Regression/ViTacTip",
        {name: create_jpeg(name) for name in names} | {"ViTacTip.csv": format_table(rows)},
    )
    tacverse("prepare", "Force_Regression")

    assert read_image_names(FORCE_CONFIG) == names
    assert [row["trial_id"] for row in read_rows(FORCE_CONFIG, "test")] == ["traj10", "traj10"]
    assert Store.open().get_config(FORCE_CONFIG).trials_known


def test_gratings_use_authors_splits_and_other_images_are_extra(tacverse):
    files = create_grating_files("ViTacTip", ["0.5"], range(1, 27)) | create_grating_files(
        "ViTacTip", ["1.25"]
    )
    files |= create_grating_files("ViTacTip", ["0.5"], [1], ["Trandot"]) | create_grating_files(
        "TacTip", ["0.5"], [1]
    )
    files |= create_grating_files("MagicGripper", ["0.50"])
    del files["MagicGripper/Blackdot/0.50_5_3.jpg"]
    write_files("Grating_Classification.zip", files)
    tacverse("prepare", "Grating_Classification.zip", "--configs", "grating-ViTacTip")

    # MagicGripper lacks size 1.25, which excludes that class even though MagicGripper is not built.
    assert Store.open().get_config("grating-ViTacTip").task.classes == {
        "label": ("0.50",),
        "pattern": ("dot", "line"),
        "joint": ("dot_0.50", "line_0.50"),
    }
    for split, trials in {"train": range(1, 16), "validation": range(16, 21), "test": range(21, 26)}.items():
        assert {int(name.split("_")[1]) for name in read_image_names("grating-ViTacTip", split)} == set(
            trials
        )

    configs = tacverse("prepare", "Grating_Classification.zip", "--json").json["configs"]
    extra_row_counts = {
        name: config["splits"]["unsplit"]["rows"] for name, config in configs.items() if "extra" in name
    }
    assert extra_row_counts == {
        "grating_extra-MagicGripper": 3,
        "grating_extra-TacTip": 8,
        "grating_extra-ViTacTip": 52,
    }
    assert sum(config["counts"]["found"] for config in configs.values()) == len(files)


OS_METADATA_FILES = {
    "__MACOSX/ViTacTip/._img_1.jpg": "x",
    "ViTacTip/._img_1.jpg": "x",
    "ViTacTip/._ViTacTip.csv": "x",
    "ViTacTip/.DS_Store": "x",
    "ViTacTip/Thumbs.db": "x",
}
ARCHIVE_LAYOUTS = {
    "task directory": ("Force_Regression.zip", lambda files: prefix_paths("Force_Regression", files)),
    "two wrappers": ("data.zip", lambda files: prefix_paths("a/Force_Regression/b", files)),
    "second download": ("Force_Regression (1).zip", lambda files: files),
    "extracted": ("Force_Regression", lambda files: files),
    "nested task directory": (
        "release",
        lambda files: prefix_paths("Force_Regression/Force_Regression", files),
    ),
    "OS metadata in a ZIP": ("Force_Regression.zip", lambda files: files | OS_METADATA_FILES),
    "OS metadata in a directory": ("Force_Regression", lambda files: files | OS_METADATA_FILES),
    "backslashes": (
        "Force_Regression.zip",
        lambda files: {name.replace("/", "\\"): content for name, content in files.items()},
    ),
}


@pytest.mark.parametrize("layout", ARCHIVE_LAYOUTS)
def test_archive_layouts_produce_identical_shards(tacverse, layout):
    files = create_force_files("ViTacTip")
    tacverse("prepare", write_files("clean/Force_Regression.zip", files), "--store", "expected")
    name, transform_files = ARCHIVE_LAYOUTS[layout]
    assert tacverse("prepare", write_files(name, transform_files(files)), "--json").json["notes"] == []
    assert read_config_digests() == read_config_digests("expected")


def test_zip_and_extracted_copy_are_read_once_unless_they_differ(tacverse):
    write_files("source/Force_Regression.zip", create_force_files("ViTacTip"))
    write_files("source/Force_Regression", create_force_files("ViTacTip"))
    assert "read once" in tacverse("prepare", "source").stdout
    assert len(read_rows(FORCE_CONFIG)) == 10

    write_files("source/Force_Regression", {"ViTacTip/img_1.jpg": create_jpeg("other")})
    assert "img_1.jpg differ" in tacverse("prepare", "source", fails=True).stderr


def test_only_changed_configs_are_rebuilt(tacverse):
    source = write_files("Force_Regression", create_force_files("ViTacTip") | create_force_files("TacTip"))
    tacverse("prepare", source)
    assert tacverse("prepare", source, "--json").json["built"] == []

    write_files(source, {"TacTip/img_1.jpg": create_jpeg("modified")})
    assert tacverse("prepare", source, "--json").json["built"] == ["force-TacTip"]
    assert read_rows("force-TacTip")[0]["image"]["bytes"] == create_jpeg("modified")
    assert len(list(Path("tacverse").rglob("*.parquet"))) == 6

    next(Path("tacverse/data", FORCE_CONFIG).iterdir()).unlink()
    assert tacverse("prepare", source, "--json").json["built"] == [FORCE_CONFIG]
    assert tacverse("prepare", source, "--no-dedup", "--json").json["unchanged"] == []


def test_invalid_file_fails_only_its_config_unless_skipped(tacverse):
    files = create_force_files("ViTacTip") | create_force_files("TacTip")
    files["ViTacTip/img_4.jpg"] = files["ViTacTip/img_4.jpg"][:-100]
    source = write_files("Force_Regression.zip", files)

    error = tacverse("prepare", source, fails=True).stderr
    assert all(substring in error for substring in ("ViTacTip.csv, line 8", "img_4.jpg", "--skip-bad"))
    assert list(read_config_digests()) == ["force-TacTip"]

    config = tacverse("prepare", source, "--skip-bad", "--json").json["configs"][FORCE_CONFIG]
    assert [entry["file"] for entry in config["skipped"]] == ["img_4.jpg"]
    assert config["counts"] == {"found": 10, "duplicates": 0, "unlisted": 0, "bad": 1}
    assert "img_4.jpg" in tacverse("prepare", source, fails=True).stderr


def test_truncated_zip_fails_only_its_configs(tacverse):
    write_files("zips/Shape_Classification.zip", create_shape_files("TacTip"))
    archive = write_files("zips/Force_Regression.zip", create_force_files("ViTacTip"))
    archive.write_bytes(archive.read_bytes()[:-300])

    assert (
        "Force_Regression.zip is a truncated or corrupt ZIP" in tacverse("prepare", "zips", fails=True).stderr
    )
    assert list(read_config_digests()) == ["shape-TacTip"]


@pytest.mark.parametrize("offset", [29, 33], ids=["name", "comment"])
def test_zip_with_corrupt_central_directory_is_rejected(tacverse, offset):
    archive = write_files("Shape_Classification.zip", create_shape_files("TacTip"))
    content = bytearray(archive.read_bytes())
    penultimate_entry = content.rindex(b"PK\x01\x02", 0, content.rindex(b"PK\x01\x02"))
    content[penultimate_entry + offset] = 1  # the high byte of a length
    archive.write_bytes(content)
    assert "is a truncated or corrupt ZIP" in tacverse("prepare", archive, fails=True).stderr


def test_bit_flip_in_zip_member_is_detected(tacverse):
    archive = write_files("Force_Regression.zip", create_force_files("ViTacTip"))
    content = bytearray(archive.read_bytes())
    content[500] ^= 1
    archive.write_bytes(content)
    assert "img_1.jpg: the file cannot be read" in tacverse("prepare", archive, fails=True).stderr


@pytest.mark.parametrize(
    ("files", "flags", "expected_message"),
    [
        ({"../img_1.jpg": "x"}, [], "outside the source root"),
        ({"ViTacTip/img_1.jpg": create_jpeg(1)}, [], "exactly one table, ViTacTip.csv"),
        (create_force_files("ViTacTip"), ["--configs", "force-VitacTip"], "Did you mean force-ViTacTip?"),
        (create_force_files("ViTacTip"), ["--simulated"], "cannot be combined with a source"),
        (create_force_files("ViTacTip", count=2), [], "has 2 trials"),
        ({"notes.txt": "x"}, [], "contains none of Shape_Classification"),
    ],
)
def test_invalid_source_reports_cause_and_creates_no_store(tacverse, files, flags, expected_message):
    assert (
        expected_message
        in tacverse("prepare", write_files("Force_Regression.zip", files), *flags, fails=True).stderr
    )
    assert not Path("tacverse").exists()


def test_simulated_and_real_frames_cannot_be_mixed(tacverse):
    write_files("frames", create_recording_files(create_classification_rows()))
    assert "Simulated data" in tacverse(*SIMULATED_COMMAND).stdout
    assert {row["origin"] for row in read_rows("force-TacTip")} == {"simulated"}
    card = Path("tacverse/README.md").read_text()
    assert "Simulated data" in card
    assert "cc-by" not in card
    assert "in the paper" not in tacverse("info").stdout
    assert "cannot contain both" in tacverse(*ADD_COMMAND, fails=True).stderr

    tacverse(*ADD_COMMAND, "--store", "real")
    assert "cannot contain both" in tacverse(*SIMULATED_COMMAND, "--store", "real", fails=True).stderr


def test_add_does_not_replace_release_config(tacverse):
    tacverse("prepare", write_files("Shape_Classification.zip", create_shape_files("TacTip")))
    snapshot = read_directory("tacverse")
    write_files("frames", create_recording_files(create_classification_rows()))

    error = tacverse("add", "frames", "--task", "shape", "--sensor", "TacTip", fails=True).stderr
    assert "another --sensor" in error
    assert (
        "existing spelling"
        in tacverse("add", "frames", "--task", "shape", "--sensor", "tactip", fails=True).stderr
    )
    assert read_directory("tacverse") == snapshot


def test_loading_script_builds_store_without_baselines_or_torch():
    script = Path(__file__).parents[3] / "loading_script" / "tacverse.py"
    source = write_files("Force_Regression.zip", create_force_files("ViTacTip"))
    code = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    code += "; print(bool({'torch', 'tacverse_baselines'} & set(sys.modules)))"
    assert run_python(code, script, source).endswith("False\n")
    assert len(read_rows(FORCE_CONFIG)) == 10
