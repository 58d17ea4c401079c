"""Rendering of the markers on a deformed gel."""

import math
from functools import lru_cache

import numpy as np
from scipy.ndimage import map_coordinates

from tacverse_data.simulator.gel import Deformation, PixelGrid
from tacverse_data.simulator.indenters import FloatArray
from tacverse_data.simulator.sensors import Markers

# The width of a marker's blurred edge, which also prevents aliasing.
EDGE_WIDTH = 0.14


def render_marker_alpha(
    markers: Markers, deformation: Deformation, grid: PixelGrid, aperture_radius: float | None
) -> FloatArray:
    """Return the fraction of each pixel that the markers occlude."""
    displacement = deformation.displacement - markers.pin_length * deformation.slope
    if markers.layout == "grid":
        return markers.opacity * _render_lines(markers, displacement, grid)
    return markers.opacity * _render_dots(
        markers, _create_lattice(markers, grid, aperture_radius), displacement, grid
    )


def _render_lines(markers: Markers, displacement: FloatArray, grid: PixelGrid) -> FloatArray:
    """Render a grid of lines that is warped by `displacement`."""
    x, y = grid.compute_coordinates()
    cells = np.stack([x - displacement[0], y - displacement[1]]) / markers.pitch
    return _compute_coverage(markers.pitch * abs(cells - np.rint(cells)).min(axis=0), markers)


def _render_dots(
    markers: Markers, rest_positions: FloatArray, displacement: FloatArray, grid: PixelGrid
) -> FloatArray:
    """Render rigid dots, each as a patch of pixels around its displaced center."""
    dot_displacements = np.stack(
        [map_coordinates(plane, rest_positions, order=1, mode="nearest") for plane in displacement[::-1]]
    )
    center_rows, center_columns = (rest_positions + dot_displacements / grid.pixel_size)[:, :, None, None]
    patch_radius = math.ceil((markers.radius + EDGE_WIDTH / 2) / grid.pixel_size)
    offsets = np.arange(-patch_radius, patch_radius + 1, dtype=np.float32)
    rows, columns = np.rint(center_rows) + offsets[:, None], np.rint(center_columns) + offsets
    distances = grid.pixel_size * np.sqrt((rows - center_rows) ** 2 + (columns - center_columns) ** 2)

    in_bounds = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
    pixel_indices = rows.astype(int) * grid.width + columns.astype(int)
    coverage = np.zeros(grid.height * grid.width, np.float32)
    np.maximum.at(coverage, pixel_indices[in_bounds], _compute_coverage(distances, markers)[in_bounds])
    return coverage.reshape(grid.height, grid.width)


def _compute_coverage(distance: FloatArray, markers: Markers) -> FloatArray:
    return np.clip(0.5 + (markers.radius - distance) / EDGE_WIDTH, 0, 1)


@lru_cache(maxsize=2)
def _create_lattice(markers: Markers, grid: PixelGrid, aperture_radius: float | None) -> FloatArray:
    """Return the (row, column) pixel coordinates of the undeformed dots, with manufacturing jitter."""
    half_diagonal = grid.pixel_size * math.hypot(grid.height, grid.width) / 2
    radius = aperture_radius - markers.pitch / 2 if aperture_radius else half_diagonal
    max_index = math.ceil(1.2 * radius / markers.pitch)
    indices_x, indices_y = np.mgrid[-max_index : max_index + 1, -max_index : max_index + 1].reshape(2, -1)
    basis_y = np.exp(1j * np.pi / 3) if markers.layout == "hexagonal" else 1j
    points = markers.pitch * (indices_x + basis_y * indices_y)
    points = points[abs(points) < radius]
    jitter = np.random.default_rng(0).normal(0, 0.02, (2, len(points)))
    center = np.array([[grid.height - 1], [grid.width - 1]]) / 2
    return np.asarray(center + (np.stack([points.imag, points.real]) + jitter) / grid.pixel_size, np.float32)
