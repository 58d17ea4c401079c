"""The Trainer's contract with an Objective."""

import numpy as np
import pytest
import torch
from accelerate import Accelerator

from support.tiny_runs import POSE_A, POSE_B, SIDE_B, TINY_FLAGS
from tacverse_baselines import ClassificationTask, Run
from tacverse_baselines.config import TrainingConfig
from tacverse_baselines.data.dataset import FrameDataset
from tacverse_baselines.data.loader import create_loader
from tacverse_baselines.data.subsets import SplitSubset
from tacverse_baselines.models.sources import RandomInitialization
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_baselines.performance import micro_batches
from tacverse_baselines.training.distributed import create_accelerator
from tacverse_baselines.training.objectives import Objective, SupervisedObjective
from tacverse_baselines.training.sampling import iter_global_batches
from tacverse_baselines.training.trainer import Trainer
from tacverse_data import Store


class RecordingObjective(Objective):
    def __init__(self):
        super().__init__()
        self.weight, self.batches = torch.nn.Parameter(torch.ones(1)), []

    def compute_loss(self, batch):
        self.batches.append(batch)
        return self.weight * batch.images.mean()


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(micro_batches, "_CPU_PIXELS_PER_THREAD", 3 * 16 * 16)
    monkeypatch.setattr(micro_batches, "_ACCELERATOR_PIXELS", 3 * 16 * 16)
    with create_accelerator() as accelerator:
        yield accelerator


@pytest.fixture
def open_loader(store, accelerator):
    def open_training_splits(*configs, labels=None):
        dataset = FrameDataset(Store.open(store), [SplitSubset(config, "train") for config in configs], 16)
        return create_loader(dataset, accelerator.device, labels)

    return open_training_splits


def test_batches_have_matching_images_labels_and_sensor_ids(accelerator, open_loader):
    loader, objective = open_loader(POSE_A, POSE_B, labels=np.arange(180)), RecordingObjective()
    Trainer(accelerator, objective, loader, TrainingConfig(epochs=1, batch_size=40), Run("run")).train()
    assert sorted(label for batch in objective.batches for label in batch.labels.tolist()) == list(range(180))
    for batch in objective.batches:
        assert len(batch) < 40
        assert batch.unlabelled is None
        assert torch.equal(batch.images, loader.load_images(batch.labels.cpu().numpy()))
        assert torch.equal(batch.sensor_ids, batch.labels // 90)


@pytest.mark.parametrize("requires_full_batch", [False, True])
def test_objective_can_request_unlabelled_and_unsliced_batches(accelerator, open_loader, requires_full_batch):
    objective = RecordingObjective()
    objective.unlabelled_loader, objective.requires_full_batch = open_loader(SIDE_B), requires_full_batch
    loader = open_loader(POSE_A, labels=np.arange(90))
    Trainer(accelerator, objective, loader, TrainingConfig(epochs=1, batch_size=60), Run("run")).train()
    assert ([len(batch) for batch in objective.batches] == [60, 30]) == requires_full_batch
    for batch in objective.batches:
        assert batch.unlabelled.images.shape == batch.images.shape
        assert batch.unlabelled.labels.numel() == 0
        assert (set(batch.sensor_ids.tolist()), set(batch.unlabelled.sensor_ids.tolist())) == ({0}, {1})


def test_micro_batches_accumulate_class_weighted_full_batch_gradient(accelerator, open_loader, monkeypatch):
    model = TactileModel(RandomInitialization("vit-mini"), 16)
    model.reset_head(ClassificationTask(classes=("a", "b", "c")))
    labels = np.repeat([0, 1, 2], [60, 20, 10])
    loader, settings = open_loader(POSE_A, labels=labels), TrainingConfig(clip=1e9)
    logits = model.to(loader.device)(loader.load_images(np.arange(90)))
    class_weights = 1 / torch.tensor([60, 20, 10.0], device=loader.device)
    expected_loss = torch.nn.functional.cross_entropy(
        logits, torch.tensor(labels).to(loader.device), class_weights
    )
    expected_gradients = torch.autograd.grad(expected_loss, list(model.parameters()))

    objective = SupervisedObjective(model, settings)
    trainer = Trainer(accelerator, objective, loader, settings, Run("run"))
    monkeypatch.setattr(trainer.optimizer, "zero_grad", lambda: None)
    (global_batch,) = iter_global_batches(loader, objective, settings, np.random.default_rng(0))
    assert trainer.training_step(global_batch).item() == pytest.approx(expected_loss.item(), rel=1e-5)
    for parameter, expected in zip(model.parameters(), expected_gradients, strict=True):
        torch.testing.assert_close(parameter.grad, expected, atol=1e-5, rtol=1e-4)


def test_training_preserves_accelerate_state_of_calling_program(tacverse, store):
    accelerator = Accelerator(mixed_precision="bf16", gradient_accumulation_steps=4)
    tacverse("train", "--store", store, "--config", POSE_A, *TINY_FLAGS, "--precision", "fp32")
    assert (accelerator.mixed_precision, accelerator.gradient_accumulation_steps) == ("bf16", 4)
