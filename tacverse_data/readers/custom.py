"""The reader for custom recordings: images with a metadata table, or in one directory per label."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from tacverse_data.constants import FEWSHOT_SEEDS
from tacverse_data.errors import InvalidArgumentError, TacverseError, require
from tacverse_data.readers.metadata import create_frames_from_rows
from tacverse_data.readers.ordering import sort_frames_by_filename
from tacverse_data.readers.table import MissingColumnError, TableRow, read_table
from tacverse_data.schema import FEWSHOT_COLUMN_PREFIX, TEXT_COLUMNS, Frame, LabelSchema, Recording
from tacverse_data.utils.source_files import (
    IMAGE_SUFFIXES,
    SourceFile,
    is_image_path,
    list_source_files,
    normalize_path,
)
from tacverse_data.utils.text import format_truncated_list, natural_sort_key
from tacverse_data.utils.validation import check_fields

DEFAULT_TABLE_NAME = "metadata.csv"
_RESERVED_COLUMNS = {
    "image",
    "label",
    *TEXT_COLUMNS,
    *(f"{FEWSHOT_COLUMN_PREFIX}{seed}" for seed in FEWSHOT_SEEDS),
}


@dataclass(frozen=True, kw_only=True)
class CustomLayout:
    """The layout of a custom recording: images with a metadata table, or one directory per label.

    Attributes:
        targets: The table columns that are regression targets. If empty, the task is classification.
        table: The metadata table, resolved inside the source first and then as a path. By default
            `metadata.csv`, or the directory names if the source has no such file.
        file_column: The column of image paths.
        label_column: The column of class names.
        trial_column: The column of trial ids. By default `trial`, if that column exists.

    Raises:
        InvalidArgumentError: A field has the wrong type, or a target is repeated or has a reserved name.
    """

    targets: Sequence[str] = ()
    table: str | Path | None = None
    file_column: str = "file_name"
    label_column: str = "label"
    trial_column: str | None = None

    def __post_init__(self) -> None:
        """Validate the fields."""
        check_fields(self)
        for name in self.targets:
            require(
                name not in _RESERVED_COLUMNS,
                f"targets contains {name!r}, which is a reserved column name. Rename that column.",
                InvalidArgumentError,
            )
            require(
                self.targets.count(name) == 1,
                f"targets contains {name!r} twice. Pass each name to --targets once.",
                InvalidArgumentError,
            )

    def read_recording(self, source: Path, config_name: str) -> Recording:
        """List the frames of a directory or ZIP.

        Args:
            source: The directory or ZIP.
            config_name: The name of the resulting config.

        Returns:
            The frames and their labels. Invalid rows are reported in its `errors`.

        Raises:
            TacverseError: The source has no images, or its table or directory structure is invalid.
        """
        files = list_source_files(source)
        require(
            any(map(is_image_path, files)),
            f"{source} contains no images ({' '.join(IMAGE_SUFFIXES)}). Check the path.",
        )
        table_file, root = self._find_table(files, source)
        images = {
            name.removeprefix(root): file
            for name, file in files.items()
            if is_image_path(name) and name.startswith(root)
        }
        require(
            table_file or not self.targets,
            f"{source} has no {DEFAULT_TABLE_NAME} with the targets {format_truncated_list(self.targets)}. "
            "Add that file, or pass --table.",
        )
        recording = (
            self._read_metadata_table(config_name, images, table_file)
            if table_file
            else _read_label_directories(config_name, images, source)
        )
        used_files = {table_file, *images.values()}
        if unused := format_truncated_list(name for name, file in files.items() if file not in used_files):
            recording.notes.append(f"Other files in {source}, not read: {unused}.")
        return recording

    def _find_table(self, files: dict[str, SourceFile], source: Path) -> tuple[SourceFile | None, str]:
        """Return the table, if any, and the path prefix that image names are relative to."""
        table = normalize_path(Path(self.table or DEFAULT_TABLE_NAME).as_posix())
        matches = [name for name in files if f"/{name}".lower().endswith(f"/{table}".lower())]
        matches = [name for name in matches if len(name) == len(table)] or matches
        require(
            len(matches) < 2,
            f"{source} contains several tables: {format_truncated_list(matches)}. "
            "Add each directory separately.",
        )
        if matches:
            return files[matches[0]], matches[0][: -len(table)]
        if self.table:
            return SourceFile.from_path(self.table), ""
        root = posixpath.commonpath({posixpath.dirname(name) for name in files if is_image_path(name)})
        return None, f"{root}/" if root else ""

    def _read_metadata_table(
        self, config_name: str, images: dict[str, SourceFile], table_file: SourceFile
    ) -> Recording:
        trial_column = self.trial_column or "trial"
        text_columns = [
            self.file_column,
            *([] if self.targets else [self.label_column]),
            *([trial_column] if self.trial_column else []),
        ]
        try:
            rows = read_table(table_file, text_columns, self.targets, [trial_column])
        except MissingColumnError as error:
            raise TacverseError(
                f"{error} To use other column names, pass --file-column, --label-column, --trial-column "
                "or (for regression) --targets."
            ) from error
        first_row = next(rows)
        trials_known = trial_column in first_row.cells
        frames, errors = create_frames_from_rows(
            chain([first_row], rows),
            images,
            self.file_column,
            self.targets,
            self.label_column,
            lambda row, name: _get_trial_id(row, trial_column) if trials_known else name,
        )
        return Recording(
            config_name,
            "added",
            LabelSchema.from_frames(frames, self.targets),
            frames,
            trials_known,
            frozenset(images),
            errors,
        )


def _get_trial_id(row: TableRow, column: str) -> str:
    """Return the trial id. `7.0` becomes `7`: pandas writes integers as floats if a column has had NaN."""
    text = row.get_category(column)
    return text[:-2] if re.fullmatch(r"[0-9]+\.0", text) else text


def _read_label_directories(config_name: str, images: dict[str, SourceFile], source: Path) -> Recording:
    frames = []
    for name in sorted(images, key=natural_sort_key):
        label, separator, _ = name.partition("/")
        require(
            separator,
            f"{source} has no {DEFAULT_TABLE_NAME}, and {name} is not in one of several label directories. "
            "Add that table, pass another with --table, or move the images into <label>/ directories.",
        )
        frames.append(Frame(images[name], name, label, posixpath.dirname(name), {"label": label}))
    frames_without_trial = [frame for frame in frames if frame.trial == frame.stream]
    if 0 < len(frames_without_trial) < len(frames):
        raise TacverseError(
            f"{frames_without_trial[0].file} is not in a trial directory, but other images are. "
            "Move it into a trial directory."
        )
    frames, trials_known = sort_frames_by_filename(frames) if frames_without_trial else (frames, True)
    labels = LabelSchema.from_frames(frames)
    note = (
        f"{source} has no {DEFAULT_TABLE_NAME}, so its directory names are the classes: "
        f"{format_truncated_list(labels.classes['label'], 12)}."
    )
    return Recording(config_name, "added", labels, frames, trials_known, frozenset(images), notes=[note])
