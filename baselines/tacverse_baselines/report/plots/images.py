"""Grids of images, such as example frames, Grad-CAM overlays and MAE reconstructions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from tacverse_baselines.report.plots.rendering import MAX_FIGURE_WIDTH, wrap_label
from tacverse_baselines.report.utils import get_grid_names
from tacverse_baselines.runs.directory import Run
from tacverse_baselines.runs.experiments import SavedEvaluation, open_arrays
from tacverse_data.schema import get_sensor_name

MAX_IMAGE_COLUMNS = 8

type RgbImage = NDArray[np.uint8]  # of shape (height, width, 3)


def draw_grad_cam(figure: Figure, grid: Mapping[tuple[str, str], SavedEvaluation]) -> None:
    """Draw a row of example frames above their overlays. `grid` is keyed by row name and target config."""
    frames: dict[tuple[str, str], list[RgbImage]] = {}
    overlays = {}
    for (row, target), result in grid.items():
        images, attribution_maps = result.load_arrays("pictures", "grad_cam")
        frames.setdefault(("Frame", get_sensor_name(target)), list(images))
        overlays[row, get_sensor_name(target)] = list(
            map(_create_overlay, images, attribution_maps, strict=True)
        )
    draw_image_grid(figure, frames | overlays)


def draw_reconstructions(figure: Figure, run: Run) -> None:
    with open_arrays(run.reconstructions_path) as arrays:
        cells = {
            (stage.capitalize(), str(sensor)): [image]
            for stage in ("original", "masked", "reconstructed")
            for sensor, image in zip(arrays["sensors"][:MAX_IMAGE_COLUMNS], arrays[stage], strict=False)
        }
    draw_image_grid(figure, cells)


def draw_image_grid(figure: Figure, cells: Mapping[tuple[str, str], Sequence[RgbImage]]) -> None:
    """Draw `cells`, which are keyed by row and column name. The images of a cell are placed horizontally."""
    rows, columns = get_grid_names(cells)
    images_per_cell = max(1, min(max(map(len, cells.values())), MAX_IMAGE_COLUMNS // len(columns)))
    # Strides are in data coordinates, where an image has size 1.
    row_stride, column_stride = 1.06, images_per_cell + (0.06 if images_per_cell == 1 else 0.14)
    row_labels = [wrap_label(row, 16) for row in rows]
    left_margin = 0.2 + 0.065 * max(len(line) for label in row_labels for line in label.splitlines())
    image_inches = min(1.25, (MAX_FIGURE_WIDTH - left_margin) / (column_stride * len(columns)))
    column_labels = [wrap_label(column, int(image_inches * images_per_cell * 15)) for column in columns]
    top_margin = 0.16 + 0.12 * max(len(label.splitlines()) for label in column_labels)
    figure.set_size_inches(
        max(3.2, left_margin + image_inches * column_stride * len(columns)),
        top_margin + image_inches * row_stride * len(rows),
    )
    axes = figure.subplots()
    for (row, column), images in cells.items():
        for index, image in enumerate(images[:images_per_cell]):
            left, top = columns.index(column) * column_stride + index, rows.index(row) * row_stride
            axes.imshow(
                image, extent=(left + 0.01, left + 0.99, top + 0.99, top + 0.01), interpolation="none"
            )
    axes.set(
        xlim=(0, column_stride * (len(columns) - 1) + images_per_cell),
        ylim=(row_stride * len(rows) - 0.06, 0),
    )
    axes.set_xticks(np.arange(len(columns)) * column_stride + images_per_cell / 2, column_labels)
    axes.set_yticks(np.arange(len(rows)) * row_stride + 0.5, row_labels)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)


def _create_overlay(image: RgbImage, attribution_map: NDArray[Any]) -> RgbImage:
    """Blend the map with a grayscale `image`, so that the sensor's colors are not read as attribution."""
    grayscale = Image.fromarray(image).convert("L").convert("RGB")
    attribution = Image.fromarray(np.nan_to_num(attribution_map).astype(np.float32))
    upsampled = np.asarray(attribution.resize(grayscale.size, Image.Resampling.BICUBIC))
    heatmap = colormaps["inferno"](upsampled.clip(0, 1), bytes=True)[..., :3]
    return np.asarray(Image.blend(grayscale, Image.fromarray(heatmap), 0.55))
