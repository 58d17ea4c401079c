"""The SSIM filter, compared with scikit-image."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import structural_similarity

from support.source_files import (
    ADD_COMMAND,
    create_regression_rows,
    encode_image,
    format_table,
    read_rows,
    write_files,
)
from tacverse_data.processing import deduplication
from tacverse_data.processing.deduplication import drop_near_duplicates
from tacverse_data.processing.ssim import GrayFrame, meets_ssim_threshold

SEEDS = st.integers(0, 2**32 - 1)


def create_random_walk_frames(seed, count, shape=(20, 28)):
    """Return a random walk in pixel space, in which many SSIM values are close to the threshold."""
    rng = np.random.default_rng(seed)
    steps = rng.normal(size=(count, *shape)) * rng.choice([0, 1, 2, 4], (count, 1, 1))
    return list(np.clip(rng.normal(128, 25, shape) + steps.cumsum(axis=0), 0, 255).astype(np.uint8))


def deduplicate_with_scikit_image(frames):
    kept_indices = [0]
    for index, frame in enumerate(frames[1:], 1):
        if structural_similarity(frames[kept_indices[-1]], frame, data_range=255) < 0.99:
            kept_indices.append(index)
    return kept_indices


@given(SEEDS)
def test_ssim_filter_matches_scikit_image_and_is_idempotent(seed):
    frames = create_random_walk_frames(seed, 25)
    kept_indices = list(drop_near_duplicates(enumerate(frames), 0.99))
    assert kept_indices == deduplicate_with_scikit_image(frames)
    assert (
        list(drop_near_duplicates(((index, frames[index]) for index in kept_indices), 0.99)) == kept_indices
    )


@given(SEEDS, st.integers(7, 300), st.integers(7, 300), st.sampled_from([2, 30, 300, 30_000]))
def test_ssim_threshold_matches_scikit_image_score(seed, height, width, noise_std):
    rng = np.random.default_rng(seed)
    base = rng.normal(rng.integers(256), noise_std, (height, width))
    a, b = (np.clip(values, 0, 255).astype(np.uint8) for values in (base, rng.normal(base, noise_std / 4)))
    score = structural_similarity(a, b, data_range=255)
    for offset in (1e-12, 2e-6, 1e-2):
        assert meets_ssim_threshold(GrayFrame(a), GrayFrame(b), score - offset)
        assert not meets_ssim_threshold(GrayFrame(a), GrayFrame(b), score + offset)


@pytest.mark.parametrize("chunk_size", [1, 7, deduplication.CHUNK_FRAME_COUNT])
def test_chunked_deduplication_matches_sequential_pass(tacverse, monkeypatch, chunk_size):
    monkeypatch.setattr(deduplication, "CHUNK_FRAME_COUNT", chunk_size)
    frames = create_random_walk_frames(chunk_size, 150)
    images = {f"img_{index}.jpg": encode_image(frame, "PNG") for index, frame in enumerate(frames)}
    write_files("frames", images | {"metadata.csv": format_table(create_regression_rows(range(150)))})
    tacverse(*ADD_COMMAND, "--targets", "depth")

    expected = deduplicate_with_scikit_image(frames)
    assert 20 < len(expected) < 130
    assert [row["depth"] for row in read_rows()] == expected
