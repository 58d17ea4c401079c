"""A single pass over a config that reads its labels and computes a digest and thumbnail of each image."""

import hashlib
import logging
import os
from array import array
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tacverse_data.audit.findings import REBUILD_ADVICE, Finding
from tacverse_data.errors import UnreadableFileError, require
from tacverse_data.schema import LabelSchema
from tacverse_data.store.reader import MANIFEST_FILENAME, Store
from tacverse_data.utils.images import PixelArray, decode_image, standardize_image
from tacverse_data.utils.logging import create_progress_bar
from tacverse_data.utils.parallel import map_in_processes

logger = logging.getLogger(__name__)

_THUMBNAIL_SIZE = 16
_DIGEST_BYTES = 16
_DECODE_BATCH_SIZE = 32

type DigestArray = NDArray[np.bytes_]


@dataclass(frozen=True)
class ConfigColumns:
    """A config's non-image columns. The splits are concatenated, and `splits` gives their row ranges."""

    name: str
    label_schema: LabelSchema
    splits: dict[str, slice]
    sample_ids: list[str]
    trial_ids: list[str]
    labels: dict[str, NDArray[Any]]

    def get_split_name(self, row_index: int) -> str:
        return next(split for split, rows in self.splits.items() if row_index < rows.stop)


class ImageSpool:
    """Random access to encoded images in a temporary file. Parquet reads only entire row groups."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._offsets = file, array("q", [0])

    def append(self, data: bytes) -> bytes:
        """Store `data` as the next row, and return it."""
        self._file.seek(0, os.SEEK_END)
        self._offsets.append(self._offsets[-1] + self._file.write(data))
        return data

    def __getitem__(self, row_index: int) -> bytes:
        self._file.seek(self._offsets[row_index])
        return self._file.read(self._offsets[row_index + 1] - self._offsets[row_index])


@dataclass(frozen=True)
class ImageScan:
    images: ImageSpool
    digests: DigestArray  # of the decoded pixels, so independent of the file format; empty if decoding failed
    thumbnails: PixelArray
    decode_failures: list[Finding]


def read_config_columns(store: Store, config_name: str) -> ConfigColumns:
    config = store.get_config(config_name)
    label_columns = [*config.task.classes, *config.task.targets]
    columns: dict[str, list[Any]] = {name: [] for name in ("sample_id", "trial_id", *label_columns)}
    splits = {}
    for split, expected in config.splits.items():
        start = len(columns["sample_id"])
        for name, values in store.read_columns(config_name, split, list(columns)).items():
            columns[name] += values
        require(
            (row_count := len(columns["sample_id"]) - start) == expected.rows,
            f"{store.root / MANIFEST_FILENAME} records {expected.rows:,} {split} rows, but the shards "
            f"contain {row_count:,}. Restore the manifest, or rebuild the store in a new directory.",
        )
        splits[split] = slice(start, start + row_count)
    return ConfigColumns(
        config_name,
        config.task,
        splits,
        columns["sample_id"],
        columns["trial_id"],
        {name: np.array(columns[name]) for name in label_columns},
    )


def scan_images(store: Store, columns: ConfigColumns, spool: ImageSpool) -> ImageScan:
    shards = store.get_config(columns.name).shards
    images = (data for shard in shards for batch in store.iter_image_batches(shard) for data in batch)
    row_count = len(columns.sample_ids)
    digests = np.zeros(row_count, f"S{_DIGEST_BYTES}")
    thumbnails = np.zeros((row_count, _THUMBNAIL_SIZE**2), np.uint8)
    samples_by_reason: dict[str, list[list[str]]] = {}
    with create_progress_bar(logger, f"Decoding {columns.name}", row_count) as progress_bar:
        for index, result in enumerate(
            map_in_processes(_fingerprint_image, map(spool.append, images), _DECODE_BATCH_SIZE)
        ):
            if isinstance(result, UnreadableFileError):
                samples_by_reason.setdefault(str(result), []).append([columns.sample_ids[index]])
            else:
                digests[index], thumbnails[index] = result[0], np.frombuffer(result[1], np.uint8)
            progress_bar.update()
    decode_failures = [
        Finding(
            "damage", columns.name, f"A stored image is invalid: {reason}. {REBUILD_ADVICE}", samples, True
        )
        for reason, samples in samples_by_reason.items()
    ]
    return ImageScan(spool, digests, thumbnails, decode_failures)


def _fingerprint_image(data: bytes) -> tuple[bytes, bytes] | UnreadableFileError:
    """Return the image's pixel digest and grayscale thumbnail, or the decoding error."""
    try:
        image = standardize_image(decode_image(data)).convert("RGB")
    except UnreadableFileError as error:
        return error
    digest = hashlib.sha256(str(image.size).encode())
    digest.update(image.tobytes())
    thumbnail = image.convert("L").resize((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), Image.Resampling.BOX)
    return digest.digest()[:_DIGEST_BYTES], thumbnail.tobytes()
