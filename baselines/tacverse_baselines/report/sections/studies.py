"""One section per experiment, with a name and subtitle that distinguish it from similar experiments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tacverse_baselines.report.content import Item, Section
from tacverse_baselines.report.sections.adaptation import create_fewshot_items, create_transfer_items
from tacverse_baselines.report.sections.diagnostics import create_training_plots
from tacverse_baselines.report.sections.published import create_published_tables
from tacverse_baselines.report.sections.supervised import create_representation_items, create_zero_shot_items
from tacverse_baselines.report.utils import capitalize_first, describe_differences, format_count
from tacverse_baselines.runs.experiments import Experiment
from tacverse_baselines.runs.studies import WITHIN_SENSOR, ZERO_SHOT, CellKey, Study, StudyLayout
from tacverse_data.constants import TASK_DIRECTORIES
from tacverse_data.schema import get_sensor_name
from tacverse_data.utils.collections import group_by
from tacverse_data.utils.hashing import hash_json


class _SectionTemplate(NamedTuple):
    title: str
    protocol: str
    create_items: Callable[[Experiment, Section], list[Item]]


# In page order.
_TEMPLATES: dict[StudyLayout, _SectionTemplate] = {
    "matrix": _SectionTemplate(
        "every source and target",
        "A model is trained on each source sensor, and evaluated on every sensor.",
        create_zero_shot_items,
    ),
    "source": _SectionTemplate(
        "from one source",
        "The source's model is evaluated on the other sensors, and compared with a model trained on each.",
        create_zero_shot_items,
    ),
    "fewshot": _SectionTemplate(
        "few-shot adaptation",
        "The source's model is fine-tuned on a percentage of the target's training labels. "
        "The best epoch is selected on the target's full validation split.",
        create_fewshot_items,
    ),
    "representation": _SectionTemplate(
        "backbones", "Each backbone is trained and evaluated on the same sensor.", create_representation_items
    ),
    "loso": _SectionTemplate(
        "one sensor left out",
        "On each sensor, a model trained on all other sensors is compared with one trained on that sensor.",
        create_zero_shot_items,
    ),
    "transfer": _SectionTemplate(
        "transfer methods",
        "Methods that adapt a model to a target sensor, grouped by the target data that each one read.",
        create_transfer_items,
    ),
}


def create_experiment_sections(experiments: Sequence[Experiment]) -> list[tuple[Experiment, Section]]:
    """Pair each experiment with its section, in the paper's order. A section without results has no items."""
    ordered = sorted(experiments, key=lambda experiment: _get_sort_key(experiment.study))
    sections = []
    for group in group_by(
        ordered, lambda experiment: (experiment.study.layout, experiment.study.task)
    ).values():
        studies = [experiment.study for experiment in group]
        subtitles = describe_differences(_collect_settings(study, studies) for study in studies)
        for experiment, study, subtitle in zip(group, studies, subtitles, strict=True):
            name = study.task if study.name == study.task else f"{study.task}-{study.name}"
            suffix = f"-{hash_json([study.variant, study.data])[:6]}" if len(group) > 1 else ""
            section = Section(
                name + suffix, f"{capitalize_first(study.task)}: {_TEMPLATES[study.layout].title}", subtitle
            )
            sections.append(
                (experiment, _add_content(experiment, section) if experiment.finished_cells else section)
            )
    return sections


def _get_sort_key(study: Study) -> tuple[int, int, str]:
    """Sort by layout, and then by task with custom tasks last. `matrix` and `source` sort as one layout."""
    task_index = [*TASK_DIRECTORIES, study.task].index(study.task)
    return max(1, list(_TEMPLATES).index(study.layout)), task_index, study.task


def _collect_settings(study: Study, group: Sequence[Study]) -> dict[str, Any]:
    """Return every value that can distinguish `study` from the other studies in `group`."""
    keys = [cell.place for cell in study.cells]
    sensors = list(dict.fromkeys(get_sensor_name(key.target) for key in keys))
    sources = {get_sensor_name(key.source) for key in keys if key.method == ZERO_SHOT}
    settings = study.settings | {
        "study": study.name,
        "sensors": sensors,
        "percents": [f"{percent:g}" for percent in sorted({key.percent for key in keys if key.percent})],
        "methods": list(dict.fromkeys(key.method for key in keys)),
        "sources": "all" if sources == set(sensors) else sorted(sources),
    }
    # A digest is included only if one model name, or one config name, has different digests in `group`.
    weights, model = settings.pop("weights", None), settings.get("model")
    if any(
        other.settings.get("model") == model and other.settings.get("weights") != weights for other in group
    ):
        settings["weights"] = weights and weights[:8]
    if any(
        other.data.get(config, digest) != digest for other in group for config, digest in study.data.items()
    ):
        settings["data"] = ("simulated " if study.simulated else "") + hash_json(study.data)[:8]
    return settings


def _add_content(experiment: Experiment, section: Section) -> Section:
    study, template = experiment.study, _TEMPLATES[experiment.study.layout]
    cell_groups = group_by(
        experiment.finished_cells, lambda cell: _get_training_group(study.layout, cell.key)
    )
    run_groups = {
        group: list(dict.fromkeys(result.run for cell in cells for result in cell.results))
        for group, cells in cell_groups.items()
        if group
    }
    evaluations = (evaluation for cell in experiment.cells for evaluation in cell.evaluations)
    return replace(
        section,
        text=f"{template.protocol} {_describe_main_settings(experiment)}",
        items=[
            *create_published_tables(experiment, section),
            *template.create_items(experiment, section),
            *create_training_plots(section.name, run_groups),
        ],
        is_simulated=study.simulated or any(evaluation.simulated for evaluation in evaluations),
    )


def _describe_main_settings(experiment: Experiment) -> str:
    (run, evaluation, _), settings = experiment.finished_cells[0].results[0], experiment.study.settings
    phrases = [
        settings.get("model"),
        f"{run.record.settings.resolved_image_size} px",
        "epochs" in settings and f"at most {format_count(settings['epochs'], 'epoch')}",
        evaluation.outputs.column != "label" and f"label {evaluation.outputs.column}",
        f"seed{'s' if len(experiment.seeds) > 1 else ''} {', '.join(map(str, experiment.seeds))}",
    ]
    return f"Settings: {', '.join(str(phrase) for phrase in phrases if phrase)}."


def _get_training_group(layout: StudyLayout, key: CellKey) -> str | None:
    """Return the legend entry of a cell's runs in the training plot, or None to omit them."""
    match layout:
        case "fewshot":
            return f"{key.percent:g} % of the labels" if key.percent else None
        case "representation" | "transfer":
            return None if key.method == ZERO_SHOT else key.method
        case "loso":
            return None if key.method == WITHIN_SENSOR else f"all but {get_sensor_name(key.target)}"
        case "matrix" | "source":
            return get_sensor_name(key.source)
