"""The base class of all commands. Each dataclass field is a flag, and its docstring is the help text."""

import json
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Command:
    json: bool = False
    """Print one JSON object instead of text."""

    def execute(self) -> None:
        raise NotImplementedError

    def print_result(self, data: Mapping[str, object], *paragraphs: str) -> None:
        """Print `data` as JSON if `--json` is set, otherwise the non-empty `paragraphs`."""
        print(json.dumps(data, allow_nan=False) if self.json else "\n\n".join(filter(None, paragraphs)))
