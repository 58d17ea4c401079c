"""The thumbnails, embeddings and Grad-CAM maps that a run saves, so the report needs no model or store."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from tacverse_baselines.data.loader import DeviceBatchLoader, move_to_device
from tacverse_baselines.data.subsets import SplitSubset, select_evenly_spaced_indices
from tacverse_baselines.evaluation.grad_cam import compute_grad_cam
from tacverse_baselines.models.mae import MaskedAutoencoder
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_data.schema import get_sensor_name
from tacverse_data.store.reader import Store
from tacverse_data.utils.filesystem import write_atomically

_MAX_EMBEDDING_COUNT = 300
_THUMBNAIL_COUNT = 3
_MAX_THUMBNAIL_SIZE = 112


def create_evaluation_artifacts(
    model: TactileModel, loader: DeviceBatchLoader, features: Tensor, dtype: torch.dtype
) -> dict[str, NDArray[Any]]:
    """Return the arrays for an evaluation's .npz file. The keys are stored data."""
    embedding_indices = select_evenly_spaced_indices(len(loader), _MAX_EMBEDDING_COUNT)
    thumbnail_indices = select_evenly_spaced_indices(len(loader), _THUMBNAIL_COUNT)
    images = loader.load_images(thumbnail_indices)
    maps = compute_grad_cam(model, images, dtype)
    return {
        "embedded_rows": embedding_indices,
        "embeddings": features[embedding_indices].half().cpu().numpy(),
        "pictured_rows": thumbnail_indices,
        "pictures": _create_thumbnails(images),
    } | ({} if maps is None else {"grad_cam": maps.cpu().numpy()})


@torch.no_grad()
def save_reconstructions(
    model: MaskedAutoencoder,
    loader: DeviceBatchLoader,
    store: Store,
    splits: Sequence[SplitSubset],
    path: Path,
) -> None:
    """Save one frame per sensor of the loader's `splits`: the original, masked, and reconstructed."""
    row_counts = np.array([split.count_rows(store) for split in splits])
    middle_indices = np.cumsum(row_counts) - (row_counts + 1) // 2
    indices = {
        get_sensor_name(split.config): index for split, index in zip(splits, middle_indices, strict=True)
    }
    images = loader.load_images(np.array(list(indices.values())))
    noise = np.random.default_rng(0).random((len(images), model.patch_count), np.float32)
    masked, reconstructed = model.eval().reconstruct(images, move_to_device(noise, loader.device))
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(
            file,
            sensors=np.array(list(indices)),
            original=_create_thumbnails(images),
            masked=_create_thumbnails(masked),
            reconstructed=_create_thumbnails(reconstructed),
        )


def _create_thumbnails(images: Tensor) -> NDArray[np.uint8]:
    resized = functional.interpolate(images.cpu(), min(_MAX_THUMBNAIL_SIZE, images.shape[-1]), mode="area")
    return resized.clamp(0, 255).round().byte().permute(0, 2, 3, 1).numpy()
