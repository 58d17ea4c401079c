"""`add` on custom recordings, in the formats that spreadsheets and operating systems produce."""

import os
import unicodedata
from pathlib import Path

import pytest

from support.source_files import (
    ADD_COMMAND,
    CONFIG_NAME,
    create_classification_rows,
    create_jpeg,
    create_noise_pixels,
    create_recording_files,
    create_regression_rows,
    encode_image,
    format_table,
    prefix_paths,
    read_config_digests,
    read_directory,
    read_image_names,
    read_rows,
    write_files,
)
from tacverse_data import Store, add

LABELS = ("NA", "007", "soft café", "立方体")
CLASSIFICATION_ROWS = create_classification_rows(LABELS, trial_count=3)
VALUES = [0.5, -1.25, 1250.75, 0.125, 3.0]
REGRESSION_ROWS = create_regression_rows(VALUES)


def read_labels(config=CONFIG_NAME):
    names = Store.open().get_config(config).task.classes["label"]
    return [names[row["label"]] for row in read_rows(config)]


def replace_cell(rows, line_number, column, value):
    rows = [list(row) for row in rows]
    rows[line_number - 1][column] = value
    return rows


@pytest.fixture(scope="module")
def expected_digests(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clean")
    add(
        write_files(directory / "frames", create_recording_files(CLASSIFICATION_ROWS)),
        task="touch",
        sensor="Lab",
        store=directory / "store",
    )
    return read_config_digests(directory / "store")


def test_labels_stay_strings_and_trials_stay_in_one_split(tacverse):
    write_files("frames", create_recording_files(CLASSIFICATION_ROWS))
    tacverse(*ADD_COMMAND)
    assert sorted(read_labels()) == sorted(row[1] for row in CLASSIFICATION_ROWS[1:])
    assert [row["trial_id"] for row in read_rows(split="test")] == [
        f"t{index}_2" for index in (0, 0, 1, 1, 2, 2, 3, 3)
    ]


TABLE_VARIANTS = {
    "byte-order mark": "\ufeff" + format_table(CLASSIFICATION_ROWS),
    "CRLF": format_table(CLASSIFICATION_ROWS, end="\r\n"),
    "CR": format_table(CLASSIFICATION_ROWS, end="\r"),
    "semicolons": format_table(CLASSIFICATION_ROWS, ";"),
    "Excel's separator line": "sep=;\n" + format_table(CLASSIFICATION_ROWS, ";"),
    "tabs": format_table(CLASSIFICATION_ROWS, "\t"),
    "padding": format_table(CLASSIFICATION_ROWS, " , "),
    "quotes": format_table([[f'"{cell}"' for cell in row] for row in CLASSIFICATION_ROWS], ", "),
    "header's case": format_table([["File Name", "LABEL", "Trial"], *CLASSIFICATION_ROWS[1:]]),
    "extra columns": format_table(
        [[index or "", *row, '"a, b"', ""] for index, row in enumerate(CLASSIFICATION_ROWS)]
    ),
    "blank rows": format_table(CLASSIFICATION_ROWS, end="\n\n,,\n"),
    "title": "Grasps, day 2\n\n" + format_table(CLASSIFICATION_ROWS),
    "Windows paths": format_table(CLASSIFICATION_ROWS).replace("images/", ".\\images\\"),
    "bare names": format_table(CLASSIFICATION_ROWS).replace("images/", ""),
    "other case in paths": format_table(CLASSIFICATION_ROWS).replace(".jpg", ".JPG"),
    "decomposed accents": unicodedata.normalize("NFD", format_table(CLASSIFICATION_ROWS)),
    "one no-break space": format_table(CLASSIFICATION_ROWS).replace("soft café", "soft\u00a0café", 1),
}


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_variants_produce_identical_shards(tacverse, expected_digests, variant):
    write_files(
        "frames", create_recording_files(CLASSIFICATION_ROWS) | {"metadata.csv": TABLE_VARIANTS[variant]}
    )
    tacverse(*ADD_COMMAND)
    assert read_config_digests() == expected_digests


@pytest.mark.parametrize("source", ["frames", "frames.zip"])
@pytest.mark.parametrize("name", ["metadata.csv", "labels.tsv"])
def test_wrapper_directories_and_os_metadata_files_are_ignored(tacverse, expected_digests, source, name):
    files = create_recording_files(CLASSIFICATION_ROWS) | {
        "images/._0_0_1.jpg": "x",
        ".DS_Store": "x",
        "images/Thumbs.db": "x",
    }
    files[name] = files.pop("metadata.csv")
    write_files(source, prefix_paths("day 1/export", files) | {"__MACOSX/day 1/export/._metadata.csv": "x"})
    tacverse("add", source, *ADD_COMMAND[2:], *(["--table", name] if name != "metadata.csv" else []))
    assert read_config_digests() == expected_digests


def test_flags_select_table_and_column_names(tacverse, expected_digests):
    files = create_recording_files(CLASSIFICATION_ROWS)
    del files["metadata.csv"]
    write_files("frames", files)
    Path("external.csv").write_text(
        format_table([["path", "object", "grasp"], *CLASSIFICATION_ROWS[1:]]), "utf-8"
    )
    assert "--file-column" in tacverse(*ADD_COMMAND, "--table", "external.csv", fails=True).stderr
    assert (
        "missing.csv: the file does not exist"
        in tacverse(*ADD_COMMAND, "--table", "missing.csv", fails=True).stderr
    )

    columns = "--file-column", "path", "--label-column", "object", "--trial-column", "grasp"
    tacverse(*ADD_COMMAND, "--table", "external.csv", *columns)
    assert read_config_digests() == expected_digests


@pytest.mark.parametrize(
    "text",
    [
        format_table([[name, str(value).replace(".", ",")] for name, value in REGRESSION_ROWS], ";"),
        format_table([[name, f'"{value}"'.replace(".", ",")] for name, value in REGRESSION_ROWS]),
        format_table(REGRESSION_ROWS).replace("-", "−"),
        format_table(create_regression_rows(f"{value:+E}" for value in VALUES)),
    ],
    ids=["decimal commas", "quoted decimal commas", "typeset minus", "exponents"],
)
def test_number_formats_are_parsed(tacverse, text):
    write_files("frames", create_recording_files(REGRESSION_ROWS) | {"metadata.csv": text})
    tacverse(*ADD_COMMAND, "--targets", "depth")
    assert [row["depth"] for row in read_rows()] == VALUES


def test_float_formatted_trial_id_equals_integer_id(tacverse):
    trials = ["1", "2", "2.0", "3", "3.5"]
    write_files(
        "frames",
        create_recording_files(
            [[*row, trial] for row, trial in zip(REGRESSION_ROWS, ["trial", *trials], strict=True)]
        ),
    )
    tacverse(*ADD_COMMAND, "--targets", "depth")
    assert [row["trial_id"] for row in read_rows()] == ["1", "2", "2", "3", "3.5"]


def test_trial_with_multiple_labels_stays_in_one_split(tacverse):
    rows = [["file_name", "label", "trial"]]
    rows += [[f"{trial}{label}.jpg", label, trial] for trial in "abcde" for label in ("hold", "slip")]
    write_files("frames", create_recording_files(rows))
    tacverse(*ADD_COMMAND)
    assert read_image_names(split="test") == ["ehold.jpg", "eslip.jpg"]


def test_new_sensor_inherits_task_targets(tacverse):
    write_files("frames", create_recording_files(REGRESSION_ROWS))
    tacverse(*ADD_COMMAND, "--targets", "depth")
    tacverse(*ADD_COMMAND[:-1], "Other")
    assert [row["depth"] for row in read_rows("touch-Other")] == VALUES


def test_label_directories_support_all_suffixes_and_unpadded_numbers(tacverse):
    suffixes = ["8.JPG", "9.jpeg", "10.png", "11.bmp", "100.jpg"]
    image_formats = {"png": "PNG", "bmp": "BMP"}
    names = [f"{label}/frame{name}" for label in ("ball", "cube") for name in suffixes]
    write_files(
        "frames",
        prefix_paths(
            "export",
            {
                name: encode_image(create_noise_pixels(name), image_formats.get(name[-3:], "JPEG"))
                for name in names
            },
        ),
    )

    assert "are the classes: ball, cube" in tacverse(*ADD_COMMAND).stdout
    assert read_image_names(split="train") == names[:3] + names[5:8]
    assert not Store.open().get_config(CONFIG_NAME).trials_known


def test_trial_directories_define_trial_ids(tacverse):
    names = [
        f"{label}/grasp{index}/{frame}.jpg" for label in "ab" for index in (1, 2, 10) for frame in (9, 10)
    ]
    write_files("frames", {name: create_jpeg(name) for name in names})
    tacverse(*ADD_COMMAND)
    assert read_image_names(split="test") == names[4:6] + names[10:]
    assert [row["trial_id"] for row in read_rows(split="test")] == ["a/grasp10"] * 2 + ["b/grasp10"] * 2

    write_files("frames", {"a/loose.jpg": create_jpeg(0)})
    assert "loose.jpg is not in a trial directory" in tacverse(*ADD_COMMAND, fails=True).stderr


def write_zip_without_utf8_flag(label: bytes):
    """Write a ZIP whose names lack the UTF-8 flag, as macOS and old Windows tools do."""
    placeholder = "Q" * len(label)
    names = [f"{directory}/{index}.jpg" for directory in (placeholder, "tea") for index in (1, 2, 3)]
    archive = write_files("frames.zip", {name: create_jpeg(name) for name in names})
    archive.write_bytes(archive.read_bytes().replace(placeholder.encode(), label))
    return archive


def test_utf8_names_are_decoded_without_zip_utf8_flag(tacverse):
    tacverse(
        "add", write_zip_without_utf8_flag(unicodedata.normalize("NFD", "café").encode()), *ADD_COMMAND[2:]
    )
    assert set(read_labels()) == {"café", "tea"}


def test_non_utf8_names_are_rejected(tacverse):
    assert (
        "not UTF-8"
        in tacverse(
            "add", write_zip_without_utf8_flag("cafés".encode("cp850")), *ADD_COMMAND[2:], fails=True
        ).stderr
    )


INVALID_TABLES = {
    "NaN": (replace_cell(REGRESSION_ROWS, 3, 1, "NaN"), "line 3: depth is 'NaN'"),
    "infinity": (replace_cell(REGRESSION_ROWS, 3, 1, "-inf"), "line 3: depth is '-inf'"),
    "float32 overflow": (replace_cell(REGRESSION_ROWS, 3, 1, "1e39"), "line 3: depth is '1e39'"),
    "unit": (replace_cell(REGRESSION_ROWS, 4, 1, "2 mm"), "line 4: depth is '2 mm'"),
    "empty cell": (replace_cell(REGRESSION_ROWS, 6, 1, ""), "line 6: depth is empty"),
    "unquoted comma": (replace_cell(REGRESSION_ROWS, 2, 1, "0,5"), "line 2: the row has more cells"),
    "point and comma": (replace_cell(REGRESSION_ROWS, 2, 1, '"0,5"'), "line 2: the comma in '0,5'"),
    "thousands or decimals": (
        create_regression_rows(['"1,250"', 2, 3, 4, 5]),
        "line 2: the comma in '1,250'",
    ),
    "open quote": (replace_cell(REGRESSION_ROWS, 4, 1, '"1'), "line 4: a quoted cell is not terminated"),
    "missing image": (replace_cell(REGRESSION_ROWS, 5, 0, "gone.jpg"), "line 5: there is no image gone.jpg"),
    "listed twice": (
        replace_cell(REGRESSION_ROWS, 5, 0, "IMG_0.jpg"),
        "line 5: img_0.jpg is listed on line 2 too",
    ),
    "parent directory": (replace_cell(REGRESSION_ROWS, 2, 0, "../outside.jpg"), "line 2: the path leads out"),
    "other drive": (replace_cell(REGRESSION_ROWS, 2, 0, "C:\\img_0.jpg"), "line 2: the path leads out"),
    "no column": (replace_cell(REGRESSION_ROWS, 1, 1, "force"), "line 1: there is no column 'depth'"),
    "column twice": ([[*row, row[1]] for row in REGRESSION_ROWS], "line 1: 2 columns are named 'depth'"),
    "header only": (REGRESSION_ROWS[:1], "has no rows"),
    "empty": ([], "has no header"),
}
INVALID_FILES = {
    name: ({"metadata.csv": format_table(rows)}, expected_message)
    for name, (rows, expected_message) in INVALID_TABLES.items()
} | {
    "Latin-1": (
        {"metadata.csv": (format_table(REGRESSION_ROWS) + "é").encode("latin-1")},
        "line 7: the file is not UTF-8",
    ),
    "UTF-16": (
        {"metadata.csv": format_table(REGRESSION_ROWS).encode("utf-16-le")},
        "line 1: the file contains a null byte",
    ),
    "truncated JPEG": ({"img_2.jpg": create_jpeg(2)[:-60]}, "img_2.jpg: the image cannot be decoded"),
    "empty image": ({"img_2.jpg": b""}, "img_2.jpg: the file is not a JPEG"),
    "other size": ({"img_2.jpg": create_jpeg(2, (16, 16))}, "img_2.jpg: the image is 16×16, but the rest"),
    "static": ({row[0]: create_jpeg(0) for row in REGRESSION_ROWS[1:]}, "1 after deduplication"),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_input_reports_file_and_line_and_preserves_store(tacverse, case):
    write_files("frames", create_recording_files(REGRESSION_ROWS))
    Path("outside.jpg").write_bytes(create_jpeg("outside"))
    tacverse(*ADD_COMMAND, "--targets", "depth")
    snapshot = read_directory("tacverse")
    files, expected_message = INVALID_FILES[case]
    write_files("frames", files)

    error = tacverse(*ADD_COMMAND, "--targets", "depth", fails=True).stderr
    assert expected_message in error
    assert "metadata.csv" in error or "--no-dedup" in error
    assert read_directory("tacverse") == snapshot


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--task", "my-task", "--sensor", "Lab"], "not a valid task name"),
        (["--task", "touch", "--sensor", "../Lab"], "not a valid sensor name"),
        (["--task", "touch", "--sensor", "Lab\n"], "not a valid sensor name"),
        ([*ADD_COMMAND[2:], "--targets", "sensor"], "'sensor', which is a reserved column name"),
        ([*ADD_COMMAND[2:], "--targets", "depth", "depth"], "twice"),
    ],
)
def test_invalid_names_are_rejected(tacverse, flags, expected_message):
    assert (
        expected_message
        in tacverse(
            "add", write_files("frames", create_recording_files(REGRESSION_ROWS)), *flags, fails=True
        ).stderr
    )
    assert not Path("tacverse").exists()


