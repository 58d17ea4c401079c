"""The TacVerse dataset: build a store from the release or from custom frames, audit it, and load it.

A store is a directory of Parquet shards that `datasets.load_dataset` reads. It contains configs, each of
which is one task on one sensor and is named `<task>-<sensor>`.

Progress is logged to the `tacverse_data` logger. Set its level to `logging.WARNING` to silence it.
"""

from typing import TYPE_CHECKING

from tacverse_data.errors import InvalidArgumentError, TacverseError
from tacverse_data.utils.imports import create_lazy_getattr
from tacverse_data.utils.logging import configure_package_logger

if TYPE_CHECKING:
    from tacverse_data import audit
    from tacverse_data.api import BuildError, Outcome, add, load, prepare
    from tacverse_data.audit import AuditReport, Finding
    from tacverse_data.builder import TacVerse, TacVerseConfig
    from tacverse_data.hub.upload import push_store
    from tacverse_data.readers.custom import CustomLayout
    from tacverse_data.readers.release import ReleaseLayout
    from tacverse_data.schema import LabelSchema, Recording
    from tacverse_data.simulator.settings import Simulation
    from tacverse_data.store.manifest import ConfigManifest, Manifest, Shard
    from tacverse_data.store.reader import Store

__all__ = [
    "AuditReport",
    "BuildError",
    "ConfigManifest",
    "CustomLayout",
    "Finding",
    "InvalidArgumentError",
    "LabelSchema",
    "Manifest",
    "Outcome",
    "Recording",
    "ReleaseLayout",
    "Shard",
    "Simulation",
    "Store",
    "TacVerse",
    "TacVerseConfig",
    "TacverseError",
    "add",
    "audit",
    "load",
    "prepare",
    "push_store",
]

__getattr__ = create_lazy_getattr(
    __name__,
    {
        "AuditReport": "audit",
        "BuildError": "api",
        "ConfigManifest": "store.manifest",
        "CustomLayout": "readers.custom",
        "Finding": "audit",
        "LabelSchema": "schema",
        "Manifest": "store.manifest",
        "Outcome": "api",
        "Recording": "schema",
        "ReleaseLayout": "readers.release",
        "Shard": "store.manifest",
        "Simulation": "simulator.settings",
        "Store": "store.reader",
        "TacVerse": "builder",
        "TacVerseConfig": "builder",
        "add": "api",
        "audit": "audit",
        "load": "api",
        "prepare": "api",
        "push_store": "hub.upload",
    },
)
configure_package_logger(__name__)
