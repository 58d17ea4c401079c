"""Contact mechanics: the contact force and the deformation of the gel."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from tacverse_data.simulator.indenters import FloatArray, Indenter
from tacverse_data.simulator.sensors import Gel

FRICTION_COEFFICIENT = 0.6
# The shear displacement at which the entire contact slips, per millimeter of depth.
FULL_SLIP_RATIO = 0.9
# The gains of the bulge ahead of a sheared contact, and of the outward flow under a normal load.
PILE_UP_GAIN = 2.6
LATERAL_FLOW_GAIN = 1.1


class Contact(NamedTuple):
    """An indenter and its pose. Vectors in the gel's plane are complex numbers, x + iy."""

    indenter: Indenter
    position: complex
    angle: float
    depth: float
    shear: complex  # the lateral displacement since the initial contact


class PixelGrid(NamedTuple):
    """Square pixels on the gel's surface, centered on the origin."""

    height: int
    width: int
    pixel_size: float

    def compute_coordinates(self) -> tuple[FloatArray, FloatArray]:
        """Return x with shape (1, width) and y with shape (height, 1)."""
        x, y = (np.arange(count, dtype=np.float32) - (count - 1) / 2 for count in (self.width, self.height))
        return x[None, :] * self.pixel_size, y[:, None] * self.pixel_size


class Deformation(NamedTuple):
    clearance: FloatArray  # from the undeformed surface to the indenter; negative where they overlap
    slope: FloatArray  # the surface gradient along x and y, with shape (2, height, width)
    displacement: FloatArray  # the in-plane displacement, with the same shape


def compute_contact_force(contact: Contact, gel: Gel) -> tuple[float, float, float]:
    """Return (fx, fy, fz) for a sphere, from Hertz's law for the normal load and Mindlin's for the shear."""
    load = gel.stiffness * contact.depth**1.5
    stick_fraction = max(1 - abs(contact.shear) / (FULL_SLIP_RATIO * contact.depth), 0)
    friction = (
        FRICTION_COEFFICIENT * load * (1 - stick_fraction**1.5) * contact.shear / (abs(contact.shear) or 1)
    )
    return friction.real, friction.imag, -load


def compute_deformation(contact: Contact, gel: Gel, grid: PixelGrid) -> Deformation:
    """Convolve the indenter's overlap with a narrow kernel for the surface and a wide one for the bulk."""
    center = contact.position + contact.shear
    x, y = grid.compute_coordinates()
    x, y = x - center.real, y - center.imag
    cos, sin = math.cos(contact.angle), math.sin(contact.angle)
    clearance = contact.indenter(cos * x + sin * y, cos * y - sin * x) - contact.depth

    padded_shape, filters = _create_elastic_filters(gel, grid)
    overlap_spectrum = fft.rfft2(np.maximum(-clearance, 0), padded_shape)
    surface, rim, bulk = fft.irfft2(overlap_spectrum * filters, padded_shape)[:, : grid.height, : grid.width]

    shear = np.array([contact.shear.real, contact.shear.imag], np.float32)[:, None, None]
    indentation = (
        0.7 * surface + 0.3 * bulk + PILE_UP_GAIN * (shear * _compute_gradient(rim, grid)).sum(axis=0)
    )
    # The surface moves with the indenter inside the contact, and the displacement decays outside it.
    displacement = shear * (bulk / bulk.max()) - LATERAL_FLOW_GAIN * _compute_gradient(bulk, grid)
    return Deformation(clearance, _compute_gradient(indentation, grid), displacement)


@lru_cache(maxsize=2)
def _create_elastic_filters(gel: Gel, grid: PixelGrid) -> tuple[tuple[int, int], FloatArray]:
    """Return an FFT shape that avoids wraparound, and the frequency responses of surface, rim and bulk."""
    height, width = (fft.next_fast_len(round(1.1 * count), real=True) for count in (grid.height, grid.width))
    frequency_y = fft.fftfreq(height, grid.pixel_size)[:, None]
    frequency_x = fft.rfftfreq(width, grid.pixel_size)
    wavenumber_squared = (2 * np.pi) ** 2 * (frequency_y**2 + frequency_x**2)
    surface = np.exp(-wavenumber_squared * gel.surface_smoothing**2 / 2)
    rim = np.exp(-wavenumber_squared * (gel.bulk_decay_length / 3) ** 2 / 2)
    bulk = surface / (1 + wavenumber_squared * gel.bulk_decay_length**2) ** 1.5
    # The lower bound avoids subnormal numbers, which make every FFT several times slower.
    return (height, width), np.maximum([surface, rim, bulk], 1e-12).astype(np.float32)


def _compute_gradient(values: FloatArray, grid: PixelGrid) -> FloatArray:
    return np.array(np.gradient(values, grid.pixel_size, axis=(1, 0)))
