"""The SSIM filter: decode all frames in parallel, detect invalid images, and drop near-duplicates."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import batched, islice
from typing import NamedTuple

from tacverse_data.constants import SIMULATED_JPEG_COMMENT
from tacverse_data.errors import UnreadableFileError, require
from tacverse_data.processing.ssim import WINDOW_SIZE, GrayFrame, meets_ssim_threshold
from tacverse_data.schema import Frame
from tacverse_data.utils.collections import group_by
from tacverse_data.utils.images import PixelArray, convert_to_grayscale, decode_image, is_16_bit
from tacverse_data.utils.logging import create_progress_bar
from tacverse_data.utils.parallel import map_in_processes
from tacverse_data.utils.source_files import SourceFile

logger = logging.getLogger(__name__)

CHUNK_FRAME_COUNT = 128

# Consecutive frames of one stream, each with its index in the recording.
type Chunk = Sequence[tuple[int, SourceFile]]


class ImageInfo(NamedTuple):
    size: str  # <width>×<height>
    is_16_bit: bool
    is_simulated: bool


_intern_image_info = cache(ImageInfo)  # most frames have equal values, so sharing instances saves memory


@dataclass
class DeduplicationResult:
    """The decoded images' properties, the invalid images' errors and the kept frames, by frame index."""

    image_infos: dict[int, ImageInfo] = field(default_factory=dict)
    errors_by_index: dict[int, str] = field(default_factory=dict)
    kept_indices: set[int] = field(default_factory=set)


def drop_near_duplicates(frames: Iterable[tuple[int, PixelArray]], threshold: float | None) -> Iterator[int]:
    """Yield the index of each frame whose SSIM to the last kept frame is below `threshold`, if it is set."""
    last_kept: GrayFrame | None = None
    for index, pixels in frames:
        frame = GrayFrame(pixels)
        if threshold is None or last_kept is None or not meets_ssim_threshold(last_kept, frame, threshold):
            last_kept = frame
            yield index


def deduplicate_frames(
    frames: Sequence[Frame], threshold: float | None, description: str
) -> DeduplicationResult:
    """Apply `drop_near_duplicates` to each stream. Chunks run in parallel, with the sequential result."""
    streams = group_by(range(len(frames)), lambda index: frames[index].stream).values()
    chunks = [
        [(index, frames[index].file) for index in indices]
        for stream_indices in streams
        for indices in batched(stream_indices, CHUNK_FRAME_COUNT, strict=False)
    ]
    result = DeduplicationResult()
    last_kept_indices: dict[str, int] = {}
    chunk_results = map_in_processes(partial(_deduplicate_chunk, threshold=threshold), chunks)
    with create_progress_bar(logger, description, len(frames)) as progress_bar:
        for chunk, chunk_result in zip(chunks, chunk_results, strict=True):
            stream, kept_indices = frames[chunk[0][0]].stream, chunk_result.kept_indices
            if threshold is not None and (previous := last_kept_indices.get(stream)) is not None:
                extended_chunk = [(previous, frames[previous].file), *chunk]
                kept_indices = _reconcile_chunk_boundary(extended_chunk, kept_indices, threshold)
            if kept_indices:
                last_kept_indices[stream] = max(kept_indices)
            result.image_infos |= chunk_result.image_infos
            result.errors_by_index |= chunk_result.errors_by_index
            result.kept_indices |= kept_indices
            progress_bar.update(len(chunk))
    for stream_indices in streams:
        result.errors_by_index |= _find_size_mismatches(
            {index: info.size for index in stream_indices if (info := result.image_infos.get(index))}
        )
    return result


def _deduplicate_chunk(chunk: Chunk, threshold: float | None) -> DeduplicationResult:
    result = DeduplicationResult()
    result.kept_indices.update(drop_near_duplicates(_decode_chunk(chunk, result), threshold))
    return result


def _reconcile_chunk_boundary(chunk: Chunk, speculative_indices: set[int], threshold: float) -> set[int]:
    """Filter a chunk again, starting from the previous chunk's last kept frame, which is `chunk[0]`.

    Once this pass keeps a frame that the worker's pass also kept, all later decisions are identical.
    """
    kept_indices: set[int] = set()
    for index in islice(
        drop_near_duplicates(_decode_chunk(chunk, DeduplicationResult()), threshold), 1, None
    ):
        if index in speculative_indices:
            return kept_indices | {later for later in speculative_indices if later >= index}
        kept_indices.add(index)
    return kept_indices


def _decode_chunk(chunk: Chunk, result: DeduplicationResult) -> Iterator[tuple[int, PixelArray]]:
    """Yield the grayscale pixels of the valid images, and record each image's info or error in `result`."""
    for index, file in chunk:
        try:
            image = decode_image(file.read())
            pixels = convert_to_grayscale(image)
            require(
                min(pixels.shape) >= WINDOW_SIZE,
                f"the image is smaller than {WINDOW_SIZE}×{WINDOW_SIZE} pixels",
                UnreadableFileError,
            )
        except UnreadableFileError as error:
            result.errors_by_index[index] = str(error)
        else:
            result.image_infos[index] = _intern_image_info(
                f"{pixels.shape[1]}×{pixels.shape[0]}",
                is_16_bit(image),
                image.info.get("comment") == SIMULATED_JPEG_COMMENT,
            )
            yield index, pixels


def _find_size_mismatches(sizes: dict[int, str]) -> dict[int, str]:
    return {
        index: f"the image is {size}, but the rest of its stream is {expected_size}"
        for expected_size, _ in Counter(sizes.values()).most_common(1)
        for index, size in sizes.items()
        if size != expected_size
    }
