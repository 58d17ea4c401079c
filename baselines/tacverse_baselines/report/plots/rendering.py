"""The style, layout and text labels that figures share, and rendering to PDF, PNG and WebP."""

import io
import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, font_manager, style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from tacverse_baselines.report.content import Plot
from tacverse_baselines.runs.formatting import SIMULATED_NOTICE
from tacverse_data.utils.text import escape_control_characters

MAX_FIGURE_WIDTH = 7.2  # in inches: the text width of a two-column paper
GRAY = "#5b6670"
# Seven colors of Okabe and Ito's colorblind-safe palette, and three of Tol's.
PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222"),
    *("#882255", "#999933", "#332288"),
)
_NOTICE_HEIGHT = 0.2  # in inches
# Matplotlib's bundled font covers Latin, Greek and Cyrillic. These add other scripts if they are installed.
_FALLBACK_FONT_FAMILIES = (
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "WenQuanYi Zen Hei",
    "Noto Sans CJK JP",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
)
_WORD_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[ _/-])")
_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # dollar signs in names are literal
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
    "figure.dpi": 200,
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titley": 1.0,  # automatic title positioning is slow
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "grid.color": "#dde2e6",
    "grid.linewidth": 0.5,
    "axes.axisbelow": True,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
}


class RenderedFigure(NamedTuple):
    pdf: bytes
    png: bytes
    webp: bytes  # embedded in the page
    width_inches: float
    size_pixels: tuple[int, int]


def render_plot(plot: Plot) -> RenderedFigure:
    pdf, png, webp = io.BytesIO(), io.BytesIO(), io.BytesIO()
    with style.context(["default", _STYLE | {"font.family": _get_font_families()}]):
        figure = Figure(layout="constrained")
        canvas = FigureCanvasAgg(figure)
        plot.draw(figure)
        if plot.is_simulated:
            _add_simulated_notice(figure)
        canvas.draw()  # type: ignore[no-untyped-call]
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")  # type: ignore[no-untyped-call]
        figure.set_layout_engine(None)  # otherwise savefig repeats the layout
        metadata = {"CreationDate": None, "Subject": SIMULATED_NOTICE if plot.is_simulated else ""}
        figure.savefig(pdf, format="pdf", dpi=300, metadata=metadata)
    image.save(png, "png", dpi=(figure.dpi, figure.dpi))
    image.save(webp, "webp", quality=85, method=2)
    return RenderedFigure(
        pdf.getvalue(), png.getvalue(), webp.getvalue(), round(figure.get_figwidth(), 2), image.size
    )


def create_panels(figure: Figure, panel_count: int) -> list[Axes]:
    """Size `figure` for `panel_count` axes in rows of at most four, and add them."""
    row_count = math.ceil(panel_count / 4)
    column_count = math.ceil(panel_count / row_count)
    height = 0.7 + row_count * (2.1 if column_count < 3 else 1.8)
    figure.set_size_inches(min(MAX_FIGURE_WIDTH, 1.4 + 2.8 * column_count), height)
    grid_spec = figure.add_gridspec(row_count, column_count)
    return [figure.add_subplot(grid_spec[index]) for index in range(panel_count)]


def assign_colors(names: Sequence[str]) -> dict[str, Any]:
    colors = PALETTE if len(names) <= len(PALETTE) else colormaps["turbo"](np.linspace(0, 1, len(names)))
    return dict(zip(names, colors, strict=False))


def add_legend(figure: Figure, line_styles: Mapping[str, Mapping[str, Any]], **legend_options: Any) -> None:
    """Add a legend above the axes, from each entry's `Line2D` arguments. Extra rows increase the height."""
    names = [format_label(name, 60) for name in line_styles]
    max_columns = max(1, int(figure.get_figwidth() / (0.45 + 0.068 * max(map(len, names)))))
    row_count = math.ceil(len(names) / max_columns)
    figure.set_figheight(figure.get_figheight() + 0.17 * (row_count - 1))
    figure.legend(
        [Line2D([], [], **line_style) for line_style in line_styles.values()],
        names,
        loc="outside upper center",
        columnspacing=1.2,
        handletextpad=0.4,
        ncols=math.ceil(len(names) / row_count),
        **legend_options,
    )


def format_label(name: str, max_length: int = 24) -> str:
    """Format `name` as one line. A character without a glyph becomes its escape sequence."""
    text = "".join(
        character if _has_glyph(character) else ascii(character)[1:-1]
        for character in escape_control_characters(name)
    )
    # The middle is elided, because related names usually differ in their prefix or suffix.
    return (
        text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[-((max_length - 1) // 2) :]}"
    )


def wrap_label(name: str, line_length: int, max_lines: int = 3) -> str:
    """Wrap `name` at word separators and camel case boundaries."""
    lines = [""]
    for word in _WORD_BOUNDARY.split(format_label(name, line_length * max_lines)):
        if lines[-1] and len(lines[-1] + word.rstrip()) > line_length:
            lines.append("")
        lines[-1] += word
    return "\n".join(format_label(line.strip(), line_length) for line in lines)


@cache
def _get_font_families() -> list[str]:
    installed_families = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(family for family in _FALLBACK_FONT_FAMILIES if family in installed_families)]


@cache
def _has_glyph(character: str) -> bool:
    fonts = (font_manager.get_font(font_manager.findfont(family)) for family in _get_font_families())
    return any(font.get_char_index(ord(character)) for font in fonts)


def _add_simulated_notice(figure: Figure) -> None:
    figure.set_figheight(figure.get_figheight() + _NOTICE_HEIGHT)
    height_fraction = _NOTICE_HEIGHT / figure.get_figheight()
    figure.set_layout_engine("constrained", rect=(0, height_fraction, 1, 1 - height_fraction))
    figure.text(
        0.5, height_fraction / 2, SIMULATED_NOTICE, ha="center", va="center", fontsize=7, color="#8a4300"
    )
