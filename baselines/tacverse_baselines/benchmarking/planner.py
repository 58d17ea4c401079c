"""Expand the benchmark's arguments into studies and jobs, without importing torch."""

from collections.abc import Sequence

from tacverse_baselines.benchmarking.scope import BenchmarkPlan, StudyScope
from tacverse_baselines.benchmarking.studies import STUDIES
from tacverse_baselines.config import Benchmark
from tacverse_baselines.data.labels import extend_task
from tacverse_baselines.runs.studies import Cell, Study
from tacverse_baselines.training.jobs import list_trainable_configs
from tacverse_data.constants import TASK_DIRECTORIES
from tacverse_data.errors import InvalidArgumentError, require
from tacverse_data.schema import get_sensor_name, get_task_name
from tacverse_data.store.reader import Store
from tacverse_data.utils.text import format_truncated_list

PAPER_STUDIES = ("shape", "grating", "force", "fewshot", "representation")


def plan_benchmark(arguments: Benchmark, store: Store) -> BenchmarkPlan:
    names = arguments.study or (["matrix"] if arguments.task else PAPER_STUDIES)
    study_tasks = [(name, task) for name in names for task in _get_study_tasks(name, arguments)]
    _check_arguments(arguments, store, [task for _, task in study_tasks])
    plan = BenchmarkPlan()
    for seed in arguments.seeds or [arguments.seed]:
        for name, task in study_tasks:
            _add_study(StudyScope(arguments, store, plan, name, task, seed))
    plan.notes = list(dict.fromkeys(plan.notes))
    require(
        plan.studies, f"There is nothing to run. {' '.join(plan.notes)} Prepare more configs, or pass --task."
    )
    return plan


def _add_study(scope: StudyScope) -> None:
    plan, store, (layout, plan_cells) = scope.plan, scope.store, STUDIES[scope.name]
    cell_jobs = dict(plan_cells(scope))
    if missing_configs := [config for config in scope.requested_configs if config not in scope.configs]:
        plan.notes.append(f"The store lacks {format_truncated_list(missing_configs, 7)}.")
    if not cell_jobs:
        plan.notes.append(f"The {scope.name} study of {scope.task} has too few sensors, and is skipped.")
        return
    for key, job in cell_jobs.items():
        extend_task(job.record.outputs, store, key.target)  # raises for a mismatch before any training
        scope.add_evaluations(job, [key.target])
    digests = {
        name: store.get_config(name).digest for name in sorted({*scope.configs, *scope.source_configs})
    }
    plan.studies.append(
        Study(
            name=scope.name,
            layout=layout,
            task=scope.task,
            seed=scope.seed,
            settings=scope.serialize_settings(),
            simulated=any(job.record.simulated for job in cell_jobs.values()),
            data=digests,
            cells=[
                Cell(place=key, run=job.record.name, digest=digests[key.target])
                for key, job in cell_jobs.items()
            ],
            absent=missing_configs,
        )
    )


def _get_study_tasks(study: str, arguments: Benchmark) -> list[str]:
    if study in TASK_DIRECTORIES:
        return [study]
    if arguments.task:
        return [arguments.task]
    return ["force"] if study == "fewshot" else list(TASK_DIRECTORIES)


def _check_arguments(arguments: Benchmark, store: Store, study_tasks: Sequence[str]) -> None:
    task, tasks = arguments.task, sorted(set(map(get_task_name, list_trainable_configs(store))))
    require(
        not task or task in tasks,
        f"The store has no task {task!r}. Its tasks are {format_truncated_list(tasks, 12)}.",
        InvalidArgumentError,
    )
    sensors = sorted(
        {get_sensor_name(name) for name in store.configs if not task or get_task_name(name) == task}
    )
    for sensor in (*arguments.sensors, *arguments.sources):
        require(
            sensor in sensors,
            f"The store has no sensor {sensor!r} for this task. It has {format_truncated_list(sensors, 12)}.",
            InvalidArgumentError,
        )
    require(
        arguments.label in (None, "label") or "grating" in study_tasks,
        f"Only gratings have label={arguments.label!r}. Remove --label, or run the grating study.",
        InvalidArgumentError,
    )
