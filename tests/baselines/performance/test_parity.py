"""Each optimization gives the result of the code without it."""

import threading
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support.tiny_runs import (
    POSE_A,
    SIDE_A,
    TINY_FLAGS,
    compute_max_weight_difference,
    create_uniform_tensor,
    list_frame_paths,
    load_weights,
    read_losses,
)
from tacverse_baselines import Predictor
from tacverse_baselines.inference import predictor
from tacverse_baselines.models.sources import RandomInitialization
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_baselines.performance import micro_batches, thread_pool
from tacverse_baselines.performance.background import BackgroundWriter
from tacverse_baselines.performance.encoder import optimize_encoder
from tacverse_baselines.training import trainer

CPU = torch.device("cpu")


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(micro_batches, "_CPU_PIXELS_PER_THREAD", 3 * 16 * 16)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(thread_count)


@given(st.integers(0, 50), st.integers(1, 300), st.integers(1, 40))
def test_micro_batches_partition_samples_evenly(start, count, max_size):
    index_ranges = [
        range(400)[samples]
        for samples in micro_batches.split_micro_batches(range(start, start + count), max_size)
    ]
    assert [index for indices in index_ranges for index in indices] == list(range(start, start + count))
    assert max(map(len, index_ranges)) <= min(max_size, min(map(len, index_ranges)) + 1)


@pytest.mark.parametrize("subcommand", [("train", "--config", SIDE_A), ("pretrain", "--configs", SIDE_A)])
def test_thread_pool_training_is_reproducible_and_matches_sequential(
    tacverse, store, monkeypatch, two_threads, subcommand
):
    command = (*subcommand, "--store", store, *TINY_FLAGS, "--precision", "fp32", "--output")
    for name in ("parallel", "repeated"):
        tacverse(*command, name)
    monkeypatch.setattr(thread_pool, "_MAX_WORKER_COUNT", 1)
    tacverse(*command, "sequential")
    assert compute_max_weight_difference("parallel", "repeated") == 0
    assert compute_max_weight_difference("parallel", "sequential") < 1e-3
    assert read_losses("parallel") == pytest.approx(read_losses("sequential"), rel=1e-4)


def test_workers_get_ordered_shards_and_inherit_grad_and_autocast_modes(two_threads):
    barrier = threading.Barrier(2, timeout=30)

    def describe_worker(slices):
        barrier.wait()
        indices = [index for samples in slices for index in range(11)[samples]]
        return indices, torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), torch.get_num_threads()

    with torch.no_grad(), torch.autocast("cpu"):
        results = thread_pool.map_micro_batches(describe_worker, 11, 16, CPU)
    assert results == [([0, 1, 2, 3, 4], False, True, 1), ([5, 6, 7, 8, 9, 10], False, True, 1)]
    assert torch.get_num_threads() == 2


def test_thread_pool_is_not_used_with_dropout(two_threads):
    assert thread_pool.supports_thread_parallel(torch.nn.Dropout(0.0), CPU)
    assert not thread_pool.supports_thread_parallel(torch.nn.Dropout(0.1), CPU)


@pytest.mark.parametrize(("dtype", "attention"), [(torch.float32, "sdpa"), (torch.bfloat16, "eager")])
def test_optimized_encoder_matches_transformers_features_and_gradients(dtype, attention):
    model, images = (
        TactileModel(RandomInitialization("vit-mini"), 16),
        255 * create_uniform_tensor(3, 3, 16, 16),
    )

    def compute_features_and_gradients():
        features = model.extract_features(images)
        return features, torch.autograd.grad(features[:, 0].sum(), list(model.encoder.parameters()))

    expected = compute_features_and_gradients()
    optimize_encoder(model.encoder, CPU, dtype)
    torch.testing.assert_close(compute_features_and_gradients(), expected, atol=1e-4, rtol=1e-4)
    assert model.encoder.config._attn_implementation == attention
    assert [state.shape[1] for state in model.extract_hidden_states(images)[1]] == [5, 5, 5, 1]


def test_cast_weights_match_autocast(store, pose_run, monkeypatch):
    frames = list_frame_paths(store, POSE_A)
    actual = Predictor(pose_run, precision="bf16").embed_many(frames)
    monkeypatch.setattr(predictor, "cast_matrix_weights", lambda *_: None)
    np.testing.assert_allclose(actual, Predictor(pose_run, precision="bf16").embed_many(frames), atol=1e-6)


@pytest.mark.parametrize("compiler_fails", [False, True])
def test_automatic_compilation_matches_eager_and_falls_back(tacverse, store, monkeypatch, compiler_fails):
    graphs = []

    def compile_graph(graph, _):
        graphs.append(graph)
        if compiler_fails:
            raise RuntimeError("no C compiler")
        return graph

    command = ("train", "--store", store, "--config", POSE_A, *TINY_FLAGS, "--precision", "fp32", "--output")
    tacverse(*command, "eager")
    torch.compiler.reset()
    monkeypatch.setattr(trainer, "should_compile", lambda *_: True)
    monkeypatch.setattr(trainer, "compile_regions", partial(trainer.compile_regions, backend=compile_graph))
    log = tacverse(*command, "compiled").stderr
    assert graphs
    assert log.count("continues in eager mode") == compiler_fails
    assert read_losses("compiled") == pytest.approx(read_losses("eager"), rel=1e-4)
    assert load_weights("compiled").keys() == load_weights("eager").keys()


def test_background_writer_raises_error_of_previous_write():
    with BackgroundWriter() as writer:
        writer.start(lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            writer.start(lambda: None)
