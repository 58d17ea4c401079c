"""The paper's published scores, and the table that compares matching results with them.

Wei et al., "TacVerse: A Multi-Sensor Dataset and Benchmark for Cross-Sensor Vision-Based Tactile
Perception", arXiv 2606.25877.
"""

from tacverse_baselines.config import (
    DEFAULT_IMAGE_SIZE,
    DEFAULT_MODEL,
    MAE_BACKBONE,
    Benchmark,
    PretrainingConfig,
    TrainingConfig,
)
from tacverse_baselines.metrics import METRICS
from tacverse_baselines.report.content import NumericCell, Row, Section, Table
from tacverse_baselines.report.score_tables import (
    create_seed_records,
    describe_uncertainty,
    format_score_cell,
)
from tacverse_baselines.report.utils import describe_setting, flatten_settings
from tacverse_baselines.runs.experiments import CellResults, Experiment
from tacverse_baselines.runs.formatting import format_number
from tacverse_baselines.runs.run_id import serialize_settings
from tacverse_baselines.runs.studies import CellKey, Study
from tacverse_data.constants import CORE_SENSORS
from tacverse_data.schema import get_sensor_name

_BACKBONES = ("resnet18", "vit-random", "vit-imagenet", MAE_BACKBONE)
# Keyed by study, task, source sensor and metric. A row has a score for each of _BACKBONES in the
# representation study, and otherwise for each of CORE_SENSORS as the target.
_PUBLISHED_SCORES: dict[tuple[str, str, str, str], tuple[float | None, ...]] = {
    ("shape", "shape", "GelSightMarker", "accuracy"): (0.955, 0.981, None, None),
    ("grating", "grating", "GelSightMarker", "accuracy"): (0.903, 0.248, 0.054, 0.041),
    ("force", "force", "GelSightNoMarker", "mae"): (0.287, 0.126, 0.766, 0.863),
    ("force", "force", "GelSightNoMarker", "rmse"): (0.348, 0.186, 0.976, 1.277),
    ("force", "force", "GelSightNoMarker", "r2"): (-0.014, 0.590, -6.046, -9.058),
    ("representation", "shape", "GelSightMarker", "accuracy"): (None, None, 0.958, 0.848),
    ("representation", "grating", "GelSightMarker", "accuracy"): (0.808, 0.552, 0.887, 0.944),
    ("representation", "grating", "GelSightNoMarker", "accuracy"): (0.711, 0.576, 0.768, 0.938),
    ("representation", "force", "GelSightMarker", "rmse"): (0.241, 0.375, 0.197, 0.158),
    ("representation", "force", "GelSightNoMarker", "rmse"): (0.258, 0.335, 0.186, 0.170),
}
# The study, metric and target sensor of the scores from the paper's text. The rest are from public summaries.
_SCORES_IN_PAPER_TEXT = {
    ("grating", "accuracy", "GelSightMarker"),
    ("grating", "accuracy", "GelSightNoMarker"),
    ("force", "rmse", "GelSightMarker"),
    ("force", "rmse", "GelSightNoMarker"),
}


def create_published_tables(experiment: Experiment, section: Section) -> list[Table]:
    """Create the comparison table, or none if no result has the paper's study, cell and data."""
    study = experiment.study
    matches = [
        (cell, metric, score)
        for cell in experiment.finished_cells
        for metric in cell.evaluations[0].metrics
        if (score := _get_published_score(study, cell.key, metric)) is not None and _uses_release_data(cell)
    ]
    rows, records = [], []
    for cell, metric, score in matches:
        labels = {
            "Source": get_sensor_name(cell.key.source),
            "Target": get_sensor_name(cell.key.target),
            "Model": study.settings.get("model", cell.key.method),
        }
        is_in_text = (study.name, metric, labels["Target"]) in _SCORES_IN_PAPER_TEXT
        provenance = "the paper's text" if is_in_text else "public summaries of the paper"
        row: Row = {
            **labels,
            "Metric": METRICS[metric].display_name,
            "Ours": format_score_cell(cell, metric),
            "Published": NumericCell(format_number(score)),
            "Taken from": provenance,
        }
        rows.append(row)
        records += create_seed_records(
            labels, cell, extra_fields={"metric": metric, "published": score, "taken_from": provenance}
        )
    uncertainty = describe_uncertainty([cell for cell, _, _ in matches])
    caption = f"The paper is arXiv 2606.25877. {_compare_settings_with_paper(study)} {uncertainty}"
    title = f"{section.title}, compared with the published scores"
    return [Table(f"{section.name}-published", title, caption, rows, records)] if rows else []


def _get_published_score(study: Study, key: CellKey, metric: str) -> float | None:
    scores = _PUBLISHED_SCORES.get((study.name, study.task, get_sensor_name(key.source), metric), ())
    if study.name == "representation":
        return dict(zip(_BACKBONES, scores, strict=False)).get(key.method)
    return dict(zip(CORE_SENSORS, scores, strict=False)).get(get_sensor_name(key.target))


def _uses_release_data(cell: CellResults) -> bool:
    """Check the source's data as well as the target's: a custom sensor can have a release sensor's name."""
    source_evaluations = [
        evaluation
        for result in cell.results
        for evaluation in result.run.evaluations
        if result.run.record.data.get(evaluation.target) == evaluation.digest
    ]
    return bool(source_evaluations) and all(
        evaluation.origin == "release" and not evaluation.simulated and evaluation.outputs.column == "label"
        for evaluation in (*cell.evaluations, *source_evaluations)
    )


def _compare_settings_with_paper(study: Study) -> str:
    mae_settings = serialize_settings(PretrainingConfig()) | {"model": Benchmark.mae_model}
    paper_settings = flatten_settings(
        serialize_settings(TrainingConfig()) | {"model": DEFAULT_MODEL, "mae": mae_settings}
    )
    # These explicit values are equivalent to the default, None.
    equivalents = {"image_size": DEFAULT_IMAGE_SIZE, "label": "label"}
    differences = [
        describe_setting(name, value)
        for name, value in flatten_settings(study.settings).items()
        if (field_name := name.removeprefix("mae ")) not in ("weights", "precision", "seed")
        and value not in (paper_settings.get(name), equivalents.get(field_name, paper_settings.get(name)))
    ]
    if differences:
        return (
            f"The backbone or settings are not the paper's ({'; '.join(differences)}), so scores may differ."
        )
    return "The backbone and settings are the paper's; augmentation and class weights are tacverse's choice."
