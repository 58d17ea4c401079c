"""CSV parsing, with detection of the header row, the delimiter and the decimal separator."""

import csv
import io
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from tacverse_data.constants import MAX_TABLE_BYTES, MAX_TABLE_LINES
from tacverse_data.errors import TacverseError, UnreadableFileError, require
from tacverse_data.utils.source_files import SourceFile
from tacverse_data.utils.text import format_truncated_list

_DELIMITERS = ",;\t|"
_MAX_HEADER_SEARCH_ROWS = 50
_NUMBER_PATTERN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_THOUSANDS_PATTERN = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_FLOAT32_MAX = 3.4e38
_ENCODING_ADVICE = "Save it as “CSV UTF-8”."


class MissingColumnError(TacverseError):
    """The table's header lacks a required column."""


class RowError(TacverseError):
    """A row is invalid. The caller adds the row's location."""

    def __init__(self, reason: str, fix: str) -> None:
        super().__init__(f"{reason}. {fix}")
        self.reason, self.fix = reason, fix


@dataclass(frozen=True, slots=True)
class TableRow:
    """One data row. Its getters raise `RowError` for an invalid value."""

    location: str  # <file>, line <number>
    cells: dict[str, str]
    has_extra_cells: bool
    uses_decimal_comma: bool

    def get_text(self, column: str) -> str:
        if self.has_extra_cells:
            raise RowError(
                "the row has more cells than the header", "Quote cells that contain the delimiter."
            )
        if not self.cells[column]:
            raise RowError(f"{column} is empty", "Add the value or delete the row.")
        return self.cells[column]

    def get_category(self, column: str) -> str:
        """Return the text with normalized whitespace, so that a no-break space equals a space."""
        return sys.intern(" ".join(self.get_text(column).split()))

    def get_number(self, column: str) -> float:
        text = self.get_text(column).replace("−", "-").replace(",", "." if self.uses_decimal_comma else ",")
        if not _NUMBER_PATTERN.fullmatch(text) or abs(float(text)) > _FLOAT32_MAX:
            raise RowError(
                f"{column} is {self.cells[column]!r}, not a finite number",
                "Use the format -1234.5, or delete the row.",
            )
        return float(text)


def read_table(
    file: SourceFile,
    text_columns: Sequence[str],
    number_columns: Sequence[str] = (),
    optional_columns: Sequence[str] = (),
) -> Iterator[TableRow]:
    """Validate the encoding, header and number format, then return an iterator over the non-blank rows."""
    content = _read_text(file)
    required_columns = [*text_columns, *number_columns]
    delimiter, header_line, header = _detect_header(content, required_columns, file)
    indices = _find_column_indices(header, required_columns, optional_columns, f"{file}, line {header_line}")

    def iter_rows(uses_decimal_comma: bool) -> Iterator[TableRow]:
        return (
            TableRow(
                f"{file}, line {line_number}",
                {name: cells[index] if index < len(cells) else "" for name, index in indices.items()},
                any(cells[len(header) :]),
                uses_decimal_comma,
            )
            for line_number, cells in _parse_records(content, delimiter, file)
            if line_number > header_line
        )

    require(next(iter_rows(False), None), f"{file} has no rows below its header. Add one row per image.")
    numeric_cells = ((row.location, row.cells[name]) for row in iter_rows(False) for name in number_columns)
    return iter_rows(_detect_decimal_comma(numeric_cells, delimiter))


def _read_text(file: SourceFile) -> str:
    try:
        content = unicodedata.normalize("NFC", file.read(MAX_TABLE_BYTES).decode("utf-8-sig"))
    except UnreadableFileError as error:
        raise TacverseError(f"{file}: {error}. Check the path and size of the table.") from error
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise TacverseError(
            f"{file}, line {line_number}: the file is not UTF-8. {_ENCODING_ADVICE}"
        ) from error
    if (null_index := content.find("\0")) >= 0:
        raise TacverseError(
            f"{file}, line {content.count('\n', 0, null_index) + 1}: the file contains a null byte, "
            f"so it is not UTF-8. {_ENCODING_ADVICE}"
        )
    require(
        max(content.count("\n"), content.count("\r")) <= MAX_TABLE_LINES,
        f"{file} exceeds the limit of {MAX_TABLE_LINES:,} lines. Split it into several configs.",
    )
    return content


