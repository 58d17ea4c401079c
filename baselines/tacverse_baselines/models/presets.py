"""The architectures that `--model` trains from random weights, as transformers config arguments."""

from typing import Any

LAYER_NORM_EPS = 1e-6  # timm's value, for every ViT that is built here

VIT_ARCHITECTURES: dict[str, dict[str, int]] = {
    "vit-random": {  # ViT-S/16
        "patch_size": 16,
        "hidden_size": 384,
        "num_hidden_layers": 12,
        "num_attention_heads": 6,
        "intermediate_size": 1536,
    },
    "vit-mini": {
        "patch_size": 8,
        "hidden_size": 64,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "intermediate_size": 128,
    },
}
ARCHITECTURES: dict[str, dict[str, Any]] = {
    **{
        name: {"model_type": "vit", "layer_norm_eps": LAYER_NORM_EPS, **architecture}
        for name, architecture in VIT_ARCHITECTURES.items()
    },
    "resnet-mini": {
        "model_type": "resnet",
        "layer_type": "basic",
        "embedding_size": 16,
        "hidden_sizes": [16, 32, 64],
        "depths": [1, 1, 1],
    },
}
