"""The schema of `manifest.json`. The field names are its JSON keys, so they must not be renamed."""

from typing import Annotated

from pydantic import StringConstraints

from tacverse_data.schema import SENSOR_NAME_PATTERN, TASK_NAME_PATTERN, LabelSchema, Origin
from tacverse_data.utils.hashing import hash_json
from tacverse_data.utils.serialization import FrozenModel, VersionedDocument

_CONFIG_NAME_PATTERN = rf"{TASK_NAME_PATTERN}-{SENSOR_NAME_PATTERN}"
SHARD_PATH_PATTERN = rf"data/{_CONFIG_NAME_PATTERN}/[a-z]+-[0-9]{{5}}-[0-9a-f]{{16}}\.parquet"


class Shard(FrozenModel):
    """One Parquet file: its path relative to the store, digest, size in bytes and row count."""

    path: Annotated[str, StringConstraints(pattern=f"^{SHARD_PATH_PATTERN}$")]
    sha256: Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]
    bytes: int
    rows: int


class SplitManifest(FrozenModel):
    """The trial count and the shards of one split."""

    trials: int
    shards: list[Shard]

    @property
    def rows(self) -> int:
        """The split's row count."""
        return sum(shard.rows for shard in self.shards)


class SkippedFile(FrozenModel):
    """An invalid row or image that `skip_bad` excluded."""

    file: str
    problem: str


class ImageCounts(FrozenModel):
    """Source image counts, where `found` = the config's rows + `duplicates` + `unlisted` + `bad`."""

    found: int
    duplicates: int
    unlisted: int
    bad: int


class ConfigManifest(FrozenModel):
    """The metadata of one config.

    Attributes:
        origin: Whether the frames are from the release, from `add` or from the simulator.
        task: The label columns.
        trials_known: Whether the source identified trials. Otherwise each frame is its own trial.
        ssim_threshold: The deduplication threshold, or None if deduplication was disabled.
        build_key: A digest of the source and the settings. The config is rebuilt when it changes.
        counts: The source image counts.
        skipped: The invalid rows and images that were excluded.
        splits: The shards of each split.
    """

    origin: Origin
    task: LabelSchema
    trials_known: bool
    ssim_threshold: float | None
    build_key: str
    counts: ImageCounts
    skipped: list[SkippedFile]
    splits: dict[str, SplitManifest]

    @property
    def rows(self) -> int:
        """The row count over all splits."""
        return sum(split.rows for split in self.splits.values())

    @property
    def shards(self) -> list[Shard]:
        """The shards of all splits, in split order."""
        return [shard for split in self.splits.values() for shard in split.shards]

    @property
    def digest(self) -> str:
        """A digest of the config's content."""
        return hash_json([[shard.path, shard.sha256] for shard in self.shards])


class Manifest(VersionedDocument):
    """The metadata of a store: whether its frames are simulated, and its configs by name."""

    description = "store manifest"
    simulated: bool
    configs: dict[Annotated[str, StringConstraints(pattern=f"^{_CONFIG_NAME_PATTERN}$")], ConfigManifest]

    @property
    def shards(self) -> list[Shard]:
        """The shards of all configs."""
        return [shard for config in self.configs.values() for shard in config.shards]
