"""Read access to a store in a local directory or on the Hub."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tacverse_data.constants import DEFAULT_STORE
from tacverse_data.errors import InvalidArgumentError, TacverseError, require
from tacverse_data.schema import describe_unknown_config
from tacverse_data.store.manifest import ConfigManifest, Manifest, Shard
from tacverse_data.utils.hashing import hash_file
from tacverse_data.utils.hub import is_hub_id, translate_hub_errors
from tacverse_data.utils.text import format_truncated_list
from tacverse_data.utils.validation import check_arguments

MANIFEST_FILENAME = "manifest.json"
_REBUILD_ADVICE = "Delete the file if it exists, and run `tacverse prepare` or `tacverse add` again."


@dataclass(frozen=True)
class Store:
    """A read-only view of a store. Create one with `Store.open`.

    Attributes:
        root: The local directory. For a Hub store, this is its snapshot in the Hub cache.
        manifest: The parsed `manifest.json`.
        repo: The Hub repository id, or None for a local store.
    """

    root: Path
    manifest: Manifest
    repo: str | None = None

    @classmethod
    @check_arguments
    def open(cls, name: str | Path = DEFAULT_STORE) -> Self:
        """Read a store's manifest. Shards on the Hub are downloaded on first access.

        Args:
            name: A local directory or a Hub dataset id. An existing path takes precedence.

        Returns:
            The store.

        Raises:
            TacverseError: The store does not exist, or its manifest is corrupt or has a newer format.
        """
        if is_hub_id(name):
            path = _download_file(str(name), MANIFEST_FILENAME, None)
            return cls(path.parent, Manifest.read(path), str(name))
        root = Path(name).absolute()
        require(
            (root / MANIFEST_FILENAME).is_file(),
            f"There is no store at {root}. Build one with `tacverse prepare` "
            "(or `tacverse prepare --simulated`) or `tacverse add`, or set --store to an existing store.",
        )
        return cls(root, Manifest.read(root / MANIFEST_FILENAME))

    @property
    def configs(self) -> dict[str, ConfigManifest]:
        """The metadata of each config, by config name."""
        return self.manifest.configs

    def check_not_empty(self) -> None:
        """Raise `TacverseError` if the store has no configs, as after an interrupted first build."""
        require(
            self.configs,
            f"{self.repo or self.root} has no configs. Run `tacverse prepare` or `tacverse add` again.",
        )

    def get_config(self, name: str) -> ConfigManifest:
        """Return the metadata of the config `name`.

        Raises:
            InvalidArgumentError: The store has no such config.
        """
        if name not in self.configs:
            location = f"the store {self.repo or self.root}"
            raise InvalidArgumentError(describe_unknown_config(name, self.configs, location))
        return self.configs[name]

    def get_shards(self, config: str, split: str) -> list[Shard]:
        """Return the shards of one split of `config`, in row order.

        Raises:
            InvalidArgumentError: The store has no such config or split.
        """
        splits = self.get_config(config).splits
        require(
            split in splits,
            f"{config} has no {split} split, only {format_truncated_list(splits)}. "
            "Use another split or config.",
            InvalidArgumentError,
        )
        return splits[split].shards

    def get_file_path(self, name: str) -> Path:
        """Return the local path of the file `name`. A Hub file is downloaded at the manifest's revision."""
        path = self.root / name
        return _download_file(self.repo, name, self.root.name) if self.repo and not path.exists() else path

    def has_shard(self, shard: Shard) -> bool:
        """Return whether `shard` exists locally and has the size that the manifest records."""
        path = self.root / shard.path
        return path.is_file() and path.stat().st_size == shard.bytes

    def get_shard_path(self, shard: Shard) -> Path:
        """Return the local path of `shard`.

        Raises:
            TacverseError: The file is missing, or its size differs from the manifest.
        """
        path = self.get_file_path(shard.path)
        require(self.has_shard(shard), f"{path} is missing or has changed. {_REBUILD_ADVICE}")
        return path

    def get_verified_shard_path(self, shard: Shard) -> Path:
        """Return the local path of `shard`, after reading the file to verify its SHA-256.

        Raises:
            TacverseError: The file is missing, or its size or digest differs from the manifest.
        """
        path = self.get_shard_path(shard)
        require(hash_file(path) == shard.sha256, f"{path} does not match its digest. {_REBUILD_ADVICE}")
        return path

    def read_columns(self, config: str, split: str, names: Sequence[str]) -> dict[str, list[Any]]:
        """Read columns of one split, without reading any other column.

        Args:
            config: The config name.
            split: The split name.
            names: The column names.

        Returns:
            The values of each column, in row order.

        Raises:
            TacverseError: The config, the split or a column does not exist, or a shard is corrupt.
        """
        tables = [
            table for shard in self.get_shards(config, split) for table in self._iter_row_groups(shard, names)
        ]
        return {name: [value for table in tables for value in table[name].to_pylist()] for name in names}

    def iter_image_batches(self, shard: Shard) -> Iterator[list[bytes]]:
        """Yield the encoded images of `shard`, one Parquet row group at a time.

        Raises:
            TacverseError: The shard is missing or corrupt.
        """
        for table in self._iter_row_groups(shard, ["image"]):
            yield table["image"].combine_chunks().field("bytes").to_pylist()

    def _iter_row_groups(self, shard: Shard, names: Sequence[str]) -> Iterator[Any]:
        from pyarrow import ArrowException, parquet

        path = self.get_shard_path(shard)
        try:
            with parquet.ParquetFile(path) as file:
                missing = format_truncated_list(name for name in names if name not in file.schema_arrow.names)
                require(not missing, f"{path} has no column {missing}. {_REBUILD_ADVICE}")
                for index in range(file.num_row_groups):
                    yield file.read_row_group(index, columns=list(names), use_threads=False)
        except (ArrowException, OSError) as error:
            raise TacverseError(f"{path} is corrupt ({error}). {_REBUILD_ADVICE}") from error


def _download_file(repo_id: str, name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    with translate_hub_errors(repo_id, "`tacverse prepare` or `tacverse add` creates a store."):
        return Path(hf_hub_download(repo_id, name, repo_type="dataset", revision=revision))
