"""Run ids and names. A changed id retrains a finished run, so these functions define stored data."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from tacverse_baselines.config import OptimizationConfig
from tacverse_baselines.runs.records import RunKind
from tacverse_data.utils.hashing import hash_json

# The fields that format 1 hashes at any value. Never extend this set. Every other field is hashed only if it
# differs from its default, so the default of a new field must keep the previous behavior and never change.
_ALWAYS_HASHED_FIELDS = frozenset(
    {"epochs", "batch_size", "lr", "weight_decay", "beta2", "warmup_epochs", "final_lr_share", "clip"}
    | {"image_size", "augment", "seed", "precision", "patience", "label", "freeze", "no_class_weights"}
    | {"mask_ratio", "normalise_patches", "method", "percent", "shots"}
)


def serialize_settings(settings: OptimizationConfig) -> dict[str, Any]:
    """Return the JSON form of `settings` that is stored, and hashed into run ids and study variants."""
    return {
        field.name: list(value) if isinstance(value, tuple) else value
        for field in fields(settings)
        if (value := getattr(settings, field.name)) != field.default or field.name in _ALWAYS_HASHED_FIELDS
    }


def compute_run_id(kind: RunKind, spec: Mapping[str, Any], data: Mapping[str, str], source_id: str) -> str:
    """Hash the serialized settings, the digest of each config, and the id of the initial weights."""
    normalized = {name: float(value) if type(value) is int else value for name, value in spec.items()}
    return hash_json([kind, normalized, data, source_id])


def sanitize_name(text: str, allowed_characters: str = r"\w-", replacement: str = "_") -> str:
    """Replace each run of characters outside the ASCII regex class `allowed_characters`, for a file name."""
    return re.sub(f"[^{allowed_characters}]+", replacement, text, flags=re.ASCII)
