"""Map the target sensor's statistics to the source sensor's, by changing weights. No labels are read."""

import numpy as np
import torch
from torch import Tensor

from tacverse_baselines.data.loader import DeviceBatchLoader
from tacverse_baselines.data.subsets import select_evenly_spaced_indices
from tacverse_baselines.metrics import IndexArray
from tacverse_baselines.models.precision import autocast
from tacverse_baselines.models.sensor_statistics import STATISTICS_FRAME_COUNT, SensorStatistics
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_baselines.performance.micro_batches import find_batch_norms

_MAX_GAIN = 10


@torch.no_grad()
def update_batch_norm_statistics(
    model: TactileModel, loader: DeviceBatchLoader, indices: IndexArray, dtype: torch.dtype
) -> None:
    """Replace BatchNorm's running statistics with those of one batch of the frames at `indices`."""
    if momentums := {layer: layer.momentum for layer in find_batch_norms(model.eval())}:
        for layer in momentums:
            layer.train().momentum = 1
        batch_indices = np.sort(indices)[select_evenly_spaced_indices(len(indices), STATISTICS_FRAME_COUNT)]
        with autocast(loader.device, dtype):
            model.extract_features(loader.load_images(batch_indices))
        for layer, momentum in momentums.items():
            layer.eval().momentum = momentum


@torch.no_grad()
def align_patch_embeddings(
    model: TactileModel, source: SensorStatistics, mean_frame: Tensor, contrast: Tensor
) -> None:
    """Map the target's `mean_frame` and `contrast` to the source's, in a ViT's linear patch embedding."""
    if model.encoder.config.model_type == "vit":
        embeddings = model.encoder.vit.embeddings
        embed_patches, positions = embeddings.patch_embeddings, embeddings.position_embeddings
        positions[:, 1:] += embed_patches(model.normalizer(source.mean_frame[None].to(positions)))
        embed_patches.projection.weight *= _compute_gain(source.contrast, contrast).to(positions)
        positions[:, 1:] -= embed_patches(model.normalizer(mean_frame[None].to(positions)))


@torch.no_grad()
def align_head(model: TactileModel, source: SensorStatistics, target: SensorStatistics) -> None:
    """Fold into the head the affine map from each feature's target mean and std to the source's."""
    head, gain = model.head, _compute_gain(source.feature_deviation, target.feature_deviation)
    head.bias.add_(head.weight @ (source.feature_mean - gain * target.feature_mean).to(head.weight))
    head.weight.mul_(gain.to(head.weight))


def _compute_gain(source_std: Tensor, target_std: Tensor) -> Tensor:
    return ((source_std + 1e-6) / (target_std + 1e-6)).clamp(max=_MAX_GAIN)
