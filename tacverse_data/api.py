"""The functions that build and load a store: `prepare`, `add` and `load`."""

import glob
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tacverse_data.constants import (
    DEFAULT_STORE,
    FEWSHOT_SEEDS,
    FORCE_TARGETS,
    SSIM_THRESHOLD,
    TASK_DIRECTORIES,
)
from tacverse_data.errors import InvalidArgumentError, TacverseError, require
from tacverse_data.processing.fewshot import select_percent_subset
from tacverse_data.readers.custom import CustomLayout
from tacverse_data.readers.discovery import discover_release_files
from tacverse_data.readers.release import RecordingReader, create_release_readers
from tacverse_data.schema import Recording, describe_unknown_config, format_config_name, get_task_name
from tacverse_data.simulator.settings import Simulation
from tacverse_data.store import writer
from tacverse_data.store.reader import Store
from tacverse_data.utils.text import format_truncated_list
from tacverse_data.utils.validation import check_arguments, normalize_names

logger = logging.getLogger(__name__)


@dataclass
class Outcome:
    """The result of `prepare` or `add`.

    Attributes:
        built: The names of the configs that were written.
        unchanged: The names of the configs that were already up to date.
        notes: Messages about how the source was interpreted, and about files that are in no config.
        errors: A message for each source or config that failed.
    """

    built: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class BuildError(TacverseError):
    """At least one config failed to build. The store keeps the previous version of each failed config.

    Attributes:
        outcome: The result for all configs, including those that succeeded.
    """

    def __init__(self, outcome: Outcome) -> None:
        """Use the outcome's errors as the message."""
        super().__init__("\n".join(outcome.errors))
        self.outcome = outcome


@check_arguments
def prepare(
    *sources: str | Path,
    store: str | Path = DEFAULT_STORE,
    configs: str | Sequence[str] = (),
    dedup: bool = True,
    skip_bad: bool = False,
    simulated: Simulation | bool | None = None,
) -> Outcome:
    """Build the release's configs from local files, from the Hub, or from the simulator.

    A config whose source and settings are unchanged is not rebuilt.

    Args:
        *sources: The release's ZIPs, or directories with the ZIPs or their contents. By default, the
            release is downloaded from the Hub.
        store: The directory of the store to create or update.
        configs: The name or names of the configs to build, such as `force-ViTacTip`. By default, all.
        dedup: Whether to drop near-duplicate frames.
        skip_bad: Whether to skip invalid rows and images, and list them in the manifest.
        simulated: The simulator's settings, or True for the default settings, to build from simulated
            frames instead of `sources`.

    Returns:
        The configs that were built and those that were already up to date.

    Raises:
        InvalidArgumentError: An argument has an invalid type or value.
        BuildError: A source or config failed. The other configs were built.
        TacverseError: The store cannot be written, or the download failed.
    """
    root, configs = Path(store).absolute(), normalize_names(configs)
    existing_store = writer.open_writable_store(root)
    if simulated:
        from tacverse_data.simulator.release import simulate_release

        require(
            not sources,
            "--simulated cannot be combined with a source path. Remove one of them.",
            InvalidArgumentError,
        )
        writer.check_simulation_matches(existing_store, simulated=True)
        with TemporaryDirectory(prefix="tacverse-simulated-") as directory:
            simulate_release(Path(directory), Simulation() if simulated is True else simulated, configs)
            return prepare(directory, store=root, configs=configs, dedup=dedup, skip_bad=skip_bad)
    if not sources:
        from tacverse_data.hub.download import download_release

        writer.check_simulation_matches(existing_store, simulated=False)
        sources = tuple(download_release(configs, root))

    release = discover_release_files([Path(source) for source in sources])
    readers = create_release_readers(release)
    outcome = Outcome(notes=release.notes, errors=release.errors)
    if readers:
        outcome.errors += [
            describe_unknown_config(name, readers, "the source") for name in configs if name not in readers
        ]
    elif not outcome.errors:
        outcome.errors.append(
            f"{format_truncated_list(sources)} contains none of {', '.join(TASK_DIRECTORIES.values())} "
            "as a ZIP or a directory. Check the path, or use `tacverse add` for your own frames."
        )
    selected_readers = {name: reader for name, reader in readers.items() if not configs or name in configs}
    return _build_configs(selected_readers, root, dedup, skip_bad, outcome)


@check_arguments
def add(
    folder: str | Path,
    *,
    task: str,
    sensor: str,
    store: str | Path = DEFAULT_STORE,
    targets: str | Sequence[str] = (),
    table: str | Path | None = None,
    file_column: str = "file_name",
    label_column: str = "label",
    trial_column: str | None = None,
    dedup: bool = True,
    skip_bad: bool = False,
) -> Outcome:
    """Add or replace the config `<task>-<sensor>` from your own frames.

    Args:
        folder: A directory or ZIP of images, with a metadata table or with one subdirectory per label.
        task: The task name: up to 40 ASCII letters, digits and underscores.
        sensor: The sensor name: up to 60 such characters, optionally separated by `.` or `-`.
        store: The directory of the store to create or update.
        targets: The table column or columns that are regression targets. By default, the targets of the
            task's other sensors in the store, or `fx`, `fy` and `fz` for `force`. Without targets, the
            task is classification.
        table: The metadata table, resolved inside `folder` first and then as a path. By default
            `metadata.csv`.
        file_column: The column of image paths.
        label_column: The column of class names.
        trial_column: The column of trial ids. By default `trial`, if that column exists.
        dedup: Whether to drop near-duplicate frames.
        skip_bad: Whether to skip invalid rows and images, and list them in the manifest.

    Returns:
        Whether the config was built or was already up to date, and notes about unused files.

    Raises:
        InvalidArgumentError: An argument has an invalid type or value.
        BuildError: A row or image is invalid, there are too few trials, or the config conflicts with the
            store's content.
        TacverseError: The source or its table cannot be read, or the store cannot be written.
    """
    name, root = format_config_name(task, sensor), Path(store).absolute()
    default_targets = _get_default_targets(writer.open_writable_store(root), name)
    layout = CustomLayout(
        targets=(targets,) if isinstance(targets, str) else targets or default_targets,
        table=table,
        file_column=file_column,
        label_column=label_column,
        trial_column=trial_column,
    )
    recording = layout.read_recording(Path(folder), name)
    return _build_configs({name: lambda: recording}, root, dedup, skip_bad, Outcome(notes=recording.notes))


