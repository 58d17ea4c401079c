"""Crash-safe store updates. At every step, the manifest and the card reference only complete shards."""

import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tacverse_data.errors import require
from tacverse_data.schema import Origin
from tacverse_data.store.card import CARD_FILENAME, CARD_MARKER, render_card
from tacverse_data.store.manifest import SHARD_PATH_PATTERN, ConfigManifest, Manifest, Shard
from tacverse_data.store.reader import MANIFEST_FILENAME, Store
from tacverse_data.utils.filesystem import (
    TEMPORARY_PREFIX,
    is_empty_directory,
    lock_directory,
    replace_durably,
    write_text_atomically,
)
from tacverse_data.utils.hashing import hash_file


def open_writable_store(root: Path) -> Store:
    """Return the store at `root`, or an empty store. Raises if writing would overwrite the user's files."""
    if is_empty_directory(root):
        return Store(root, Manifest(simulated=False, configs={}))
    require(
        (root / MANIFEST_FILENAME).is_file(),
        f"{root} is not a store and contains other files. Set --store to a new or empty directory.",
    )
    store, card_path = Store.open(root), root / CARD_FILENAME
    require(
        not card_path.exists() or CARD_MARKER.encode() in card_path.read_bytes(),
        f"{card_path} was not written by tacverse, and the dataset card would overwrite it. Rename the file.",
    )
    return store


def check_simulation_matches(store: Store, *, simulated: bool) -> None:
    """Raise if writing would mix simulated and real frames in `store`."""
    existing_kind, new_kind = ("real", "simulated") if simulated else ("simulated", "real")
    require(
        not store.configs or store.manifest.simulated == simulated,
        f"{store.root} contains {existing_kind} data, but the new frames are {new_kind}. "
        "A store cannot contain both: set --store to another directory.",
    )


def check_config_writable(store: Store, config_name: str, origin: Origin) -> None:
    """Raise if a config with this name and origin conflicts with the content of `store`."""
    check_simulation_matches(store, simulated=origin == "simulated")
    for name, existing in store.configs.items():
        require(
            name != config_name or existing.origin == origin,
            f"{name} in {store.root} has origin={existing.origin!r} and cannot be replaced by data with "
            f"origin={origin!r}. Use another --sensor name for your frames, or another --store.",
        )
        require(  # macOS and Windows file systems are case-insensitive
            name == config_name or name.lower() != config_name.lower(),
            f"{config_name} differs only in case from {name} in {store.root}. Use the existing spelling.",
        )


@contextmanager
def create_staging_directory(root: Path) -> Iterator[Path]:
    """Lock the store, and yield an empty temporary directory on the same file system."""
    directory = root / f"{TEMPORARY_PREFIX}staging"
    with lock_directory(root):
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)


def describe_shards(config_name: str, split: str, staged_paths: Iterable[Path]) -> dict[Shard, Path]:
    """Return the manifest entry of each of a split's staged Parquet files, in file name order."""
    from pyarrow.parquet import read_metadata

    return {
        Shard(
            # The cache key of `load_dataset` depends on file names only, so they include the digest.
            path=f"data/{config_name}/{split}-{index:05d}-{(digest := hash_file(path))[:16]}.parquet",
            sha256=digest,
            bytes=path.stat().st_size,
            rows=read_metadata(path).num_rows,
        ): path
        for index, path in enumerate(sorted(staged_paths))
    }


def commit_config(
    root: Path, name: str, config: ConfigManifest, staged_paths: Mapping[str, Mapping[Shard, Path]]
) -> None:
    """Add or replace a config from each split's staged files, inside `create_staging_directory`."""
    store = open_writable_store(root)
    check_config_writable(store, name, config.origin)
    if not store.configs:  # an empty manifest identifies the directory as a store if the next step crashes
        store.manifest.write(root / MANIFEST_FILENAME)
    for shard, staged_path in (item for paths in staged_paths.values() for item in paths.items()):
        (root / shard.path).parent.mkdir(parents=True, exist_ok=True)
        replace_durably(staged_path, root / shard.path)
    configs = dict(sorted((store.configs | {name: config}).items()))
    Manifest(simulated=config.origin == "simulated", configs=configs).write(root / MANIFEST_FILENAME)
    synchronize_with_manifest(root)


def synchronize_with_manifest(root: Path) -> None:
    """Regenerate the card, then delete stale shards. Must be called inside `create_staging_directory`."""
    manifest = Store.open(root).manifest
    card, card_path = render_card(manifest), root / CARD_FILENAME
    if not card_path.exists() or card_path.read_bytes() != card.encode():
        write_text_atomically(card_path, card)
    for path in set(root.glob("data/*/*.parquet")) - {root / shard.path for shard in manifest.shards}:
        if re.fullmatch(SHARD_PATH_PATTERN, path.relative_to(root).as_posix()):
            path.unlink()
