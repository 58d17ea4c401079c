"""Immutable pydantic models, and JSON files with a format version."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tacverse_data.errors import TacverseError, require
from tacverse_data.utils.filesystem import write_text_atomically

FORMAT_VERSION = 1


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="null")


class _VersionHeader(BaseModel):
    format_version: int


class VersionedDocument(FrozenModel):
    """A model that is stored as one JSON file. `description` names the file type in error messages."""

    description: ClassVar[str]
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        content = path.read_bytes()
        try:
            version = _VersionHeader.model_validate_json(content).format_version
            require(
                version <= FORMAT_VERSION,
                f"{path} has format version {version}, but the newest supported version is {FORMAT_VERSION}. "
                "Upgrade tacverse.",
            )
            return cls.model_validate_json(content)
        except ValidationError as error:
            first_error = error.errors()[0]
            cause = " ".join([*map(str, first_error["loc"]), first_error["msg"]])
            raise TacverseError(
                f"{path} is corrupt or is not a tacverse {cls.description} ({cause}). "
                "Restore the file, or use another directory."
            ) from error

    def to_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"

    def write(self, path: Path) -> None:
        write_text_atomically(path, self.to_json())
