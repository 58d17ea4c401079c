"""Format results as terminal tables and as JSON."""

from collections.abc import Sequence
from typing import Any

from tacverse_baselines.metrics import METRICS
from tacverse_baselines.runs.experiments import Experiment
from tacverse_baselines.runs.formatting import (
    SIMULATED_NOTICE,
    format_exposure,
    format_number,
    format_score,
    format_sources,
)
from tacverse_baselines.runs.records import Evaluation
from tacverse_baselines.runs.studies import CellKey, StudyLayout
from tacverse_baselines.tasks import Prediction
from tacverse_data.schema import get_sensor_name
from tacverse_data.utils.text import format_text_table


def serialize_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    return evaluation.model_dump(mode="json", exclude={"format_version", "outputs"})


def serialize_experiments(experiments: Sequence[Experiment]) -> dict[str, Any]:
    """Return each distinct evaluation under `results`, and each cell's mean and std under `summary`."""
    results, summary = {}, []
    for experiment in experiments:
        for cell in experiment.cells:
            for _, evaluation, seed in cell.results:
                entry = serialize_evaluation(evaluation) | {"seed": seed, "percent": cell.key.percent}
                results[evaluation.run, evaluation.target] = entry
            metrics = cell.evaluations[0].metrics if cell.results else {}
            summary.append(
                {
                    "study": experiment.study.name,
                    **cell.key.model_dump(),
                    "seeds": [result.seed for result in cell.results],
                    "mean": {name: cell.compute_mean(name) for name in metrics},
                    "deviation": {name: cell.compute_std(name) for name in metrics},
                }
            )
    return {"results": list(results.values()), "summary": summary}


def format_evaluations(evaluations: Sequence[Evaluation]) -> list[str]:
    """Return one paragraph per evaluation, after a notice if any is simulated."""
    paragraphs = [SIMULATED_NOTICE] if any(evaluation.simulated for evaluation in evaluations) else []
    for evaluation in evaluations:
        scores = {"all": evaluation} | {f" {axis}": values for axis, values in evaluation.per_axis.items()}
        header = ["", *(METRICS[metric].display_name for metric in evaluation.metrics)]
        rows = [
            [name, *(format_score(row, metric) for metric in row.metrics)] for name, row in scores.items()
        ]
        intervals = f"with 95 % intervals over {evaluation.groups:,} {evaluation.resampled}"
        paragraphs.append(
            f"{format_sources(evaluation.sources)} → {evaluation.target}: {evaluation.n:,} test rows, "
            f"{intervals if evaluation.groups > 1 else 'from one trial, so without intervals'}\n"
            f"Seen of this sensor: {format_exposure(evaluation.seen)}\n{format_text_table(header, rows)}"
        )
    return paragraphs


def format_experiments(experiments: Sequence[Experiment]) -> list[str]:
    """Return one table per experiment that has results, after a notice if any is simulated."""
    tables = [_format_experiment(experiment) for experiment in experiments if experiment.finished_cells]
    is_simulated = any(experiment.study.simulated for experiment in experiments)
    return [SIMULATED_NOTICE, *tables] if tables and is_simulated else tables


def format_predictions(images: Sequence[str], predictions: Sequence[Prediction]) -> str:
    rows = [
        [image, *map(format_number, prediction.values.values())]
        if prediction.label is None
        else [image, prediction.label, format_number(prediction.probabilities[prediction.label])]
        for image, prediction in zip(images, predictions, strict=True)
    ]
    targets = list(predictions[0].values)
    return format_text_table(["image", *(targets or ["label", "probability"])], rows, 1 if targets else 2)


def _format_experiment(experiment: Experiment) -> str:
    """Format the main metric, with one column per target."""
    study, metric, seed_count = experiment.study, experiment.headline_metrics[0], len(experiment.seeds)
    rows: dict[str, dict[str, str]] = {}
    for cell in experiment.cells:
        std = cell.compute_std(metric)
        text = format_number(cell.compute_mean(metric)) if cell.results else "…"
        row = rows.setdefault(_format_row_name(study.layout, cell.key), {})
        row[cell.key.target] = text + (f" ± {format_number(std)}" if std else "")
    header = [
        "source \\ target" if study.layout == "matrix" else "",
        *map(get_sensor_name, experiment.targets),
    ]
    body = [[name, *(row.get(target, "") for target in experiment.targets)] for name, row in rows.items()]
    title = study.task if study.name in (study.task, "matrix") else f"{study.name}, {study.task}"
    aggregation = f", mean ± standard deviation over {seed_count} seeds" if seed_count > 1 else ""
    return f"{title}: test {METRICS[metric].display_name}{aggregation}\n{format_text_table(header, body)}"


def _format_row_name(layout: StudyLayout, key: CellKey) -> str:
    if layout == "matrix":
        return get_sensor_name(key.source)
    if key.source == key.target:
        return key.method
    percent = "" if key.percent is None else f" {key.percent:g} %"
    return f"from {get_sensor_name(key.source) or 'all others'}, {key.method}{percent}"
