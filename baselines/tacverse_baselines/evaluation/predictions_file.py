"""Read and write test predictions as CSV: `sample_id`, and the class name or one column per target."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import singledispatch
from pathlib import Path

import numpy as np

from tacverse_baselines.metrics import LabelArray
from tacverse_baselines.runs.spreadsheet import escape_formula, format_csv
from tacverse_baselines.tasks import RegressionTask, Task
from tacverse_data.errors import TacverseError, require
from tacverse_data.readers.table import RowError, TableRow, read_table
from tacverse_data.utils.source_files import SourceFile, normalize_path
from tacverse_data.utils.text import format_truncated_list


def format_predictions(sample_ids: Sequence[str], predictions: LabelArray, task: Task) -> str:
    rows = zip(sample_ids, task.decode_labels(predictions), strict=True)
    return format_csv(
        [["sample_id", *task.label_columns], *([sample_id, *cells] for sample_id, cells in rows)]
    )


def read_predictions(path: Path, sample_ids: Sequence[str], task: Task) -> LabelArray:
    """Return exactly one prediction for each of `sample_ids`, in that order."""
    require(path.is_file(), f"{path} is not a file. Pass a CSV file of predictions.")
    number_columns = [escape_formula(name) for name in task.targets]
    text_columns = ["sample_id", *(name for name in task.label_columns if name not in task.targets)]
    parse_row, predictions = _create_row_parser(task), {}
    rows: dict[str, TableRow] = {}
    for row in read_table(SourceFile.from_path(path), text_columns, number_columns):
        try:
            sample_id = normalize_path(row.get_text("sample_id"))
            if (first_row := rows.setdefault(sample_id, row)) is not row:
                first_line = first_row.location.rpartition(", ")[2]
                raise RowError(f"{sample_id} is also on {first_line}", "Delete one of the rows.")
            predictions[sample_id] = parse_row(row)
        except RowError as error:
            raise TacverseError(f"{row.location}: {error}") from error
    expected_ids = set(sample_ids)
    if unknown_ids := [sample_id for sample_id in rows if sample_id not in expected_ids]:
        raise TacverseError(
            f"{rows[unknown_ids[0]].location}: the test split has no {format_truncated_list(unknown_ids)}. "
            f"Include only test rows, whose ids look like {sample_ids[0]}."
        )
    missing_ids = [sample_id for sample_id in sample_ids if sample_id not in rows]
    require(
        not missing_ids,
        f"{path} has no prediction for {format_truncated_list(missing_ids)}. Add a row for each test sample.",
    )
    return np.array([predictions[sample_id] for sample_id in sample_ids])


@singledispatch
def _create_row_parser(task: Task) -> Callable[[TableRow], object]:
    """Return a function that maps a row to a class id."""
    class_ids = {
        spelling: class_id
        for encode in (escape_formula, str)
        for class_id, spelling in enumerate(map(encode, task.classes))
    }
    # Spreadsheets and pandas save the class name 0.30 as 0.3.
    values = [_parse_number(name) for name in task.classes]
    counts = Counter(values)
    ids_by_value = {
        value: index for index, value in enumerate(values) if value is not None and counts[value] == 1
    }

    def parse_class(row: TableRow) -> int:
        cell = row.get_text(task.column)
        if cell in class_ids:
            return class_ids[cell]
        if (value := _parse_number(cell)) is not None and value in ids_by_value:
            return ids_by_value[value]
        hint = f"Write the class's name, not its id: {format_truncated_list(task.classes)}."
        raise RowError(f"{cell!r} is not a class", hint)

    return parse_class


@_create_row_parser.register
def _create_regression_row_parser(task: RegressionTask) -> Callable[[TableRow], object]:
    return lambda row: np.array([row.get_number(escape_formula(name)) for name in task.targets], np.float32)


def _parse_number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
