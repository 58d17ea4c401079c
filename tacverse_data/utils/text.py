"""Formatting, escaping and sorting of user-provided text."""

import re
from collections.abc import Iterable, Sequence


def format_truncated_list(items: Iterable[object], limit: int = 5) -> str:
    """Join the first `limit` items with commas, and append the count of the remaining items."""
    names = [str(item) for item in items]
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def escape_markdown(text: object) -> str:
    """Escape `text` so that it cannot start markup, HTML, a link, math or a table cell."""
    single_line = " ".join(str(text).splitlines())
    return re.sub(r"([\\`*\[\]<>|&#~$!:@{}]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.)", r"\\\1", single_line)


def escape_control_characters(text: object) -> str:
    """Replace non-printable characters with escape sequences, so that `text` cannot control a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def format_markdown_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    lines = [map(escape_markdown, row) for row in (header, ["---"] * len(header), *rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_text_table(
    header: Sequence[object], rows: Sequence[Sequence[object]], text_columns: int = 1
) -> str:
    """Format a table for a terminal. The first `text_columns` are left-aligned, the others right-aligned."""
    lines = [[escape_control_characters(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )


def natural_sort_key(text: str) -> tuple[list[str | int], str]:
    """Return a key that compares digit sequences as integers, so that `img_9` sorts before `img_10`."""
    parts = re.split(r"([0-9]+)", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text
