"""`predict`, `Predictor` and the transformers pipeline preprocess a frame as training does."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from transformers import pipeline

from support.tiny_runs import POSE_A, SIDE_A, convert_pipeline_output, list_frame_paths, read_predictions
from tacverse_baselines import Predictor
from tacverse_data import TacverseError


@pytest.fixture(scope="module")
def predictor(pose_run):
    return Predictor(pose_run)


@pytest.fixture
def image(store):
    with Image.open(list_frame_paths(store, POSE_A)[0]) as file:
        return file.copy()


def test_values_match_evaluation_and_pipeline(tacverse, store, pose_run):
    frames = list_frame_paths(store, POSE_A)
    predictions = tacverse("predict", pose_run, *frames, "--json").json["predictions"]
    pipeline_outputs = pipeline("image-classification", str(pose_run / "model"))(frames)
    assert [prediction["image"] for prediction in predictions] == frames
    for actual, saved, outputs in zip(
        predictions, read_predictions(pose_run, POSE_A), pipeline_outputs, strict=True
    ):
        assert actual.keys() == {"image", "values"}
        assert actual["values"] == pytest.approx({name: float(saved[name]) for name in "xy"}, abs=1e-3)
        assert actual["values"] == pytest.approx(convert_pipeline_output(outputs), abs=1e-3)


def test_classes_match_pipeline(tacverse, store, side_run):
    frames = list_frame_paths(store, SIDE_A)
    predictions = tacverse("predict", side_run, *frames, "--json").json["predictions"]
    pipeline_outputs = pipeline("image-classification", str(side_run / "model"))(frames)
    for actual, outputs in zip(predictions, pipeline_outputs, strict=True):
        assert actual["label"] == outputs[0]["label"] == Path(actual["image"]).parent.name
        assert actual["probabilities"] == pytest.approx(convert_pipeline_output(outputs), abs=1e-4)
    header, row = tacverse("predict", side_run, frames[0]).stdout.splitlines()
    assert (header.split(), row.split()[1]) == (["image", "label", "probability"], predictions[0]["label"])


def test_predictor_can_be_pickled_after_use(predictor, image):
    expected = predictor.predict(image)
    assert pickle.loads(pickle.dumps(predictor)).predict(image) == expected


def test_all_frame_types_give_same_prediction(predictor, image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.transpose(Image.Transpose.ROTATE_90).save("rotated.png", exif=exif)
    image.save("original.png")
    frames = ["original.png", Path("rotated.png"), image, image.convert("RGBA"), np.asarray(image)]
    assert len({tuple(predictor.predict(frame).values.values()) for frame in frames}) == 1

    gray = np.asarray(image.convert("L"))
    Image.fromarray(gray.astype(np.uint16) * 257).save("16-bit.png")
    assert predictor.predict("16-bit.png") == predictor.predict(gray)


def test_embed_matches_embed_many_and_empty_input_is_allowed(predictor, image):
    embeddings = predictor.embed_many(np.stack([image, image.rotate(180)]))
    assert (embeddings.shape, embeddings.dtype) == ((2, 64), np.float32)
    assert predictor.embed(image) == pytest.approx(embeddings[0], abs=1e-4)
    assert predictor.embed_many([]).shape == (0, 64)
    assert predictor.predict_many([]) == []


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (np.zeros((8, 8, 3)), "float64"),
        (np.zeros((3, 8, 8), np.uint8), "height × width × 3"),
        ([], "call `predict_many`"),
        ("missing.png", "missing.png"),
        (__file__, "test_predict.py"),
    ],
)
def test_invalid_frame_is_reported(predictor, frame, message):
    with pytest.raises(TacverseError, match=message):
        predictor.predict(frame)


def test_predict_many_rejects_single_frame(predictor, image):
    for frame in ("frame.png", image, np.asarray(image)):
        with pytest.raises(TacverseError, match="call `predict`"):
            predictor.predict_many(frame)


def test_invalid_device_is_reported(pose_run):
    with pytest.raises(TacverseError, match="device='gpu'"):
        Predictor(pose_run, device="gpu")
