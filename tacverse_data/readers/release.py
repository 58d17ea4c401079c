"""The reader for the official release's shape, grating and force tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tacverse_data.constants import FORCE_TARGETS
from tacverse_data.errors import TacverseError, require
from tacverse_data.readers.discovery import FilesByName, ReleaseFiles, discover_release_files
from tacverse_data.readers.gratings import read_grating_recordings
from tacverse_data.readers.metadata import create_frames_from_rows
from tacverse_data.readers.ordering import NUMBERED_NAME_PATTERN, sort_frames_by_filename
from tacverse_data.readers.table import read_table
from tacverse_data.schema import (
    Frame,
    LabelSchema,
    Recording,
    SampleError,
    describe_unknown_config,
    get_release_task_name,
    get_sensor_name,
)
from tacverse_data.utils.source_files import is_image_path
from tacverse_data.utils.text import format_truncated_list

type RecordingReader = Callable[[], Recording]


@dataclass(frozen=True)
class ReleaseLayout:
    """The layout of the official release: one ZIP or directory per task, with one directory per sensor."""

    def read_recording(self, source: Path, config_name: str) -> Recording:
        """List the frames of one config.

        Args:
            source: A ZIP of the release, or a directory with the ZIPs or their contents.
            config_name: The config to read.

        Returns:
            The frames and their labels. Invalid rows and file names are reported in its `errors`.

        Raises:
            TacverseError: The source is unreadable or does not contain the config.
        """
        release = discover_release_files([source])
        readers = create_release_readers(release)
        require(
            config_name in readers,
            "\n".join([*release.errors, describe_unknown_config(config_name, readers, str(source))]),
        )
        return readers[config_name]()


def create_release_readers(release: ReleaseFiles) -> dict[str, RecordingReader]:
    """Return one deferred reader per config, so that an error in one config does not affect the others."""
    shapes, gratings, forces = (sorted(release.files[task].items()) for task in ("shape", "grating", "force"))
    recordings = {recording.config_name: recording for recording in read_grating_recordings(dict(gratings))}
    readers: dict[str, RecordingReader] = {
        **{f"shape-{sensor}": partial(_read_shapes, sensor, files) for sensor, files in shapes},
        **{name: partial(recordings.__getitem__, name) for name in recordings},
        **{f"force-{sensor}": partial(_read_forces, sensor, files) for sensor, files in forces},
    }

    def read_config(name: str) -> Recording:
        if conflict := release.conflicts.get((get_release_task_name(name), get_sensor_name(name))):
            raise TacverseError(conflict)
        return readers[name]()

    return {name: partial(read_config, name) for name in readers}


# The `reason` texts below are hashed into the build keys of existing stores (see `SampleError`).
def _read_shapes(sensor: str, files: FilesByName) -> Recording:
    frames = [
        Frame(file, name, label := name.partition("/")[0], name, {"label": label})
        for name, file in files.items()
        if "/" in name
    ]
    errors = [
        SampleError(name, str(file), "it is in no class folder", "Move it into one.")
        for name, file in files.items()
        if "/" not in name
    ]
    return _create_recording(f"shape-{sensor}", files, frames, errors)


def _read_forces(sensor: str, files: FilesByName) -> Recording:
    images = {name: file for name, file in files.items() if is_image_path(name)}
    tables = [file for name, file in files.items() if name not in images]
    tables = [file for file in tables if _is_named_after_directory(str(file))] or tables
    require(
        len(tables) == 1,
        f"The sensor directory must contain exactly one table, {sensor}.csv, but it contains "
        f"{format_truncated_list(tables) or 'none'}. Extract the ZIP again.",
    )
    frames, errors = create_frames_from_rows(
        read_table(tables[0], ["image_name"], FORCE_TARGETS), images, "image_name", FORCE_TARGETS
    )
    return _create_recording(f"force-{sensor}", images, frames, errors, FORCE_TARGETS)


def _is_named_after_directory(path: str) -> bool:
    *_, directory, name = path.lower().replace("\\", "/").split("/")
    return name == f"{directory}.csv"


def _create_recording(
    config_name: str,
    images: FilesByName,
    frames: list[Frame],
    errors: list[SampleError],
    targets: tuple[str, ...] = (),
) -> Recording:
    """Sort `frames` by their sequence numbers. A frame whose name has no number becomes an error."""
    errors += [
        SampleError(
            frame.name,
            str(frame.file),
            "its name has no number to give its place in time",
            "Add a sequence number to the file name.",
        )
        for frame in frames
        if not NUMBERED_NAME_PATTERN.fullmatch(frame.name)
    ]
    frames, trials_known = sort_frames_by_filename(
        frame for frame in frames if NUMBERED_NAME_PATTERN.fullmatch(frame.name)
    )
    return Recording(
        config_name,
        "release",
        LabelSchema.from_frames(frames, targets),
        frames,
        trials_known,
        frozenset(images),
        errors,
    )
