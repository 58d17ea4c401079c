"""The training loop, on Accelerate."""

import logging
import math
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import DynamoBackend, compile_regions
from torch import Tensor, nn

from tacverse_baselines.config import OptimizationConfig
from tacverse_baselines.data.loader import DeviceBatchLoader
from tacverse_baselines.metrics import get_ranking_score
from tacverse_baselines.performance.background import MAX_EPOCH_SECONDS_FOR_OVERLAP, BackgroundWriter
from tacverse_baselines.performance.compilation import EagerFallback, should_compile
from tacverse_baselines.performance.micro_batches import (
    find_batch_norms,
    get_micro_batch_size,
    split_micro_batches,
)
from tacverse_baselines.performance.thread_pool import ThreadParallel, supports_thread_parallel
from tacverse_baselines.runs.directory import Run
from tacverse_baselines.runs.records import EpochRecord
from tacverse_baselines.training.checkpoint import Checkpoint, StateDict, copy_to_cpu
from tacverse_baselines.training.distributed import run_on_main_process
from tacverse_baselines.training.objectives import Objective
from tacverse_baselines.training.sampling import GlobalBatch, iter_global_batches
from tacverse_baselines.training.scheduler import create_optimizer, create_scheduler
from tacverse_data.errors import TacverseError
from tacverse_data.utils.logging import create_progress_bar

logger = logging.getLogger(__name__)

_MIN_BATCH_NORM_SAMPLES = 4  # a smaller batch uses the running statistics


class TrainingDivergedError(TacverseError):
    """The loss, a validation metric or a weight is not finite."""


@dataclass(frozen=True)
class EarlyStopping:
    """Keep the epoch with the best validation `metric`, and stop `patience` epochs after it."""

    compute_metrics: Callable[[], dict[str, float]]
    metric: str
    patience: int


