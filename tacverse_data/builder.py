"""The `datasets` builder. It reads, deduplicates, splits and writes every config, whatever its origin."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import datasets
import pyarrow as pa

from tacverse_data.constants import CORE_SENSORS, FEWSHOT_SEEDS, GRATING_EXTRA_TASK, SENSORS, SSIM_THRESHOLD
from tacverse_data.errors import InvalidArgumentError, TacverseError, UnreadableFileError, require
from tacverse_data.processing.deduplication import DeduplicationResult, deduplicate_frames
from tacverse_data.processing.fewshot import compute_inclusion_percents
from tacverse_data.processing.splits import split_frames
from tacverse_data.readers.custom import CustomLayout
from tacverse_data.readers.release import ReleaseLayout
from tacverse_data.schema import (
    FEWSHOT_COLUMN_PREFIX,
    TEXT_COLUMNS,
    Frame,
    Origin,
    Recording,
    SampleError,
    check_sample_errors,
    format_config_name,
    get_sensor_name,
    get_task_name,
)
from tacverse_data.store import writer
from tacverse_data.store.manifest import ConfigManifest, ImageCounts, SkippedFile, SplitManifest
from tacverse_data.utils.images import convert_to_8_bit_png
from tacverse_data.utils.logging import create_progress_bar
from tacverse_data.utils.validation import check_fields, check_type

logger = logging.getLogger(__name__)

MAX_SHARD_BYTES = 500 * 2**20
_MAX_ROW_GROUP_ROWS = 100  # the size that the Hub's dataset viewer recommends for images
_MAX_ROW_GROUP_BYTES = 32 * 2**20


@dataclass(kw_only=True)
class TacVerseConfig(datasets.BuilderConfig):  # type: ignore[misc]
    """The settings of one config. Its `name` is always `<task>-<sensor>`.

    Attributes:
        task: The task name: `shape`, `grating`, `grating_extra` or `force`, or any name for custom data.
        sensor: The sensor name.
        ssim_threshold: A frame is dropped if its SSIM to the last kept frame of its stream is at least
            this value. None disables deduplication.
        fewshot_seeds: Each seed adds a `fewshot_seed<seed>` column, which contains the smallest percentage
            whose few-shot subset includes the row.
        skip_bad: Whether to skip invalid rows and images instead of raising an error.
        layout: The layout of the files in `data_dir`.

    Raises:
        InvalidArgumentError: A field has an invalid type or value.
    """

    task: str = ""
    sensor: str = ""
    ssim_threshold: float | None = SSIM_THRESHOLD
    fewshot_seeds: Sequence[int] = FEWSHOT_SEEDS
    skip_bad: bool = False
    layout: ReleaseLayout | CustomLayout = field(default_factory=ReleaseLayout)

    def __post_init__(self) -> None:
        """Validate the fields and set `name`."""
        check_fields(self)
        require(
            self.ssim_threshold is None or 0 < self.ssim_threshold <= 1,
            f"ssim_threshold={self.ssim_threshold} is out of range: it must be above 0 and at most 1.",
            InvalidArgumentError,
        )
        self.name = format_config_name(self.task, self.sensor)
        super().__post_init__()


class _ProcessedFrames(NamedTuple):
    splits: dict[str, list[Frame]]
    origin: Origin
    duplicate_count: int
    errors: list[SampleError]
    sixteen_bit_image_names: set[str]


class TacVerse(datasets.ArrowBasedBuilder):  # type: ignore[misc]
    """Builds one config from source files. Images are stored without re-encoding.

    Construction lists the source files and reads the labels. `download_and_prepare` decodes, deduplicates
    and splits the frames. The cache key includes the source files' versions, so a modified source is rebuilt.

    Example:
        >>> builder = TacVerse(config_name="force-ViTacTip", data_dir="downloads", ssim_threshold=0.98)
        >>> builder.download_and_prepare()
        >>> train = builder.as_dataset("train")
    """

    BUILDER_CONFIG_CLASS = TacVerseConfig
    BUILDER_CONFIGS = [
        TacVerseConfig(task=task, sensor=sensor)
        for task in ("shape", "grating", GRATING_EXTRA_TASK, "force")
        for sensor in (CORE_SENSORS if task == "grating" else SENSORS)
    ]
    DEFAULT_WRITER_BATCH_SIZE = _MAX_ROW_GROUP_ROWS

    config: TacVerseConfig

    def __init__(
        self, *, config_name: str | None = None, recording: Recording | None = None, **kwargs: Any
    ) -> None:
        """List the source files and read the labels.

        Args:
            config_name: `<task>-<sensor>`. Alternatively, pass `task` and `sensor`.
            recording: The result of `layout.read_recording`, if the caller has already listed the source.
            **kwargs: The fields of `TacVerseConfig`, and arguments of `datasets.DatasetBuilder` such as
                `cache_dir`. `data_dir`, the source directory or ZIP, is required unless `recording` is set.

        Raises:
            InvalidArgumentError: An argument has an invalid type or value, or `data_dir` is missing.
            TacverseError: The source is invalid or does not contain the config.
        """
        # The base class would reject custom names, ignore `ssim_threshold=None` and skip validation if it
        # were given `config_name`, so the name is expanded to fields here.
        check_type("config_name", config_name, str | None)
        if config_name is not None:
            defaults = self.builder_configs.get(config_name) or TacVerseConfig(
                task=get_task_name(config_name), sensor=get_sensor_name(config_name)
            )
            kwargs = vars(defaults) | kwargs
        if recording:
            self.recording = recording
        super().__init__(**{"dataset_name": "tacverse", "task": ""} | kwargs)

    @cached_property
    def recording(self) -> Recording:
        """The source's frames and labels, before deduplication."""
        require(
            self.config.data_dir,
            "data_dir is required. Set it to the directory or ZIP that contains the source files, or call "
            "`tacverse_data.prepare` to download the release.",
            InvalidArgumentError,
        )
        recording = self.config.layout.read_recording(Path(self.config.data_dir), self.config.name)
        recording.validate(self.config.skip_bad)
        return recording

    def download_and_prepare(self, *args: Any, **kwargs: Any) -> None:
        """Build the config. Takes the arguments of `datasets.DatasetBuilder.download_and_prepare`.

        Raises:
            TacverseError: An image is invalid, or a stream has too few trials to fill every split.
        """
        # The progress bars of `datasets` are replaced by bars that follow the package's log level.
        were_bars_enabled = not datasets.are_progress_bars_disabled()
        datasets.disable_progress_bars()
        try:
            super().download_and_prepare(*args, **kwargs)
        except datasets.exceptions.DatasetGenerationError as error:
            raise error.__cause__ or error from None
        finally:
            if were_bars_enabled:
                datasets.enable_progress_bars()

    def write_to_store(self, root: Path) -> None:
        """Build the config as Parquet shards, and add it to a store or replace it there.

        Args:
            root: The store's directory. It is created if it does not exist.

        Raises:
            TacverseError: The build failed, `root` is not a store, or the config conflicts with its content.
        """
        name, recording, store = self.config.name, self.recording, writer.open_writable_store(root)
        # The first frame usually determines the origin, so a conflict is reported before a long build.
        first_frame_result = deduplicate_frames(recording.frames[:1], None, name)
        writer.check_config_writable(
            store, name, self._detect_origin(first_frame_result, store.manifest.simulated)
        )
        processed = self._processed_frames  # computed before locking, so concurrent builds overlap
        with writer.create_staging_directory(root) as staging_directory:
            output_directory = staging_directory / "shards"  # `datasets` deletes or reuses an existing one
            self.download_and_prepare(
                str(output_directory), file_format="parquet", max_shard_size=MAX_SHARD_BYTES
            )
            staged_paths = {
                split: writer.describe_shards(name, split, output_directory.glob(f"*-{split}*.parquet"))
                for split in processed.splits
            }
            manifest = ConfigManifest(
                origin=processed.origin,
                task=recording.label_schema,
                trials_known=recording.trials_known,
                ssim_threshold=self.config.ssim_threshold,
                build_key=self.hash,
                counts=ImageCounts(
                    found=len(recording.image_names),
                    duplicates=processed.duplicate_count,
                    unlisted=len(recording.unlisted_names),
                    bad=len(recording.image_names & {error.name for error in processed.errors}),
                ),
                skipped=[SkippedFile(file=error.name, problem=error.reason) for error in processed.errors],
                splits={
                    split: SplitManifest(
                        trials=len({frame.trial for frame in frames}), shards=list(staged_paths[split])
                    )
                    for split, frames in processed.splits.items()
                },
            )
            writer.commit_config(root, name, manifest, staged_paths)

    def _info(self) -> datasets.DatasetInfo:
        # `hash` is part of the cache path, which the base class computes after this call.
        self.hash = self.recording.compute_build_key(self.config.ssim_threshold, self.config.fewshot_seeds)
        labels = self.recording.label_schema
        features = (
            {"image": datasets.Image()}
            | {column: datasets.Value("string") for column in TEXT_COLUMNS}
            | {column: datasets.ClassLabel(names=list(names)) for column, names in labels.classes.items()}
            | {column: datasets.Value("float32") for column in labels.targets}
            | {
                f"{FEWSHOT_COLUMN_PREFIX}{seed}": datasets.Value("float64")
                for seed in self.config.fewshot_seeds
            }
        )
        return datasets.DatasetInfo(features=datasets.Features(features))

    def _split_generators(self, dl_manager: datasets.DownloadManager) -> list[datasets.SplitGenerator]:
        return [
            datasets.SplitGenerator(split, gen_kwargs={"split": split})
            for split in self._processed_frames.splits
        ]

    @cached_property
    def _processed_frames(self) -> _ProcessedFrames:
        """Decode, deduplicate and split the recording's frames."""
        frames, threshold = self.recording.frames, self.config.ssim_threshold
        description = f"Deduplicating {self.config.name}"
        result = deduplicate_frames(frames, threshold, description)
        errors = self.recording.errors + [
            frames[index].create_error(reason) for index, reason in sorted(result.errors_by_index.items())
        ]
        check_sample_errors(errors, self.config.skip_bad)
        if (
            result.errors_by_index.keys() & result.image_infos.keys()
        ):  # frames of the wrong size affected the result
            frames = [frame for index, frame in enumerate(frames) if index not in result.errors_by_index]
            result = deduplicate_frames(frames, threshold, description)
        require(result.kept_indices, "The source has no valid image. Check the path and the files.")
        return _ProcessedFrames(
            origin=self._detect_origin(result),
            splits=split_frames(
                self.config.name, frames, [frames[index] for index in sorted(result.kept_indices)]
            ),
            duplicate_count=len(result.image_infos) - len(result.kept_indices),
            errors=errors,
            sixteen_bit_image_names={
                frames[index].name for index, info in result.image_infos.items() if info.is_16_bit
            },
        )

    def _detect_origin(self, result: DeduplicationResult, simulated_if_empty: bool = False) -> Origin:
        """Detect simulated frames from their JPEG comment, so that they are never recorded as real."""
        simulated_flags = {info.is_simulated for info in result.image_infos.values()} or {simulated_if_empty}
        require(
            len(simulated_flags) == 1, "The source mixes simulated and real frames. Use separate sources."
        )
        return "simulated" if True in simulated_flags else self.recording.origin

    def _generate_tables(self, split: str) -> Iterator[tuple[datasets.builder.Key, pa.Table]]:
        frames = self._processed_frames.splits[split]
        sample_ids = [f"{self.config.name}/{frame.name}" for frame in frames]
        # Validation and test rows get 0, so that a filter on a few-shot column keeps all of them.
        split_columns = {"sample_id": pa.array(sample_ids)} | {
            f"{FEWSHOT_COLUMN_PREFIX}{seed}": pa.array(
                [0.0] * len(frames)
                if split in ("validation", "test")
                else compute_inclusion_percents(sample_ids, seed)
            )
            for seed in self.config.fewshot_seeds
        }
        schema = self.info.features.arrow_schema
        with create_progress_bar(logger, f"Writing {self.config.name} {split}", len(frames)) as progress_bar:
            for rows in _iter_row_group_slices(frames):
                columns = {name: values[rows] for name, values in split_columns.items()}
                table = pa.table(columns | self._create_frame_columns(frames[rows]), schema=schema)
                yield datasets.builder.Key(0, rows.start), table
                progress_bar.update(len(table))

    def _create_frame_columns(self, frames: Sequence[Frame]) -> dict[str, Any]:
        labels = self.recording.label_schema
        return {
            # If `path` named an existing file, `datasets` would discard the bytes.
            "image": [{"bytes": self._read_image(frame), "path": None} for frame in frames],
            "sensor": [self.config.sensor] * len(frames),
            "trial_id": [frame.trial for frame in frames],
            "origin": [self._processed_frames.origin] * len(frames),
            **{
                column: self.info.features[column].str2int([frame.labels[column] for frame in frames])
                for column in labels.classes
            },
            **{column: [frame.labels[column] for frame in frames] for column in labels.targets},
        }

    def _read_image(self, frame: Frame) -> bytes:
        try:
            data = frame.file.read()
        except UnreadableFileError as error:
            raise TacverseError(f"{frame.file} changed during the build: {error}. Build again.") from error
        return (
            convert_to_8_bit_png(data)
            if frame.name in self._processed_frames.sixteen_bit_image_names
            else data
        )


def _iter_row_group_slices(frames: Sequence[Frame]) -> Iterator[slice]:
    start = byte_count = 0
    for stop, frame in enumerate(frames, 1):
        byte_count += frame.file.size
        if stop - start == _MAX_ROW_GROUP_ROWS or byte_count >= _MAX_ROW_GROUP_BYTES or stop == len(frames):
            yield slice(start, stop)
            start, byte_count = stop, 0
