"""The supervised model: input normalization, a transformers encoder and a linear head."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tacverse_baselines.metrics import LabelArray
from tacverse_baselines.models.backbones import create_classifier
from tacverse_baselines.models.files import save_pretrained_model
from tacverse_baselines.models.normalization import ImageNormalizer
from tacverse_baselines.models.sources import ModelSource, TrainedModel
from tacverse_baselines.runs.records import RunRecord
from tacverse_baselines.tasks import AnyTask, ClassificationTask
from tacverse_data.errors import TacverseError, require

_LABEL_STD_CONFIG_KEY = "tacverse_target_scale"


class TactileModel(nn.Module):
    """Map images from 0 to 255 to class logits, or to regression values in the units of the labels.

    The output is `head(features) * scale + shift`. During training, `shift` and `scale` standardize the
    regression targets. They are folded into the head before the model is saved.
    """

    shift: Tensor
    scale: Tensor

    def __init__(self, source: ModelSource, image_size: int) -> None:
        super().__init__()
        self.image_size = image_size
        self.task: AnyTask = (
            source.record.outputs if isinstance(source, TrainedModel) else ClassificationTask()
        )
        self.normalizer = ImageNormalizer(source, image_size)
        self.encoder: Any = create_classifier(source, image_size)
        self._head_name, self.head = self._find_head(source.backbone)
        self.encoder.set_submodule(self._head_name, nn.Identity())  # the encoder's logits become its features
        self.register_buffer("shift", torch.zeros(self.head.out_features))
        self.register_buffer("scale", torch.ones(self.head.out_features))

    @classmethod
    def from_trained(cls, source: TrainedModel) -> TactileModel:
        """Load a run's model at its training image size, in evaluation mode."""
        return cls(source, source.record.settings.resolved_image_size).eval()

    def forward(self, images: Tensor) -> Tensor:
        return self.apply_head(self.extract_features(images))

    def extract_features(self, images: Tensor) -> Tensor:
        """Return the head's float32 input, of shape (batch, feature_count)."""
        return self.encoder(pixel_values=self.normalizer(images)).logits.float()  # type: ignore[no-any-return]

    def extract_hidden_states(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the features, and the output of the embeddings and of each block."""
        output = self.encoder(pixel_values=self.normalizer(images), output_hidden_states=True)
        return output.logits.float(), list(output.hidden_states or ())

    def apply_head(self, features: Tensor) -> Tensor:
        """Compute the outputs in float32: bf16 would round regression values to three digits."""
        with torch.autocast(features.device.type, enabled=False):
            return self.head(features) * self.scale + self.shift  # type: ignore[no-any-return]

    @torch.no_grad()
    def reset_head(self, task: AnyTask, *, keep_existing_outputs: bool = False) -> None:
        """Create a head for `task`. With `keep_existing_outputs`, its first rows copy the current head."""
        head = nn.Linear(self.head.in_features, len(task.names))
        nn.init.trunc_normal_(head.weight, std=0.02)
        head.bias.zero_()
        if keep_existing_outputs:
            output_count = self.head.out_features
            head.weight[:output_count], head.bias[:output_count] = self.head.weight, self.head.bias
        self.head, self.task = head, task
        self.shift, self.scale = torch.zeros(head.out_features), torch.ones(head.out_features)

    def fit_label_standardization(self, labels: LabelArray) -> None:
        """Set `shift` and `scale` of a new regression head to the mean and std of the training labels."""
        if self.task.standardizes_labels:
            std = labels.std(0, dtype=np.float64)
            self.shift = torch.from_numpy(labels.mean(0, dtype=np.float64)).float()
            self.scale = torch.from_numpy(np.where(std > 0, std, 1)).float()
            setattr(self.encoder.config, _LABEL_STD_CONFIG_KEY, self.scale.tolist())

    def restore_label_standardization(self) -> None:
        """Standardize a loaded regression head by its training std, which few labels could not estimate."""
        if self.task.standardizes_labels:
            std = torch.tensor(getattr(self.encoder.config, _LABEL_STD_CONFIG_KEY))
            self._reparameterize_head(self.head.bias.detach().clone(), std)

    def fold_label_standardization(self) -> None:
        """Fold `shift` and `scale` into the head, so that it outputs the units of the labels."""
        self._reparameterize_head(torch.zeros_like(self.shift), torch.ones_like(self.scale))

    def save_pretrained(self, directory: Path, record: RunRecord) -> None:
        """Write a transformers image classifier. Call `fold_label_standardization` first."""
        config = self.encoder.config
        config.id2label = dict(enumerate(self.task.names))
        config.label2id = {name: index for index, name in config.id2label.items()}
        config.problem_type = self.task.problem_type
        self.encoder.set_submodule(self._head_name, self.head)
        try:
            save_pretrained_model(self.encoder, self.normalizer.image_processor, record, directory)
        finally:
            self.encoder.set_submodule(self._head_name, nn.Identity())

    @torch.no_grad()
    def _reparameterize_head(self, shift: Tensor, scale: Tensor) -> None:
        """Set `shift` and `scale`, and rescale the head so that the model's outputs do not change."""
        self.head.weight.mul_((self.scale / scale)[:, None])
        self.head.bias.copy_((self.head.bias * self.scale + self.shift - shift) / scale)
        self.shift, self.scale = shift, scale

    @torch.no_grad()
    def _find_head(self, backbone: str) -> tuple[str, nn.Linear]:
        """Return the encoder's last linear layer, after checking that it produces the logits."""
        layers = [
            (name, layer) for name, layer in self.encoder.named_modules() if isinstance(layer, nn.Linear)
        ]
        require(layers, f"{backbone} has no linear head. Choose another backbone.")
        head_outputs, pixel_values = [], torch.ones(1, 3, self.image_size, self.image_size)
        try:
            with layers[-1][1].register_forward_hook(lambda _, __, output: head_outputs.append(output)):
                logits = self.encoder.eval()(pixel_values=pixel_values).logits
        except (ValueError, RuntimeError) as error:
            raise TacverseError(
                f"{backbone} does not accept image_size={self.image_size} ({error}). Change --image-size."
            ) from error
        require(
            [output.shape for output in head_outputs] == [logits.shape] and head_outputs[0].allclose(logits),
            f"{backbone} does not end in one linear layer with finite outputs. Choose another backbone.",
        )
        return layers[-1]


def reshape_to_feature_map(hidden_state: Tensor) -> Tensor:
    """Reshape tokens to (batch, channels, height, width), without the leading class and register tokens."""
    if hidden_state.ndim == 4:
        return hidden_state
    side = math.isqrt(hidden_state.shape[1])
    return torch.unflatten(hidden_state[:, -(side**2) :].transpose(1, 2), 2, (side, side))


def normalize_tokens(hidden_state: Tensor) -> Tensor:
    """Layer-normalize tokens, because a few have outlier norms. A convolutional feature map is unchanged."""
    is_tokens = hidden_state.ndim == 3
    return nn.functional.layer_norm(hidden_state, hidden_state.shape[-1:]) if is_tokens else hidden_state
