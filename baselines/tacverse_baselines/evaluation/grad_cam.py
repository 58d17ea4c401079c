"""Grad-CAM (Selvaraju et al., 2017) for convolutional and transformer encoders."""

import torch
from torch import Tensor

from tacverse_baselines.models.precision import autocast
from tacverse_baselines.models.tactile_model import TactileModel, normalize_tokens, reshape_to_feature_map

_MIN_FEATURE_MAP_SIZE = 4


def compute_grad_cam(model: TactileModel, images: Tensor, dtype: torch.dtype) -> Tensor | None:
    """Return one map from 0 to 1 per image, or None if the encoder exposes no suitable hidden state."""
    with torch.enable_grad(), autocast(images.device, dtype):
        features, hidden_states = model.extract_hidden_states(images.detach().requires_grad_())
        scores = model.task.compute_attribution_scores(model.apply_head(features))
    # In a transformer's last hidden state, only the class token has a gradient.
    candidates = [
        state for state in hidden_states if state.ndim == 4 and state.shape[-1] >= _MIN_FEATURE_MAP_SIZE
    ] or hidden_states[:-1]
    if not candidates:
        return None
    (gradient,) = torch.autograd.grad(scores.sum(), candidates[-1], materialize_grads=True)
    activations = reshape_to_feature_map(normalize_tokens(candidates[-1].detach().float()))
    channel_weights = reshape_to_feature_map(gradient.float()).mean((2, 3), keepdim=True)
    maps = (channel_weights * activations).sum(1).relu()
    return maps / maps.amax((1, 2), keepdim=True).clamp(min=1e-12)
