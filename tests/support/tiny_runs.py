"""Synthetic configs that a tiny model learns in a second, and helpers to compare the resulting runs."""

import csv
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file

import tacverse_data
from support.source_files import encode_image, format_table, write_files
from tacverse_baselines import Run

TINY_FLAGS = ("--model", "vit-mini", "--image-size", 16, "--epochs", 2, "--batch-size", 16, "--lr", 1e-3)
POSE_A, POSE_B, SIDE_A, SIDE_B = "pose-A", "pose-B", "side-A", "side-B"
ROW_COUNT = 150
TRAIN_ROWS, VALIDATION_ROWS, TEST_ROWS = range(90), range(90, 120), range(120, 150)


def sample_positions(seed_text, count=ROW_COUNT):
    return np.random.default_rng(list(seed_text.encode())).uniform(-1, 1, (count, 2))


def render_frame(sensor, x, y):
    """Render a Gaussian spot colored by its position. Only sensor A has high contrast; B adds a gradient."""
    rows, columns = np.mgrid[-2:2:24j, -2:2:32j]
    spot = np.exp(-2 * ((columns - x) ** 2 + (rows - y) ** 2))[..., None] * [120 + 80 * x, 120 + 80 * y, 100]
    pixels = (
        100 + spot * 0.7 if sensor == "A" else 170 + 20 * columns[..., None] * (sensor == "B") + spot * 0.2
    )
    return encode_image(pixels.astype(np.uint8), "PNG")


def add_pose_config(store, sensor, *, changed_labels=(), changed_frames=(), count=ROW_COUNT):
    """Add a config that regresses the spot's position, in unnormalized units. Return `store`."""
    files, rows = {}, [["file_name", "x", "y"]]
    for index, (x, y) in enumerate(sample_positions(sensor, count)):
        files[f"{index}.png"] = render_frame(sensor, *((y, x) if index in changed_frames else (x, y)))
        rows.append(
            [f"{index}.png", *((-index, index) if index in changed_labels else (100 + 20 * x, y / 10))]
        )
    directory = write_files(f"{store}-pose-{sensor}", files | {"metadata.csv": format_table(rows)})
    tacverse_data.add(directory, task="pose", sensor=sensor, targets=["x", "y"], store=store, dedup=False)
    return store


def add_side_config(store, sensor, classes=("left", "middle", "right")):
    """Add a config whose class is the third of the frame that contains the spot. Return `store`."""
    files = {
        f"{classes[index % len(classes)]}/{index}.png": render_frame(
            sensor, index % len(classes) - 1 + x / 5, y / 2
        )
        for index, (x, y) in enumerate(sample_positions(sensor, 30 * len(classes)))
    }
    directory = write_files(f"{store}-side-{sensor}", files)
    tacverse_data.add(directory, task="side", sensor=sensor, store=store, dedup=False)
    return store


def list_frame_paths(store, config, split="test"):
    sample_ids = tacverse_data.Store.open(store).read_columns(config, split, ["sample_id"])["sample_id"]
    return [f"{store}-{sample_id}" for sample_id in sample_ids]


def create_uniform_tensor(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def load_weights(run):
    return load_file(Path(run, "model", "model.safetensors"))


def compute_max_weight_difference(run, other_run):
    weights, other_weights = load_weights(run), load_weights(other_run)
    assert weights.keys() == other_weights.keys()
    return max(np.abs(weights[key] - other_weights[key]).max() for key in weights)


def read_predictions(run, config):
    (path,) = Path(run, "evaluations").glob(f"{config}-*.csv")
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_losses(run):
    return [epoch.loss for epoch in Run(run).history]


def get_metrics(command_result):
    return command_result.json["results"][0]["metrics"]


def convert_pipeline_output(outputs):
    return {output["label"]: output["score"] for output in outputs}
