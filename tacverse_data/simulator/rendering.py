"""Rendering of a contact as a camera frame. Images are (3, height, width) RGB arrays from 0 to 255."""

import io
import math
import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from tacverse_data.constants import SIMULATED_JPEG_COMMENT
from tacverse_data.simulator.gel import Deformation, PixelGrid, compute_deformation
from tacverse_data.simulator.indenters import FloatArray
from tacverse_data.simulator.markers import render_marker_alpha
from tacverse_data.simulator.sensors import SENSOR_SPECS, Color, SensorSpec
from tacverse_data.simulator.trajectories import FrameSpec

# The finest grating aliases below this height, so smaller frames are supersampled and then binned.
MIN_RENDER_HEIGHT = 96
# In gray levels. It keeps the SSIM of two frames of one contact below the threshold, even at 32 pixels.
PIXEL_NOISE_STD = 3.0
GAIN_NOISE_STD = 0.012
HOUSING_COLOR = (12, 12, 14)
INDENTER_COLOR = (34, 32, 34)


class _StaticLayers(NamedTuple):
    """The parts of a sensor's frame that do not depend on the contact."""

    grid: PixelGrid
    background: FloatArray
    shading: FloatArray  # the color change per unit of slope, along x and y
    transmittance: FloatArray  # the fraction of light that passes the vignette and the aperture
    housing: FloatArray


def render_frame(sensor: str, resolution: int, frame: FrameSpec) -> bytes:
    """Return a JPEG whose height is `resolution` pixels."""
    spec = SENSOR_SPECS[sensor]
    binning = math.ceil(MIN_RENDER_HEIGHT / resolution)
    layers = _create_static_layers(
        sensor, binning * resolution, binning * round(spec.aspect_ratio * resolution)
    )
    image = _composite_layers(spec, layers, compute_deformation(frame.contact, spec.gel, layers.grid))
    if binning > 1:
        image = np.mean([image[:, i::binning, j::binning] for i, j in np.ndindex(binning, binning)], 0)

    rng = np.random.default_rng(frame.noise_seed)
    image *= rng.normal(1, GAIN_NOISE_STD)
    image += PIXEL_NOISE_STD * rng.standard_normal(image.shape[1:], np.float32)
    channels = [Image.fromarray(channel) for channel in image.clip(0, 255).astype(np.uint8)]
    buffer = io.BytesIO()
    Image.merge("RGB", channels).save(buffer, "JPEG", quality=92, comment=SIMULATED_JPEG_COMMENT)
    return buffer.getvalue()


def _composite_layers(spec: SensorSpec, layers: _StaticLayers, deformation: Deformation) -> FloatArray:
    """Composite the three sensing principles over the background, from back to front."""
    image = layers.background.copy()
    if spec.transparency:  # MFM: the gel is translucent, so the indenter's visibility decays with distance
        visibility = 1 / (1 + np.maximum(deformation.clearance + 0.9, 0) ** 2 * 2)
        image += spec.transparency * visibility * (_broadcast_color(INDENTER_COLOR) - image)
    if spec.lights:  # IMM: shading from the surface normal, relative to the camera and to each light
        normal_z = 1 / np.sqrt(1 + (deformation.slope**2).sum(axis=0))
        image *= 0.6 + 0.4 * normal_z
        for shading, slope in zip(layers.shading, deformation.slope, strict=True):
            image += shading * (slope * normal_z)
    if spec.markers:  # MDM: displaced markers
        alpha = render_marker_alpha(spec.markers, deformation, layers.grid, spec.aperture_radius)
        image += alpha * (_broadcast_color(spec.markers.color) - image)
    return image * layers.transmittance + layers.housing


@lru_cache(maxsize=2)
def _create_static_layers(sensor: str, height: int, width: int) -> _StaticLayers:
    spec = SENSOR_SPECS[sensor]
    grid = PixelGrid(height, width, spec.view_height / height)
    x, y = grid.compute_coordinates()
    rng = np.random.default_rng(zlib.crc32(sensor.encode()))  # a sensor's texture is the same for every seed

    background = _broadcast_color(spec.color) * (1 + 0.012 * _sample_smooth_noise(rng, 48, grid))
    background *= 1 + 0.14 * spec.transparency * _sample_smooth_noise(rng, 4, grid)  # defocused surroundings
    shading = np.zeros((2, 3, height, width), np.float32)
    for azimuth_degrees, color in spec.lights:
        cos, sin = math.cos(math.radians(azimuth_degrees)), math.sin(math.radians(azimuth_degrees))
        illumination = _broadcast_color(color) * np.exp(0.6 * (cos * x + sin * y) / spec.view_height)
        background += illumination - _broadcast_color(color)
        shading -= np.stack([cos * illumination, sin * illumination])

    radius = np.hypot(x, y)
    aperture_mask = np.clip(((spec.aperture_radius or math.inf) - radius) / 0.4 + 0.5, 0, 1)
    vignette = 1 - 0.35 * (radius / radius.max()) ** 2
    return _StaticLayers(
        grid,
        background,
        shading,
        aperture_mask * vignette,
        (1 - aperture_mask) * _broadcast_color(HOUSING_COLOR),
    )


def _sample_smooth_noise(rng: np.random.Generator, cell_count: int, grid: PixelGrid) -> FloatArray:
    noise = Image.fromarray(rng.standard_normal((cell_count, cell_count), np.float32))
    return np.asarray(noise.resize((grid.width, grid.height), Image.Resampling.BICUBIC))


def _broadcast_color(color: Color) -> FloatArray:
    return np.array(color, np.float32)[:, None, None]
