"""Run a ViT's last layer for the class token only. The other tokens serve only as keys and values."""

from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import functional


def prune_last_layer(classifier: Any) -> None:
    """Make a ViT classifier without dropout return only the class token from its last layer."""
    config = classifier.config
    if config.model_type == "vit" and not (config.hidden_dropout_prob or config.attention_probs_dropout_prob):
        layer = classifier.vit.layers[-1]
        layer.forward = partial(_forward_class_token, layer)


def _forward_class_token(layer: Any, tokens: Tensor, *_: object, **__: object) -> Tensor:
    """Return the first token of `ViTLayer.forward`, with shape (batch, 1, width)."""
    attention, normalized = layer.attention, layer.layernorm_before(tokens)
    projections = (
        attention.q_proj(normalized[:, :1]),
        attention.k_proj(normalized),
        attention.v_proj(normalized),
    )
    heads = (projection.unflatten(-1, (-1, attention.head_dim)).transpose(1, 2) for projection in projections)
    attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
    class_token = tokens[:, :1] + attention.o_proj(attended)
    return class_token + layer.mlp(layer.layernorm_after(class_token))  # type: ignore[no-any-return]
