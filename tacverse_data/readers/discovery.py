"""Discovery of the release's task and sensor directories, in any nesting of ZIPs and directories."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from tacverse_data.constants import SENSORS, TASK_DIRECTORIES
from tacverse_data.errors import TacverseError
from tacverse_data.utils.source_files import SourceFile, is_image_path, list_source_files
from tacverse_data.utils.text import format_truncated_list

# By lowercase directory name, including one misspelling in the release.
_SENSOR_NAMES = {name.lower(): name for name in SENSORS} | {"gelsigntnomarker": "GelSightNoMarker"}
_FILE_DEPTH_BELOW_SENSOR = {"shape": 2, "grating": 2, "force": 1}

type PathParts = tuple[str, ...]
type FilesByName = dict[str, SourceFile]


@dataclass
class ReleaseFiles:
    """The result of `discover_release_files`.

    Attributes:
        files: By task, sensor, and path relative to the sensor's directory.
        conflicts: An error message for each (task, sensor) that has two different files with one path.
        notes: Messages about duplicate and unused files.
        errors: Messages about unreadable sources.
    """

    files: dict[str, dict[str, FilesByName]] = field(default_factory=lambda: defaultdict(dict))
    conflicts: dict[tuple[str, str], str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def add_file(self, task: str, sensor: str, name: str, file: SourceFile) -> bool:
        """Add `file`. Returns False if `name` exists, as when both a ZIP and its extracted copy are read."""
        existing = self.files[task].setdefault(sensor, {}).setdefault(name, file)
        if existing is not file and not existing.has_same_content(file):
            self.conflicts[task, sensor] = f"{existing} and {file} differ. Pass only one of their sources."
        return existing is file


def discover_release_files(sources: Sequence[Path]) -> ReleaseFiles:
    release = ReleaseFiles()
    for container, files in _iter_containers(sources, release.errors):
        task_files: dict[str, dict[PathParts, SourceFile]] = defaultdict(dict)
        for name, file in files.items():
            parts = (container.absolute().name, *name.split("/"))
            if (is_image_path(name) or name.lower().endswith(".csv")) and (match := _find_task(parts[:-1])):
                task_files[match[0]][parts] = file
        entries = [(task, *entry) for task in task_files for entry in _assign_sensors(task, task_files[task])]
        if duplicate_count := sum(not release.add_file(*entry) for entry in entries):
            release.notes.append(
                f"{container}: {duplicate_count:,} files also exist in another location and are read once."
            )
        used_files = {file for *_, file in entries}
        if unused_names := [name for name, file in files.items() if file not in used_files]:
            release.notes.append(
                f"{container}: {len(unused_names):,} files, "
                f"{sum(map(is_image_path, unused_names)):,} of them images, "
                f"belong to no task and are not read: {format_truncated_list(unused_names, 3)}."
            )
    return release


def _iter_containers(sources: Sequence[Path], errors: list[str]) -> Iterator[tuple[Path, FilesByName]]:
    """Yield each source, then each ZIP in it. An unreadable one is appended to `errors` and skipped."""
    for source in sources:
        try:
            files = list_source_files(source)
        except TacverseError as error:
            errors.append(str(error))
        else:
            archive_names = [
                name for name, file in files.items() if not file.member and name.lower().endswith(".zip")
            ]
            archives = [Path(files.pop(name).path) for name in archive_names]
            yield source, files
            yield from _iter_containers(archives, errors)


@lru_cache(maxsize=1024)
def _find_task(directories: PathParts) -> tuple[str, int] | None:
    """Return the task of the innermost task directory in `directories`, and that directory's index."""
    return next(
        (
            (task, index)
            for index in reversed(range(len(directories)))
            for task, task_directory in TASK_DIRECTORIES.items()
            if task_directory.lower() in directories[index].lower().replace(" ", "_")
        ),
        None,
    )


def _assign_sensors(task: str, files: dict[PathParts, SourceFile]) -> Iterator[tuple[str, str, SourceFile]]:
    """Yield each file's sensor, its path relative to the sensor's directory, and the file.

    A sensor directory has a known sensor's name or is a sibling of such a directory. If there is none, the
    directory at the depth that the release layout specifies is used.
    """
    min_depths = {
        directories: match[1] + 1
        for directories in {parts[:-1] for parts in files}
        if (match := _find_task(directories))
    }
    sensor_parents = {
        directories[:depth]
        for directories, min_depth in min_depths.items()
        for depth in range(min_depth, len(directories))
        if directories[depth].lower() in _SENSOR_NAMES
    }
    for parts, file in files.items():
        min_depth = min_depths[parts[:-1]]
        depth = next(
            (depth for depth in range(min_depth, len(parts) - 1) if parts[:depth] in sensor_parents),
            max(min_depth, len(parts) - 1 - _FILE_DEPTH_BELOW_SENSOR[task]),
        )
        if depth < len(parts) - 1 and (task == "force" or is_image_path(parts[-1])):
            yield _sanitize_sensor_name(parts[depth]), "/".join(parts[depth + 1 :]), file


def _sanitize_sensor_name(directory: str) -> str:
    # Users cannot rename the release's directories, so invalid characters are replaced instead of rejected.
    sanitized = re.sub(r"[^\w.-]+", "_", directory, flags=re.ASCII).strip("_.-")
    return _SENSOR_NAMES.get(directory.lower(), sanitized)
