"""The diagnostic plots that studies and single runs share: predictions, t-SNE, Grad-CAM and training."""

from collections.abc import Mapping, Sequence
from functools import partial

from tacverse_baselines.report.content import Plot
from tacverse_baselines.report.plots.images import MAX_IMAGE_COLUMNS, draw_grad_cam
from tacverse_baselines.report.plots.predictions import (
    MAX_SCATTER_AXES,
    MAX_SCATTER_POINTS,
    ResultGrid,
    draw_classification_tsne,
    draw_confusion_matrices,
    draw_regression_tsne,
    draw_scatter_plots,
)
from tacverse_baselines.report.plots.scores import draw_training_curves
from tacverse_baselines.report.utils import describe_truncation, get_grid_names
from tacverse_baselines.runs.directory import Run
from tacverse_baselines.tasks import ClassificationTask, RegressionTask

_MAX_PANEL_COLUMNS, _MAX_TRAINING_GROUPS, _MAX_RUNS_PER_GROUP = 4, 12, 12


def create_diagnostic_plots(name: str, grid: ResultGrid, description: str) -> list[Plot]:
    """Plot the predictions, features and Grad-CAM maps in `grid`, whose models `description` identifies."""
    if not grid:
        return []
    shown_grid, truncation_note = _limit_targets(grid, _MAX_PANEL_COLUMNS)
    note = description + truncation_note
    match next(iter(grid.values())).evaluation.outputs:
        case ClassificationTask():
            draw = partial(draw_confusion_matrices, grid=shown_grid)
            plots = [Plot(f"{name}-confusion", "Confusion matrices", note, draw, is_detail=True)]
            draw_tsne = draw_classification_tsne
        case RegressionTask(targets=axis_names):
            caption = (
                f"Up to {MAX_SCATTER_POINTS:,} test frames per sensor. "
                f"The line is a perfect prediction. {note}"
            ) + describe_truncation(MAX_SCATTER_AXES, len(axis_names), "axes")
            draw = partial(draw_scatter_plots, grid=shown_grid)
            plots = [Plot(f"{name}-predictions", "Predicted and true values", caption, draw, is_detail=True)]
            draw_tsne = draw_regression_tsne
    if embedding_grid := _filter_by_array(shown_grid, "embeddings"):
        caption = f"Test frames, colored by their true label. Each panel is embedded separately. {note}"
        draw = partial(draw_tsne, grid=embedding_grid)
        plots.append(Plot(f"{name}-tsne", "t-SNE of the features", caption, draw, is_detail=True))
    return plots + create_grad_cam_plots(name, grid, description)


def create_grad_cam_plots(name: str, grid: ResultGrid, description: str) -> list[Plot]:
    shown_grid, truncation_note = _limit_targets(grid, MAX_IMAGE_COLUMNS)
    shown_grid = _filter_by_array(shown_grid, "grad_cam")
    caption = (
        "Brighter regions contribute more to the predicted class or, in regression, to the norm of the "
        f"predicted values. Each map is normalized separately. {description}{truncation_note}"
    )
    draw = partial(draw_grad_cam, grid=shown_grid)
    return [Plot(f"{name}-grad-cam", "Grad-CAM", caption, draw, is_detail=True)] if shown_grid else []


def create_training_plots(name: str, run_groups: Mapping[str, Sequence[Run]]) -> list[Plot]:
    """Plot the runs that have a training history. `run_groups` is keyed by legend entry."""
    trained = {group: [run for run in runs if run.history] for group, runs in run_groups.items()}
    groups = [group for group, runs in trained.items() if runs][:_MAX_TRAINING_GROUPS]
    shown = {group: trained[group][:_MAX_RUNS_PER_GROUP] for group in groups}
    caption = "One line per run. The marker is at the selected epoch or, if there is none, at the last epoch."
    caption += describe_truncation(sum(map(len, shown.values())), sum(map(len, trained.values())), "runs")
    draw = partial(draw_training_curves, run_groups=shown)
    return [Plot(f"{name}-training", "Training", caption, draw, is_detail=True)] if shown else []


def _limit_targets(grid: ResultGrid, max_targets: int) -> tuple[ResultGrid, str]:
    """Return the first `max_targets` columns of `grid`, and a caption sentence if any column was omitted."""
    _, targets = get_grid_names(grid)
    limited_grid = {
        (row, target): grid[row, target] for row, target in grid if target in targets[:max_targets]
    }
    return limited_grid, describe_truncation(max_targets, len(targets), "sensors")


def _filter_by_array(grid: ResultGrid, array_name: str) -> ResultGrid:
    return {key: result for key, result in grid.items() if result.has_array(array_name)}
