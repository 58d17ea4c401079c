"""Train, pretrain, adapt and evaluate. Each function checks its inputs before it imports torch."""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path

from tacverse_baselines.config import (
    DEFAULT_RUNS_DIRECTORY,
    Adapt,
    AdaptationConfig,
    OptimizationConfig,
    Precision,
    Pretrain,
    PretrainingConfig,
    RunIOConfig,
    Train,
    TrainingConfig,
    convert_config,
)
from tacverse_baselines.data.labels import extend_task
from tacverse_baselines.launcher import apply_launcher_settings
from tacverse_baselines.models.sources import resolve_model_source, resolve_trained_model
from tacverse_baselines.runs.directory import Run
from tacverse_baselines.runs.records import Evaluation
from tacverse_baselines.training.jobs import (
    LAST_BLOCK_CONFIGURABLE_FIELDS,
    Job,
    plan_adaptation,
    plan_pretraining,
    plan_training,
)
from tacverse_data.constants import DEFAULT_STORE
from tacverse_data.errors import InvalidArgumentError, TacverseError, require
from tacverse_data.store.reader import Store
from tacverse_data.utils.validation import check_arguments, normalize_names

logger = logging.getLogger(__name__)


@check_arguments
def train(spec: Train) -> Run:
    """Train a supervised model, and evaluate it on the test splits of its configs.

    An interrupted run resumes from its checkpoint, and a finished run is returned without training.

    Args:
        spec: The configs, the model, the training settings and the output directory.

    Returns:
        The finished run. `Run.evaluations` has its test scores.

    Raises:
        TacverseError: A config or the model is unknown, the configs have different kinds of label, the output
            directory contains other files, training diverges, or the upload fails.
    """
    store, settings = _open_store(spec), _extract_settings(spec, TrainingConfig)
    for config in spec.config:
        store.get_config(config)  # raises for an unknown name before any download
    return _run_job(
        plan_training(store, spec.config, resolve_model_source(spec.model), settings), store, spec
    )


@check_arguments
def pretrain(spec: Pretrain) -> Run:
    """Pretrain a masked autoencoder on training splits. It resumes and reuses runs as `train` does.

    Args:
        spec: The configs, the encoder, the pretraining settings and the output directory.

    Returns:
        The finished run. Pass its `folder` as `Train.model` to fine-tune the encoder.

    Raises:
        TacverseError: A config is unknown, the output directory contains other files, training diverges, or
            the upload fails.
    """
    store, settings = _open_store(spec), _extract_settings(spec, PretrainingConfig)
    return _run_job(plan_pretraining(store, spec.configs, spec.model, settings), store, spec)


@check_arguments
def adapt(spec: Adapt) -> Run:
    """Adapt a trained model to a target sensor, and evaluate it on the target's test split.

    Args:
        spec: The source run, the target config, the label budget, the method and the output directory.

    Returns:
        A new, finished run. The source run is not modified.

    Raises:
        TacverseError: `spec.run` is not a trained model, the target has another task or too few frames, the
            output directory contains other files, training diverges, or the upload fails.
    """
    store, settings = _open_store(spec), _extract_settings(spec, AdaptationConfig)
    job = plan_adaptation(store, spec.config, resolve_trained_model(spec.run), settings)
    ignored_flags = [
        f"--{field.name.replace('_', '-')}"
        for field in fields(TrainingConfig)
        if field.name not in LAST_BLOCK_CONFIGURABLE_FIELDS and getattr(settings, field.name) != field.default
    ]
    if ignored_flags and job.trains_last_block_only:
        logger.warning(
            "With few labels, the method `auto` ignores %s. To apply them, use --method finetune.",
            ", ".join(ignored_flags),
        )
    return _run_job(job, store, spec)


@check_arguments
def evaluate(
    run: str | Path,
    configs: str | Sequence[str] = (),
    *,
    store: str | Path = DEFAULT_STORE,
    precision: Precision | None = None,
) -> list[Evaluation]:
    """Evaluate a trained model on test splits.

    Args:
        run: A run directory, a model directory or a Hub id. A writable run directory also saves the results.
        configs: The configs to evaluate on. Default: those that the run was trained on.
        store: The store's directory or Hub id.
        precision: The inference precision. Default: the run's.

    Returns:
        One evaluation per config, in order.

    Raises:
        TacverseError: `run` is not a trained model, a config is unknown or has another task, or the model was
            trained on some of the test rows.
    """
    opened_store, source, saved_run = Store.open(store), resolve_trained_model(run), Run(run)
    configs = normalize_names(configs) or tuple(source.record.data)
    for config in configs:  # both calls raise for an unsuitable config
        extend_task(source.record.outputs, opened_store, config)
        opened_store.get_shards(config, "test")
    if (launcher_precision := apply_launcher_settings(precision or "auto")) != "auto":
        precision = launcher_precision

    from tacverse_baselines.evaluation.evaluator import Evaluator
    from tacverse_baselines.training.distributed import create_accelerator, lock_run, run_on_main_process

    with create_accelerator() as accelerator:
        evaluator = Evaluator.from_trained(accelerator, source, precision)
        should_save = run_on_main_process(accelerator, lambda: saved_run.exists and os.access(run, os.W_OK))
        with lock_run(accelerator, saved_run, source.record) if should_save else nullcontext():
            return evaluator.evaluate_configs(opened_store, configs, saved_run if should_save else None)


def _open_store(io_config: RunIOConfig) -> Store:
    require(
        io_config.push_to_hub or not io_config.public,
        "--public needs --push-to-hub. Pass a repository id to it.",
        InvalidArgumentError,
    )
    return Store.open(io_config.store)


def _extract_settings[Settings: OptimizationConfig](
    spec: OptimizationConfig, config_class: type[Settings]
) -> Settings:
    """Return the fields of `spec` that determine the run id, with the launcher's precision applied."""
    return convert_config(spec, config_class, precision=apply_launcher_settings(spec.precision))


def _run_job(job: Job, store: Store, io_config: RunIOConfig) -> Run:
    from tacverse_baselines.execution import execute_job
    from tacverse_baselines.runs.upload import check_model_upload_allowed
    from tacverse_baselines.training.distributed import create_accelerator, lock_run, run_on_main_process

    run = Run(io_config.output) if io_config.output else job.get_run(DEFAULT_RUNS_DIRECTORY)
    with create_accelerator(job.settings.precision, io_config.log_with, run.logs_directory) as accelerator:
        if repo_id := io_config.push_to_hub:
            run_on_main_process(accelerator, lambda: check_model_upload_allowed(repo_id))
        with lock_run(accelerator, run, job.record):
            if run_on_main_process(accelerator, lambda: run.finished):
                logger.info("%s already contains this run, finished.", run.folder)
                run_on_main_process(accelerator, run.delete_checkpoint)
            else:
                execute_job(accelerator, job, store, run)
        if repo_id:
            run_on_main_process(accelerator, lambda: _push_run(run, repo_id, public=io_config.public))
    return run


def _push_run(run: Run, repo_id: str, *, public: bool) -> None:
    from tacverse_baselines.runs.upload import push

    try:
        logger.info("Pushed to %s", push(run.folder, repo_id, public=public))
    except TacverseError as error:
        raise TacverseError(f"The run is saved in {run.folder}, but the upload failed. {error}") from error
