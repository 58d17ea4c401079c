"""Create a transformers image classifier from a `ModelSource`."""

import re
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForImageClassification,
    ViTConfig,
    ViTForImageClassification,
    ViTMAEForPreTraining,
)

from tacverse_baselines.models.files import read_json_object, suppress_transformers_logging
from tacverse_baselines.models.presets import ARCHITECTURES, VIT_ARCHITECTURES
from tacverse_baselines.models.sources import (
    TIMM_PRESET,
    ModelSource,
    PretrainedBackbone,
    RandomInitialization,
    TrainedModel,
)
from tacverse_data.errors import InvalidArgumentError, TacverseError, require
from tacverse_data.utils.text import format_truncated_list

# Regular expressions that rename timm's ViT parameters to transformers'.
_TIMM_KEY_REPLACEMENTS = {
    r"^cls_token": "embeddings.cls_token",
    r"^pos_embed": "embeddings.position_embeddings",
    r"^patch_embed\.proj": "embeddings.patch_embeddings.projection",
    r"^norm\.": "layernorm.",
    r"^blocks": "layers",
    r"norm1": "layernorm_before",
    r"norm2": "layernorm_after",
    r"attn\.proj": "attention.o_proj",
}
_VIT_CONFIG_KEYS = (
    *VIT_ARCHITECTURES["vit-random"],
    "hidden_act",
    "layer_norm_eps",
    "image_size",
    "qkv_bias",
)


def create_classifier(source: ModelSource, image_size: int) -> Any:
    """Return the backbone with its original head, for inputs of `image_size` pixels."""
    with suppress_transformers_logging():
        if isinstance(source, RandomInitialization):
            config = AutoConfig.for_model(**ARCHITECTURES[source.backbone])
            if config.model_type == "vit":
                config.image_size = image_size
            model = AutoModelForImageClassification.from_config(config)
        else:
            model = _load_classifier(source)
        if model.config.model_type == "vit":
            check_patch_size(image_size, model.config.patch_size)
            if model.config.image_size != image_size:
                model = _resize_position_embeddings(model, image_size)
    return model


def check_patch_size(image_size: int, patch_size: int) -> None:
    require(
        image_size % patch_size == 0,
        f"image_size={image_size} is not a multiple of the model's patch size, {patch_size}. "
        "Change --image-size.",
        InvalidArgumentError,
    )


def _load_classifier(source: PretrainedBackbone | TrainedModel) -> Any:
    if isinstance(source, PretrainedBackbone) and source.backbone == TIMM_PRESET:
        state_dict = _convert_timm_state_dict(load_file(source.directory / "model.safetensors"))
        return _create_vit_classifier(state_dict, AutoConfig.for_model(**ARCHITECTURES["vit-random"]))
    settings = read_json_object(source.directory / "config.json")
    require(
        "model_type" in settings and "quantization_config" not in settings,
        f"{source.backbone} is not an unquantized transformers checkpoint, such as facebook/dinov2-small.",
    )
    if settings["model_type"] == "vit_mae":
        encoder = _load_strictly(ViTMAEForPreTraining, source).vit
        config = ViTConfig(**{key: getattr(encoder.config, key) for key in _VIT_CONFIG_KEYS})
        return _create_vit_classifier(encoder.state_dict(), config)
    return _load_strictly(AutoModelForImageClassification, source)


def _load_strictly(model_class: Any, source: PretrainedBackbone | TrainedModel) -> Any:
    try:
        model, loading_info = model_class.from_pretrained(
            source.directory,
            dtype=torch.float32,
            attn_implementation="eager",  # overrides a config.json that names a kernel to download
            use_safetensors=True,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    except (ValueError, OSError, ImportError, RuntimeError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise TacverseError(
            f"{source.directory} cannot be loaded as a transformers image backbone ({reason}). "
            "Restore its files, or choose another model. Custom model code is never run."
        ) from error
    invalid_keys = [key for key, *_ in loading_info["mismatched_keys"]]
    if isinstance(source, TrainedModel):
        invalid_keys += [*loading_info["missing_keys"], *loading_info["unexpected_keys"]]
    else:  # a pretrained backbone may have another head, or none
        invalid_keys += [
            key for key in loading_info["missing_keys"] if key.startswith(model.base_model_prefix)
        ]
    require(
        not invalid_keys,
        f"The weights in {source.directory} do not match its config.json, at "
        f"{format_truncated_list(sorted(invalid_keys), 3)}. Restore the files.",
    )
    return model


def _convert_timm_state_dict(state_dict: dict[str, Tensor]) -> dict[str, Tensor]:
    converted = {}
    for key, tensor in state_dict.items():
        for pattern, replacement in _TIMM_KEY_REPLACEMENTS.items():
            key = re.sub(pattern, replacement, key)
        if "attn.qkv" in key:
            for projection, chunk in zip("qkv", tensor.chunk(3), strict=True):
                converted[key.replace("attn.qkv", f"attention.{projection}_proj")] = chunk
        elif not key.startswith("head."):
            converted[key] = tensor
    return converted


def _create_vit_classifier(encoder_state_dict: dict[str, Tensor], config: Any) -> Any:
    with torch.device("meta"):  # skips random initialization, which is slower than loading
        model = ViTForImageClassification(config)
    model.vit.load_state_dict(
        {key: tensor.clone() for key, tensor in encoder_state_dict.items()}, assign=True
    )
    model.classifier = torch.nn.Linear(config.hidden_size, config.num_labels)
    return model


def _resize_position_embeddings(model: Any, image_size: int) -> Any:
    """Interpolate the position embeddings once, so the saved model needs no `interpolate_pos_encoding`."""
    tokens = torch.empty(1, (image_size // model.config.patch_size) ** 2 + 1, model.config.hidden_size)
    positions = model.vit.embeddings.interpolate_pos_encoding(tokens, image_size, image_size).detach()
    model.config.image_size = image_size
    state_dict = model.vit.state_dict() | {"embeddings.position_embeddings": positions}
    resized = _create_vit_classifier(state_dict, model.config)
    resized.classifier = model.classifier
    return resized
