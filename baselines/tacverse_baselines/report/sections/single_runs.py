"""The sections of individual runs: unfinished runs, pretraining runs, and results outside any study."""

from collections.abc import Sequence
from functools import partial

from tacverse_baselines.config import AdaptationConfig
from tacverse_baselines.report.content import Item, Plot, Section
from tacverse_baselines.report.loading import RunCollection, get_directory_name
from tacverse_baselines.report.plots.images import draw_reconstructions
from tacverse_baselines.report.score_tables import RowLabels, create_score_tables
from tacverse_baselines.report.sections.diagnostics import create_diagnostic_plots, create_training_plots
from tacverse_baselines.report.utils import (
    capitalize_first,
    describe_differences,
    describe_truncation,
)
from tacverse_baselines.runs.experiments import CellResults, SavedEvaluation
from tacverse_baselines.runs.formatting import format_sources
from tacverse_baselines.runs.records import RunRecord
from tacverse_baselines.runs.studies import CellKey
from tacverse_data.schema import get_sensor_name, get_task_name
from tacverse_data.utils.collections import group_by

_MAX_DIAGNOSTIC_RUNS, _MAX_RECONSTRUCTION_RUNS = 4, 3
_MODEL_COLUMN_SETTINGS = ("method", "percent", "shots")  # omitted from the Settings column


# Results are comparable, and share a table, if they have the same task name, simulated flag, label column
# and selection metric.
type _TableKey = tuple[str, bool, str, str]


def create_unfinished_section(collection: RunCollection, is_simulated: bool) -> Section:
    runs = [
        run
        for run, record in collection.records.items()
        if not run.finished and record.simulated == is_simulated
    ]
    plots = create_training_plots("unfinished", group_by(runs, get_directory_name))
    return Section("unfinished", "Unfinished runs", items=plots, is_simulated=is_simulated)


def create_pretraining_section(collection: RunCollection, is_simulated: bool) -> Section:
    records = {
        run: record
        for run, record in collection.records.items()
        if record.kind == "pretrain" and run.finished and record.simulated == is_simulated
    }
    differences = describe_differences(record.spec for record in records.values())
    plots = []
    for run, difference in zip(records, differences[:_MAX_RECONSTRUCTION_RUNS], strict=False):
        run_name = get_directory_name(run) + (f" ({difference})" if difference else "")
        caption = f"One training frame per sensor, reconstructed by the run {run_name}."
        draw = partial(draw_reconstructions, run=run)
        plots.append(Plot(f"{records[run].name}-reconstructions", "Reconstructions", caption, draw))
    plots += create_training_plots("mae", group_by(records, get_directory_name))
    text = (
        "A masked autoencoder (MAE) learns to reconstruct masked patches of training frames, without labels."
    )
    text += describe_truncation(_MAX_RECONSTRUCTION_RUNS, len(records), "runs' reconstructions")
    return Section("mae", "MAE pretraining", text=text, items=plots, is_simulated=is_simulated)


def create_standalone_sections(collection: RunCollection) -> list[Section]:
    """Create a section for each group of comparable results that belong to no study."""
    cells = (cell for experiment in collection.experiments for cell in experiment.cells)
    study_results = {result.arrays_path: result for cell in cells for result in cell.results}
    study_keys = set(map(_get_table_key, study_results.values()))
    groups = group_by(
        (result for result in collection.results if result.arrays_path not in study_results), _get_table_key
    )
    return [
        _create_standalone_section(collection, key, groups[key], include_plots=key not in study_keys)
        for key in sorted(groups)
    ]


def _get_table_key(result: SavedEvaluation) -> _TableKey:
    evaluation, task = result.evaluation, result.evaluation.outputs
    return get_task_name(evaluation.target), evaluation.simulated, task.column, task.selection_metric


def _create_standalone_section(
    collection: RunCollection, key: _TableKey, results: Sequence[SavedEvaluation], *, include_plots: bool
) -> Section:
    task, is_simulated, label_column, _ = key
    label_suffix = "" if label_column == "label" else f" ({label_column})"
    name = f"{task}{label_suffix}-runs"
    title = (
        f"{capitalize_first(task)}{label_suffix}: {'other results' if collection.experiments else 'results'}"
    )
    items: list[Item] = [
        *create_score_tables(name, title, _label_results(collection, results), show_run=True)
    ]
    text = "These results belong to no study." if collection.experiments else ""
    if include_plots:
        results_by_run = group_by(results, lambda result: result.run)
        for run in list(results_by_run)[:_MAX_DIAGNOSTIC_RUNS]:
            record = collection.records[run]
            grid = {
                (_describe_model(record), result.evaluation.target): result for result in results_by_run[run]
            }
            items += create_diagnostic_plots(record.name, grid, f"The run {get_directory_name(run)}.")
        items += create_training_plots(name, group_by(results_by_run, get_directory_name))
        if len(results_by_run) > _MAX_DIAGNOSTIC_RUNS:
            text += (
                f" The first {_MAX_DIAGNOSTIC_RUNS} runs have figures. "
                "For the figures of another run, report on its directory."
            )
    return Section(name, title, text=text.strip(), items=items, is_simulated=is_simulated)


def _label_results(
    collection: RunCollection, results: Sequence[SavedEvaluation]
) -> list[tuple[RowLabels, CellResults]]:
    """Create a single-seed cell for each result, labeled with the settings that distinguish it."""
    data_versions = {(result.evaluation.target, result.evaluation.digest) for result in results}
    versions_by_target = group_by(data_versions, lambda version: version[0])
    differences = describe_differences(
        {
            name: value
            for name, value in collection.records[run].spec.items()
            if name not in _MODEL_COLUMN_SETTINGS
        }
        | ({"test data": evaluation.digest[:8]} if len(versions_by_target[evaluation.target]) > 1 else {})
        for run, evaluation, _ in results
    )
    return [
        (
            {
                "Model": _describe_model(collection.records[result.run]),
                **({"Settings": difference} if any(differences) else {}),
                "Source": format_sources(result.evaluation.sources),
                "Target": get_sensor_name(result.evaluation.target),
            },
            CellResults(CellKey(target=result.evaluation.target, source="", method=""), [result]),
        )
        for result, difference in zip(results, differences, strict=True)
    ]


def _describe_model(record: RunRecord) -> str:
    if isinstance(settings := record.settings, AdaptationConfig):
        label_budget = f"{settings.shots}-shot" if settings.shots else f"{settings.percent:g} %"
        return f"{record.backbone}, {settings.method} {label_budget}"
    return f"{record.backbone} (scored)" if record.kind == "scored" else record.backbone
