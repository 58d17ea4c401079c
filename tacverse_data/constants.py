"""Constants of the TacVerse benchmark and its official release, and limits on input size."""

from typing import NamedTuple

DEFAULT_STORE = "tacverse"
RELEASE_REPO_ID = "Lan-2025/Tactile"
RELEASE_REVISION = "0bc27afe0d8f6c878b79e1eb0825255541ccaceb"


class SensorInfo(NamedTuple):
    principle: str
    published_image_count: int


SENSORS = {
    "GelSightNoMarker": SensorInfo("IMM", 16_917),
    "GelSightMarker": SensorInfo("IMM+MDM", 15_487),
    "MagicGripper": SensorInfo("IMM+MDM+MFM", 16_892),
    "MagicTac": SensorInfo("IMM+MDM+MFM", 12_496),
    "TacTip": SensorInfo("MDM", 11_000),
    "ViTac": SensorInfo("IMM+MFM", 11_000),
    "ViTacTip": SensorInfo("MDM+MFM", 23_008),
}
# The sensors of the paper's grating, force and representation studies.
CORE_SENSORS = ("GelSightMarker", "GelSightNoMarker", "MagicGripper", "ViTacTip")

TASK_DIRECTORIES = {
    "shape": "Shape_Classification",
    "grating": "Grating_Classification",
    "force": "Force_Regression",
}
PUBLISHED_TASK_IMAGE_COUNTS = {"shape": 30_094, "grating": 40_509, "force": 36_197}
GRATING_EXTRA_TASK = "grating_extra"
FORCE_TARGETS = ("fx", "fy", "fz")

SSIM_THRESHOLD = 0.99
FEWSHOT_PERCENTS = (0.5, 1.0, 2.5, 5.0, 10.0)
FEWSHOT_SEEDS = (42, 43, 44)

# Embedded in every simulated frame, so that its origin is still detectable after copying or repacking.
SIMULATED_JPEG_COMMENT = b"tacverse: simulated"

# Each limit is checked before the input is loaded into memory or parsed.
MAX_PIXELS = 50_000_000
MAX_FILE_BYTES = 256 * 2**20
MAX_TABLE_BYTES = 64 * 2**20
MAX_TABLE_LINES = 1_000_000
