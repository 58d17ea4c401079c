"""Small source datasets in the real file formats, and helpers that read the resulting stores."""

import io
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from tacverse_data import Store

DATA_CLI = (sys.executable, "-m", "tacverse_data")
CONFIG_NAME = "touch-Lab"
ADD_COMMAND = ("add", "frames", "--task", "touch", "--sensor", "Lab")


def create_noise_pixels(seed, size=(24, 16)):
    """Return RGB noise, so that frames with different seeds are never near-duplicates."""
    return np.random.default_rng(zlib.crc32(str(seed).encode())).integers(0, 256, (*size[::-1], 3), np.uint8)


def encode_image(image, image_format="JPEG", **options):
    buffer = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def create_jpeg(seed, size=(24, 16)):
    return encode_image(create_noise_pixels(seed, size))


def write_files(destination, files):
    """Write `files` to a directory, or to a ZIP if `destination` ends with `.zip`."""
    destination = Path(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    if destination.suffix == ".zip":
        with zipfile.ZipFile(destination, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    else:
        for name, content in files.items():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            (destination / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return destination


def prefix_paths(directory, files):
    return {f"{directory}/{name}": content for name, content in files.items()}


def format_table(rows, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


def create_classification_rows(labels=("ball", "cube"), trial_count=5):
    """Return a header, then two rows for each trial of each label."""
    return [["file_name", "label", "trial"]] + [
        [f"images/{index}_{trial}_{frame}.jpg", label, f"t{index}_{trial}"]
        for index, label in enumerate(labels)
        for trial in range(trial_count)
        for frame in (1, 2)
    ]


def create_regression_rows(values, target="depth"):
    return [["file_name", target]] + [[f"img_{index}.jpg", value] for index, value in enumerate(values)]


def create_recording_files(rows, seed=""):
    """Return the input of `add`: an image for each row, and `metadata.csv`."""
    return {row[0]: create_jpeg(seed + row[0]) for row in rows[1:]} | {"metadata.csv": format_table(rows)}


def create_force_files(directory, count=10, seed=""):
    """Return one sensor's force files. The table has padded cells and is in reverse order."""
    numbers = range(1, count + 1)
    rows = [
        [f"img_{sequence_number}.jpg ", f" {sequence_number / 4}", -sequence_number, 0.5]
        for sequence_number in reversed(numbers)
    ]
    images = {
        f"img_{sequence_number}.jpg": create_jpeg(f"{seed}{directory}{sequence_number}")
        for sequence_number in numbers
    }
    table = format_table([["image_name ", " fx", "fy ", " fz"], *rows])
    return prefix_paths(directory, images | {f"{directory}.csv": table})


def create_shape_files(directory, count=5):
    numbers = range(8, 8 + count)
    names = [
        f"{directory}/{label}/img_{sequence_number}.jpg"
        for label in ("cone", "ring")
        for sequence_number in numbers
    ]
    return {name: create_jpeg(name) for name in names}


def create_grating_files(
    directory, sizes=("0.5", "1.25"), trials=range(1, 6), patterns=("Blackdot", "Blackline")
):
    names = [
        f"{directory}/{pattern}/{size}_{trial}_{frame}.jpg"
        for pattern in patterns
        for size in sizes
        for trial in trials
        for frame in (1, 2, 3, 4)
    ]
    return {name: create_jpeg(name) for name in names}


def read_rows(config=CONFIG_NAME, split=None, store="tacverse"):
    """Read the stored rows directly with pyarrow."""
    manifest = Store.open(store).get_config(config)
    shards = manifest.splits[split].shards if split else manifest.shards
    return [row for shard in shards for row in pq.read_table(Path(store, shard.path)).to_pylist()]


def read_image_names(config=CONFIG_NAME, split=None, store="tacverse"):
    return [row["sample_id"].removeprefix(f"{config}/") for row in read_rows(config, split, store)]


def read_config_digests(store="tacverse"):
    return {name: config.digest for name, config in Store.open(store).configs.items()}


def read_directory(directory):
    """Return the content of every file except the lock file, by relative path."""
    paths = (path for path in Path(directory).rglob("*") if path.is_file() and path.name != ".tacverse-lock")
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def run_python(code, *arguments, **options):
    """Run `code` in a new interpreter, assert that it succeeds, and return its stdout."""
    process = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert process.returncode == 0, process.stderr
    return process.stdout
