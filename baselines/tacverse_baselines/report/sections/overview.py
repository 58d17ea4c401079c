"""The report's first sections: the list of missing results, and example frames of each sensor."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched

from tacverse_baselines.report.content import Plot, Section
from tacverse_baselines.report.loading import RunCollection, get_directory_name
from tacverse_baselines.report.plots.images import MAX_IMAGE_COLUMNS, RgbImage, draw_image_grid
from tacverse_baselines.report.utils import capitalize_first, format_count, get_grid_names
from tacverse_baselines.runs.directory import RUN_RECORD_FILENAME
from tacverse_baselines.runs.experiments import Experiment
from tacverse_data.constants import TASK_DIRECTORIES
from tacverse_data.schema import get_sensor_name, get_task_name
from tacverse_data.utils.text import format_truncated_list

# The display name of each of the paper's studies, keyed by study name and task.
_PAPER_STUDIES = {
    **{(task, task): task for task in TASK_DIRECTORIES},
    ("fewshot", "force"): "fewshot (force)",
    **{("representation", task): f"representation ({task})" for task in TASK_DIRECTORIES},
}
_MAX_LISTED_NAMES, _MAX_GALLERY_TASKS, _MAX_GALLERY_SENSORS = 20, 6, 3 * MAX_IMAGE_COLUMNS


def create_missing_section(
    collection: RunCollection, experiment_sections: Sequence[tuple[Experiment, Section]]
) -> Section:
    warnings = [f"The run {name} is excluded. {message}" for name, message in collection.errors.items()]
    for experiment, section in experiment_sections:
        warnings += _describe_missing_results(experiment, section)
    if unfinished := [get_directory_name(run) for run in collection.records if not run.finished]:
        warnings.append(f"Not finished: {format_truncated_list(unfinished, _MAX_LISTED_NAMES)}.")
    nested_records = collection.directory.glob(f"[!.]*/*/{RUN_RECORD_FILENAME}")
    if subdirectories := sorted({path.parent.parent.name for path in nested_records}):
        names = format_truncated_list(subdirectories, _MAX_LISTED_NAMES)
        warnings.append(f"The runs inside {names} are not read. Report on each such directory separately.")
    studies = {(experiment.study.name, experiment.study.task) for experiment in collection.experiments}
    absent_studies = [name for key, name in _PAPER_STUDIES.items() if key not in studies]
    # A directory with only custom tasks is not an incomplete benchmark of the paper.
    if absent_studies and any(task in TASK_DIRECTORIES for _, task in studies):
        warnings.append(f"These studies of the paper were not run: {', '.join(absent_studies)}.")
    return Section("missing", "What is missing", warnings=warnings)


def create_gallery_section(collection: RunCollection, is_simulated: bool) -> Section:
    """Show test frames, with a row per task and a column per sensor. Tasks with more sensors come first."""
    frames: dict[tuple[str, str], list[RgbImage]] = {}
    for result in collection.results:
        config = result.evaluation.target
        key = capitalize_first(get_task_name(config)), get_sensor_name(config)
        if result.evaluation.simulated == is_simulated and key not in frames and result.has_array("pictures"):
            frames[key] = list(*result.load_arrays("pictures"))
    sensor_counts = Counter(task for task, _ in frames)
    keys = sorted(frames, key=lambda key: -sensor_counts[key[0]])
    tasks, sensors = get_grid_names(keys)
    caption = "Test frames, resized to a square as for the model input."
    if len(tasks) > _MAX_GALLERY_TASKS or len(sensors) > _MAX_GALLERY_SENSORS:
        caption += (
            f" The gallery shows at most {_MAX_GALLERY_TASKS} tasks and {_MAX_GALLERY_SENSORS} sensors."
        )
    grids = [
        {key: frames[key] for key in keys if key[0] in tasks[:_MAX_GALLERY_TASKS] and key[1] in columns}
        for columns in batched(sensors[:_MAX_GALLERY_SENSORS], MAX_IMAGE_COLUMNS, strict=False)
    ]
    plots = [
        Plot("sensors", "Gallery", caption, partial(draw_image_grid, cells=grid)) for grid in grids if grid
    ]
    return Section("sensors", "The sensors", items=plots, is_simulated=is_simulated)


def _describe_missing_results(experiment: Experiment, section: Section) -> Iterator[str]:
    title = section.title + (f" ({section.subtitle})" if section.subtitle else "")
    if missing_runs := [run for cell in experiment.cells for run in cell.missing_runs]:
        total = format_count(len(experiment.cells) * len(experiment.seeds), "result")
        yield (
            f"“{title}” lacks {len(missing_runs):,} of its {total}, from "
            f"{format_truncated_list(dict.fromkeys(missing_runs))}. Repeat its benchmark command to resume."
        )
    if experiment.study.absent:
        configs = format_truncated_list(experiment.study.absent, _MAX_LISTED_NAMES)
        yield f"“{title}” ran without {configs}, which the store did not contain."
