"""Partitions the release's grating images into the benchmark subset and the extra images."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

from tacverse_data.constants import CORE_SENSORS, GRATING_EXTRA_TASK
from tacverse_data.schema import Frame, LabelSchema, Recording
from tacverse_data.utils.collections import group_by
from tacverse_data.utils.source_files import SourceFile
from tacverse_data.utils.text import natural_sort_key

_FILENAME_PATTERN = re.compile(
    r"(?P<size>[0-9]*\.?[0-9]+)(?:mm)?_(?P<trial>[0-9]+)(?:_(?P<frame>[0-9]+))?\.\w+"
)
_BENCHMARK_DIRECTORIES = {"blackdot", "blackline", "blackdot_nomarker", "blackline_nomarker"}
_BENCHMARK_TRIALS = range(1, 26)
_REQUIRED_FRAME_NUMBERS = {1, 2, 3, 4}
_UNKNOWN_LABEL = "unknown"


@dataclass(frozen=True, slots=True)
class _GratingImage:
    name: str
    file: SourceFile
    directory: str
    size: str
    trial_number: int | None
    frame_number: int | None

    @property
    def pattern(self) -> str:
        return next((name for name in ("dot", "line") if name in self.directory.lower()), _UNKNOWN_LABEL)

    @property
    def stream(self) -> str:
        return f"{self.directory}/{self.size}"

    @property
    def trial_id(self) -> str:
        return self.name if self.trial_number is None else f"{self.stream}_{self.trial_number}"


def read_grating_recordings(sensor_files: Mapping[str, Mapping[str, SourceFile]]) -> Iterator[Recording]:
    """Yield `grating-*` and `grating_extra-*`. The classes are the sizes common to all core sensors."""
    sensor_images = {
        sensor: [_parse_filename(name, file) for name, file in files.items()]
        for sensor, files in sensor_files.items()
    }
    candidates = {
        sensor: _select_complete_trials(sensor_images[sensor])
        for sensor in CORE_SENSORS
        if sensor in sensor_images
    }
    size_sets = [
        {image.size for image in images if image.pattern == pattern}
        for images in candidates.values()
        for pattern in ("dot", "line")
    ]
    common_sizes = set.intersection(*size_sets) if size_sets else set()
    for sensor, images in sensor_images.items():
        if benchmark_images := {image for image in candidates.get(sensor, ()) if image.size in common_sizes}:
            yield _create_recording(f"grating-{sensor}", benchmark_images)
        if extra_images := [image for image in images if image not in benchmark_images]:
            yield _create_recording(f"{GRATING_EXTRA_TASK}-{sensor}", extra_images)


def _parse_filename(name: str, file: SourceFile) -> _GratingImage:
    directory, _, base_name = name.rpartition("/")
    if not (match := _FILENAME_PATTERN.fullmatch(base_name)):
        return _GratingImage(name, file, directory, _UNKNOWN_LABEL, None, None)
    size = Decimal(match["size"])  # 0.5 and 0.50 are the same class
    label = f"{size:.2f}" if size == round(size, 2) else f"{size.normalize():f}"
    return _GratingImage(
        name, file, directory, label, int(match["trial"]), int(match["frame"]) if match["frame"] else None
    )


def _select_complete_trials(images: Iterable[_GratingImage]) -> list[_GratingImage]:
    candidates = (
        image
        for image in images
        if image.directory.lower() in _BENCHMARK_DIRECTORIES and image.trial_number in _BENCHMARK_TRIALS
    )
    return [
        image
        for trial in group_by(candidates, lambda image: image.trial_id).values()
        if None in (numbers := {image.frame_number for image in trial}) or numbers >= _REQUIRED_FRAME_NUMBERS
        for image in trial
    ]


def _create_recording(config_name: str, images: Iterable[_GratingImage]) -> Recording:
    images = sorted(
        images,
        key=lambda image: (
            natural_sort_key(image.stream),
            image.trial_number or 0,
            image.frame_number or 0,
            image.name,
        ),
    )
    frames = [
        Frame(
            image.file,
            image.name,
            image.stream,
            image.trial_id,
            {"label": image.size, "pattern": image.pattern, "joint": f"{image.pattern}_{image.size}"},
        )
        for image in images
    ]
    return Recording(
        config_name,
        "release",
        LabelSchema.from_frames(frames, class_columns=("label", "pattern", "joint")),
        frames,
        trials_known=all(image.trial_number is not None for image in images),
        image_names=frozenset(frame.name for frame in frames),
    )
