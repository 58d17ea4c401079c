"""Load a directory of runs, and record which runs are unreadable."""

from dataclasses import dataclass
from pathlib import Path

from tacverse_baselines.config import DEFAULT_RUNS_DIRECTORY
from tacverse_baselines.runs.directory import RUN_RECORD_FILENAME, Run
from tacverse_baselines.runs.experiments import Experiment, SavedEvaluation, collect_experiments, open_arrays
from tacverse_baselines.runs.records import RunRecord
from tacverse_baselines.runs.studies import Study, read_studies
from tacverse_data.errors import TacverseError, require
from tacverse_data.utils.text import escape_control_characters


@dataclass(frozen=True)
class RunCollection:
    """The contents of a directory of runs, or of one run directory.

    Attributes:
        directory: The directory that was loaded.
        records: The record of each readable run, finished or not.
        results: The evaluations of the finished runs.
        experiments: The saved studies, grouped over seeds.
        errors: The error message of each unreadable run, keyed by its directory name.
    """

    directory: Path
    records: dict[Run, RunRecord]
    results: list[SavedEvaluation]
    experiments: list[Experiment]
    errors: dict[str, str]


def load_runs(directory: Path) -> RunCollection:
    require(directory.is_dir(), f"{directory} is not a directory. Pass a directory of runs, or one run.")
    records, results, errors = {}, [], {}
    for run in _find_runs(directory):
        try:
            records[run], run_results = _load_run(run)
            results += run_results
        except TacverseError as error:
            errors[run.folder.name] = str(error)
    studies = [_exclude_runs(study, errors) for study in read_studies(directory)]
    require(records or studies, "\n".join(errors.values()) or _describe_empty_directory(directory))
    # The page may be shared, so it must not contain the path of `directory`.
    errors = {name: message.replace(str(directory / name), name) for name, message in errors.items()}
    return RunCollection(directory, records, results, collect_experiments(studies, directory), errors)


def get_directory_name(run: Run) -> str:
    """Return the printable name of the run directory, even if its path is `.`."""
    return escape_control_characters(run.folder.name or run.folder.resolve().name)


def _find_runs(directory: Path) -> list[Run]:
    if Run(directory).exists:
        return [Run(directory)]
    runs = map(Run, sorted(path for path in directory.glob("[!.]*") if path.is_dir()))
    return [run for run in runs if run.exists or run.finished]


def _load_run(run: Run) -> tuple[RunRecord, list[SavedEvaluation]]:
    """Open every file that the report reads, so that a run with one corrupt file is excluded entirely."""
    require(run.exists, f"{run.folder} has no {RUN_RECORD_FILENAME}. Restore it, or delete that directory.")
    try:
        record = run.record
        _ = record.settings, run.history
        if not run.finished:
            return record, []
        _ = run.result
        results = [SavedEvaluation(run, evaluation, record.seed) for evaluation in run.evaluations]
    except OSError as error:
        raise TacverseError(f"{error.filename} cannot be read ({error.strerror}).") from error
    if record.kind == "pretrain":
        with open_arrays(run.reconstructions_path):
            return record, []
    require(results, f"{run.folder} has no evaluations. Restore them, or run `tacverse evaluate` on it.")
    for result in results:
        require(
            result.has_array("predicted"),
            f"{result.arrays_path} has no predictions. Restore it, or delete its run.",
        )
    return record, results


def _exclude_runs(study: Study, errors: dict[str, str]) -> Study:
    """Clear the digest of each cell whose run is in `errors`, so that the cell's result counts as missing."""
    cells = [cell.model_copy(update={"digest": ""}) if cell.run in errors else cell for cell in study.cells]
    return study.model_copy(update={"cells": cells})


def _describe_empty_directory(directory: Path) -> str:
    if (runs_directory := directory / DEFAULT_RUNS_DIRECTORY).is_dir():
        return f"{directory} contains no runs. Try `tacverse report {runs_directory}`."
    return f"{directory} contains no runs. Create some with `tacverse benchmark` or `tacverse train`."
