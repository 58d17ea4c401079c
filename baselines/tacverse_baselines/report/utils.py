"""Helpers that name grid axes, and describe counts and settings in captions."""

from collections.abc import Iterable, Mapping
from typing import Any


def get_grid_names(keys: Iterable[tuple[str, str]]) -> tuple[list[str], list[str]]:
    """Return the distinct row names and column names of (row, column) `keys`, in order of occurrence."""
    pairs = list(keys)
    return list(dict.fromkeys(row for row, _ in pairs)), list(dict.fromkeys(column for _, column in pairs))


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_truncation(limit: int, total: int, plural_noun: str) -> str:
    """Return a sentence to append to a caption if `total` exceeds `limit`, and otherwise an empty string."""
    return f" Only {limit} of the {total:,} {plural_noun} are shown." if limit < total else ""


def describe_differences(settings_list: Iterable[Mapping[str, Any]]) -> list[str]:
    """For each mapping, list its values of the settings that have more than one value in `settings_list`."""
    descriptions = [
        {name: describe_setting(name, value) for name, value in flatten_settings(settings).items()}
        for settings in settings_list
    ]
    reference = {name: text for texts in descriptions for name, text in texts.items()}
    varying_names = {
        name for texts in descriptions for name, text in texts.items() if text != reference[name]
    }
    return [
        "; ".join(text for name, text in texts.items() if name in varying_names) for texts in descriptions
    ]


def flatten_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten one level of nesting: `{"mae": {"lr": 1}}` becomes `{"mae lr": 1}`."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        flat |= {f"{name} {key}": value[key] for key in value} if isinstance(value, dict) else {name: value}
    return flat


def describe_setting(name: str, value: object) -> str:
    if isinstance(value, bool):
        value = "on" if value else "off"
    elif isinstance(value, float):
        value = f"{value:.10g}"
    elif isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return f"{name.replace('_', ' ')} {'default' if value is None else value}"