class Trainer:
    """Optimize `objective` on `loader`, with a checkpoint in `run` after each epoch.

    The global batches, augmentations and learning rates are the same for any number of processes.
    """

    def __init__(
        self,
        accelerator: Accelerator,
        objective: Objective,
        loader: DeviceBatchLoader,
        settings: OptimizationConfig,
        run: Run,
        early_stopping: EarlyStopping | None = None,
    ) -> None:
        self.accelerator, self.loader, self.settings, self.run = accelerator, loader, settings, run
        self.objective, self.early_stopping = objective.to(accelerator.device).train(), early_stopping
        self.steps_per_epoch = math.ceil(len(loader) / settings.batch_size)
        self.batch_norms = [layer for layer in find_batch_norms(objective) if layer.training]

        optimizer = create_optimizer(objective, settings)
        self.history, self.best_weights = self._resume_from_checkpoint(optimizer)
        scheduler = create_scheduler(optimizer, settings, self.steps_per_epoch, len(self.history))
        model, self.micro_batch_size, is_compiled = self._optimize_objective()
        # torch deprecates DDP's `broadcast_buffers`, but Accelerate cannot pass its replacement.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            self.model, self.optimizer, self.scheduler = accelerator.prepare(model, optimizer, scheduler)
        self.forward = EagerFallback(self.model) if is_compiled else self.model

    def train(self) -> int:
        """Train until done, load the weights of the best epoch, and return that epoch's number."""
        with BackgroundWriter() as writer:
            while self.should_continue_training():
                epoch = self.train_epoch(len(self.history) + 1)
                self.history.append(epoch)
                weights = copy_to_cpu(self.objective.state_dict())
                if self.get_best_epoch() == epoch.epoch:
                    self.best_weights = weights
                run_on_main_process(self.accelerator, partial(self._save_checkpoint, writer, weights))
                metrics = {f"validation/{name}": value for name, value in epoch.validation.items()}
                self.accelerator.log({"loss": epoch.loss, "lr": epoch.lr} | metrics, epoch.epoch)
            run_on_main_process(self.accelerator, writer.wait)
        run_on_main_process(self.accelerator, lambda: self.run.save_history(self.history))
        self.objective.load_state_dict(self.best_weights)
        return self.get_best_epoch()

    def train_epoch(self, epoch: int) -> EpochRecord:
        """Train for one epoch and validate. The random state depends only on the seed and `epoch`."""
        rng = np.random.default_rng([self.settings.seed, epoch])
        torch.manual_seed(int(rng.integers(2**32)) + self.accelerator.process_index)  # for dropout
        loss_sum, start_time = torch.zeros((), device=self.accelerator.device), time.perf_counter()
        self.model.train()
        with create_progress_bar(logger, f"Epoch {epoch}", len(self.loader)) as progress_bar:
            for global_batch in iter_global_batches(self.loader, self.objective, self.settings, rng):
                lr = self.scheduler.get_last_lr()[0]
                loss_sum += len(global_batch) * self.training_step(global_batch)
                progress_bar.update(len(global_batch))
        # This is the epoch's only synchronization with the device.
        loss = self.accelerator.reduce(loss_sum, "sum").item() / len(self.loader)
        seconds = time.perf_counter() - start_time

        self._average_batch_norm_buffers()
        self.objective.eval()
        validation = self.early_stopping.compute_metrics() if self.early_stopping else {}
        weight_sum = (
            torch.stack([weight.detach().sum() for weight in self.objective.parameters()]).sum().item()
        )
        if not all(map(math.isfinite, [loss, weight_sum, *validation.values()])):
            raise TrainingDivergedError(
                f"Training diverged in epoch {epoch}: loss={loss:.4g}, lr={self.settings.lr:g}. "
                "The checkpoint was deleted. Reduce --lr."
            )
        return EpochRecord(
            epoch=epoch,
            loss=loss,
            lr=lr,
            steps=self.steps_per_epoch,
            frames=len(self.loader),
            seconds=seconds,
            validation=validation,
        )

    def training_step(self, global_batch: GlobalBatch) -> Tensor:
        """Take one optimizer step, and return this process's contribution to the mean loss."""
        accelerator, world_size = self.accelerator, self.accelerator.num_processes
        local_samples = np.arange(len(global_batch))[accelerator.process_index :: world_size]
        # DDP needs a backward pass in every process, so an empty shard is padded with a zero-weight sample.
        shard_weight = 1 if len(local_samples) else 0
        local_samples = local_samples if shard_weight else np.zeros(1, np.int64)
        for layer in self.batch_norms:
            layer.train(len(local_samples) >= _MIN_BATCH_NORM_SAMPLES)

        total_loss = torch.zeros((), device=accelerator.device)
        micro_batches = split_micro_batches(range(len(local_samples)), self.micro_batch_size)
        for samples in micro_batches:
            with nullcontext() if samples is micro_batches[-1] else accelerator.no_sync(self.model):
                loss = shard_weight * self.forward(global_batch.load(local_samples[samples]))
                accelerator.backward(loss * world_size)  # DDP averages, but shards must be summed
            total_loss += loss.detach()

        accelerator.clip_grad_norm_(self.model.parameters(), self.settings.clip)
        self.optimizer.step()
        self.scheduler.step()
        self.optimizer.zero_grad()
        return total_loss

    def should_continue_training(self) -> bool:
        patience = self.early_stopping.patience if self.early_stopping else math.inf
        return (
            len(self.history) < self.settings.epochs and len(self.history) - self.get_best_epoch() < patience
        )

    def get_best_epoch(self) -> int:
        """Return the first epoch with the best validation score or, without validation, the last epoch."""
        if not self.history or not self.early_stopping:
            return len(self.history)
        metric = self.early_stopping.metric
        return max(self.history, key=lambda epoch: get_ranking_score(metric, epoch.validation[metric])).epoch

    def _optimize_objective(self) -> tuple[nn.Module, int, bool]:
        """Apply the optimizations that suit the objective and the device.

        Returns the module to prepare, its maximum micro-batch size, and whether it will be compiled.
        """
        accelerator, objective, image_size = self.accelerator, self.objective, self.loader.image_size
        is_compiled = accelerator.state.dynamo_plugin.backend != DynamoBackend.NO  # by `prepare`
        if objective.requires_full_batch or self.batch_norms:
            return objective, self.settings.batch_size, is_compiled
        micro_batch_size = get_micro_batch_size(image_size, accelerator.device)
        pixel_count = self.settings.epochs * len(self.loader) * image_size**2 // accelerator.num_processes
        if not is_compiled and should_compile(accelerator.device, pixel_count):
            return compile_regions(objective), micro_batch_size, True
        # ThreadParallel differentiates inside `forward`, where fp16 loss scaling would not apply.
        if (
            not is_compiled
            and not accelerator.scaler
            and supports_thread_parallel(objective, accelerator.device)
        ):
            return (
                ThreadParallel(objective, image_size),
                ThreadParallel.ROUNDS_PER_CALL * micro_batch_size,
                False,
            )
        return objective, micro_batch_size, is_compiled

    def _average_batch_norm_buffers(self) -> None:
        """Average the running statistics, which each process estimated from its own shard."""
        for layer in self.batch_norms:
            for buffer in filter(torch.is_floating_point, layer.buffers()):
                buffer.copy_(self.accelerator.reduce(buffer, "mean"))

    def _resume_from_checkpoint(
        self, optimizer: torch.optim.Optimizer
    ) -> tuple[list[EpochRecord], StateDict]:
        """Restore the saved state, if any. Return the history and the best weights so far."""
        load_checkpoint = partial(Checkpoint.load, self.run.checkpoint_path, set(self.objective.state_dict()))
        checkpoint = run_on_main_process(self.accelerator, load_checkpoint)
        if checkpoint.history:
            logger.info("Resuming after epoch %d", len(checkpoint.history))
            self.objective.load_state_dict(checkpoint.model)
            optimizer.load_state_dict(optimizer.state_dict() | {"state": checkpoint.optimizer})
        if checkpoint.grad_scaler and self.accelerator.scaler:
            self.accelerator.scaler.load_state_dict(checkpoint.grad_scaler)
        return checkpoint.history, checkpoint.best_model or checkpoint.model

    def _save_checkpoint(self, writer: BackgroundWriter, weights: StateDict) -> None:
        writer.wait()  # before copying, so that at most one checkpoint is in memory
        optimizer_state = self.optimizer.state_dict()["state"] if self.should_continue_training() else {}
        should_overlap = self.history[-1].seconds < MAX_EPOCH_SECONDS_FOR_OVERLAP
        if should_overlap:
            optimizer_state = {index: copy_to_cpu(state) for index, state in optimizer_state.items()}
        checkpoint = Checkpoint(
            history=list(self.history),
            model=weights,
            best_model={} if self.best_weights is weights else self.best_weights,
            optimizer=optimizer_state,
            grad_scaler=self.accelerator.scaler.state_dict() if self.accelerator.scaler else {},
        )

        def write_checkpoint() -> None:
            checkpoint.save(self.run.checkpoint_path)
            self.run.save_history(checkpoint.history)
            self._log_epoch(checkpoint.history[-1])  # after the write, so a logged epoch is never repeated

        writer.start(write_checkpoint)
        if not should_overlap:
            writer.wait()

    def _log_epoch(self, epoch: EpochRecord) -> None:
        metric = self.early_stopping.metric if self.early_stopping else None
        validation = f", validation {metric} {epoch.validation[metric]:.4g}" if metric else ""
        summary = f"loss {epoch.loss:.4g}{validation}, {epoch.frames / epoch.seconds:,.0f} frames/s"
        logger.info("Epoch %d/%d: %s", epoch.epoch, self.settings.epochs, summary)
