"""Backbones, the masked autoencoder, and model loading."""

import json
import pickle
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from support.tiny_runs import (
    POSE_A,
    POSE_B,
    SIDE_A,
    TINY_FLAGS,
    convert_pipeline_output,
    create_uniform_tensor,
    list_frame_paths,
)
from tacverse_baselines import Predictor
from tacverse_baselines.config import PretrainingConfig
from tacverse_baselines.data.dataset import FrameDataset
from tacverse_baselines.data.loader import create_loader
from tacverse_baselines.data.subsets import SplitSubset
from tacverse_baselines.models.mae import MaskedAutoencoder
from tacverse_baselines.models.sources import RandomInitialization, resolve_model_source
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_data import Store


@pytest.mark.download
def test_converted_vit_matches_timm_class_token():
    model = TactileModel(resolve_model_source("vit-imagenet"), 224).eval()
    pixels = torch.sin(torch.arange(3 * 224 * 224, dtype=torch.float64) * 0.01).float().view(1, 3, 224, 224)
    expected = [0.7871, 1.6884, -1.0750, -0.0128, 0.2150, 0.7146, -0.9475, 0.8401]
    with torch.no_grad():
        assert model.extract_features(127.5 * pixels + 127.5)[0, :8].tolist() == pytest.approx(
            expected, abs=2e-4
        )


@pytest.mark.download
@pytest.mark.parametrize("model", ["vit-imagenet", "resnet18"])
def test_preset_trains_at_other_image_size_and_loads_in_pipeline(tacverse, store, model):
    flags = ("--model", model, "--image-size", 32, "--epochs", 1, "--lr", 1e-4, "--output", "run")
    tacverse("train", "--store", store, "--config", SIDE_A, *flags)
    frame = list_frame_paths(store, SIDE_A)[0]
    expected = convert_pipeline_output(transformers.pipeline("image-classification", "run/model")(frame))
    assert Predictor("run").predict(frame).probabilities == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "config",
    [
        transformers.Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, patch_size=8),
        transformers.ConvNextConfig(hidden_sizes=[8, 16], depths=[1, 1], num_stages=2),
        transformers.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 2], window_size=2, image_size=16),
    ],
    ids=lambda config: config.model_type,
)
def test_transformers_backbone_trains_and_adapts(tacverse, store, config):
    transformers.AutoModel.from_config(config).save_pretrained("backbone")
    tacverse(
        "train", "--store", store, "--config", POSE_A, *TINY_FLAGS, "--model", "backbone", "--output", "run"
    )
    tacverse("adapt", "run", "--store", store, "--config", POSE_B, "--percent", 20, "--output", "adapted")
    frame = list_frame_paths(store, POSE_B)[0]
    expected = convert_pipeline_output(transformers.pipeline("image-classification", "adapted/model")(frame))
    assert Predictor("adapted").predict(frame).values == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("normalize_patches", [False, True])
def test_mae_reconstruction_replaces_only_masked_patches(normalize_patches):
    settings = PretrainingConfig(image_size=16, normalise_patches=normalize_patches)
    model, images = (
        MaskedAutoencoder(RandomInitialization("vit-mini"), settings),
        255 * create_uniform_tensor(1, 3, 16, 16),
    )
    masked, reconstructed = model.reconstruct(images, torch.tensor([[0.1, 0.2, 0.8, 0.9]]))
    for output in (masked, reconstructed):
        torch.testing.assert_close(output[:, :, :8], images[:, :, :8], atol=1e-3, rtol=0)
    assert (masked[:, :, 8:] == 127.5).all()
    assert not torch.allclose(reconstructed[:, :, 8:, :8], reconstructed[:, :, 8:, 8:])


def test_pretrained_mae_beats_mean_image_and_initializes_encoder(tacverse, store):
    flags = ("--epochs", 90, "--augment", "none", "--output", "mae")
    tacverse("pretrain", "--store", store, "--configs", POSE_A, *TINY_FLAGS, *flags)
    mae = transformers.ViTMAEForPreTraining.from_pretrained("mae/model")
    model = TactileModel(resolve_model_source("mae"), 16).eval()

    def load_pixel_values(split):
        loader = create_loader(
            FrameDataset(Store.open(store), [SplitSubset(POSE_A, split)], 16), torch.device("cpu")
        )
        return model.normalizer(loader.load_images(np.arange(len(loader))))

    with torch.no_grad():
        test_pixels = load_pixel_values("test")
        output = mae(test_pixels, noise=create_uniform_tensor(30, 4))
        mean_image_error = mae.patchify(test_pixels - load_pixel_values("train").mean(0)).square().mean(-1)
        assert output.loss < 0.8 * mean_image_error[output.mask.bool()].mean()

        encoder = transformers.ViTMAEModel.from_pretrained("mae/model", mask_ratio=0.0)
        expected = encoder(test_pixels).last_hidden_state[:, 0]
        torch.testing.assert_close(model.encoder(test_pixels).logits, expected, atol=1e-4, rtol=1e-4)

    result = tacverse(
        "train", "--store", store, "--config", SIDE_A, "--model", "mae", "--epochs", 1, "--json"
    )
    assert result.json["results"][0]["seen"]["unlabelled"] == 90
    assert "has no head" in tacverse("evaluate", "mae", "--store", store, fails=True).stderr


class _PicklePayload:
    def __reduce__(self):
        return Path.touch, (Path("executed"),)


def replace_weights_with_pickle(directory):
    (directory / "model.safetensors").unlink()
    (directory / "pytorch_model.bin").write_bytes(pickle.dumps(_PicklePayload()))


def add_custom_code(directory):
    (directory / "custom.py").write_text("open('executed', 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModelForImageClassification": "custom.Model"}
    update_config(directory, model_type="custom", auto_map=auto_map)


def update_config(directory, **changes):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def delete_last_tensor(directory):
    tensors = {key: tensor.clone() for key, tensor in load_file(directory / "model.safetensors").items()}
    save_file(dict(list(tensors.items())[:-1]), directory / "model.safetensors")


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (replace_weights_with_pickle, "Pickled weights are never loaded"),
        (
            lambda directory: np.save(directory / "trained_on.npy", np.array([_PicklePayload()])),
            "trained_on.npy is corrupt",
        ),
        (add_custom_code, "is never run"),
        (delete_last_tensor, "do not match"),
        (partial(update_config, intermediate_size=32), "do not match"),
        (partial(update_config, num_hidden_layers=2), "do not match"),
        (lambda directory: (directory / "model.safetensors").write_bytes(b"truncated"), "Restore its files"),
        (lambda directory: (directory / "config.json").write_text("{"), "config.json is corrupt"),
        (
            lambda directory: (directory / "reference.safetensors").unlink(),
            "reference.safetensors cannot be read",
        ),
    ],
)
def test_corrupt_model_is_rejected_without_executing_code(tacverse, store, pose_run, corrupt, message):
    corrupt(shutil.copytree(pose_run / "model", Path("model")))
    command = ("adapt", "model", "--store", store, "--config", POSE_B, "--percent", 0)
    assert message in tacverse(*command, fails=True).stderr
    assert not Path("executed").exists()
