"""Format a table as CSV, Markdown or LaTeX."""

import re
from collections.abc import Iterable

from tacverse_baselines.report.content import NumericCell, Table
from tacverse_baselines.runs.formatting import SIMULATED_NOTICE
from tacverse_baselines.runs.spreadsheet import format_csv
from tacverse_data.utils.text import escape_control_characters, escape_markdown, format_markdown_table

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # At the start of a row, LaTeX would parse these as arguments of the preceding \\.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "→": r"$\rightarrow$",
        "²": r"\textsuperscript{2}",
    }
)


def format_as_csv(table: Table) -> str:
    columns = list(dict.fromkeys(column for record in table.records for column in record))
    origin = "simulated" if table.is_simulated else "real"
    return format_csv(
        [[*columns, "data"], *([*map(record.get, columns), origin] for record in table.records)]
    )


def format_as_markdown(table: Table) -> str:
    header = [escape_control_characters(heading) for heading in table.rows[0]]
    rows = [[escape_control_characters(cell) for cell in row.values()] for row in table.rows]
    caption = escape_markdown(escape_control_characters(_format_caption(table)))
    return f"{caption}\n\n{format_markdown_table(header, rows)}\n"


def format_as_latex(table: Table) -> str:
    alignments = "".join("r" if heading in table.numeric_headings else "l" for heading in table.rows[0])
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_escape_latex(_format_caption(table))}}}",
        rf"\label{{tab:{table.name}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _format_latex_row(table.rows[0].keys()),
        r"\midrule",
        *(_format_latex_row(row.values()) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


TABLE_FORMATTERS = {"csv": format_as_csv, "md": format_as_markdown, "tex": format_as_latex}


def _format_caption(table: Table) -> str:
    return f"{table.title}. {table.caption} {SIMULATED_NOTICE if table.is_simulated else ''}".strip()


def _format_latex_row(cells: Iterable[str | NumericCell]) -> str:
    texts = (_escape_latex(cell) if isinstance(cell, str) else _format_latex_number(cell) for cell in cells)
    return " & ".join(texts) + r" \\"


def _format_latex_number(cell: NumericCell) -> str:
    value, _, uncertainty = _escape_latex(cell.text).replace("-", "$-$").partition(" ")
    value = rf"\textbf{{{value}}}" if cell.is_bold else value
    return rf"{value} {{\scriptsize {uncertainty}}}" if uncertainty else value


def _escape_latex(text: str) -> str:
    """Escape special characters, and separate repeated hyphens, quotes and commas, which form ligatures."""
    return re.sub(r"([-',])(?=\1)", r"\1{}", escape_control_characters(text).translate(_LATEX_ESCAPES))
