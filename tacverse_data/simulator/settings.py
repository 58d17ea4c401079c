"""The simulator's settings. The command line imports this module, so it has no third-party imports."""

from dataclasses import dataclass

from tacverse_data.utils.validation import check_fields, check_range

GRATING_SIZES_MM = tuple(hundredths / 100 for hundredths in range(30, 176, 5))


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """The size and seed of a simulated release.

    Raises:
        InvalidArgumentError: A field is not an integer or is out of range.
    """

    seed: int = 0
    """The random seed. The same seed produces identical files."""
    resolution: int = 160
    """The frame height in pixels, from 32 to 720. The width follows each sensor's aspect ratio."""
    presses: int = 40
    """Shape task: the number of independent presses per class, at least 3."""
    grating_trials: int = 5
    """Grating task: the number of four-frame trials per pattern and size, at least 3."""
    grating_sizes: int = 30
    """Grating task: the number of sizes, from 2 to 30, evenly spaced from 0.30 to 1.75 mm."""
    trajectories: int = 40
    """Force task: the number of press-and-shear trajectories of about ten frames each, at least 3."""

    def __post_init__(self) -> None:
        """Validate the fields."""
        check_fields(self)
        check_range("seed", self.seed, 0)
        check_range("resolution", self.resolution, 32, 720)
        check_range("grating_sizes", self.grating_sizes, 2, len(GRATING_SIZES_MM))
        for name in ("presses", "grating_trials", "trajectories"):
            check_range(name, getattr(self, name), 3)  # one trial per split

    @property
    def sizes_mm(self) -> list[float]:
        """The grating sizes to simulate, always including the smallest and the largest."""
        step = (len(GRATING_SIZES_MM) - 1) / (self.grating_sizes - 1)
        return [GRATING_SIZES_MM[round(index * step)] for index in range(self.grating_sizes)]
