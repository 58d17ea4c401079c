"""A disk cache of decoded and resized frames, with one memory-mapped file per shard and image size.

A file contains the uint8 frames, then the CRC-32 of each frame's encoded bytes, then the CRC-32 of all that.
"""

import logging
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import PIL
from joblib import cpu_count
from numpy.typing import NDArray

from tacverse_data.errors import TacverseError, UnreadableFileError
from tacverse_data.store.manifest import Shard
from tacverse_data.store.reader import Store
from tacverse_data.utils.filesystem import get_cache_directory, lock_directory, write_atomically
from tacverse_data.utils.hashing import hash_json
from tacverse_data.utils.images import PixelArray, decode_image, resize_for_model
from tacverse_data.utils.logging import create_progress_bar
from tacverse_data.utils.source_files import SourceFile

logger = logging.getLogger(__name__)

_CRC_DTYPE = np.dtype("<u4")
_CRC_RESIDUE = 0x2144DF1C  # the CRC-32 of any data followed by their own CRC-32


def load_cached_frames(
    store: Store, shard: Shard, indices: Sequence[int], image_size: int
) -> tuple[PixelArray, NDArray[np.uint32]]:
    """Return the frames at `indices` of `shard` and their CRC-32s. A missing or corrupt file is rebuilt."""
    key = hash_json(
        [shard.sha256, None if len(indices) == shard.rows else indices, image_size, PIL.__version__]
    )
    path = get_cache_directory() / "frames" / key[:32] / "frames.uint8"
    pixel_bytes = len(indices) * image_size * image_size * 3
    file_bytes = pixel_bytes + (len(indices) + 1) * _CRC_DTYPE.itemsize
    if not _is_cache_file_valid(SourceFile.from_path(path), file_bytes):
        with lock_directory(path.parent):
            # Another process may have written the file while this one waited for the lock.
            if not _is_cache_file_valid(SourceFile.from_path(path), file_bytes):
                _write_cache_file(path, store, shard, set(indices), image_size)
    content = np.asarray(np.memmap(path, np.uint8, mode="r"))
    frames = content[:pixel_bytes].reshape(-1, image_size, image_size, 3)
    return frames, content[pixel_bytes:].view(_CRC_DTYPE)[:-1]


@lru_cache(maxsize=1024)
def _is_cache_file_valid(file: SourceFile, expected_size: int) -> bool:
    if file.size != expected_size:
        return False
    checksum = 0
    with Path(file.path).open("rb") as stream:
        while block := stream.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum == _CRC_RESIDUE


def _write_cache_file(path: Path, store: Store, shard: Shard, indices: set[int], image_size: int) -> None:
    decode_frame = partial(_decode_frame, image_size=image_size, path=store.get_verified_shard_path(shard))
    offset = file_checksum = 0
    image_checksums: list[int] = []
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("wb") as output,
        ThreadPoolExecutor(cpu_count()) as executor,  # Pillow releases the GIL to decode and resize
        create_progress_bar(logger, "Decoding", len(indices)) as progress_bar,
    ):
        for batch in store.iter_image_batches(shard):
            encoded_images = [image for index, image in enumerate(batch, offset) if index in indices]
            offset += len(batch)
            image_checksums += map(zlib.crc32, encoded_images)
            for pixels in executor.map(decode_frame, encoded_images):
                output.write(pixels)
                file_checksum = zlib.crc32(pixels, file_checksum)
            progress_bar.update(len(encoded_images))
        trailer = np.array(image_checksums, _CRC_DTYPE).tobytes()
        output.write(trailer + zlib.crc32(trailer, file_checksum).to_bytes(4, "little"))


def _decode_frame(encoded_image: bytes, image_size: int, path: Path) -> bytes:
    try:
        return resize_for_model(decode_image(encoded_image), image_size).tobytes()
    except UnreadableFileError as error:
        raise TacverseError(f"{path} contains an unreadable image: {error}. Run `tacverse audit`.") from error
