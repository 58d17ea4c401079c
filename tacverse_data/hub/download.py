"""Resumable download of the official release from the Hub."""

import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from huggingface_hub import HfApi, get_token, hf_hub_url, try_to_load_from_cache
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers, disable_progress_bars  # type: ignore[attr-defined]

from tacverse_data.constants import RELEASE_REPO_ID, RELEASE_REVISION, TASK_DIRECTORIES
from tacverse_data.errors import InvalidArgumentError, TacverseError, is_disk_full, require
from tacverse_data.schema import get_release_task_name
from tacverse_data.utils.filesystem import (
    TEMPORARY_PREFIX,
    get_cache_directory,
    lock_directory,
    replace_durably,
)
from tacverse_data.utils.hashing import hash_file
from tacverse_data.utils.hub import translate_hub_errors
from tacverse_data.utils.text import format_truncated_list

logger = logging.getLogger(__name__)

_SIMULATOR_ADVICE = "To try tacverse without the release, run `tacverse prepare --simulated`."
_DISK_SPACE_ADVICE = (
    "Free disk space, select fewer --configs, or set TACVERSE_CACHE or --store to another disk. "
    f"The download resumes where it stopped. {_SIMULATOR_ADVICE}"
)


class _RemoteArchive(NamedTuple):
    path: str
    size: int
    sha256: str | None  # the Hub provides it only for LFS files

    @property
    def partial_path(self) -> Path:
        return _get_download_directory() / (TEMPORARY_PREFIX + PurePosixPath(self.path).name)

    @property
    def remaining_bytes(self) -> int:
        return self.size - (self.partial_path.stat().st_size if self.partial_path.exists() else 0)


def download_release(configs: Sequence[str], store_root: Path) -> list[Path]:
    """Return the local paths of the ZIPs that contain `configs`, or of all ZIPs if `configs` is empty."""
    names = sorted({_get_archive_name(config) for config in configs})
    if names and all(_get_local_path(name).exists() for name in names):
        return list(map(_get_local_path, names))
    require(
        get_token(),
        "The release is gated, and you are not logged in. Accept its terms at "
        f"https://huggingface.co/datasets/{RELEASE_REPO_ID} and run `hf auth login`. {_SIMULATOR_ADVICE}",
    )
    directory = _get_download_directory()
    try:
        with translate_hub_errors(RELEASE_REPO_ID, _SIMULATOR_ADVICE), lock_directory(directory):
            archives = _list_remote_archives(names)
            missing = [archive for archive in archives if not _get_local_path(archive.path).exists()]
            _check_disk_space(
                (directory, sum(archive.remaining_bytes for archive in missing)),
                # A store with all configs is about as large as the ZIPs.
                (store_root, 0 if configs else sum(archive.size for archive in missing)),
            )
            for archive in missing:
                _download_archive(archive)
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise TacverseError(f"The disk of {directory} is full. {_DISK_SPACE_ADVICE}") from error
    return [_get_local_path(archive.path) for archive in archives]


def _get_archive_name(config: str) -> str:
    require(
        (task := get_release_task_name(config)) in TASK_DIRECTORIES,
        f"The release has no config {config!r}. Use <task>-<sensor>, for example force-ViTacTip.",
        InvalidArgumentError,
    )
    return f"{TASK_DIRECTORIES[task]}.zip"


def _get_download_directory() -> Path:
    return get_cache_directory() / "release" / RELEASE_REVISION


def _get_local_path(name: str) -> Path:
    """Return the ZIP's path in the Hub cache if `hf download` put it there, otherwise its download path."""
    cached = try_to_load_from_cache(RELEASE_REPO_ID, name, revision=RELEASE_REVISION, repo_type="dataset")
    return Path(cached) if isinstance(cached, str) else _get_download_directory() / PurePosixPath(name).name


def _list_remote_archives(names: Sequence[str]) -> list[_RemoteArchive]:
    # `list_repo_tree` would retry for over 20 seconds when the network is down.
    info = HfApi().dataset_info(RELEASE_REPO_ID, revision=RELEASE_REVISION, files_metadata=True, timeout=30)
    archives = {
        PurePosixPath(file.rfilename).name: _RemoteArchive(
            file.rfilename, file.size or 0, file.lfs.sha256 if file.lfs else None
        )
        for file in info.siblings or ()
        if file.rfilename.lower().endswith(".zip")
    }
    missing = format_truncated_list(name for name in names if name not in archives)
    require(
        not missing,
        f"{RELEASE_REPO_ID} has no {missing}, only {format_truncated_list(archives)}. Run without --configs.",
    )
    return [archives[name] for name in names or archives]


def _check_disk_space(*requirements: tuple[Path, int]) -> None:
    """Check pairs of a directory and a byte count. Counts on the same device are summed."""
    required_bytes: Counter[int] = Counter()
    for directory, byte_count in requirements:
        existing_path = next(path for path in (directory, *directory.parents) if path.exists())
        device, free_bytes = existing_path.stat().st_dev, shutil.disk_usage(existing_path).free
        required_bytes[device] += byte_count
        require(
            required_bytes[device] <= free_bytes,
            f"The command requires {required_bytes[device] / 1e9:,.1f} GB on the disk of {directory}, "
            f"which has {free_bytes / 1e9:,.1f} GB free. {_DISK_SPACE_ADVICE}",
        )


def _download_archive(archive: _RemoteArchive) -> None:
    """Append to the partial file with `http_get`, because `hf_hub_download` cannot resume across runs."""
    logger.info(
        "Downloading %s from %s: %.1f GB remaining",
        archive.path,
        RELEASE_REPO_ID,
        archive.remaining_bytes / 1e9,
    )
    with (
        nullcontext() if logger.isEnabledFor(logging.INFO) else disable_progress_bars(),
        archive.partial_path.open("ab") as file,
    ):
        http_get(
            hf_hub_url(RELEASE_REPO_ID, archive.path, repo_type="dataset", revision=RELEASE_REVISION),
            file,
            resume_size=file.tell(),
            headers=build_hf_headers(),
            expected_size=archive.size,
            displayed_filename=archive.path,
        )
    if archive.sha256 and hash_file(archive.partial_path) != archive.sha256:
        archive.partial_path.unlink()
        raise TacverseError(
            f"The download of {archive.path} is corrupt: its SHA-256 differs from the Hub's. "
            f"Run the command again to restart the download. {_SIMULATOR_ADVICE}"
        )
    replace_durably(archive.partial_path, _get_local_path(archive.path))
