"""Batched data augmentation on the training device."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from tacverse_baselines.config import Augmentation

RANDOM_VALUE_COUNT = 34
DEFAULT_MIN_CROP_AREA = 0.8
_SENSOR_AUGMENTATION_PROBABILITY = 0.8


def convert_to_images(frames: Tensor) -> Tensor:
    """Convert uint8 (batch, height, width, 3) to channels-last float32 (batch, 3, height, width)."""
    return frames.permute(0, 3, 1, 2).float()


def augment_batch(
    images: Tensor, augmentations: Sequence[Augmentation], random_values: Tensor, min_crop_area: float
) -> Tensor:
    """Apply `augmentations` to `images`, whose values are from 0 to 255.

    `random_values` is uniform in [0, 1), of shape (batch, RANDOM_VALUE_COUNT). It has one row per sample, so
    the output is independent of sharding and micro-batch size.
    """
    if set(augmentations) <= {"none"}:
        return images
    if "crop" in augmentations:
        images = _apply_random_resized_crop(images, random_values[:, :4], min_crop_area)
    if "flip" in augmentations:
        images = torch.where(random_values[:, 4, None, None, None] < 0.5, images.flip(-1), images)
    if "sensor" in augmentations:
        randomized = _overlay_markers(
            _randomize_lighting(images, random_values[:, 6:24]), random_values[:, 24:]
        )
        is_selected = random_values[:, 5, None, None, None] < _SENSOR_AUGMENTATION_PROBABILITY
        images = torch.where(is_selected, randomized, images)
    return images.contiguous(memory_format=torch.channels_last)


def _apply_random_resized_crop(images: Tensor, random_values: Tensor, min_area: float) -> Tensor:
    """Crop at least the fraction `min_area`, with an aspect ratio from 3/4 to 4/3, and resize bilinearly."""
    image_size = images.shape[-1]
    area = min_area + (1 - min_area) * random_values[:, :1]
    max_log_aspect = torch.clamp(-area.log(), max=math.log(4 / 3))  # keeps the crop inside the image
    aspect = torch.exp(max_log_aspect * (2 * random_values[:, 1:2] - 1))
    crop_sizes = torch.cat([area * aspect, area / aspect], 1).sqrt()
    centers = (1 - crop_sizes) * (2 * random_values[:, 2:] - 1)
    limit = 1 - 1 / image_size
    coordinates = torch.linspace(-limit, limit, image_size, device=images.device)
    x, y = (centers[..., None] + crop_sizes[..., None] * coordinates).clamp(-limit, limit).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), -1)
    return functional.grid_sample(images, grid, align_corners=False)


def _randomize_lighting(images: Tensor, random_values: Tensor) -> Tensor:
    """Mix the color channels linearly, and replace the mean color with a random linear gradient."""
    signed = 2 * random_values - 1
    color_matrix, offset, slopes = (
        signed[:, :9].view(-1, 3, 3),
        signed[:, 9:12],
        signed[:, 12:].view(-1, 3, 2),
    )
    mixed = torch.einsum("nij,njyx->niyx", color_matrix, images - images.mean((2, 3), keepdim=True))
    gradient = torch.einsum("nij,jyx->niyx", slopes, _create_coordinate_grid(images)) / 2
    return (128 + 80 * (offset[..., None, None] + gradient) + mixed).clamp(0, 255)


def _overlay_markers(images: Tensor, random_values: Tensor) -> Tensor:
    """With probability 2/3, overlay a lattice of dots or lines with a random pitch, angle and gray level."""
    presence, pattern, pitch, angle, radius, gray, opacity, stretch, *phases = random_values.T[
        ..., None, None
    ]
    x, y = _create_coordinate_grid(images)[:, None] * (3 + 7 * pitch)
    cosine, sine = torch.cos(math.pi * angle), torch.sin(math.pi * angle)
    axes = cosine * x + sine * y, (cosine * y - sine * x) * (0.8 + 0.4 * stretch)
    offset_x, offset_y = (((axis + phase) % 1 - 0.5).abs() for axis, phase in zip(axes, phases, strict=True))
    dot_distance, line_distance = torch.hypot(offset_x, offset_y), 3 * torch.minimum(offset_x, offset_y)
    distance = torch.where(pattern < 0.75, dot_distance, line_distance)
    alpha = torch.sigmoid(20 * (0.1 + 0.2 * radius - distance)) * (0.5 + opacity / 2) * (presence < 2 / 3)
    return torch.lerp(images, 255 * gray[:, None], alpha[:, None])


def _create_coordinate_grid(images: Tensor) -> Tensor:
    """Return the x and y of each pixel, from -1 to 1, with shape (2, height, width)."""
    coordinates = torch.linspace(-1, 1, images.shape[-1], device=images.device)
    return torch.stack(torch.meshgrid(coordinates, coordinates, indexing="xy"))
