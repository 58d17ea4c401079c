"""Fit a model's head and last block to pseudo-labels, so that the result is a standard model."""

from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from tacverse_baselines.data.loader import Batch, DeviceBatchLoader, move_to_device
from tacverse_baselines.methods.auto.teacher import PseudoLabels
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_baselines.training.objectives import Objective

_RIDGE_PENALTY = 1e-4  # relative to the total variance of the features
_MAX_SAMPLE_COUNT = 4096
_MAX_REPEAT_COUNT = 32


@torch.no_grad()
def fit_head(model: TactileModel, features: Tensor, pseudo_labels: PseudoLabels) -> None:
    """Fit the head by ridge regression, regularized toward `source_model_weight` times its weights."""
    features, targets = (
        features.double(),
        (pseudo_labels.outputs.double() - model.shift.cpu()) / model.scale.cpu(),
    )
    prior_weight = pseudo_labels.source_model_weight[:, None] * model.head.weight.cpu().double()
    centered = features - features.mean(0)
    gram = centered.T @ centered
    gram.diagonal().add_(_RIDGE_PENALTY * gram.trace() + 1e-9)
    weight = prior_weight + torch.linalg.solve(gram, centered.T @ (targets - centered @ prior_weight.T)).T
    model.head.weight.copy_(weight.float())
    model.head.bias.copy_((targets.mean(0) - weight @ features.mean(0)).float())


def get_last_block(model: TactileModel) -> nn.Module | None:
    """Return the layers from the penultimate hidden state to the features, for a ViT or a ResNet."""
    encoder = model.encoder
    if encoder.config.model_type == "vit":
        return _ViTLastBlock(encoder.vit.layers[-1], encoder.vit.layernorm)
    if encoder.config.model_type == "resnet":
        return nn.Sequential(encoder.resnet.encoder.stages[-1], encoder.resnet.pooler, nn.Flatten())
    return None


def create_last_block_loader(
    frame_loader: DeviceBatchLoader, inputs: Tensor, pseudo_labels: PseudoLabels
) -> DeviceBatchLoader:
    """Return a loader that repeats the precomputed `inputs` of the last block, as one long epoch."""
    rows = np.arange(min(_MAX_SAMPLE_COUNT, _MAX_REPEAT_COUNT * len(inputs))) % len(inputs)
    return replace(
        frame_loader,
        load_images=lambda indices: inputs[move_to_device(rows[indices], inputs.device)].float(),
        image_size=frame_loader.image_size // 4,  # sizes the micro-batches: one block costs about 1/16
        labels=pseudo_labels.labels.numpy()[rows],
        sensor_ids=np.full(len(rows), frame_loader.sensor_ids[0]),
    )


class LastBlockObjective(Objective):
    """The task's loss on precomputed inputs of `last_block`. Only that block and the head are trained."""

    def __init__(self, model: TactileModel, last_block: nn.Module) -> None:
        super().__init__()
        self.last_block, self.head = last_block, model.head
        self._apply_head, self._task, self._label_std = model.apply_head, model.task, model.scale

    def compute_loss(self, batch: Batch) -> Tensor:
        outputs = self._apply_head(self.last_block(batch.images).float())
        return self._task.compute_losses(outputs, batch.labels, self._label_std)

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, so that BatchNorm keeps its aligned statistics."""
        return super().train(False)


class _ViTLastBlock(nn.Module):
    def __init__(self, layer: nn.Module, layer_norm: nn.Module) -> None:
        super().__init__()
        self.layer, self.layer_norm = layer, layer_norm

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layer_norm(self.layer(tokens)[:, 0])  # type: ignore[no-any-return]
