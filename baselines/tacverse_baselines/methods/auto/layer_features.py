"""Extract a model's features at several depths."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from tacverse_baselines.data.loader import DeviceBatchLoader
from tacverse_baselines.metrics import IndexArray
from tacverse_baselines.models.batch_inference import map_batches
from tacverse_baselines.models.tactile_model import TactileModel, normalize_tokens, reshape_to_feature_map

_PIXEL_GRID_SIZE = 24
_FEATURE_GRID_SIZE = 6
_INTERMEDIATE_LAYER_COUNT = 3


@dataclass(frozen=True)
class LayerFeatures:
    """The first dimension of every tensor is the frame."""

    final: Tensor  # the head's input
    last_block_input: Tensor  # on the training device
    spatial_maps: list[
        Tensor
    ]  # downsampled pixels and intermediate layers, which keep the contact's position


def extract_layer_features(
    model: TactileModel, loader: DeviceBatchLoader, indices: IndexArray, dtype: torch.dtype
) -> LayerFeatures:
    def extract_batch_features(images: Tensor) -> list[Tensor]:
        features, hidden_states = model.extract_hidden_states(images)
        states, count = hidden_states[1:-1], _INTERMEDIATE_LAYER_COUNT
        depths = sorted({(len(states) - 1) * (index + 1) // count for index in range(count) if states})
        maps = [reshape_to_feature_map(normalize_tokens(states[depth])) for depth in depths]
        last_block_input = hidden_states[-2] if len(hidden_states) > 1 else features
        downsampled = [_downsample(feature_map, _FEATURE_GRID_SIZE) for feature_map in maps]
        return [features, last_block_input.to(dtype), _downsample(images, _PIXEL_GRID_SIZE), *downsampled]

    model.eval()
    batches = map_batches(extract_batch_features, loader, indices, dtype)
    features, last_block_input, *maps = map(torch.cat, zip(*batches, strict=True))
    return LayerFeatures(features.cpu(), last_block_input, [feature_map.cpu() for feature_map in maps])


def _downsample(maps: Tensor, max_size: int) -> Tensor:
    size = min(max_size, maps.shape[-1])
    return functional.interpolate(maps.float(), (size, size), mode="bilinear", antialias=True)
