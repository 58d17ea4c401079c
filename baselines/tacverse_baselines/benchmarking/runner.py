"""Execute the missing runs of a benchmark. Any number of workers may share the directory of runs."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import Timeout

from tacverse_baselines.benchmarking.planner import plan_benchmark
from tacverse_baselines.benchmarking.scope import BenchmarkPlan
from tacverse_baselines.config import Benchmark
from tacverse_baselines.launcher import apply_launcher_settings, get_world_size
from tacverse_baselines.models.sources import resolve_trained_model
from tacverse_baselines.runs.experiments import Experiment, collect_experiments
from tacverse_baselines.runs.studies import STUDIES_DIRECTORY
from tacverse_baselines.training.jobs import Job
from tacverse_data.errors import TacverseError, require
from tacverse_data.store.reader import Store
from tacverse_data.utils.filesystem import lock_directory
from tacverse_data.utils.logging import create_progress_bar
from tacverse_data.utils.validation import check_arguments

logger = logging.getLogger(__name__)

# These report the progress within a run, which the benchmark replaces with one line per run.
_RUN_LOGGERS = ("tacverse_baselines.execution", "tacverse_baselines.training", "tacverse_baselines.data")


@dataclass
class BenchmarkResult:
    """What a call of `benchmark` did. Runs are listed by name.

    Attributes:
        experiments: The results of each study, over all seeds.
        trained: The runs that this call trained.
        reused: The runs that were already finished, or that another worker finished.
        planned: The runs that a dry run would train.
        notes: Missing configs and skipped studies.
    """

    experiments: list[Experiment]
    trained: list[str]
    reused: list[str]
    planned: list[str]
    notes: list[str]


@check_arguments
def benchmark(spec: Benchmark) -> BenchmarkResult:
    """Run studies. Each distinct model is trained once, and finished runs are reused.

    Args:
        spec: The studies, the training settings, the store and the directory of runs.

    Returns:
        The results of each study, and the names of the trained and reused runs.

    Raises:
        TacverseError: The store lacks a task or sensor, no study can run, several processes were launched, or
            a run raised this error. In that case, the runs that do not depend on it are completed first.
    """
    require(
        get_world_size() == 1,
        f"A benchmark runs in one process, but the world size is {get_world_size()}. Start one "
        "`tacverse benchmark` per GPU instead, all with the same --output.",
    )
    spec = replace(spec, precision=apply_launcher_settings(spec.precision))
    store, runs_directory = Store.open(spec.store), Path(spec.output)
    plan = plan_benchmark(spec, store)
    runs = {job.record.name: job.get_run(runs_directory) for job in plan.jobs.values()}
    for job in plan.jobs.values():
        runs[job.record.name].check_compatible(job.record)
    worker = _Worker(plan, store, spec)
    if not spec.dry_run:
        with lock_directory(runs_directory / STUDIES_DIRECTORY):
            for study in plan.studies:
                study.save(runs_directory)
        worker.complete_all_jobs()
    return BenchmarkResult(
        experiments=collect_experiments(plan.studies, runs_directory),
        trained=worker.trained,
        reused=[name for name, run in runs.items() if run.finished and name not in worker.trained],
        planned=[name for name, run in runs.items() if not run.finished],
        notes=plan.notes,
    )


@contextmanager
def _suppress_run_progress() -> Iterator[None]:
    """Raise the level of the `_RUN_LOGGERS` to WARNING, unless the application set their level."""
    with ExitStack() as stack:
        for run_logger in map(logging.getLogger, _RUN_LOGGERS):
            stack.callback(run_logger.setLevel, run_logger.level)
            run_logger.setLevel(run_logger.level or max(logging.WARNING, run_logger.getEffectiveLevel()))
        yield


@dataclass
class _Worker:
    plan: BenchmarkPlan
    store: Store
    arguments: Benchmark
    trained: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # by run id

    def complete_all_jobs(self) -> None:
        """Execute every job that is not locked. If all remaining jobs are locked, wait for the first."""
        pending, wait = list(self.plan.jobs.values()), False
        with create_progress_bar(logger, "Benchmark", len(pending), "run") as bar, _suppress_run_progress():
            while pending:
                attempted, pending = (pending[:1], pending[1:]) if wait else (pending, [])
                blocked = [job for job in attempted if not self._try_job(job, bar, wait=wait)]
                pending, wait = blocked + pending, len(blocked) == len(attempted)
        require(not self.errors, "\n".join([*self.errors.values(), "All other runs are finished."]))

    def _try_job(self, job: Job, progress_bar: Any, *, wait: bool) -> bool:
        """Return False if another worker has locked the job's run, or its parent is not finished."""
        record, run = job.record, job.get_run(self.arguments.output)
        parent = self.plan.jobs.get(record.parent or "")
        if run.finished and not self._list_missing_evaluations(job):
            run.delete_checkpoint()
        elif record.parent in self.errors:
            self.errors[record.id] = f"{record.name} was skipped, because its parent run failed."
        elif parent and not parent.get_run(self.arguments.output).finished:
            return False
        else:
            try:
                self._complete_job(job, f"[{progress_bar.n + 1}/{len(self.plan.jobs)}]", wait=wait)
            except Timeout:
                return False
            except TacverseError as error:
                self.errors[record.id] = f"{record.name} failed. {error}"
                logger.error("%s", self.errors[record.id])
        progress_bar.update()
        return True

    def _complete_job(self, job: Job, log_prefix: str, *, wait: bool) -> None:
        # Imported here, so that a benchmark with nothing to do does not load torch.
        from tacverse_baselines.evaluation.evaluator import Evaluator
        from tacverse_baselines.execution import execute_job
        from tacverse_baselines.training.distributed import create_accelerator

        run, start_time = job.get_run(self.arguments.output), time.perf_counter()
        with (
            create_accelerator(
                job.settings.precision, self.arguments.log_with, run.logs_directory
            ) as accelerator,
            run.lock(job.record, wait=wait),
        ):
            if not run.finished:
                execute_job(accelerator, job, self.store, run)
                self.trained.append(job.record.name)
            if configs := self._list_missing_evaluations(job):
                evaluator = Evaluator.from_trained(accelerator, resolve_trained_model(run.folder))
                evaluator.evaluate_configs(self.store, configs, run)
        logger.info(
            "%s %s: finished in %.1f s", log_prefix, job.record.name, time.perf_counter() - start_time
        )

    def _list_missing_evaluations(self, job: Job) -> list[str]:
        run = job.get_run(self.arguments.output)
        return [
            config
            for config in self.plan.test_configs[job.record.id]
            if not run.get_evaluation_path(config, self.store.get_config(config).digest).is_file()
        ]