@pytest.mark.parametrize(
    "create_special_file", [os.mkfifo, lambda path: path.symlink_to("gone")], ids=["pipe", "broken link"]
)
def test_non_regular_image_file_is_reported(tacverse, create_special_file):
    image = write_files("frames", create_recording_files(REGRESSION_ROWS)) / "img_2.jpg"
    image.unlink()
    create_special_file(image)
    assert (
        "img_2.jpg: the file does not exist"
        in tacverse(*ADD_COMMAND, "--targets", "depth", fails=True).stderr
    )


def test_skip_bad_records_every_error_type(tacverse):
    rows = create_regression_rows(range(8))
    invalid_rows = replace_cell(replace_cell(rows, 2, 1, "NaN"), 3, 0, "gone.jpg")
    invalid_files = {
        "metadata.csv": format_table(invalid_rows),
        "img_2.jpg": b"",
        "img_3.jpg": create_jpeg(3, (16, 16)),
    }
    write_files("frames", create_recording_files(rows) | invalid_files)

    config = tacverse(*ADD_COMMAND, "--targets", "depth", "--skip-bad", "--json").json["configs"][CONFIG_NAME]
    assert config["counts"] == {"found": 8, "duplicates": 0, "unlisted": 1, "bad": 3}
    assert len(config["skipped"]) == 4
    assert [row["depth"] for row in read_rows()] == [4, 5, 6, 7]
