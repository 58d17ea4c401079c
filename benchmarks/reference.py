"""The reference implementation, or "plain recipe": float32, full batches, and Pillow in every epoch."""

import copy
import io
import math
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from tacverse_baselines import Train
from tacverse_baselines.config import OptimizationConfig, TrainingConfig
from tacverse_baselines.data.labels import create_task, read_labels
from tacverse_baselines.data.subsets import SplitSubset
from tacverse_baselines.metrics import LabelArray, get_ranking_score
from tacverse_baselines.models.backbones import create_classifier
from tacverse_baselines.models.sources import resolve_model_source
from tacverse_baselines.tasks import Task
from tacverse_baselines.training.scheduler import create_scheduler
from tacverse_data import Store
from tacverse_data.schema import SPLITS

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
LOADER_WORKER_COUNT = 0 if DEVICE.type == "cpu" else 8  # on a CPU, workers would compete with the model
BATCH_SIZE = 128


@dataclass
class PillowDataset(Dataset[dict[str, Tensor]]):
    """Encoded images that are decoded, augmented and resized on every access."""

    encoded_images: Sequence[bytes]
    labels: LabelArray
    image_size: int
    augmentations: Sequence[str] = ()
    min_crop_area: float = 0.8

    @classmethod
    def from_store(
        cls, store: Store, config: str, split: str, image_size: int, **options: Any
    ) -> PillowDataset:
        encoded_images = [
            image
            for shard in store.get_shards(config, split)
            for batch in store.iter_image_batches(shard)
            for image in batch
        ]
        labels = read_labels(store, [SplitSubset(config, split)], create_task(store, [config], "label"))
        return cls(encoded_images, labels, image_size, **options)

    def __len__(self) -> int:
        return len(self.encoded_images)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        image = Image.open(io.BytesIO(self.encoded_images[index])).convert("RGB")
        crop_box = self._sample_crop_box(*image.size) if "crop" in self.augmentations else None
        image = image.resize((self.image_size, self.image_size), Image.Resampling.BICUBIC, crop_box)
        if "flip" in self.augmentations and random.random() < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        pixel_values = torch.from_numpy(np.array(image)).permute(2, 0, 1) / 127.5 - 1
        return {"pixel_values": pixel_values, "labels": torch.tensor(self.labels[index])}

    def _sample_crop_box(self, width: int, height: int) -> tuple[float, float, float, float]:
        while True:
            area, aspect = random.uniform(self.min_crop_area, 1), (4 / 3) ** random.uniform(-1, 1)
            crop_width, crop_height = math.sqrt(area * aspect), math.sqrt(area / aspect)
            if max(crop_width, crop_height) <= 1:
                left, top = random.uniform(0, 1 - crop_width), random.uniform(0, 1 - crop_height)
                return left * width, top * height, (left + crop_width) * width, (top + crop_height) * height


def iter_batches(dataset: PillowDataset, batch_size: int, *, shuffle: bool) -> Iterator[dict[str, Tensor]]:
    for batch in DataLoader(dataset, batch_size, shuffle, num_workers=LOADER_WORKER_COUNT):
        yield {name: tensor.to(DEVICE) for name, tensor in batch.items()}


def create_model(model_name: str, task: Task, image_size: int) -> Any:
    """Create an unmodified transformers ViT, with the head and the loss of `task`."""
    model = create_classifier(resolve_model_source(model_name), image_size)
    model.config.num_labels = len(task.names)
    model.config.problem_type = task.problem_type
    model.classifier = torch.nn.Linear(model.config.hidden_size, model.config.num_labels)
    torch.nn.init.trunc_normal_(model.classifier.weight, std=0.02)
    torch.nn.init.zeros_(model.classifier.bias)
    return model.to(DEVICE)


def train_epochs(model: Any, dataset: PillowDataset, settings: OptimizationConfig) -> Iterator[float]:
    """Train `model`, and yield the duration of each epoch in seconds."""
    groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in model.parameters() if parameter.ndim > 1]},
        {"params": [parameter for parameter in model.parameters() if parameter.ndim <= 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(
        groups, settings.lr, (0.9, settings.beta2), weight_decay=settings.weight_decay
    )
    scheduler = create_scheduler(optimizer, settings, math.ceil(len(dataset) / settings.batch_size))
    for _ in range(settings.epochs):
        start_time = time.perf_counter()
        model.train()
        for batch in iter_batches(dataset, settings.batch_size, shuffle=True):
            loss = (
                model(**batch).loss
                if isinstance(settings, TrainingConfig)
                else model(batch["pixel_values"]).loss
            )
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
            optimizer.step()
            scheduler.step()
            loss.item()  # synchronizes with the device, as logging the loss would
        yield time.perf_counter() - start_time


@torch.no_grad()
def compute_outputs(model: Any, dataset: PillowDataset) -> Tensor:
    model.eval()
    batches = iter_batches(dataset, BATCH_SIZE, shuffle=False)
    return torch.cat([model(batch["pixel_values"]).logits.cpu() for batch in batches])


def train_and_evaluate(spec: Train) -> dict[str, float]:
    """Train a new model on one config, and return the test metrics of its best validation epoch."""
    (config,), store = spec.config, Store.open(spec.store)
    random.seed(spec.seed)
    torch.manual_seed(spec.seed)
    train_dataset, validation_dataset, test_dataset = (
        PillowDataset.from_store(store, config, split, spec.resolved_image_size) for split in SPLITS
    )
    task = create_task(store, [config], "label")
    model = create_model(spec.model, task, spec.resolved_image_size)
    train_dataset.augmentations = task.get_default_augmentations([config])
    label_mean, label_std = train_dataset.labels.mean(0), train_dataset.labels.std(0)
    if task.standardizes_labels:
        train_dataset.labels = (train_dataset.labels - label_mean) / label_std

    def compute_metrics(dataset: PillowDataset) -> dict[str, float]:
        predictions = task.predict_labels(compute_outputs(model, dataset))
        return task.metric_set.compute(
            dataset.labels, predictions * label_std + label_mean if task.standardizes_labels else predictions
        )

    best_score, best_weights, metric = -math.inf, None, task.selection_metric
    for _ in train_epochs(model, train_dataset, spec):
        if (score := get_ranking_score(metric, compute_metrics(validation_dataset)[metric])) > best_score:
            best_score, best_weights = score, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_weights)
    return compute_metrics(test_dataset)
