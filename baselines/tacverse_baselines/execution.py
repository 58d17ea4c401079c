"""Execute a job: create the model, train it, save it, evaluate it, and mark the run as finished."""

import logging
from typing import Any

import torch
from accelerate import Accelerator
from safetensors import SafetensorError

from tacverse_baselines.data.exposure import ExposureTracker
from tacverse_baselines.data.labels import is_task_compatible
from tacverse_baselines.evaluation.artifacts import save_reconstructions
from tacverse_baselines.evaluation.evaluator import Evaluator
from tacverse_baselines.methods import METHODS
from tacverse_baselines.methods.context import AdaptationContext
from tacverse_baselines.models.mae import MaskedAutoencoder
from tacverse_baselines.models.sensor_statistics import SensorStatistics, compute_sensor_statistics
from tacverse_baselines.models.sources import TrainedModel
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_baselines.performance.encoder import optimize_encoder
from tacverse_baselines.runs.directory import Run, get_library_versions
from tacverse_baselines.runs.model_card import write_model_card
from tacverse_baselines.runs.records import RunRecord, RunResult
from tacverse_baselines.training.context import TrainingContext
from tacverse_baselines.training.distributed import get_precision, run_on_main_process
from tacverse_baselines.training.jobs import AdaptJob, Job, PretrainJob, TrainJob
from tacverse_baselines.training.objectives import MAEObjective
from tacverse_baselines.training.trainer import TrainingDivergedError
from tacverse_data.errors import TacverseError
from tacverse_data.store.reader import Store

logger = logging.getLogger(__name__)


def execute_job(accelerator: Accelerator, job: Job, store: Store, run: Run) -> None:
    """Execute `job` in `run`, resuming from its checkpoint. The main process must hold the run's lock."""
    source, precision = job.source, get_precision(accelerator)
    hardware = f"{accelerator.num_processes} × {accelerator.device.type}, {precision}"
    logger.info("%s: %s%s", job.record.name, hardware, ", on simulated data" if job.record.simulated else "")
    exposure = (
        ExposureTracker.load(source.directory) if isinstance(source, TrainedModel) else ExposureTracker()
    )
    context = TrainingContext(job, store, run, accelerator, exposure)
    torch.manual_seed(job.settings.seed)
    try:
        _EXECUTORS[type(job)](context)
    except TrainingDivergedError:
        run_on_main_process(accelerator, run.delete_unfinished)
        raise
    except SafetensorError as error:
        raise TacverseError(
            f"Weights cannot be written to {run.folder} ({error}). Free disk space, and repeat the command."
        ) from error
    result = RunResult(
        best_epoch=context.best_epoch,
        chosen=context.selected_hyperparameters,
        device=accelerator.device.type,
        processes=accelerator.num_processes,
        precision=precision,
        versions=get_library_versions(),
    )
    run_on_main_process(accelerator, lambda: run.save_result(result))


def _execute_training(context: TrainingContext[TrainJob]) -> None:
    job = context.job
    model = TactileModel(job.source, job.settings.resolved_image_size)
    model.reset_head(job.record.outputs)
    optimize_encoder(model.encoder, context.accelerator.device, context.dtype)
    loader = context.create_loader(context.get_splits("train"), labelled=True)
    model.fit_label_standardization(loader.labels)
    context.train_with_validation(model, loader, job.settings)
    _save_and_evaluate(context, model, compute_sensor_statistics(model, loader, context.dtype))


def _execute_pretraining(context: TrainingContext[PretrainJob]) -> None:
    accelerator, run, splits = context.accelerator, context.run, context.get_splits("train")
    model = MaskedAutoencoder(context.job.source, context.job.settings)
    optimize_encoder(model.model, accelerator.device, context.dtype)
    loader = context.create_loader(splits, labelled=False)
    context.train(MAEObjective(model), loader)
    run_on_main_process(
        accelerator,
        lambda: save_reconstructions(model, loader, context.store, splits, run.reconstructions_path),
    )
    _save_model(context, model)
    run_on_main_process(accelerator, lambda: write_model_card(run))


def _execute_adaptation(context: TrainingContext[AdaptJob]) -> None:
    job, device = context.job, context.accelerator.device
    model = TactileModel(job.source, job.settings.resolved_image_size)
    model.reset_head(job.record.outputs, keep_existing_outputs=True)
    model.restore_label_standardization()
    optimize_encoder(model.encoder, device, context.dtype)
    source_statistics = SensorStatistics.load(job.source.directory, model.image_size)
    adaptation = AdaptationContext(context, model.to(device), source_statistics)
    METHODS[job.settings.method](adaptation)
    _save_and_evaluate(context, model, adaptation.statistics)


_EXECUTORS: dict[type[Job], Any] = {
    TrainJob: _execute_training,
    PretrainJob: _execute_pretraining,
    AdaptJob: _execute_adaptation,
}


def _save_and_evaluate(
    context: TrainingContext[Any], model: TactileModel, statistics: SensorStatistics
) -> None:
    model.fold_label_standardization()
    record, store = _save_model(context, model, statistics), context.store
    # Adaptation without labels may have read a config of another task.
    configs = [config for config in context.job.configs if is_task_compatible(model.task, store, config)]
    Evaluator(context.accelerator, model, record, context.exposure).evaluate_configs(
        store, configs, context.run
    )


def _save_model(
    context: TrainingContext[Any],
    model: TactileModel | MaskedAutoencoder,
    statistics: SensorStatistics | None = None,
) -> RunRecord:
    """Write the model directory, and return the run record with its final exposure counts."""
    record: RunRecord = context.job.record.model_copy(update={"seen": context.exposure.counts})

    def write_files() -> None:
        context.run.save_record(record)
        with context.run.stage_model() as directory:
            model.save_pretrained(directory, record)
            context.exposure.save(directory)
            if statistics:
                statistics.save(directory)

    run_on_main_process(context.accelerator, write_files)
    return record
