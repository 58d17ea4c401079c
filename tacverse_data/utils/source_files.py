"""Uniform access to the files in a directory or a ZIP archive."""

import lzma
import os
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from tacverse_data.constants import MAX_FILE_BYTES
from tacverse_data.errors import TacverseError, UnreadableFileError, require

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
_IGNORED_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}
_READ_ERRORS = (
    OSError,
    EOFError,
    KeyError,
    RuntimeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)
_CENTRAL_DIRECTORY_SIGNATURE = b"PK\x01\x02"
_UTF8_FILENAME_FLAG = 0x800


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A file on disk, or the `member` of the ZIP archive at `path`."""

    path: str
    size: int
    version: int | None  # a ZIP member's CRC or a file's timestamps; None if it is not a regular file
    member: str = ""

    @classmethod
    def from_path(cls, path: str | Path) -> Self:
        path = Path(path).absolute()  # independent of a worker process's working directory
        if not path.is_file():
            return cls(str(path), 0, None)  # a broken link or a pipe: `read` reports the error
        stat = path.stat()
        return cls(str(path), stat.st_size, stat.st_mtime_ns << 64 ^ stat.st_ctime_ns)

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else self.path

    def has_same_content(self, other: SourceFile) -> bool:
        return self.size == other.size and self._compute_crc() == other._compute_crc()

    def _compute_crc(self) -> int | None:
        return self.version if self.member else zlib.crc32(self.read())

    def read(self, max_bytes: int = MAX_FILE_BYTES) -> bytes:
        require(self.version is not None, "the file does not exist", UnreadableFileError)
        require(
            self.size <= max_bytes,
            f"the file has {self.size:,} bytes, over the limit of {max_bytes // 2**20} MiB",
            UnreadableFileError,
        )
        try:
            if not self.member:
                return Path(self.path).read_bytes()
            with _open_archive(SourceFile.from_path(self.path), os.getpid()).open(self.member) as member:
                return member.read(self.size + 1)  # bounded even if the declared size is false
        except _READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            raise UnreadableFileError(f"the file cannot be read ({cause})") from error


def list_source_files(source: Path) -> dict[str, SourceFile]:
    """Return the files of a directory or ZIP by relative path, excluding hidden and OS metadata files."""
    require(source.exists(), f"{source} does not exist. Pass the path of a directory or a ZIP.")
    files: dict[str, SourceFile] = {}
    for raw_name, file in _walk_directory(source) if source.is_dir() else _iter_zip_members(source):
        name = normalize_path(raw_name)
        if is_outside_root(name):
            raise TacverseError(f"{file}: the path is outside the source root. Recreate the ZIP.")
        if not _is_ignored_path(name) and files.setdefault(name, file) is not file:
            raise TacverseError(f"{source} contains {name} twice. Remove one of the files.")
    return dict(sorted(files.items()))


def normalize_path(path: str) -> str:
    """Convert a Linux, macOS or Windows path to NFC with `/` separators and no empty or `.` components."""
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    normalized = "/".join(part for index, part in enumerate(parts) if part != "." and (part or index == 0))
    return path if normalized == path else normalized  # reusing the string object saves memory per file


def is_outside_root(path: str) -> bool:
    return path.startswith("/") or path[1:3] == ":/" or ".." in path.split("/")


def is_image_path(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


def _is_ignored_path(path: str) -> bool:
    return any(part.startswith(".") or part.lower() in _IGNORED_NAMES for part in path.split("/"))


def _walk_directory(
    directory: Path, prefix: str = "", ancestors: tuple[Path, ...] = ()
) -> Iterator[tuple[str, SourceFile]]:
    if (resolved := directory.resolve()) in ancestors:  # a symbolic link cycle
        return
    for entry in os.scandir(directory):
        if not entry.is_dir():
            yield prefix + entry.name, SourceFile.from_path(entry.path)
        elif not _is_ignored_path(entry.name):
            yield from _walk_directory(Path(entry.path), f"{prefix}{entry.name}/", (*ancestors, resolved))


def _iter_zip_members(path: Path) -> Iterator[tuple[str, SourceFile]]:
    archive_file = SourceFile.from_path(path)
    try:
        archive = _open_archive(archive_file, os.getpid())
        for member in archive.infolist():
            # After a corrupt length field, `zipfile` silently parses the remaining entries as a comment.
            if _CENTRAL_DIRECTORY_SIGNATURE in member.comment:
                raise zipfile.BadZipFile("the central directory is corrupt")
            # A corrupt name can make an image look like a file that is never read. `open` compares the
            # name with its copy in the local header.
            if not is_image_path(member.filename) or _is_ignored_path(normalize_path(member.filename)):
                with suppress(RuntimeError):  # encrypted, or an unsupported compression method
                    archive.open(member).close()
    except _READ_ERRORS as error:
        raise TacverseError(
            f"{path} is a truncated or corrupt ZIP ({error}). Download or copy it again."
        ) from error
    return (
        (_decode_member_name(member), SourceFile(archive_file.path, member.file_size, member.CRC, name))
        for member in archive.infolist()
        if not (name := member.filename).endswith(("/", "\\"))
    )


def _decode_member_name(member: zipfile.ZipInfo) -> str:
    """Decode the name as UTF-8. macOS omits the UTF-8 flag, so `zipfile` decodes its names as CP437."""
    if member.flag_bits & _UTF8_FILENAME_FLAG or member.filename.isascii():
        return member.filename
    return member.orig_filename.encode("cp437").decode(errors="surrogateescape")


@lru_cache(maxsize=8)
def _open_archive(file: SourceFile, process_id: int) -> zipfile.ZipFile:
    """Open a ZIP once per file version and process, because opening parses the entire central directory."""
    return zipfile.ZipFile(file.path)
