"""Training and inference on CUDA. `make gpu` runs these tests."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from support.tiny_runs import POSE_A, POSE_B, TINY_FLAGS, get_metrics, list_frame_paths, read_losses
from tacverse_baselines import Predictor, Run
from tacverse_baselines.data import loader
from tacverse_baselines.performance import compilation

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]


@pytest.mark.parametrize("variant", ["preloaded", "pinned", "compiled", "fp16"])
def test_cuda_training_learns_and_matches_cpu_inference(tacverse, store, monkeypatch, variant):
    if variant == "pinned":
        monkeypatch.setattr(loader, "_MAX_GPU_MEMORY_FRACTION", 0)
    if variant == "compiled":
        monkeypatch.setattr(compilation, "_MIN_PIXELS_TO_COMPILE", 0)
    flags = ("--store", store, "--json", "--precision", "fp16" if variant == "fp16" else "auto")
    result = tacverse("train", *flags, "--config", POSE_A, *TINY_FLAGS, "--epochs", 12, "--output", "run")
    assert get_metrics(result)["r2"] > 0.8
    assert "eager mode" not in result.stderr
    assert Run("run").result.device == "cuda"
    assert get_metrics(tacverse("adapt", "run", *flags, "--config", POSE_B, "--percent", 15))["r2"] > 0.7
    frame = list_frame_paths(store, POSE_A)[0]
    actual, expected = (Predictor("run", device=device).predict(frame) for device in ("cuda", "cpu"))
    assert actual.values == pytest.approx(expected.values, rel=1e-2, abs=1e-2)


def test_mae_loss_decreases_on_cuda(tacverse, store):
    tacverse("pretrain", "--store", store, *TINY_FLAGS, "--epochs", 5, "--output", "mae")
    first, *_, last = read_losses("mae")
    assert last < first / 2


@pytest.mark.parametrize(
    "command",
    [
        ("train", "--config", POSE_A, *TINY_FLAGS, "--augment", "crop", "flip", "sensor"),
        ("pretrain", *TINY_FLAGS),
    ],
)
def test_compiled_losses_match_eager_on_cuda(tacverse, store, monkeypatch, command):
    command = (*command, "--store", store, "--epochs", 3, "--precision", "fp32")
    tacverse(*command, "--output", "eager")
    monkeypatch.setattr(compilation, "_MIN_PIXELS_TO_COMPILE", 0)
    assert "eager mode" not in tacverse(*command, "--output", "compiled").stderr
    assert read_losses("compiled") == pytest.approx(read_losses("eager"), rel=5e-3)


def test_concurrent_single_frame_embeddings_match_batch(store, pose_run):
    predictor, frames = Predictor(pose_run), list_frame_paths(store, POSE_A)
    with ThreadPoolExecutor(4) as executor:
        embeddings = np.stack(list(executor.map(predictor.embed, frames)))
    np.testing.assert_allclose(embeddings, predictor.embed_many(frames), atol=1e-3)
