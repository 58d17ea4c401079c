"""Replace the previous report's files without modifying any file of the user."""

import hashlib
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from tacverse_data.errors import require
from tacverse_data.utils.filesystem import TEMPORARY_PREFIX, lock_directory, write_atomically
from tacverse_data.utils.hashing import hash_file
from tacverse_data.utils.serialization import VersionedDocument
from tacverse_data.utils.text import format_truncated_list


class ReportManifest(VersionedDocument):
    """The SHA-256 digests that each generated file can have if it is unmodified."""

    description = "list of report files"
    files: dict[Annotated[str, StringConstraints(pattern=r"^(tables/|figures/)?\w[\w.-]*$")], list[str]]


def replace_report_files(directory: Path, files: dict[str, bytes]) -> None:
    """Write `files`, keyed by path relative to `directory`, and delete stale files of the previous report."""
    # The lock is on a subdirectory, because a run directory stays locked until its training ends.
    manifest_path = directory / f"{TEMPORARY_PREFIX}report" / "files.json"
    current = {name: [hashlib.sha256(content).hexdigest()] for name, content in files.items()}
    with lock_directory(manifest_path.parent):
        previous = ReportManifest.read(manifest_path).files if manifest_path.is_file() else {}
        digests = {
            name: sorted({*previous.get(name, []), *current.get(name, [])}) for name in previous | current
        }
        conflicts = {path for name in current if (path := _find_conflict(directory / name, digests[name]))}
        require(
            not conflicts,
            f"The report would overwrite {format_truncated_list(sorted(conflicts))}, which it did not write "
            "or which was modified since. Move or delete each such path, and repeat the command.",
        )
        # Both sets of digests are saved first, so that an interrupted report leaves no untracked file.
        ReportManifest(files=digests).write(manifest_path)
        for name in previous.keys() - current.keys():
            if _is_generated_file(directory / name, digests[name]):
                (directory / name).unlink()
        for name, content in files.items():
            with write_atomically(directory / name) as temporary_path:
                temporary_path.write_bytes(content)
        ReportManifest(files=current).write(manifest_path)


def _find_conflict(path: Path, digests: list[str]) -> Path | None:
    """Return the user's file that writing `path` would replace, if there is one."""
    if path.parent.exists(follow_symlinks=False) and not path.parent.is_dir():
        return path.parent
    return path if path.exists(follow_symlinks=False) and not _is_generated_file(path, digests) else None


def _is_generated_file(path: Path, digests: list[str]) -> bool:
    return path.is_file(follow_symlinks=False) and hash_file(path) in digests
