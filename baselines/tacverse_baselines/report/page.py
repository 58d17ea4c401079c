"""Render sections as one self-contained HTML page, and as a file for each table and figure."""

import logging
from base64 import b64encode
from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tacverse_baselines.report.content import EXPOSURE_HEADING, NumericCell, Plot, Section, Table, list_items
from tacverse_baselines.report.plots.rendering import RenderedFigure, render_plot
from tacverse_baselines.report.table_formats import TABLE_FORMATTERS
from tacverse_baselines.report.utils import format_count
from tacverse_baselines.runs.formatting import SIMULATED_NOTICE
from tacverse_data.utils.logging import create_progress_bar
from tacverse_data.utils.parallel import map_in_processes
from tacverse_data.utils.text import escape_control_characters

logger = logging.getLogger(__name__)

PAGE_FILENAME = "report.html"


def render_report_files(sections: Sequence[Section], summary: str) -> dict[str, bytes]:
    """Return the content of every report file, keyed by its relative path."""
    files = {
        f"tables/{table.name}.{suffix}": format_table(table).encode()
        for table in list_items(Table, sections)
        for suffix, format_table in TABLE_FORMATTERS.items()
    }
    plots, figures = list_items(Plot, sections), {}
    with create_progress_bar(logger, "Drawing", len(plots), "figure") as progress_bar:
        for plot, figure in zip(plots, map_in_processes(render_plot, plots), strict=True):
            figures[plot.name] = figure
            files |= {f"figures/{plot.name}.pdf": figure.pdf, f"figures/{plot.name}.png": figure.png}
            progress_bar.update()
    return files | {PAGE_FILENAME: render_page(sections, figures, summary).encode()}


def render_page(sections: Sequence[Section], figures: Mapping[str, RenderedFigure], summary: str) -> str:
    """Return the HTML page. `figures` is keyed by plot name, and `summary` is the line below the title."""
    environment = Environment(
        loader=PackageLoader("tacverse_baselines.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else escape_control_characters(value),
    )
    environment.tests |= {
        "table": lambda item: isinstance(item, Table),
        "numeric": lambda cell: isinstance(cell, NumericCell),
    }
    environment.filters |= {
        "base64": lambda content: Markup(b64encode(content).decode()),
        "format_count": format_count,
    }
    return environment.get_template("report.html.jinja").render(
        sections=sections,
        figures=figures,
        summary=summary,
        is_all_simulated=all(section.is_simulated for section in sections if section.items),
        simulated_notice=SIMULATED_NOTICE,
        exposure_heading=EXPOSURE_HEADING,
        max_rows=200,
        max_expanded_rows=40,
    )
