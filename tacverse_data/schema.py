"""Config names, column names, and the data types that readers pass to the builder."""

import difflib
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal, Self

from tacverse_data.constants import FEWSHOT_SEEDS, GRATING_EXTRA_TASK
from tacverse_data.errors import InvalidArgumentError, TacverseError, require
from tacverse_data.utils.hashing import hash_json
from tacverse_data.utils.source_files import SourceFile
from tacverse_data.utils.text import escape_control_characters, format_truncated_list, natural_sort_key

Origin = Literal["release", "added", "simulated"]

SPLITS = ("train", "validation", "test")
UNSPLIT = "unsplit"
TEXT_COLUMNS = ("sample_id", "sensor", "trial_id", "origin")
FEWSHOT_COLUMN_PREFIX = "fewshot_seed"

TASK_NAME_PATTERN = r"[A-Za-z0-9]\w{0,39}"
SENSOR_NAME_PATTERN = r"[A-Za-z0-9](?:[\w.-]{0,58}[A-Za-z0-9_])?"

# Increment when the same source would produce different rows, so that existing stores are rebuilt.
_BUILD_LOGIC_VERSION = 1
_MAX_REPORTED_ERRORS = 5


def format_config_name(task: str, sensor: str) -> str:
    """Return `<task>-<sensor>`.

    Raises:
        InvalidArgumentError: `task` or `sensor` is not a valid name.
    """
    require(
        re.fullmatch(TASK_NAME_PATTERN, task, re.ASCII),
        f"task={task!r} is not a valid task name. Use up to 40 ASCII letters, digits and underscores.",
        InvalidArgumentError,
    )
    require(
        re.fullmatch(SENSOR_NAME_PATTERN, sensor, re.ASCII),
        f"sensor={sensor!r} is not a valid sensor name. "
        "Use up to 60 ASCII letters and digits, optionally separated by '_', '.' or '-'.",
        InvalidArgumentError,
    )
    return f"{task}-{sensor}"


def get_task_name(config: str) -> str:
    """Return the task part of a config name."""
    return config.partition("-")[0]


def get_sensor_name(config: str) -> str:
    """Return the sensor part of a config name."""
    return config.partition("-")[2]


def get_release_task_name(config: str) -> str:
    """Return the task whose release archive contains the config: `grating` for `grating_extra`."""
    return "grating" if (task := get_task_name(config)) == GRATING_EXTRA_TASK else task


def describe_unknown_config(name: str, available_names: Collection[str], location: str) -> str:
    """Return the error message for a config that `location` does not have, with the closest valid name."""
    hint = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, available_names, 1))
    return (
        f"There is no config {name!r} in {location}.{hint} "
        f"Available configs: {format_truncated_list(available_names, 30) or 'none'}."
    )


def sort_class_names(labels: Iterable[object]) -> tuple[str, ...]:
    """Return the distinct labels in class id order: numeric if all are numbers, otherwise natural."""
    names = sorted({str(label) for label in labels}, key=natural_sort_key)
    is_numeric = all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name) for name in names)
    return tuple(sorted(names, key=float) if is_numeric else names)


@dataclass(frozen=True)
class LabelSchema:
    """The label columns of a config.

    Attributes:
        classes: For each class column, its class names in class id order. Empty for regression.
        targets: The names of the regression target columns. Empty for classification.
    """

    classes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    targets: tuple[str, ...] = ()

    @classmethod
    def from_frames(
        cls, frames: Sequence[Frame], targets: Sequence[str] = (), class_columns: Sequence[str] = ("label",)
    ) -> Self:
        """Return the schema with `targets` or, if there are none, with the classes that `frames` have."""
        return cls(
            {
                name: sort_class_names(frame.labels[name] for frame in frames)
                for name in class_columns
                if not targets
            },
            tuple(targets),
        )


