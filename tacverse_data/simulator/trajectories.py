"""Sampling of each task's contacts and file names."""

import cmath
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tacverse_data.simulator.gel import FULL_SLIP_RATIO, Contact
from tacverse_data.simulator.indenters import (
    SHAPES,
    Indenter,
    compute_dot_grating_height,
    compute_line_grating_height,
)
from tacverse_data.simulator.settings import Simulation

DUPLICATE_FRAME_PROBABILITY = 0.03
GRATING_DEPTHS = (0.35, 0.5, 0.65, 0.8)
_GRATING_PATTERNS = {"Blackdot": compute_dot_grating_height, "Blackline": compute_line_grating_height}


class FrameSpec(NamedTuple):
    name: str  # the path relative to the sensor's directory
    contact: Contact
    noise_seed: int


def sample_shape_frames(sensor: str, settings: Simulation, rng: Generator) -> Iterator[FrameSpec]:
    for label, indenter in SHAPES.items():
        contacts = [_sample_press(indenter, rng) for _ in range(settings.presses)]
        yield from _create_frame_specs(f"{label}/img", contacts, rng)


def sample_grating_frames(sensor: str, settings: Simulation, rng: Generator) -> Iterator[FrameSpec]:
    suffix = "_nomarker" if sensor == "GelSightNoMarker" else ""
    for pattern, size, trial in product(
        _GRATING_PATTERNS, settings.sizes_mm, range(1, settings.grating_trials + 1)
    ):
        contacts = _sample_grating_trial(partial(_GRATING_PATTERNS[pattern], size), rng)
        frames = _create_frame_specs(f"{pattern}{suffix}/{size:.2f}_{trial}", contacts, rng)
        # A trial has exactly four frames, so a duplicate frame displaces the deepest contact.
        yield from islice(frames, len(GRATING_DEPTHS))


def sample_force_frames(sensor: str, settings: Simulation, rng: Generator) -> Iterator[FrameSpec]:
    for trajectory in range(1, settings.trajectories + 1):
        yield from _create_frame_specs(f"traj{trajectory}", _sample_shear_trajectory(rng), rng)


FRAME_SAMPLERS: dict[str, Callable[[str, Simulation, Generator], Iterator[FrameSpec]]] = {
    "shape": sample_shape_frames,
    "grating": sample_grating_frames,
    "force": sample_force_frames,
}


def _sample_press(indenter: Indenter, rng: Generator) -> Contact:
    position, angle, depth = _sample_in_disk(1.2, rng), rng.uniform(-0.4, 0.4), rng.uniform(0.55, 1)
    return Contact(indenter, position, angle, depth, _sample_in_disk(0.06, rng))


def _sample_grating_trial(grating: Indenter, rng: Generator) -> list[Contact]:
    """Sample a press of increasing depth. The grating is clamped, so its pose varies little."""
    position, angle, scale = _sample_in_disk(0.25, rng), rng.uniform(-0.08, 0.08), rng.uniform(0.9, 1.1)
    return [
        Contact(grating, position, angle, scale * depth, _sample_in_disk(0.03, rng))
        for depth in GRATING_DEPTHS
    ]


def _sample_shear_trajectory(rng: Generator) -> list[Contact]:
    """Sample a normal press, then shear along an outward spiral that ends before full slip."""
    position, initial_depth = _sample_in_disk(1, rng), rng.uniform(0.6, 1.2)
    step_count = int(rng.integers(7, 10))
    depths = np.linspace(initial_depth, initial_depth * rng.uniform(0.75, 1.15), step_count).tolist()
    slip_fractions = np.linspace(0.25, rng.uniform(0.6, 0.95), step_count).tolist()
    total_rotation = rng.choice([-1, 1]) * rng.uniform(2, 5)
    directions = (rng.uniform(0, math.tau) + np.linspace(0, total_rotation, step_count)).tolist()
    create_contact = partial(Contact, SHAPES["sphere"], position, 0)
    return [create_contact(fraction * initial_depth, 0) for fraction in (0.5, 0.85)] + [
        create_contact(depth, cmath.rect(slip_fraction * FULL_SLIP_RATIO * depth, direction))
        for depth, slip_fraction, direction in zip(depths, slip_fractions, directions, strict=True)
    ]


def _create_frame_specs(prefix: str, contacts: Iterable[Contact], rng: Generator) -> Iterator[FrameSpec]:
    """Number the frames and sample their noise seeds. Some frames repeat, as when a camera stalls."""
    frame_count = 0
    for contact in contacts:
        noise_seed = int(rng.integers(2**63))
        yield FrameSpec(f"{prefix}_{(frame_count := frame_count + 1)}.jpg", contact, noise_seed)
        if rng.random() < DUPLICATE_FRAME_PROBABILITY:
            yield FrameSpec(f"{prefix}_{(frame_count := frame_count + 1)}.jpg", contact, noise_seed)


def _sample_in_disk(radius: float, rng: Generator) -> complex:
    """Sample a point uniformly from a disk."""
    return cmath.rect(radius * math.sqrt(rng.random()), rng.uniform(0, math.tau))
