"""Plots of test predictions and features: confusion matrices, scatter plots and t-SNE."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray

from tacverse_baselines.metrics import METRICS, FloatArray, IndexArray, LabelArray
from tacverse_baselines.report.plots.rendering import (
    GRAY,
    MAX_FIGURE_WIDTH,
    PALETTE,
    add_legend,
    assign_colors,
    format_label,
    wrap_label,
)
from tacverse_baselines.report.utils import get_grid_names
from tacverse_baselines.runs.experiments import SavedEvaluation
from tacverse_baselines.runs.formatting import format_number, format_sources
from tacverse_baselines.runs.records import Evaluation
from tacverse_data.schema import get_sensor_name, sort_class_names

MAX_SCATTER_POINTS, MAX_SCATTER_AXES = 1000, 6
_MAX_CLASS_LABEL_LENGTH = 14

# Results of one task, keyed by row name and target config.
type ResultGrid = dict[tuple[str, str], SavedEvaluation]


def draw_confusion_matrices(figure: Figure, grid: ResultGrid) -> None:
    classes, (rows, targets) = _merge_classes(grid), get_grid_names(grid)
    ticks = range(0, len(classes), math.ceil(len(classes) / (12 if len(targets) > 2 else 24)))
    tick_labels = [format_label(classes[tick], _MAX_CLASS_LABEL_LENGTH) for tick in ticks]
    margin = 0.3 + 0.05 * max(map(len, tick_labels))
    for (row, target), axes in _create_result_panels(figure, grid, margin + 0.6, margin).items():
        matrix = compute_confusion_matrix(grid[row, target], classes)
        image = axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        axes.tick_params(length=0, labelsize=6)
        if row == rows[-1]:
            axes.set_xticks(ticks, tick_labels, rotation=90)
            axes.set_xlabel("Predicted")
        if target == targets[0]:
            axes.set(yticks=ticks, yticklabels=tick_labels, ylabel="True")
    figure.colorbar(
        image, ax=figure.axes, shrink=0.6, aspect=25, pad=0.02, label="Fraction of the true class"
    )


def compute_confusion_matrix(result: SavedEvaluation, classes: Sequence[str]) -> FloatArray:
    """Return the row-normalized confusion matrix, with true classes as rows, in the order of `classes`."""
    class_indices = _get_class_indices(result, classes)
    labels, predictions = result.load_arrays("truth", "predicted")
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (class_indices[labels], class_indices[predictions]), 1)
    return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


def draw_scatter_plots(figure: Figure, grid: ResultGrid) -> None:
    """Draw predicted against true values, with a panel for each regression axis and target sensor."""
    axis_names, (rows, targets) = _get_axis_names(grid)[:MAX_SCATTER_AXES], get_grid_names(grid)
    is_transposed = len(axis_names) > len(targets)  # the longer dimension is horizontal
    row_count, column_count = sorted((len(axis_names), len(targets)))
    panel_size = min(2.3, (MAX_FIGURE_WIDTH - 0.3) / column_count)
    figure.set_size_inches(
        max(3.2, 0.3 + panel_size * column_count), 0.45 + (panel_size + 0.1 * is_transposed) * row_count
    )
    panels = figure.subplots(row_count, column_count, squeeze=False, gridspec_kw={"hspace": 0.08})
    panels = panels.T if is_transposed else panels
    line_styles = {
        row: {"marker": "o", "ls": "", "color": color} for row, color in assign_colors(rows).items()
    }
    for (row, target), result in grid.items():
        labels, predictions = result.load_arrays("truth", "predicted")
        sample = np.random.default_rng(0).permutation(len(labels))[:MAX_SCATTER_POINTS]
        for axes, axis_name in zip(panels[:, targets.index(target)], axis_names, strict=True):
            index = sample, result.evaluation.outputs.targets.index(axis_name)
            axes.plot(
                labels[index],
                predictions[index],
                markersize=2.5,
                markeredgewidth=0,
                alpha=0.55,
                **line_styles[row],
            )
    for (axis_index, target_index), axes in np.ndenumerate(panels):
        bounds = *axes.get_xlim(), *axes.get_ylim()
        limits, axis_label = (min(bounds), max(bounds)), format_label(axis_names[axis_index], 16)
        axes.plot(limits, limits, color=GRAY, linewidth=0.6, zorder=0)
        axes.set(
            xlim=limits,
            ylim=limits,
            xlabel=f"True {axis_label}",
            ylabel=f"Predicted {axis_label}" if target_index == 0 or is_transposed else "",
            title=wrap_label(get_sensor_name(targets[target_index]), 22)
            if axis_index == 0 or is_transposed
            else "",
            box_aspect=1,
        )
        axes.locator_params(nbins=4, steps=[1, 2, 5, 10])
    add_legend(figure, line_styles)


def draw_classification_tsne(figure: Figure, grid: ResultGrid) -> None:
    """Color the features by class. With more classes than palette colors, a color bar replaces the legend."""
    classes = _merge_classes(grid)
    colors = assign_colors(classes)
    color_scale = ScalarMappable(Normalize(-0.5, len(classes) - 0.5), ListedColormap(list(colors.values())))
    values = {
        key: _get_class_indices(result, classes)[_load_embedded_labels(result)]
        for key, result in grid.items()
    }
    if len(classes) <= len(PALETTE):
        _draw_tsne_panels(figure, grid, values, color_scale, margins=(0.1, 0.35))
        add_legend(
            figure,
            {name: {"marker": "o", "ls": "", "color": colors[name]} for name in classes},
            handlelength=1,
        )
    else:
        _draw_tsne_panels(figure, grid, values, color_scale)
        ticks = np.linspace(0, len(classes) - 1, 8).round().astype(int).tolist()
        color_bar = figure.colorbar(color_scale, ax=figure.axes, shrink=0.7, aspect=25, pad=0.02)
        color_bar.set_ticks(
            ticks, labels=[format_label(classes[tick], _MAX_CLASS_LABEL_LENGTH) for tick in ticks]
        )


def draw_regression_tsne(figure: Figure, grid: ResultGrid) -> None:
    """Color the features by the true value of the regression axis with the largest standard deviation."""
    values = {
        name: {
            key: _load_embedded_labels(result)[:, result.evaluation.outputs.targets.index(name)]
            for key, result in grid.items()
        }
        for name in _get_axis_names(grid)
    }
    pooled_values = {name: np.concatenate(list(arrays.values())) for name, arrays in values.items()}
    axis_name = max(pooled_values, key=lambda name: float(pooled_values[name].std()))
    color_scale = ScalarMappable(
        Normalize(pooled_values[axis_name].min(), pooled_values[axis_name].max()), "viridis"
    )
    _draw_tsne_panels(figure, grid, values[axis_name], color_scale)
    figure.colorbar(
        color_scale, ax=figure.axes, shrink=0.7, aspect=25, pad=0.02, label=f"True {format_label(axis_name)}"
    )


def compute_tsne(embeddings: NDArray[Any]) -> NDArray[Any]:
    """Project `embeddings` of shape (frame_count, feature_count) to two dimensions."""
    from sklearn.manifold import TSNE  # the import is slow, and only the rendering processes need it

    points = np.nan_to_num(embeddings).astype(np.float64)
    if not np.ptp(points, axis=0).any():  # a single frame, or identical features
        return np.zeros((len(points), 2))
    perplexity = min(30, max(1, (len(points) - 1) / 3))
    return np.asarray(TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(points))


def _draw_tsne_panels(
    figure: Figure,
    grid: ResultGrid,
    color_values: Mapping[tuple[str, str], LabelArray],
    color_scale: ScalarMappable,
    margins: tuple[float, float] = (0.8, 0.05),
) -> None:
    for key, axes in _create_result_panels(figure, grid, *margins).items():
        x, y = compute_tsne(*grid[key].load_arrays("embeddings")).T
        axes.scatter(x, y, s=9, c=color_scale.to_rgba(color_values[key]), linewidths=0, alpha=0.85)


def _create_result_panels(
    figure: Figure, grid: ResultGrid, horizontal_margin: float, vertical_margin: float
) -> dict[tuple[str, str], Axes]:
    """Size `figure`, and add square, titled axes without ticks for each result. Margins are in inches."""
    rows, targets = get_grid_names(grid)
    panel_size = min(3.0 if len(grid) == 1 else 2.2, (MAX_FIGURE_WIDTH - horizontal_margin) / len(targets))
    figure.set_size_inches(
        horizontal_margin + panel_size * len(targets), vertical_margin + (panel_size + 0.4) * len(rows)
    )
    grid_spec, panels = figure.add_gridspec(len(rows), len(targets)), {}
    for (row, target), result in grid.items():
        axes = figure.add_subplot(
            grid_spec[rows.index(row), targets.index(target)], box_aspect=1, xticks=[], yticks=[]
        )
        axes.set_title(_format_panel_title(result.evaluation, int(panel_size * 16)), fontsize=7)
        axes.spines[:].set(visible=True, color="#c5ccd2")
        panels[row, target] = axes
    return panels


def _format_panel_title(evaluation: Evaluation, line_length: int) -> str:
    sources, metric = evaluation.sources, evaluation.outputs.selection_metric
    source_name = f"{len(sources)} sensors" if len(sources) > 2 else format_sources(sources)
    source_line = "within sensor" if sources == (evaluation.target,) else f"from {source_name}"
    score_line = f"{METRICS[metric].display_name} {format_number(evaluation.metrics[metric])}"
    lines = [get_sensor_name(evaluation.target), *([source_line] if sources else []), score_line]
    return "\n".join(format_label(line, line_length) for line in lines)


def _merge_classes(grid: ResultGrid) -> tuple[str, ...]:
    """Return the class names of all results. One class can have a different id in each result."""
    return sort_class_names(name for result in grid.values() for name in result.evaluation.outputs.classes)


def _get_class_indices(result: SavedEvaluation, classes: Sequence[str]) -> IndexArray:
    """Map each of `result`'s class ids to its index in `classes`."""
    return np.array([classes.index(name) for name in result.evaluation.outputs.classes])


def _get_axis_names(grid: ResultGrid) -> tuple[str, ...]:
    return next(iter(grid.values())).evaluation.outputs.targets


def _load_embedded_labels(result: SavedEvaluation) -> LabelArray:
    labels, row_indices = result.load_arrays("truth", "embedded_rows")
    return np.asarray(labels[row_indices])
