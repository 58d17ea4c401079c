"""The data access and Trainer of one job. Every frame that it opens is counted as seen by the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from accelerate import Accelerator

from tacverse_baselines.config import TrainingConfig
from tacverse_baselines.data.dataset import FrameDataset
from tacverse_baselines.data.exposure import ExposureTracker
from tacverse_baselines.data.labels import read_labels
from tacverse_baselines.data.loader import DeviceBatchLoader, create_loader
from tacverse_baselines.data.subsets import SplitSubset
from tacverse_baselines.models.precision import DTYPES
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_baselines.runs.directory import Run
from tacverse_baselines.training.distributed import (
    get_precision,
    run_distributed_inference,
    run_on_main_process,
)
from tacverse_baselines.training.jobs import Job
from tacverse_baselines.training.objectives import Objective, SupervisedObjective
from tacverse_baselines.training.trainer import EarlyStopping, Trainer
from tacverse_data.store.reader import Store


@dataclass
class TrainingContext[JobType: Job]:
    job: JobType
    store: Store
    run: Run
    accelerator: Accelerator
    exposure: ExposureTracker
    best_epoch: int | None = None
    selected_hyperparameters: dict[str, Any] = field(default_factory=dict)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[get_precision(self.accelerator)]

    def get_splits(self, split: str) -> list[SplitSubset]:
        """Return the split named `split` of each of the job's configs."""
        return [SplitSubset(config, split) for config in self.job.configs]

    def open_dataset(self, subsets: Sequence[SplitSubset], *, labelled: bool) -> FrameDataset:
        image_size = self.job.settings.resolved_image_size
        return self.exposure.open_dataset(self.store, subsets, image_size, labelled=labelled)

    def create_loader(self, subsets: Sequence[SplitSubset], *, labelled: bool) -> DeviceBatchLoader:
        dataset = self.open_dataset(subsets, labelled=labelled)
        labels = read_labels(self.store, subsets, self.job.record.outputs) if labelled else None
        return create_loader(dataset, self.accelerator.device, labels)

    def train(
        self, objective: Objective, loader: DeviceBatchLoader, early_stopping: EarlyStopping | None = None
    ) -> None:
        """Run the Trainer with the job's settings, and log each epoch to the accelerator's trackers."""
        accelerator, record = self.accelerator, self.job.record
        run_on_main_process(accelerator, lambda: self.run.save_record(record))
        hyperparameters = {
            name: value if isinstance(value, int | float) else str(value)
            for name, value in record.spec.items()
        }
        accelerator.init_trackers(
            "tacverse", hyperparameters | {"run": record.name}, {"wandb": {"name": record.name}}
        )
        try:
            trainer = Trainer(accelerator, objective, loader, self.job.settings, self.run, early_stopping)
            self.best_epoch = trainer.train()
        finally:
            for tracker in accelerator.trackers:  # `end_training` would also destroy the process group
                tracker.finish()

    def train_with_validation(
        self, model: TactileModel, loader: DeviceBatchLoader, settings: TrainingConfig
    ) -> None:
        """Train `model` on labels, and select the best epoch on the job's validation splits."""
        validation_loader, task = self.create_loader(self.get_splits("validation"), labelled=True), model.task

        def compute_metrics() -> dict[str, float]:
            outputs = run_distributed_inference(self.accelerator, model, validation_loader, self.dtype)
            return task.metric_set.compute(validation_loader.labels, task.predict_labels(outputs.cpu()))

        early_stopping = EarlyStopping(compute_metrics, task.selection_metric, settings.patience)
        self.train(SupervisedObjective(model, settings), loader, early_stopping)