def _parse_records(content: str, delimiter: str, file: SourceFile) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of each non-blank record."""
    # `csv.reader` extends an unclosed quote to the end of the input. That is detected by appending a
    # sentinel line, which then becomes part of the last cell.
    lines = chain(io.StringIO(content, newline=""), ["\0"])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line_number = 1
    with suppress(csv.Error):  # an unclosed quote can also exceed the reader's field size limit
        for cells in reader:
            if cells == ["\0"]:
                return
            if cells and cells[-1].endswith("\0"):
                break
            if any(cells := [cell.strip() for cell in cells]):
                yield line_number, cells
            line_number = reader.line_num + 1
    raise TacverseError(f"{file}, line {line_number}: a quoted cell is not terminated. Close the quote.")


def _detect_header(content: str, columns: Sequence[str], file: SourceFile) -> tuple[str, int, list[str]]:
    """Return the delimiter, line number and cells of the record that matches the most `columns`."""
    expected = set(map(_normalize_column_name, columns))
    candidates = []
    for delimiter in _DELIMITERS:
        with suppress(TacverseError):  # raised again when the rows are read, if this delimiter is selected
            for line_number, cells in islice(
                _parse_records(content, delimiter, file), _MAX_HEADER_SEARCH_ROWS
            ):
                candidates.append((delimiter, line_number, cells))
    require(candidates, f"{file} has no header. Its first row must contain {format_truncated_list(columns)}.")
    return max(
        candidates,
        key=lambda record: (
            len(expected.intersection(map(_normalize_column_name, record[2]))),
            len(record[2]) > 1,
            -record[1],
        ),
    )


def _normalize_column_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def _find_column_indices(
    header: list[str], required_columns: Sequence[str], optional_columns: Sequence[str], location: str
) -> dict[str, int]:
    indices = {}
    for name in (*required_columns, *optional_columns):
        key = _normalize_column_name(name)
        matches = [index for index, cell in enumerate(header) if _normalize_column_name(cell) == key]
        # An exact match takes precedence, because `x` and `X` can be different columns.
        matches = [index for index in matches if header[index] == name] or matches
        require(len(matches) < 2, f"{location}: {len(matches)} columns are named {name!r}. Keep only one.")
        require(
            matches or name not in required_columns,
            f"{location}: there is no column {name!r}, only {format_truncated_list(map(repr, header), 12)}. "
            "Add or rename that column.",
            MissingColumnError,
        )
        if matches:
            indices[name] = matches[0]
    return indices


def _detect_decimal_comma(cells: Iterable[tuple[str, str]], delimiter: str) -> bool:
    """Return whether the (location, text) `cells` use decimal commas. Raises if that is ambiguous."""
    comma_cells, has_decimal_point = [], False
    for location, cell in cells:
        text = cell.replace("−", "-")
        if "," in text and _NUMBER_PATTERN.fullmatch(text.replace(",", ".")):
            comma_cells.append((location, text))
        elif "." in text and _NUMBER_PATTERN.fullmatch(text):
            has_decimal_point = True
    may_be_thousands = delimiter != ";" and all(_THOUSANDS_PATTERN.fullmatch(text) for _, text in comma_cells)
    if comma_cells and (has_decimal_point or may_be_thousands):
        location, text = comma_cells[0]
        raise TacverseError(
            f"{location}: the comma in {text!r} could separate decimals or thousands"
            f"{', because other numbers have a decimal point' if has_decimal_point else ''}. "
            "Use the format -1234.5 for all numbers."
        )
    return bool(comma_cells)
