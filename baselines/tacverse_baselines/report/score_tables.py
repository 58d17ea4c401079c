"""Score tables, with one displayed row per cell and one CSV record per seed."""

from collections.abc import Mapping, Sequence

from tacverse_baselines.metrics import METRICS, Interval
from tacverse_baselines.report.content import EXPOSURE_HEADING, CsvRecord, NumericCell, Row, Table
from tacverse_baselines.report.loading import get_directory_name
from tacverse_baselines.runs.experiments import CellResults
from tacverse_baselines.runs.formatting import format_exposure
from tacverse_baselines.runs.records import ExposureCounts

# The leading columns that identify a row, keyed by heading.
type RowLabels = Mapping[str, str | float | None]


def create_score_tables(
    name: str,
    title: str,
    labeled_cells: Sequence[tuple[RowLabels, CellResults]],
    metrics: Sequence[str] = (),
    *,
    show_run: bool = False,
) -> list[Table]:
    """Create the table of overall scores and, if there are several regression targets, a per-axis table.

    Args:
        name: The name of the overall table.
        title: The title of the overall table.
        labeled_cells: The labels and results of each row. At least one cell must have a result.
        metrics: The metrics that the overall table displays. Default: all, as in the per-axis table.
        show_run: Add a last column with the name of each cell's first run.
    """
    cells = [cell for _, cell in labeled_cells]
    all_metrics = next(list(cell.evaluations[0].metrics) for cell in cells if cell.results)
    table = Table(name, title, describe_uncertainty(cells), [], [])
    axis_table = Table(f"{name}-axes", f"{title}, per axis", table.caption, [], [], is_detail=True)
    for labels, cell in labeled_cells:
        run_column: Row = {"Run": get_directory_name(cell.results[0].run)} if show_run else {}
        table.rows.append(format_score_row(labels, cell, metrics or all_metrics) | run_column)
        table.records.extend(create_seed_records(labels, cell))
        if cell.results and len(axes := cell.evaluations[0].per_axis) > 1:
            for axis in axes:
                axis_labels = {**labels, "Axis": axis}
                axis_table.rows.append(format_score_row(axis_labels, cell, all_metrics, axis) | run_column)
                axis_table.records.extend(create_seed_records(axis_labels, cell, axis))
    return [table, axis_table] if axis_table.rows else [table]


def format_score_row(
    labels: RowLabels, cell: CellResults, metrics: Sequence[str], axis: str | None = None
) -> Row:
    """Format the labels and the scores on `axis`. Overall scores are followed by the target exposure."""
    row: Row = {
        name: f"{label:g}" if isinstance(label, float) else label or "" for name, label in labels.items()
    }
    row |= {METRICS[metric].display_name: format_score_cell(cell, metric, axis) for metric in metrics}
    exposures = dict.fromkeys(format_exposure(evaluation.seen) for evaluation in cell.evaluations)
    return row if axis else row | {EXPOSURE_HEADING: " or ".join(exposures)}


def format_score_cell(
    cell: CellResults, metric: str, axis: str | None = None, *, is_bold: bool = False
) -> NumericCell:
    seed_count = len(cell.results) + len(cell.missing_runs)
    suffix = f" ({len(cell.results)} of {seed_count} seeds)" if cell.results and cell.missing_runs else ""
    return NumericCell(cell.format_score(metric, axis) + suffix, is_bold)


def describe_uncertainty(cells: Sequence[CellResults]) -> str:
    """Return the caption text that explains the brackets and ± signs in the scores of `cells`."""
    sentences = []
    if any(len(cell.results) > 1 for cell in cells):
        sentences.append("Mean ± standard deviation over seeds.")
    if units := sorted({cell.evaluations[0].resampled for cell in cells if len(cell.results) == 1}):
        names = " or ".join("test trials" if unit == "trials" else "blocks of test frames" for unit in units)
        sentences.append(f"Brackets are 95 % bootstrap intervals over {names}.")
    return " ".join(sentences)


def create_seed_records(
    labels: RowLabels, cell: CellResults, axis: str | None = None, extra_fields: CsvRecord | None = None
) -> list[CsvRecord]:
    """Create a CSV record for each seed of `cell`. A missing run's record has only labels and `run`."""
    label_fields: CsvRecord = {
        "percent" if "%" in heading else heading.lower(): label for heading, label in labels.items()
    }
    records = []
    for (run, evaluation, seed), scores in zip(cell.results, cell.get_scores(axis), strict=True):
        record = label_fields | {
            "run": get_directory_name(run),
            "seed": seed,
            "origin": evaluation.origin,
            "n": evaluation.n,
            **{f"seen_{name}": getattr(evaluation.seen, name, None) for name in ExposureCounts.model_fields},
        }
        for metric, value in scores.metrics.items():
            record |= create_interval_fields(metric, value, scores.intervals[metric])
        records.append(record | (extra_fields or {}))
    return records + [label_fields | {"run": run_name} for run_name in cell.missing_runs]


def create_interval_fields(name: str, value: float, interval: Interval) -> CsvRecord:
    low, high = interval or (None, None)
    return {name: value, f"{name}_low": low, f"{name}_high": high}
