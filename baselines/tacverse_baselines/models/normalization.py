"""Input normalization, as a module and as the equivalent transformers image processor."""

import numpy as np
import torch
from PIL.Image import Resampling
from torch import Tensor, nn
from transformers import ViTImageProcessorPil

from tacverse_baselines.models.files import read_json_object
from tacverse_baselines.models.sources import ModelSource, RandomInitialization


class ImageNormalizer(nn.Module):
    """Normalize images from 0 to 255 with the mean and std that `source` was trained with, or with 0.5."""

    mean: Tensor
    std: Tensor

    def __init__(self, source: ModelSource, image_size: int) -> None:
        super().__init__()
        path = (
            None
            if isinstance(source, RandomInitialization)
            else source.directory / "preprocessor_config.json"
        )
        settings = read_json_object(path) if path and path.is_file() else {}
        if settings.get("do_normalize") is False:
            settings = {"image_mean": 0.0, "image_std": 1.0}
        mean, std = (
            np.broadcast_to(settings.get(key, 0.5), 3).tolist() for key in ("image_mean", "image_std")
        )
        self.register_buffer("mean", 255 * torch.tensor(mean)[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(std)[:, None, None])
        # Every backbone gets ViT's processor, because the others crop or preserve the aspect ratio.
        self.image_processor = ViTImageProcessorPil(
            size={"height": image_size, "width": image_size},
            resample=int(Resampling.BICUBIC),
            do_convert_rgb=True,
            image_mean=mean,
            image_std=std,
        )

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std

    def denormalize(self, pixel_values: Tensor) -> Tensor:
        return pixel_values * self.std + self.mean
