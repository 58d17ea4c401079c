"""Joins the rows of a metadata table with the image files that they reference."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from tacverse_data.readers.table import RowError, TableRow
from tacverse_data.schema import Frame, SampleError
from tacverse_data.utils.collections import group_by
from tacverse_data.utils.source_files import SourceFile, is_outside_root, normalize_path


@dataclass
class ImageIndex:
    """Resolves a table cell to an image: by exact path, then case-insensitive path, then base name."""

    images: Mapping[str, SourceFile]

    @cached_property
    def _names_by_relative_path(self) -> dict[str, list[str]]:
        return group_by(self.images, str.casefold)

    @cached_property
    def _names_by_absolute_path(self) -> dict[str, list[str]]:
        return group_by(self.images, lambda name: normalize_path(str(self.images[name])).casefold())

    @cached_property
    def _names_by_base_name(self) -> dict[str, list[str]]:
        return group_by(self.images, lambda name: name.rpartition("/")[2].casefold())

    def resolve_name(self, cell: str) -> str:
        if (path := normalize_path(cell)) in self.images:
            return path
        match (
            self._names_by_relative_path.get(key := path.casefold())
            or self._names_by_absolute_path.get(key)
            or self._names_by_base_name.get(key)
        ):
            case [name]:
                return name
            case [first, second, *_]:
                raise RowError(f"{cell} could be {first} or {second}", "Use the full relative path.")
        if is_outside_root(path):  # this `reason` text is hashed into build keys (see `SampleError`)
            raise RowError("the path leads out of the source", f"Make {cell} relative to the source root.")
        raise RowError(f"there is no image {cell}", "Restore the file or delete the row.")


def create_frames_from_rows(
    rows: Iterable[TableRow],
    images: Mapping[str, SourceFile],
    file_column: str,
    targets: Sequence[str],
    label_column: str = "",
    get_trial_id: Callable[[TableRow, str], str] = lambda row, name: name,
) -> tuple[list[Frame], list[SampleError]]:
    """Return a frame for each valid row, in table order, and an error for each invalid row."""
    index = ImageIndex(images)
    frames: dict[str, Frame] = {}
    first_locations: dict[str, str] = {}
    errors = []
    get_class_labels = cache(lambda label: {"label": label})  # the frames of a class share one dict
    for row in rows:
        name = ""
        try:
            name = index.resolve_name(row.cells[file_column] or row.get_text(file_column))
            if (first_location := first_locations.setdefault(name, row.location)) != row.location:
                frames.pop(name, None)  # the correct row is unknown, so both are dropped
                line = first_location.rpartition(", ")[2]
                raise RowError(f"{name} is listed on {line} too", "Delete one of the rows.")
            label = "" if targets else row.get_category(label_column)
            labels = {target: row.get_number(target) for target in targets} or get_class_labels(label)
            frames[name] = Frame(images[name], name, label, get_trial_id(row, name), labels, row.location)
        except RowError as error:
            name = name or normalize_path(row.cells[file_column]).rpartition("/")[2] + " (not found)"
            errors.append(SampleError(name, row.location, error.reason, error.fix))
    return list(frames.values()), errors
