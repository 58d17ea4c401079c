"""Near-duplicates across splits: a nearest-neighbor search on thumbnails, verified by full-size SSIM."""

import logging
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from tacverse_data.audit.findings import Finding
from tacverse_data.audit.scan import ConfigColumns, ImageScan
from tacverse_data.constants import SSIM_THRESHOLD
from tacverse_data.processing.ssim import GrayFrame, meets_ssim_threshold
from tacverse_data.utils.images import PixelArray, convert_to_grayscale, decode_image
from tacverse_data.utils.logging import create_progress_bar
from tacverse_data.utils.parallel import map_in_processes

logger = logging.getLogger(__name__)

_MAX_CANDIDATES = 4  # SSIM comparisons per held-out frame
_PCA_COMPONENT_COUNT = 16
_PCA_CHUNK_ROWS = 2048
# A candidate's distance is at most 1 + eps times the true neighbor's. Exact search can take quadratic time.
_SEARCH_EPS = 2
_COMPARISON_BATCH_SIZE = 16


def find_near_duplicates(columns: ConfigColumns, scan: ImageScan) -> Iterator[Finding]:
    """Find the frames of each split that are near-duplicates of a frame in an earlier split."""
    embeddings = _project_with_pca(scan.thumbnails)
    for split, rows in list(columns.splits.items())[1:]:
        if pairs := list(
            _verify_candidates(
                rows, _find_candidates(embeddings, rows), scan, f"Comparing {columns.name} {split}"
            )
        ):
            earlier_splits = dict.fromkeys(columns.get_split_name(index) for index, _ in sorted(pairs))
            message = (
                f"{len(pairs):,} of {rows.stop - rows.start:,} {split} frames have an SSIM of at least "
                f"{SSIM_THRESHOLD} to a {' or '.join(earlier_splits)} frame, which may inflate the scores."
            )
            samples = [[columns.sample_ids[index] for index in pair] for pair in pairs]
            yield Finding("near_duplicates", columns.name, message, samples)


def _project_with_pca(thumbnails: PixelArray) -> NDArray[np.float64]:
    sample = _subtract_brightness(thumbnails[:: 1 + len(thumbnails) // _PCA_CHUNK_ROWS])
    sample -= sample.mean(axis=0)
    components = np.linalg.eigh(sample.T @ sample).eigenvectors[:, -_PCA_COMPONENT_COUNT:]
    chunks = np.split(thumbnails, range(_PCA_CHUNK_ROWS, len(thumbnails), _PCA_CHUNK_ROWS))
    return np.concatenate([_subtract_brightness(chunk) @ components for chunk in chunks])


def _subtract_brightness(thumbnails: PixelArray) -> NDArray[np.float64]:
    """Subtract each thumbnail's mean, to which SSIM is almost invariant."""
    return np.asarray(thumbnails - thumbnails.mean(axis=1, keepdims=True))


def _find_candidates(embeddings: NDArray[np.float64], rows: slice) -> NDArray[np.intp]:
    """Return, for each of `rows`, the indices of its nearest neighbors among the preceding rows."""
    # A k-d tree cannot partition equal points, so it would search them linearly.
    unique_embeddings, row_indices = np.unique(embeddings[: rows.start], axis=0, return_index=True)
    ranks = list(range(1, min(_MAX_CANDIDATES, len(unique_embeddings)) + 1))
    neighbors: NDArray[np.intp] = KDTree(unique_embeddings).query(
        embeddings[rows], ranks, eps=_SEARCH_EPS, workers=-1
    )[1]
    return row_indices[neighbors]


def _verify_candidates(
    rows: slice, candidates: NDArray[np.intp], scan: ImageScan, description: str
) -> Iterator[tuple[int, int]]:
    """Yield (earlier row, near-duplicate row) pairs. Identical images are reported separately."""
    earlier_digests = set(scan.digests[: rows.start].tolist())
    indices = [index for index in range(rows.start, rows.stop) if scan.digests[index] not in earlier_digests]
    comparisons = (
        [scan.images[row] for row in (index, *candidates[index - rows.start])] for index in indices
    )
    ranks = map_in_processes(_find_first_match, comparisons, _COMPARISON_BATCH_SIZE)
    with create_progress_bar(logger, description, len(indices)) as progress_bar:
        for index, rank in zip(indices, ranks, strict=True):
            if rank is not None:
                yield int(candidates[index - rows.start, rank]), index
            progress_bar.update()


def _find_first_match(images: list[bytes]) -> int | None:
    """Return the index within `images[1:]` of the first near-duplicate of `images[0]`, if there is one."""
    frames = (GrayFrame(convert_to_grayscale(decode_image(data))) for data in images)
    query = next(frames)
    return next(
        (rank for rank, frame in enumerate(frames) if meets_ssim_threshold(query, frame, SSIM_THRESHOLD)),
        None,
    )
