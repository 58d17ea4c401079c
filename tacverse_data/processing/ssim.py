"""SSIM threshold test. It gives the same result as scikit-image and is several times faster."""

import numpy as np
from numpy.typing import NDArray

from tacverse_data.utils.images import PixelArray

WINDOW_SIZE = 7
_WINDOW_AREA = WINDOW_SIZE**2
# scikit-image's constants, rescaled for window sums instead of means, and for the sample covariance.
_C1 = np.float32((0.01 * 255) ** 2 * _WINDOW_AREA**2)
_C2 = np.float32((0.03 * 255) ** 2 * _WINDOW_AREA * (_WINDOW_AREA - 1))
_STRIP_PIXELS = 24_000  # keeps a strip's arrays in the L2 cache and below malloc's mmap threshold
_ROUNDING_TOLERANCE = 1e-6  # the float32 rounding error is below 3e-7 per pixel

type IntArray = NDArray[np.int32]


class GrayFrame:
    """A grayscale frame that caches its window statistics for comparisons with many other frames."""

    def __init__(self, pixels: PixelArray) -> None:
        self.pixels = pixels
        self._statistics: dict[int, tuple[IntArray, IntArray, IntArray, IntArray]] = {}

    def get_strip_statistics(
        self, start_row: int, row_count: int
    ) -> tuple[IntArray, IntArray, IntArray, IntArray]:
        """Return a horizontal strip's values, window sums, squared sums and scaled variances, all exact."""
        if start_row not in self._statistics:
            width = self.pixels.shape[1]
            values = self.pixels[start_row : start_row + row_count + WINDOW_SIZE - 1].astype(np.int32).ravel()
            sums = _compute_window_sums(values, width)
            squares = sums * sums
            variances = _WINDOW_AREA * _compute_window_sums(values * values, width) - squares
            self._statistics[start_row] = values, sums, squares, variances
        return self._statistics[start_row]


def meets_ssim_threshold(first: GrayFrame, second: GrayFrame, threshold: float) -> bool:
    """Return whether scikit-image's `structural_similarity` is at least `threshold` and the sizes match."""
    if first.pixels.shape != second.pixels.shape:
        return False
    height, width = (side - WINDOW_SIZE + 1 for side in first.pixels.shape)
    row_count = max(8, _STRIP_PIXELS // width)
    # A window's SSIM is at most 1, so `margin` only decreases and the loop can exit early. The contact is
    # usually near the center of the frame, so central strips are evaluated first.
    margin = 1 - threshold
    for start_row in sorted(
        range(0, height, row_count), key=lambda start_row: abs(2 * start_row + row_count - height)
    ):
        margin -= _sum_dissimilarity(first, second, start_row, row_count) / (height * width)
        if margin < -_ROUNDING_TOLERANCE:
            return False
    if margin > _ROUNDING_TOLERANCE:
        return True
    from skimage.metrics import structural_similarity

    return bool(structural_similarity(first.pixels, second.pixels, data_range=255) >= threshold)


def _sum_dissimilarity(first: GrayFrame, second: GrayFrame, start_row: int, row_count: int) -> float:
    """Return the sum of 1 − SSIM over the windows of one strip."""
    width = first.pixels.shape[1]
    first_values, first_sums, first_squares, first_variances = first.get_strip_statistics(
        start_row, row_count
    )
    second_values, second_sums, second_squares, second_variances = second.get_strip_statistics(
        start_row, row_count
    )
    products = first_sums * second_sums
    covariances = _WINDOW_AREA * _compute_window_sums(first_values * second_values, width) - products
    quarter_ssim = (products.astype(np.float32) + _C1 / 2) * (covariances.astype(np.float32) + _C2 / 2)
    quarter_ssim /= ((first_squares + second_squares).astype(np.float32) + _C1) * (
        (first_variances + second_variances).astype(np.float32) + _C2
    )
    quarter_dissimilarities = np.empty(len(quarter_ssim) + WINDOW_SIZE - 1, np.float32)
    np.subtract(0.25, quarter_ssim, out=quarter_dissimilarities[: len(quarter_ssim)])
    # The last windows of each row wrap around into the next row, so they are excluded.
    return 4 * float(
        quarter_dissimilarities.reshape(-1, width)[:, : 1 - WINDOW_SIZE].sum(axis=1).sum(dtype=np.float64)
    )


def _compute_window_sums(values: IntArray, width: int) -> IntArray:
    """Return 7 × 7 sums over flattened rows. Each axis is summed as 2 + 2 + 2 + 1, on contiguous slices."""
    for stride in (width, 1):
        pair_sums = values[:-stride] + values[stride:]
        window_sums = pair_sums[: -5 * stride] + pair_sums[2 * stride : -3 * stride]
        window_sums += pair_sums[4 * stride : -stride]
        window_sums += values[6 * stride :]
        values = window_sums
    return values
