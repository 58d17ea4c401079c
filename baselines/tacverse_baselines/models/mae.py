"""The masked autoencoder (MAE; He et al., 2022), on transformers' ViTMAE."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import ViTMAEConfig, ViTMAEForPreTraining
from transformers.models.vit_mae.modeling_vit_mae import build_2d_sinusoidal_position_embedding

from tacverse_baselines.config import PretrainingConfig
from tacverse_baselines.models.backbones import check_patch_size
from tacverse_baselines.models.files import save_pretrained_model
from tacverse_baselines.models.normalization import ImageNormalizer
from tacverse_baselines.models.presets import LAYER_NORM_EPS, VIT_ARCHITECTURES
from tacverse_baselines.models.sources import RandomInitialization
from tacverse_baselines.runs.records import RunRecord
from tacverse_data.errors import InvalidArgumentError, require


class MaskedAutoencoder(nn.Module):
    """`ViTMAEForPreTraining` with input normalization, initialized for training from scratch."""

    def __init__(self, source: RandomInitialization, settings: PretrainingConfig) -> None:
        super().__init__()
        encoder_config, image_size = VIT_ARCHITECTURES[source.backbone], settings.resolved_image_size
        check_patch_size(image_size, encoder_config["patch_size"])
        grid_size = image_size // encoder_config["patch_size"]
        self.patch_count = grid_size**2
        require(
            int(self.patch_count * (1 - settings.mask_ratio)),
            f"mask_ratio={settings.mask_ratio} leaves 0 of {self.patch_count} patches visible at "
            f"image_size={image_size}. Reduce --mask-ratio.",
            InvalidArgumentError,
        )
        # The authors' decoder has the encoder's width, and a third of its depth.
        decoder_config = {
            f"decoder_{key}": value for key, value in encoder_config.items() if key != "patch_size"
        }
        decoder_config["decoder_num_hidden_layers"] //= 3
        architecture: dict[str, Any] = encoder_config | decoder_config
        config = ViTMAEConfig(
            **architecture,
            image_size=image_size,
            layer_norm_eps=LAYER_NORM_EPS,
            mask_ratio=settings.mask_ratio,
            norm_pix_loss=settings.normalise_patches,
        )
        self.normalizer = ImageNormalizer(source, image_size)
        self.model: Any = ViTMAEForPreTraining(config)
        self._initialize_embeddings(grid_size)

    def forward(self, images: Tensor, noise: Tensor) -> Tensor:
        """Return the mean loss. `noise` has one value per patch, and the lowest ones are not masked."""
        return self.model(self.normalizer(images), noise=noise).loss  # type: ignore[no-any-return]

    def reconstruct(self, images: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return `images` with their masked patches set to gray, and with those patches reconstructed."""
        pixel_values = self.normalizer(images)
        output, patches = self.model(pixel_values, noise=noise), self.model.patchify(pixel_values)
        predicted = output.logits
        if self.model.config.norm_pix_loss:
            predicted = predicted * patches.std(-1, keepdim=True) + patches.mean(-1, keepdim=True)
        masked, reconstructed = (
            self.normalizer.denormalize(
                self.model.unpatchify(patches.where(output.mask[..., None] == 0, fill))
            )
            for fill in (0, predicted)
        )
        return masked, reconstructed

    def save_pretrained(self, directory: Path, record: RunRecord) -> None:
        save_pretrained_model(self.model, self.normalizer.image_processor, record, directory)

    @torch.no_grad()
    def _initialize_embeddings(self, grid_size: int) -> None:
        """Initialize what transformers leaves at zero, which gives all masked patches the same prediction."""
        embeddings, decoder = self.model.vit.embeddings, self.model.decoder
        for position_embedding in (embeddings.position_embeddings, decoder.decoder_pos_embed):
            width = position_embedding.shape[-1]
            position_embedding.copy_(
                build_2d_sinusoidal_position_embedding(grid_size, grid_size, width, cls_token=True)
            )
        for token in (embeddings.cls_token, decoder.mask_token):
            nn.init.normal_(token, std=0.02)
        weight = embeddings.patch_embeddings.projection.weight
        nn.init.xavier_uniform_(weight.view(len(weight), -1))
