"""Plots of scores: heatmaps, few-shot curves, differences between methods, and training curves."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from tacverse_baselines.metrics import METRICS, Interval
from tacverse_baselines.report.plots.rendering import (
    GRAY,
    add_legend,
    assign_colors,
    create_panels,
    format_label,
    wrap_label,
)
from tacverse_baselines.report.utils import get_grid_names
from tacverse_baselines.runs.directory import Run
from tacverse_baselines.runs.formatting import format_number
from tacverse_baselines.runs.studies import WITHIN_SENSOR

MAX_CURVE_PANELS = 16
_MAX_ANNOTATED_SENSORS = 12  # a larger heatmap has a color bar instead of a number in each cell
_REFERENCE_LINE_STYLE: dict[str, Any] = {"color": GRAY, "linestyle": "--", "linewidth": 1}


type Estimate = tuple[float, Interval]
# Keyed by curve name, then by percentage of labels. WITHIN_SENSOR has one estimate, at key 0.
type Curves = dict[str, dict[float, Estimate]]


def draw_heatmap(figure: Figure, scores: Mapping[tuple[str, str], float], metric: str, title: str) -> None:
    """Draw `scores`, which are keyed by source and target sensor. A missing result is NaN."""
    sources, targets = get_grid_names(scores)
    values = np.array([[scores.get((source, target), np.nan) for target in targets] for source in sources])
    sensor_count = max(values.shape)
    is_annotated = sensor_count <= _MAX_ANNOTATED_SENSORS
    cell_size = min(0.75, max(2.9 / sensor_count, 0.42)) if is_annotated else 5 / sensor_count
    margin = 0.06 * max(len(format_label(name)) for name in (*sources, *targets))
    figure.set_size_inches(
        max(3.2, 0.5 + margin + cell_size * len(targets)), 0.6 + 0.6 * margin + cell_size * len(sources)
    )

    if METRICS[metric].higher_is_better:
        # The range ends at −1, so that one very negative R² does not compress the other colors.
        colormap, norm = colormaps["Blues"], Normalize(np.clip(np.nanmin(values), -1, 0), 1, clip=True)
    else:
        colormap, norm = colormaps["Blues_r"], Normalize(0, np.nanmax(values) or 1)
    colormap = colormap.with_extremes(bad="#f1f1f1")
    axes = figure.subplots()
    edges = [np.arange(len(names) + 1) - 0.5 for names in (targets, sources)]
    mesh = axes.pcolormesh(*edges, values, cmap=colormap, norm=norm, edgecolors="white", linewidth=0.6)
    for (row, column), value in np.ndenumerate(values):
        if sources[row] == targets[column]:
            axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, lw=1, clip_on=False))
        if is_annotated:
            color = "white" if np.mean(colormap(norm(value))[:3]) < 0.55 else "black"
            text = "–" if np.isnan(value) else format_number(value).replace("-", "−")
            font_size = 7 if len(text) < 7 or cell_size > 0.5 else 5.5
            axes.text(column, row, text, ha="center", va="center", fontsize=font_size, color=color)
    if not is_annotated:
        figure.colorbar(mesh, shrink=0.6)
    axes.set_xticks(
        range(len(targets)), map(format_label, targets), rotation=35, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(sources)), map(format_label, sources))
    axes.set(xlabel="Tested on", ylabel="Trained on", title=format_label(title, 40), yinverted=True)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def draw_curves(figure: Figure, panels: Mapping[str, Curves], metric: str, zero_tick_label: str) -> None:
    """Draw `metric` against the percentage of target labels. `panels` is keyed by title."""
    panels = dict(islice(panels.items(), MAX_CURVE_PANELS))
    all_curves = [
        curve for curves in panels.values() for curve in curves.items() if curve[0] != WITHIN_SENSOR
    ]
    percents = sorted({percent for _, estimates in all_curves for percent in estimates})
    colors = assign_colors(list(dict.fromkeys(name for name, _ in all_curves)))
    line_styles = {
        name: {"marker": marker, "color": colors[name]} for name, marker in zip(colors, cycle("osD^vP"))
    }
    for axes, (title, curves) in zip(create_panels(figure, len(panels)), panels.items(), strict=True):
        names = [name for name in curves if name != WITHIN_SENSOR]
        for index, name in enumerate(names):
            # Each curve has its own horizontal offset, so that error bars do not overlap.
            offset = (index - (len(names) - 1) / 2) * min(0.1, 0.5 / len(names))
            points = {
                percents.index(percent) + offset: curves[name][percent] for percent in sorted(curves[name])
            }
            axes.plot(list(points), [value for value, _ in points.values()], **line_styles[name])
            if error_bars := [(x, *interval) for x, (_, interval) in points.items() if interval]:
                axes.vlines(*zip(*error_bars, strict=True), color=colors[name], linewidth=0.7)
        if WITHIN_SENSOR in curves:
            axes.axhline(curves[WITHIN_SENSOR][0][0], **_REFERENCE_LINE_STYLE)
            line_styles[WITHIN_SENSOR] = _REFERENCE_LINE_STYLE
        axes.set_xticks(
            range(len(percents)), [f"{percent:g}" if percent else zero_tick_label for percent in percents]
        )
        axes.set(title=wrap_label(title, 24), xlabel="Target labels (%)", xlim=(-0.5, len(percents) - 0.5))
        axes.set_ylabel(METRICS[metric].display_name if axes.get_subplotspec().is_first_col() else "")  # type: ignore[union-attr]
        axes.grid(axis="y")
    add_legend(figure, line_styles)


def draw_differences(figure: Figure, rows: Sequence[tuple[str, str, Estimate]], x_label: str) -> None:
    """Draw a forest plot. Each row is a legend group, a tick label and a difference."""
    figure.set_size_inches(6.2, min(10, 1 + 0.2 * len(rows)))
    axes = figure.subplots()
    colors = assign_colors(list(dict.fromkeys(group for group, _, _ in rows)))
    axes.axvline(0, color=GRAY, linewidth=0.8)
    for index, (group, _, (value, interval)) in enumerate(rows):
        axes.plot(value, index, "o", color=colors[group])
        if interval:
            axes.hlines(index, *interval, color=colors[group])
    axes.set_yticks(range(len(rows)), [format_label(name, 48) for _, name, _ in rows])
    axes.set(xlabel=x_label, ylim=(len(rows) - 0.4, -0.6))
    axes.grid(axis="y")
    add_legend(figure, {group: {"marker": "o", "color": color} for group, color in colors.items()})


def draw_training_curves(figure: Figure, run_groups: Mapping[str, Sequence[Run]]) -> None:
    """Draw the training loss and the validation selection metric per epoch, with one color per group."""
    histories = {run: run.history for runs in run_groups.values() for run in runs}
    metrics = sorted(
        {run.record.outputs.selection_metric for run in histories if histories[run][0].validation}
    )
    loss_axes, *metric_axes = create_panels(figure, 1 + len(metrics))
    colors = assign_colors(list(run_groups))
    for group, runs in run_groups.items():
        for run in runs:
            history, best_epoch = histories[run], run.result.best_epoch if run.finished else None
            epochs = [record.epoch for record in history]
            marker_index = epochs.index(best_epoch) if best_epoch in epochs else -1
            line_style = {
                "color": colors[group],
                "linewidth": 0.9,
                "marker": "o",
                "markevery": [marker_index],
            }
            loss_axes.plot(epochs, [record.loss for record in history], **line_style)
            for axes, metric in zip(metric_axes, metrics, strict=True):
                axes.plot(epochs, [record.validation.get(metric, np.nan) for record in history], **line_style)
    y_labels = ["Training loss", *(f"{METRICS[metric].display_name} on validation" for metric in metrics)]
    for axes, y_label in zip(figure.axes, y_labels, strict=True):
        axes.set(xlabel="Epoch", ylabel=y_label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.grid(axis="y")
    add_legend(figure, {group: {"color": color} for group, color in colors.items()})
