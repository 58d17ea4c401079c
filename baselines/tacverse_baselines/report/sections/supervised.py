"""The items of the studies without adaptation: zero-shot transfer, and the comparison of backbones."""

import math
from dataclasses import replace
from functools import partial
from statistics import mode

from tacverse_baselines.metrics import METRICS, get_ranking_score
from tacverse_baselines.report.content import Item, Plot, Row, Section, Table
from tacverse_baselines.report.plots.predictions import ResultGrid
from tacverse_baselines.report.plots.scores import draw_heatmap
from tacverse_baselines.report.score_tables import create_score_tables, format_score_cell
from tacverse_baselines.report.sections.diagnostics import create_diagnostic_plots, create_grad_cam_plots
from tacverse_baselines.report.utils import capitalize_first
from tacverse_baselines.runs.experiments import CellResults, Experiment, SavedEvaluation
from tacverse_baselines.runs.studies import WITHIN_SENSOR, ZERO_SHOT
from tacverse_data.schema import get_sensor_name
from tacverse_data.utils.collections import group_by


def create_zero_shot_items(experiment: Experiment, section: Section) -> list[Item]:
    """Create the items of the `matrix`, `source` and `loso` layouts."""
    is_matrix = experiment.study.layout == "matrix"
    labeled_cells = [
        (_create_cell_labels(cell, is_source_first=is_matrix), cell) for cell in experiment.cells
    ]
    return [
        *(
            _create_heatmap(experiment, section, metric)
            for metric in experiment.headline_metrics
            if is_matrix
        ),
        *create_score_tables(section.name, section.title, labeled_cells),
        *create_diagnostic_plots(section.name, *_select_diagnostic_results(experiment)),
    ]


def create_representation_items(experiment: Experiment, section: Section) -> list[Item]:
    metric = experiment.headline_metrics[0]
    cells_by_sensor = group_by(experiment.cells, lambda cell: get_sensor_name(cell.key.target))
    labeled_cells = [
        ({"Sensor": sensor, "Backbone": cell.key.method}, cell)
        for sensor, cells in cells_by_sensor.items()
        for cell in cells
    ]
    full_table = create_score_tables(f"{section.name}-all", f"{section.title}, every metric", labeled_cells)[
        0
    ]
    title = f"{capitalize_first(experiment.study.task)}: {METRICS[metric].display_name} by backbone"
    rows = [_format_sensor_row(sensor, cells, metric) for sensor, cells in cells_by_sensor.items()]
    description = "Each backbone on its training sensor, and on any other sensor that it was evaluated on."
    return [
        Table(section.name, title, full_table.caption, rows, full_table.records),
        replace(full_table, is_detail=True),
        *create_grad_cam_plots(section.name, _create_backbone_grid(experiment), description),
    ]


def _create_cell_labels(cell: CellResults, *, is_source_first: bool) -> dict[str, str]:
    source, target = {"Source": _get_source_name(cell)}, {"Target": get_sensor_name(cell.key.target)}
    return source | target if is_source_first else target | source


def _get_source_name(cell: CellResults) -> str:
    return get_sensor_name(cell.key.source) or "all others"


def _create_heatmap(experiment: Experiment, section: Section, metric: str) -> Plot:
    scores = {
        (_get_source_name(cell), get_sensor_name(cell.key.target)): (
            cell.compute_mean(metric) if cell.results else math.nan
        )
        for cell in experiment.cells
    }
    title = f"{capitalize_first(experiment.study.task)}: {METRICS[metric].display_name}"
    caption = (
        "Darker is better. The outlined cells are within-sensor results."
        + (" Values are means over seeds." if len(experiment.seeds) > 1 else "")
        + (" A dash marks a missing result." if len(experiment.finished_cells) < len(scores) else "")
    )
    return Plot(
        f"{section.name}-{metric}",
        title,
        caption,
        partial(draw_heatmap, scores=scores, metric=metric, title=title),
    )


def _select_diagnostic_results(experiment: Experiment) -> tuple[ResultGrid, str]:
    """Select each target's within-sensor result and first zero-shot result, and describe the selection."""
    cells: dict[tuple[str, str], CellResults] = {}
    for method, row_label in ((WITHIN_SENSOR, "Within sensor"), (ZERO_SHOT, "Across sensors")):
        for cell in experiment.finished_cells:
            if cell.key.method == method:
                cells.setdefault((row_label, cell.key.target), cell)
    sources = {
        cell.key.target: _get_source_name(cell) for cell in cells.values() if cell.key.method == ZERO_SHOT
    }
    # Targets with a zero-shot result come first, because a figure may omit the last columns.
    grid = {key: cells[key].results[0] for key in sorted(cells, key=lambda key: key[1] not in sources)}
    seed_note = " One seed is shown." if len(experiment.seeds) > 1 else ""
    return grid, f"Each sensor's within-sensor model{_describe_sources(sources)}.{seed_note}"


def _describe_sources(source_by_target: dict[str, str]) -> str:
    """Return a caption clause that names the most common source, and the targets with a different source."""
    if not source_by_target:
        return ""
    if len(set(source_by_target.values())) > 2:
        return ", compared with a model trained on another sensor"
    common_source = mode(source_by_target.values())
    return f", compared with a model trained on {common_source}" + "".join(
        f"; for {get_sensor_name(target)}, on {source}"
        for target, source in source_by_target.items()
        if source != common_source
    )


def _format_sensor_row(sensor: str, cells: list[CellResults], metric: str) -> Row:
    """Format a column for each backbone, with the best score in bold."""
    scores = {
        cell.key: get_ranking_score(metric, cell.compute_mean(metric)) for cell in cells if cell.results
    }
    best_keys = {key for key, score in scores.items() if score == max(scores.values())}
    return {
        "Sensor": sensor,
        **{cell.key.method: format_score_cell(cell, metric, is_bold=cell.key in best_keys) for cell in cells},
    }


def _create_backbone_grid(experiment: Experiment) -> ResultGrid:
    """Create two rows per backbone: within-sensor results, and the run with the most cross-sensor results."""
    grid: ResultGrid = {}
    for backbone, cells in group_by(experiment.finished_cells, lambda cell: cell.key.method).items():
        grid |= {(backbone, cell.key.target): cell.results[0] for cell in cells}
        for result in max(
            (_load_cross_sensor_results(cell.results[0], experiment) for cell in cells), key=len
        ):
            grid[
                f"{backbone} from {get_sensor_name(result.evaluation.sources[0])}", result.evaluation.target
            ] = result
    return grid


def _load_cross_sensor_results(result: SavedEvaluation, experiment: Experiment) -> list[SavedEvaluation]:
    """Load the evaluations of `result`'s run on the experiment's other configs."""
    evaluations = {
        (evaluation.target, evaluation.digest): evaluation for evaluation in result.run.evaluations
    }
    return [
        result._replace(evaluation=evaluations[config, digest])
        for config, digest in experiment.study.data.items()
        if config != result.evaluation.target and (config, digest) in evaluations
    ]
