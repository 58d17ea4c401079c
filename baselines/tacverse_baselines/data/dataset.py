"""Random access to the decoded frames of one or more splits."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from tacverse_baselines.data.cache import load_cached_frames
from tacverse_baselines.data.subsets import SplitSubset
from tacverse_baselines.metrics import IndexArray
from tacverse_data.schema import get_sensor_name
from tacverse_data.store.manifest import Shard
from tacverse_data.store.reader import Store
from tacverse_data.utils.images import PixelArray


class FrameDataset:
    """The concatenated frames of `subsets`, as uint8 arrays of shape (image_size, image_size, 3).

    Attributes:
        sensor_ids: For each frame, the index of its sensor among the store's sorted sensor names.
        fingerprints: For each frame, the CRC-32 of its sample id and that of its encoded image, in 64 bits.
    """

    def __init__(self, store: Store, subsets: Sequence[SplitSubset], image_size: int) -> None:
        self.image_size = image_size
        cached_shards = [
            load_cached_frames(store, shard, indices, image_size)
            for subset in subsets
            for shard, indices in _iter_shard_indices(store, subset)
        ]
        self._shard_frames, image_checksums = zip(*cached_shards, strict=True)
        self._shard_offsets = np.cumsum([0, *map(len, self._shard_frames)])
        sensors = sorted({get_sensor_name(config) for config in store.configs})
        self.sensor_ids = np.repeat(
            [sensors.index(get_sensor_name(subset.config)) for subset in subsets],
            [subset.count_rows(store) for subset in subsets],
        )
        sample_ids = [sample_id for subset in subsets for sample_id in subset.read_column(store, "sample_id")]
        id_checksums = np.array([zlib.crc32(sample_id.encode()) for sample_id in sample_ids], np.uint64)
        self.fingerprints = id_checksums << np.uint64(32) | np.concatenate(image_checksums)

    def __len__(self) -> int:
        return int(self._shard_offsets[-1])

    def copy_frames(self, indices: IndexArray, out: PixelArray) -> None:
        """Copy the frames at `indices` to `out`, of shape (len(indices), image_size, image_size, 3)."""
        shard_indices = np.searchsorted(self._shard_offsets, indices, side="right") - 1
        for frame, shard_index, index in zip(out, shard_indices, indices, strict=True):
            frame[:] = self._shard_frames[shard_index][index - self._shard_offsets[shard_index]]


def _iter_shard_indices(store: Store, subset: SplitSubset) -> Iterator[tuple[Shard, list[int]]]:
    """Yield each shard that has rows of `subset`, with the indices of those rows within the shard."""
    offset, indices = 0, np.array(subset.get_indices(store), np.int64)
    for shard in store.get_shards(subset.config, subset.split):
        if shard_indices := (
            indices[(indices >= offset) & (indices < offset + shard.rows)] - offset
        ).tolist():
            yield shard, shard_indices
        offset += shard.rows
