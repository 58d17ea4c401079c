"""Parameters of the seven simulated sensors. Each follows the real sensor's principle, uncalibrated."""

from typing import Literal, NamedTuple

type Color = tuple[float, float, float]


class Gel(NamedTuple):
    stiffness: float  # the Hertz constant for the spherical indenter, in N / mm^1.5
    surface_smoothing: float  # the standard deviation of the surface's Gaussian response
    bulk_decay_length: float  # the lateral distance over which a load spreads


class Light(NamedTuple):
    """A light source at the rim, which brightens the slopes that face it."""

    azimuth_degrees: float
    color: Color


class Markers(NamedTuple):
    layout: Literal["square", "hexagonal", "grid"]  # a lattice of dots, or a grid of lines
    pitch: float
    radius: float
    color: Color
    opacity: float
    pin_length: float = 0.0  # a pin under each marker converts surface tilt to marker displacement


class SensorSpec(NamedTuple):
    view_height: float  # the height of the camera's field of view on the gel
    aspect_ratio: float
    gel: Gel
    color: Color  # of the undeformed surface
    lights: tuple[Light, ...] = ()
    markers: Markers | None = None
    transparency: float = 0.0  # 0 is opaque; towards 1, the indenter and the background become visible
    aperture_radius: float | None = None  # of a circular housing


SENSOR_SPECS = {
    "GelSightNoMarker": SensorSpec(
        view_height=12.0,
        aspect_ratio=4 / 3,
        gel=Gel(stiffness=2.6, surface_smoothing=0.07, bulk_decay_length=0.9),
        color=(104, 128, 134),
        lights=(Light(30, (105, 8, 0)), Light(150, (0, 90, 18)), Light(270, (6, 14, 115))),
    ),
    "GelSightMarker": SensorSpec(
        view_height=12.4,
        aspect_ratio=4 / 3,
        gel=Gel(stiffness=2.8, surface_smoothing=0.08, bulk_decay_length=0.9),
        color=(110, 126, 128),
        lights=(Light(34, (100, 10, 0)), Light(152, (0, 88, 16)), Light(268, (8, 14, 108))),
        markers=Markers("square", pitch=1.5, radius=0.21, color=(24, 28, 36), opacity=0.8),
    ),
    "MagicGripper": SensorSpec(
        view_height=11.5,
        aspect_ratio=16 / 9,
        gel=Gel(stiffness=3.4, surface_smoothing=0.10, bulk_decay_length=1.1),
        color=(150, 146, 158),
        lights=(Light(0, (10, 30, 85)), Light(180, (80, 18, 14)), Light(90, (14, 52, 20))),
        markers=Markers("grid", pitch=1.7, radius=0.10, color=(232, 230, 238), opacity=0.5),
        transparency=0.5,
    ),
    "MagicTac": SensorSpec(
        view_height=13.0,
        aspect_ratio=1,
        gel=Gel(stiffness=3.1, surface_smoothing=0.10, bulk_decay_length=1.1),
        color=(128, 142, 164),
        lights=(Light(345, (8, 30, 85)), Light(195, (82, 20, 20)), Light(80, (12, 60, 24))),
        markers=Markers("grid", pitch=1.3, radius=0.09, color=(214, 226, 240), opacity=0.5),
        transparency=0.45,
    ),
    "TacTip": SensorSpec(
        view_height=13.5,
        aspect_ratio=4 / 3,
        gel=Gel(stiffness=1.7, surface_smoothing=0.16, bulk_decay_length=1.3),
        color=(26, 27, 32),
        markers=Markers(
            "hexagonal", pitch=0.85, radius=0.2, color=(240, 240, 232), opacity=1, pin_length=0.55
        ),
        aperture_radius=6.7,
    ),
    "ViTac": SensorSpec(
        view_height=13.5,
        aspect_ratio=1,
        gel=Gel(stiffness=1.9, surface_smoothing=0.13, bulk_decay_length=1.3),
        color=(176, 168, 150),
        lights=(Light(250, (62, 60, 54)), Light(330, (26, 28, 34))),
        transparency=0.7,
        aperture_radius=7.0,
    ),
    "ViTacTip": SensorSpec(
        view_height=13.5,
        aspect_ratio=4 / 3,
        gel=Gel(stiffness=1.8, surface_smoothing=0.15, bulk_decay_length=1.3),
        color=(172, 168, 158),
        markers=Markers(
            "hexagonal", pitch=1.15, radius=0.22, color=(16, 16, 20), opacity=0.92, pin_length=0.4
        ),
        transparency=0.62,
        aperture_radius=7.0,
    ),
}
