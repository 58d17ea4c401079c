"""The result types of an audit. The field names are the keys of `tacverse audit --json`."""

from dataclasses import dataclass, field
from typing import Literal

FindingKind = Literal[
    "damage",
    "trial_in_two_splits",
    "identical_images",
    "near_duplicates",
    "missing_class",
    "missing_target",
    "target_scale",
    "target_sign",
    "target_range",
]

# A config with an unchanged source is rebuilt only if a shard is missing.
REBUILD_ADVICE = "Delete the config's shards, and run `tacverse prepare` or `tacverse add` again."


@dataclass(frozen=True)
class Finding:
    """One problem that the audit detected.

    Attributes:
        kind: The category of the problem.
        config: The config's name, or an empty string if the problem concerns the entire store.
        message: A description of the problem and, for a failure, its fix.
        samples: The affected sample ids, in groups such as a frame and its duplicate.
        fails: Whether the problem fails the audit. Otherwise the paper's protocol allows it.
    """

    kind: FindingKind
    config: str
    message: str
    samples: list[list[str]] = field(default_factory=list)
    fails: bool = False


@dataclass(frozen=True)
class AuditReport:
    """The result of `audit`.

    Attributes:
        simulated: Whether the store contains simulated frames.
        rows_checked: The row count of each config that was read. Configs with a corrupt shard are omitted.
        findings: The detected problems, with failures first.
    """

    simulated: bool
    rows_checked: dict[str, int]
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        """Whether no finding is a failure."""
        return not any(finding.fails for finding in self.findings)
