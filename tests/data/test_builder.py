"""The `datasets` builder, instantiated directly."""

import runpy
from pathlib import Path

import datasets
import pytest

from support.source_files import (
    create_force_files,
    create_jpeg,
    create_recording_files,
    create_regression_rows,
    create_shape_files,
    read_rows,
    write_files,
)
from tacverse_data import (
    CustomLayout,
    InvalidArgumentError,
    Store,
    TacVerse,
    TacVerseConfig,
    TacverseError,
    prepare,
)
from tacverse_data.processing.fewshot import compute_inclusion_percents

CONFIG_NAME = "force-ViTacTip"


@pytest.fixture(autouse=True)
def write_release():
    files = create_force_files("ViTacTip") | create_force_files("TacTip", count=5)
    files["ViTacTip/img_3.jpg"] = files["ViTacTip/img_2.jpg"]
    write_files("downloads/Force_Regression.zip", files)
    write_files("downloads/Shape_Classification.zip", create_shape_files("TacTip"))


def build_dataset(**kwargs):
    builder = TacVerse(**{"data_dir": "downloads", "cache_dir": "cache"} | kwargs)
    builder.download_and_prepare()
    return builder.as_dataset()


def count_rows(splits):
    return sum(splits.num_rows.values())


def test_builder_produces_same_rows_as_prepare():
    splits = build_dataset(config_name=CONFIG_NAME)
    prepare("downloads", configs=CONFIG_NAME)
    assert splits.num_rows == {"train": 5, "validation": 2, "test": 2}
    assert splits["train"][0]["image"].size == (24, 16)
    for split, rows in splits.cast_column("image", datasets.Image(decode=False)).items():
        assert list(rows) == read_rows(CONFIG_NAME, split)


def test_builder_configs_list_release_configs():
    config = TacVerse.builder_configs[CONFIG_NAME]
    assert (config.task, config.sensor) == ("force", "ViTacTip")
    assert (config.ssim_threshold, config.fewshot_seeds) == (0.99, (42, 43, 44))
    assert {"shape-TacTip", "grating-MagicGripper"} < TacVerse.builder_configs.keys()


def test_task_and_sensor_select_frames():
    assert count_rows(build_dataset(config_name=CONFIG_NAME, sensor="TacTip")) == 5
    assert build_dataset(task="shape", sensor="TacTip")["test"].features["label"].names == ["cone", "ring"]


def test_ssim_threshold_controls_deduplication():
    assert count_rows(build_dataset(config_name=CONFIG_NAME)) == 9
    assert count_rows(build_dataset(config_name=CONFIG_NAME, ssim_threshold=None)) == 10
    assert count_rows(build_dataset(config_name=CONFIG_NAME, ssim_threshold=0.02)) < 9


def test_fewshot_seeds_define_columns():
    train = build_dataset(config_name=CONFIG_NAME, fewshot_seeds=[7])["train"]
    assert [name for name in train.column_names if name.startswith("fewshot")] == ["fewshot_seed7"]
    assert train["fewshot_seed7"] == compute_inclusion_percents(train["sample_id"], 7)


def test_prepare_rebuilds_config_written_with_other_seeds():
    builder = TacVerse(config_name=CONFIG_NAME, data_dir="downloads", cache_dir="cache", fewshot_seeds=[7])
    builder.write_to_store(Path("tacverse"))
    assert Store.open().get_config(CONFIG_NAME).rows == 9
    assert prepare("downloads", configs=CONFIG_NAME).built == [CONFIG_NAME]


def test_custom_layout_is_built_and_modified_source_invalidates_cache():
    layout = CustomLayout(targets=["depth"])
    for value in (1, 2):
        write_files("frames", create_recording_files(create_regression_rows([value] * 5)))
        test = build_dataset(config_name="touch-Lab", data_dir=Path("frames"), layout=layout)["test"]
        assert (test["depth"], test["origin"]) == ([value], ["added"])


def test_invalid_image_raises_unless_skip_bad_is_set():
    files = create_force_files("ViTacTip") | {"ViTacTip/img_4.jpg": create_jpeg(0)[:-60]}
    write_files("downloads/Force_Regression.zip", files)
    with pytest.raises(TacverseError, match=r"img_4\.jpg: the image cannot be decoded"):
        build_dataset(config_name=CONFIG_NAME)
    assert count_rows(build_dataset(config_name=CONFIG_NAME, skip_bad=True)) == 9


@pytest.mark.parametrize(
    ("kwargs", "expected_message"),
    [
        ({"data_dir": None}, "data_dir is required"),
        ({"ssim_threshold": 99}, "ssim_threshold=99 is out of range"),
        ({"fewshot_seeds": 7}, r"fewshot_seeds=7 is invalid: expected Sequence\[int\]"),
        ({"config_name": "force"}, "not a valid sensor name"),
    ],
)
def test_invalid_arguments_are_rejected(kwargs, expected_message):
    with pytest.raises(InvalidArgumentError, match=expected_message):
        build_dataset(**{"config_name": CONFIG_NAME} | kwargs)


def test_config_missing_from_source_suggests_closest_name():
    with pytest.raises(TacverseError, match="Did you mean force-ViTacTip"):
        build_dataset(config_name="force-VitacTip")


def test_loading_script_exposes_builder():
    namespace = runpy.run_path(Path(__file__).parents[2] / "loading_script" / "tacverse.py")
    assert (namespace["TacVerse"], namespace["TacVerseConfig"]) == (TacVerse, TacVerseConfig)