@check_arguments
def load(
    config: str,
    *,
    store: str | Path = DEFAULT_STORE,
    split: str | None = None,
    fewshot: float | None = None,
    seed: int = FEWSHOT_SEEDS[0],
    streaming: bool = False,
) -> Any:
    """Load a config with `datasets.load_dataset`, optionally with a few-shot subset of its training rows.

    Args:
        config: The config name, `<task>-<sensor>`.
        store: The store's directory or Hub id.
        split: The split to load. By default, all splits.
        fewshot: The percentage of training rows to keep, above 0 and at most 100. By default, all rows.
        seed: The seed that selects the few-shot rows. For one seed, smaller subsets are nested in larger.
        streaming: Whether to iterate over the Parquet files instead of copying them to the `datasets` cache.

    Returns:
        A `datasets.DatasetDict`, or a `datasets.Dataset` if `split` is set. With `streaming`, an
        `IterableDatasetDict` or an `IterableDataset`.

    Raises:
        InvalidArgumentError: An argument has an invalid type or value, or the config or split is unknown.
        TacverseError: The store or one of its shards is missing or corrupt.
    """
    from datasets import load_dataset

    # The files are resolved here because `load_dataset` may return a stale cached copy of a missing store.
    source = Store.open(store)
    data_files = {
        name: [glob.escape(str(source.get_shard_path(shard))) for shard in source.get_shards(config, name)]
        for name in ([split] if split else source.get_config(config).splits)
    }
    splits = load_dataset("parquet", data_files=data_files, streaming=streaming)
    if fewshot is not None:
        sample_ids = source.read_columns(config, "train", ["sample_id"])["sample_id"]
        indices = select_percent_subset(sample_ids, fewshot, seed)
        if "train" in splits and streaming:
            selected_ids = {sample_ids[index] for index in indices}
            splits["train"] = splits["train"].filter(selected_ids.__contains__, input_columns="sample_id")
        elif "train" in splits:
            splits["train"] = splits["train"].select(indices)
    return splits[split] if split else splits


def _get_default_targets(store: Store, config_name: str) -> Sequence[str]:
    task = get_task_name(config_name)
    targets_of_other_sensors = (
        config.task.targets
        for name, config in store.configs.items()
        if name != config_name and get_task_name(name) == task
    )
    return next(targets_of_other_sensors, FORCE_TARGETS if task == "force" else ())


def _build_configs(
    readers: Mapping[str, RecordingReader], root: Path, dedup: bool, skip_bad: bool, outcome: Outcome
) -> Outcome:
    """Build each config and record its status in `outcome`. A failure does not stop the other configs."""
    for position, (name, read_recording) in enumerate(readers.items(), 1):
        try:
            recording = read_recording()
            was_built = _build_config(recording, root, SSIM_THRESHOLD if dedup else None, skip_bad)
        except TacverseError as error:
            outcome.errors.append(f"{name} was not built. {error}")
            logger.info("[%d/%d] %s: failed", position, len(readers), name)
        else:
            (outcome.built if was_built else outcome.unchanged).append(name)
            logger.info("[%d/%d] %s: %s", position, len(readers), name, "built" if was_built else "unchanged")
            if unlisted_names := recording.unlisted_names:
                outcome.notes.append(
                    f"{name}: {len(unlisted_names):,} images are in no table row: "
                    f"{format_truncated_list(unlisted_names, 3)}."
                )
    if outcome.errors:
        raise BuildError(outcome)
    return outcome


def _build_config(recording: Recording, root: Path, ssim_threshold: float | None, skip_bad: bool) -> bool:
    """Run the builder unless the store's config is up to date. Returns whether it ran."""
    recording.validate(skip_bad)
    store = writer.open_writable_store(root)
    if (
        (existing := store.configs.get(recording.config_name))
        and existing.build_key == recording.compute_build_key(ssim_threshold)
        and (skip_bad or not existing.skipped)
        and all(map(store.has_shard, existing.shards))
    ):
        with writer.create_staging_directory(root):
            writer.synchronize_with_manifest(root)  # an earlier command may have crashed before this step
        return False

    from tacverse_data.builder import TacVerse  # importing `datasets` takes a second

    with TemporaryDirectory(prefix="tacverse-builder-") as cache_directory:
        TacVerse(
            config_name=recording.config_name,
            recording=recording,
            ssim_threshold=ssim_threshold,
            skip_bad=skip_bad,
            cache_dir=cache_directory,
        ).write_to_store(root)
    return True
