"""The items of the few-shot study, and of the transfer study that compares adaptation methods."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from tacverse_baselines.metrics import METRICS, get_ranking_score
from tacverse_baselines.report.content import (
    EXPOSURE_HEADING,
    CsvRecord,
    Item,
    NumericCell,
    Plot,
    Row,
    Section,
    Table,
)
from tacverse_baselines.report.paired_bootstrap import (
    BootstrapScore,
    Method,
    MethodSummary,
    average_scores,
    get_method,
    summarize_methods,
)
from tacverse_baselines.report.plots.scores import (
    MAX_CURVE_PANELS,
    Curves,
    Estimate,
    draw_curves,
    draw_differences,
)
from tacverse_baselines.report.score_tables import (
    RowLabels,
    create_interval_fields,
    create_score_tables,
    create_seed_records,
    describe_uncertainty,
    format_score_row,
)
from tacverse_baselines.report.utils import capitalize_first, describe_truncation, format_count
from tacverse_baselines.runs.experiments import CellResults, Experiment
from tacverse_baselines.runs.studies import WITHIN_SENSOR
from tacverse_data.schema import get_sensor_name
from tacverse_data.utils.collections import group_by

_PAIRING_NOTE = (
    "Differences are paired: both methods are scored on the same resamples of the test trials, and averaged "
    "over seeds. Brackets are 95 % intervals, which do not cover the variation between seeds."
)

type Summaries = Mapping[Method, MethodSummary]


def create_fewshot_items(experiment: Experiment, section: Section) -> list[Item]:
    metrics = experiment.headline_metrics
    cells = [cell for cell in experiment.finished_cells if cell.key.method != WITHIN_SENSOR]
    return [
        *(_create_fewshot_plot(experiment, section, cells, metric) for metric in metrics if cells),
        *create_score_tables(section.name, section.title, _label_cells(experiment), metrics),
    ]


def create_transfer_items(experiment: Experiment, section: Section) -> list[Item]:
    summaries, metric = summarize_methods(experiment), experiment.headline_metrics[0]
    return [
        _create_summary_table(section, summaries, metric),
        *_create_difference_plots(section, summaries, metric),
        *_create_method_plots(experiment, section, summaries, metric),
        _create_pairs_table(experiment, section, summaries, metric),
    ]


def _label_cells(experiment: Experiment) -> list[tuple[RowLabels, CellResults]]:
    """Label the cells, grouped by target. Each group ends with the within-sensor cell."""
    return [
        (
            {
                "Target": get_sensor_name(target),
                "Source": get_sensor_name(cell.key.source),
                "Method": cell.key.method,
                "Labels (%)": cell.key.percent,
            },
            cell,
        )
        for target, cells in group_by(experiment.cells, lambda cell: cell.key.target).items()
        for cell in sorted(cells, key=lambda cell: cell.key.method == WITHIN_SENSOR)
    ]


def _create_fewshot_plot(
    experiment: Experiment, section: Section, cross_sensor_cells: Sequence[CellResults], metric: str
) -> Plot:
    """Plot a panel for each target in `cross_sensor_cells`, with a curve for each source."""
    panels: dict[str, Curves] = {
        get_sensor_name(cell.key.target): defaultdict(dict) for cell in cross_sensor_cells
    }
    for cell in experiment.finished_cells:
        key, mean, std = cell.key, cell.compute_mean(metric), cell.compute_std(metric)
        interval = cell.evaluations[0].intervals[metric] if std is None else (mean - std, mean + std)
        curve_name = WITHIN_SENSOR if key.method == WITHIN_SENSOR else f"from {get_sensor_name(key.source)}"
        if (sensor := get_sensor_name(key.target)) in panels:
            panels[sensor][curve_name][key.percent or 0] = mean, interval
    caption = (
        "One panel per target. The dashed line is a model trained on all of the target's labels. Error bars "
        f"are {'the standard deviation over seeds' if len(experiment.seeds) > 1 else '95 % intervals'}."
    ) + describe_truncation(MAX_CURVE_PANELS, len(panels), "targets")
    title = f"{capitalize_first(experiment.study.task)}: {METRICS[metric].display_name} with few labels"
    draw = partial(draw_curves, panels=panels, metric=metric, zero_tick_label="zero-\nshot")
    return Plot(f"{section.name}-{metric}", title, caption, draw)


def _create_summary_table(section: Section, summaries: Summaries, metric: str) -> Table:
    rows, records = [], []
    for method, (exposure, scores, baseline, differences) in summaries.items():
        score = average_scores(scores.values())
        mean_difference = average_scores(differences.values()) if differences else None
        difference_cells, difference_fields = _describe_difference(baseline, mean_difference, metric)
        win_count = sum(
            get_ranking_score(metric, difference.value) > 0 for difference in differences.values()
        )
        row: Row = {
            EXPOSURE_HEADING: exposure,
            "Method": str(method),
            "Pairs": str(len(scores)),
            METRICS[metric].display_name: NumericCell(score.format_with_interval()),
            **difference_cells,
            "Better in": f"{win_count} of {len(differences)}" if differences else "",
        }
        rows.append(row)
        records.append(
            {"saw": exposure, "method": method.name, "percent": method.percent, "pairs": len(scores)}
            | create_interval_fields(metric, score.value, score.interval)
            | difference_fields
            | ({"pairs_compared": len(differences), "pairs_better": win_count} if differences else {})
        )
    caption = (
        f"Means over pairs of source and target; {_describe_direction(metric)}. {_PAIRING_NOTE} "
        "An improvement is bold if its interval excludes zero."
    )
    return Table(section.name, section.title, caption, rows, records)


def _create_pairs_table(experiment: Experiment, section: Section, summaries: Summaries, metric: str) -> Table:
    rows, records = [], []
    for labels, cell in _label_cells(experiment):
        summary = summaries.get(get_method(cell), MethodSummary("", {}, None, {}))
        difference = summary.differences.get((cell.key.source, cell.key.target))
        difference_cells, difference_fields = _describe_difference(summary.baseline, difference, metric)
        rows.append(format_score_row(labels, cell, [metric]) | difference_cells)
        records += create_seed_records(labels, cell, extra_fields=difference_fields)
    caption = f"{describe_uncertainty(experiment.cells)} {_PAIRING_NOTE}"
    return Table(
        f"{section.name}-pairs", f"{section.title}, pair by pair", caption, rows, records, is_detail=True
    )


def _describe_difference(
    baseline: Method | None, difference: BootstrapScore | None, metric: str
) -> tuple[Row, CsvRecord]:
    """Return the displayed cells and the CSV fields of a difference from `baseline`."""
    if difference is None:
        return {"Against": "", "Difference": ""}, {}
    is_significant = all(get_ranking_score(metric, bound) > 0 for bound in difference.interval or [0])
    cell = NumericCell(difference.format_with_interval("+"), is_bold=is_significant)
    fields = create_interval_fields("mean_difference", difference.value, difference.interval)
    return {"Against": str(baseline), "Difference": cell}, {"against": str(baseline), **fields}


def _create_difference_plots(section: Section, summaries: Summaries, metric: str) -> list[Plot]:
    rows = [
        (f"saw {exposure}", f"{method} − {baseline}", _estimate_mean([*differences.values()]))
        for method, (exposure, _, baseline, differences) in summaries.items()
        if differences
    ]
    x_label = f"Difference in {METRICS[metric].display_name} ({_describe_direction(metric)})"
    caption = "Each method minus its baseline, averaged over pairs and seeds, with paired 95 % intervals."
    draw = partial(draw_differences, rows=rows, x_label=x_label)
    return [Plot(f"{section.name}-differences", "Differences", caption, draw)] if rows else []


def _create_method_plots(
    experiment: Experiment, section: Section, summaries: Summaries, metric: str
) -> list[Plot]:
    """Plot a curve for each method, in a panel for each target and a first panel for their mean."""
    keys = [cell.key for cell in experiment.finished_cells if cell.key.method != WITHIN_SENSOR]
    targets = sorted({key.target for key in keys}, key=experiment.targets.index)
    panels = {get_sensor_name(target): _compute_method_curves(summaries, [target]) for target in targets}
    if len(targets) > 1:
        pair_count = format_count(len({(key.source, key.target) for key in keys}), "pair")
        panels = {f"Mean of {pair_count}": _compute_method_curves(summaries, targets)} | panels
    is_incomplete = any(cell.missing_runs for cell in experiment.cells)
    caption = (
        "Each target's panel is the mean over its sources. The dashed line is a model trained on all of the "
        "target's labels. Error bars are 95 % intervals."
        + (
            " Some results are missing, so the points may be means over different pairs."
            if is_incomplete
            else ""
        )
        + describe_truncation(MAX_CURVE_PANELS - 1, len(targets), "targets")
    )
    title = f"{capitalize_first(experiment.study.task)}: {METRICS[metric].display_name} by method"
    draw = partial(draw_curves, panels=panels, metric=metric, zero_tick_label="0")
    return [Plot(f"{section.name}-{metric}", title, caption, draw)] if targets else []


def _compute_method_curves(summaries: Summaries, targets: Sequence[str]) -> Curves:
    curves: Curves = defaultdict(dict)
    for method, summary in summaries.items():
        if scores := [score for (_, target), score in summary.scores.items() if target in targets]:
            curves[method.name][method.percent or 0] = _estimate_mean(scores)
    return curves


def _estimate_mean(scores: Sequence[BootstrapScore]) -> Estimate:
    mean = average_scores(scores)
    return mean.value, mean.interval


def _describe_direction(metric: str) -> str:
    return f"{'higher' if METRICS[metric].higher_is_better else 'lower'} is better"
