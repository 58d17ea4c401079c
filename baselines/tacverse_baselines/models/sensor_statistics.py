"""Statistics of a sensor's frames and features. They are saved with a model, for aligning other sensors."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from tacverse_baselines.data.loader import DeviceBatchLoader
from tacverse_baselines.data.subsets import select_evenly_spaced_indices
from tacverse_baselines.metrics import IndexArray
from tacverse_baselines.models.batch_inference import run_inference
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_baselines.runs.directory import SENSOR_STATISTICS_FILENAME
from tacverse_data.errors import TacverseError

STATISTICS_FRAME_COUNT = 128
_FRAMES_PER_CHUNK = 16


@dataclass(frozen=True)
class SensorStatistics:
    """The field names are the tensor keys of `reference.safetensors`."""

    mean_frame: Tensor
    contrast: Tensor  # the root mean square difference between the frames and `mean_frame`
    feature_mean: Tensor
    feature_deviation: Tensor

    @classmethod
    def from_features(cls, mean_frame: Tensor, contrast: Tensor, features: Tensor) -> SensorStatistics:
        return cls(mean_frame, contrast, features.mean(0).cpu(), features.std(0, correction=0).cpu())

    @classmethod
    def load(cls, model_directory: Path, image_size: int) -> SensorStatistics:
        """Load the statistics, and resize the mean frame to `image_size`."""
        path = model_directory / SENSOR_STATISTICS_FILENAME
        try:
            saved = cls(**load_file(path))
        except (SafetensorError, OSError, TypeError) as error:
            raise TacverseError(f"{path} cannot be read ({error}). Restore it.") from error
        resized = functional.interpolate(saved.mean_frame[None], image_size, mode="bilinear", antialias=True)
        return replace(saved, mean_frame=resized[0].contiguous())

    def save(self, model_directory: Path) -> None:
        save_file(asdict(self), model_directory / SENSOR_STATISTICS_FILENAME)


def compute_sensor_statistics(
    model: TactileModel, loader: DeviceBatchLoader, dtype: torch.dtype
) -> SensorStatistics:
    """Compute the statistics on at most `STATISTICS_FRAME_COUNT` evenly spaced frames."""
    indices = select_evenly_spaced_indices(len(loader), STATISTICS_FRAME_COUNT)
    features = run_inference(model.eval().extract_features, loader, indices, dtype)
    return SensorStatistics.from_features(*compute_frame_statistics(loader, indices), features)


def compute_frame_statistics(loader: DeviceBatchLoader, indices: IndexArray) -> tuple[Tensor, Tensor]:
    """Return the mean frame and the contrast of the frames at `indices`."""
    total = torch.zeros(3, loader.image_size, loader.image_size)
    sum_of_squares = torch.zeros((), dtype=torch.float64)
    for chunk in np.array_split(indices, math.ceil(len(indices) / _FRAMES_PER_CHUNK)):
        images = loader.load_images(chunk).cpu()
        total += images.sum(0)
        sum_of_squares += images.square().sum()
    mean_frame = total / len(indices)
    variance = sum_of_squares / len(indices) / mean_frame.numel() - mean_frame.double().square().mean()
    return mean_frame, variance.clamp(min=0).sqrt().float()