@dataclass(frozen=True, slots=True)
class Frame:
    """One labeled image.

    Attributes:
        file: The image file.
        name: The image's path relative to the sensor's directory.
        stream: The name of the frame sequence that is deduplicated and split as a unit.
        trial: The id of the contact or trajectory. All frames of a trial go to the same split.
        labels: The value of each label column.
        table_location: The table and line that list the image, if any.
    """

    file: SourceFile
    name: str
    stream: str
    trial: str
    labels: Mapping[str, str | float]
    table_location: str = ""

    def create_error(self, reason: str) -> SampleError:
        """Return the error that reports this frame's image file as invalid, for `reason`."""
        location = f"{self.table_location}: {self.file}".removeprefix(": ")
        fix = "Replace the file, or delete its row." if self.table_location else "Replace or remove the file."
        return SampleError(self.name, location, reason, fix)


@dataclass(frozen=True)
class SampleError:
    """An invalid table row or image file.

    The `name` and `reason` of an error that a reader reports are hashed into the build key, so rewording
    such a `reason` makes every config with that error rebuild.
    """

    name: str
    location: str
    reason: str
    fix: str


def check_sample_errors(errors: Sequence[SampleError], skip_bad: bool) -> None:
    """Raise a `TacverseError` that lists the first few `errors`, unless `skip_bad` is set."""
    if errors and not skip_bad:
        lines = [f"{error.location}: {error.reason}. {error.fix}" for error in errors[:_MAX_REPORTED_ERRORS]]
        if len(errors) > len(lines):
            lines.append(f"… and {len(errors) - len(lines):,} more.")
        advice = "Alternatively, pass --skip-bad to skip these files and list them in the manifest."
        raise TacverseError("\n  ".join([*lines, advice]))


@dataclass(frozen=True)
class Recording:
    """The frames of one config as a reader lists them, before decoding, deduplication and splitting.

    Attributes:
        config_name: `<task>-<sensor>`.
        origin: `release` or `added`. The builder detects simulated frames when it decodes them.
        label_schema: The label columns.
        frames: The valid frames, in recording order.
        trials_known: Whether the source identifies trials. Otherwise each frame is its own trial.
        image_names: The names of all images in the source, including invalid and unlisted images.
        errors: The invalid rows and files.
        notes: Messages for the user about how the source was interpreted.
    """

    config_name: str
    origin: Origin
    label_schema: LabelSchema
    frames: list[Frame]
    trials_known: bool
    image_names: frozenset[str]
    errors: list[SampleError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def unlisted_names(self) -> list[str]:
        """The names of the images that no table row lists."""
        listed_names = {frame.name for frame in self.frames} | {error.name for error in self.errors}
        return sorted(self.image_names - listed_names, key=natural_sort_key)

    def validate(self, skip_bad: bool) -> None:
        """Check the file names and, unless `skip_bad` is set, that the reader reported no errors.

        Raises:
            TacverseError: A file name is not UTF-8, or `errors` is not empty and `skip_bad` is false.
        """
        names = sorted(filter(re.compile("[\ud800-\udfff]").search, self.image_names), key=natural_sort_key)
        require(
            not names,
            f"File names are not UTF-8: {format_truncated_list(map(escape_control_characters, names), 3)}. "
            "Rename them, or extract the ZIP with the program that created it and pass the directory.",
        )
        check_sample_errors(self.errors, skip_bad)

    def compute_build_key(
        self, ssim_threshold: float | None, fewshot_seeds: Sequence[int] = FEWSHOT_SEEDS
    ) -> str:
        """Return a digest of the file versions, labels and settings that determine the config's rows."""
        excluded = self.unlisted_names, [(error.name, error.reason) for error in self.errors]
        settings = (
            _BUILD_LOGIC_VERSION,
            self.origin,
            ssim_threshold,
            asdict(self.label_schema),
            self.trials_known,
        )
        # Default seeds are omitted, so that the keys of existing stores remain valid.
        seeds = [] if tuple(fewshot_seeds) == FEWSHOT_SEEDS else [list(map(int, fewshot_seeds))]
        digest = hashlib.sha256(hash_json([settings, excluded, *seeds]).encode())
        for frame in self.frames:
            entry = [frame.name, frame.file.size, frame.file.version, frame.stream, frame.trial, frame.labels]
            digest.update(json.dumps(entry).encode())
        return digest.hexdigest()
