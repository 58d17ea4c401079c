"""Rigid indenters as height maps: the distance of the surface behind the tip at each (x, y)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

# Always float32 for speed, but NumPy's stubs do not preserve that dtype through arithmetic.
type FloatArray = NDArray[np.floating]
type Indenter = Callable[[FloatArray, FloatArray], FloatArray]

GRATING_RADIUS = 4.6
GRATING_GROOVE_DEPTH = 0.4

# The keys are the class labels. Their order determines the order of random draws.
SHAPES: dict[str, Indenter] = {
    "crescent": lambda x, y: _extrude_outline(
        np.maximum(_compute_radius(x, y) - 3.2, 2.9 - _compute_radius(x, y + 1.7))
    ),
    "cross": lambda x, y: _extrude_outline(
        np.minimum(_compute_box_distance(x, y, 3.5, 0.7), _compute_box_distance(x, y, 0.7, 3.5))
    ),
    # Its axis is parallel to x.
    "cylinder": lambda x, y: y * y / 2.4 + _extrude_outline(abs(x) - 3.8),
    "rails": lambda x, y: _extrude_outline(_compute_box_distance(abs(x) - 1.9, y, 0.6, 3.3)),
    "ring": lambda x, y: _extrude_outline(abs(_compute_radius(x, y) - 2.9) - 0.55),
    # The paraboloid by which Hertzian contact theory approximates a sphere of radius 3.5 mm.
    "sphere": lambda x, y: (x * x + y * y) / 7,
    "square": lambda x, y: _extrude_outline(_compute_box_distance(x, y, 2.6, 2.6)),
    "studs": lambda x, y: _extrude_outline(_compute_radius(abs(x) - 2, abs(y) - 2) - 1),
    "triangle": lambda x, y: _extrude_outline(np.maximum(0.866 * abs(x) - 0.5 * y, y) - 1.8),
}


def compute_line_grating_height(size: float, x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the height map of ridges whose width and spacing both equal `size`."""
    return _compute_grating_height(_compute_periodic_distance(x, 2 * size) - size / 2, x, y)


def compute_dot_grating_height(size: float, x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the height map of dots whose diameter and spacing both equal `size`."""
    offset_x, offset_y = _compute_periodic_distance(x, 2 * size), _compute_periodic_distance(y, 2 * size)
    return _compute_grating_height(_compute_radius(offset_x, offset_y) - size / 2, x, y)


def _compute_grating_height(signed_distance: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the height map of a circular plate that is raised where `signed_distance` is negative."""
    grooves = GRATING_GROOVE_DEPTH * np.clip(0.5 + signed_distance / 0.15, 0, 1)
    return np.asarray(grooves + _extrude_outline(_compute_radius(x, y) - GRATING_RADIUS))


def _extrude_outline(signed_distance: FloatArray) -> FloatArray:
    """Return the height map of a flat face with a rounded edge, from the signed distance to its outline."""
    return np.asarray(3 * np.maximum(signed_distance + 0.3, 0) ** 2)


def _compute_box_distance(x: FloatArray, y: FloatArray, half_width: float, half_height: float) -> FloatArray:
    return np.asarray(np.maximum(abs(x) - half_width, abs(y) - half_height))


def _compute_radius(x: FloatArray, y: FloatArray) -> FloatArray:
    return (x * x + y * y) ** 0.5


def _compute_periodic_distance(x: FloatArray, period: float) -> FloatArray:
    """Return the distance to the nearest multiple of `period`."""
    return abs(x - period * (x / period).round())
