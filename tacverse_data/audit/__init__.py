"""Checks of a store for corruption, leakage between splits, and inconsistent labels."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

from tacverse_data.audit.findings import AuditReport, Finding, FindingKind
from tacverse_data.audit.labels import check_labels
from tacverse_data.audit.leakage import find_identical_images, find_shared_trials
from tacverse_data.audit.near_duplicates import find_near_duplicates
from tacverse_data.audit.scan import ImageSpool, read_config_columns, scan_images
from tacverse_data.constants import DEFAULT_STORE
from tacverse_data.errors import TacverseError
from tacverse_data.store.card import CARD_FILENAME, matches_manifest
from tacverse_data.store.reader import Store
from tacverse_data.utils.filesystem import get_cache_directory
from tacverse_data.utils.validation import check_arguments

__all__ = ["AuditReport", "Finding", "FindingKind", "audit"]


@check_arguments
def audit(store: str | Path = DEFAULT_STORE) -> AuditReport:
    """Read and check every row of a store, without modifying it.

    Args:
        store: The store's directory or Hub id.

    Returns:
        The findings, with failures first. Corrupt shards and leakage are findings, not exceptions.

    Raises:
        InvalidArgumentError: `store` is not a string or a path.
        TacverseError: The store does not exist, has no configs, or has an unreadable manifest.
    """
    source = Store.open(store)
    source.check_not_empty()
    findings = list(_check_card(source))
    scanned_configs, pixel_digests = [], []
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    for name in source.configs:
        if shard_findings := list(_check_shards(source, name)):
            findings += shard_findings
            continue
        # The spool is in the cache directory because the system's temporary directory may be a RAM disk.
        with TemporaryFile(dir=get_cache_directory()) as file:
            try:
                columns = read_config_columns(source, name)
                scan = scan_images(source, columns, ImageSpool(file))
            except TacverseError as error:
                findings.append(Finding("damage", name, str(error), fails=True))
                continue
            findings += [
                *(scan.decode_failures or find_near_duplicates(columns, scan)),
                *find_shared_trials(columns),
            ]
        scanned_configs.append(columns)
        pixel_digests.append(scan.digests)
    findings += [*find_identical_images(scanned_configs, pixel_digests), *check_labels(scanned_configs)]
    return AuditReport(
        simulated=source.manifest.simulated,
        rows_checked={columns.name: len(columns.sample_ids) for columns in scanned_configs},
        findings=sorted(findings, key=lambda finding: not finding.fails),
    )


def _check_card(store: Store) -> Iterator[Finding]:
    path = store.get_file_path(CARD_FILENAME)
    if not (path.is_file() and matches_manifest(path.read_text("utf-8", "replace"), store.manifest)):
        message = (
            f"{path} does not list the manifest's shards, so `load_dataset` would return different rows. "
            "Run the last `tacverse prepare`, `add` or `push` again."
        )
        yield Finding("damage", "", message, fails=True)


def _check_shards(store: Store, config_name: str) -> Iterator[Finding]:
    for shard in store.get_config(config_name).shards:
        try:
            store.get_verified_shard_path(shard)
        except TacverseError as error:
            yield Finding("damage", config_name, str(error), fails=True)
