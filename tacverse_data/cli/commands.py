"""The commands that build and inspect a store."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, arg

import tacverse_data  # its attributes are lazy, so `--help` imports none of their libraries
from tacverse_data.cli.command import Command
from tacverse_data.constants import DEFAULT_STORE
from tacverse_data.errors import require
from tacverse_data.simulator.settings import Simulation
from tacverse_data.utils.text import escape_control_characters, format_text_table, format_truncated_list

SIMULATED_NOTICE = "Simulated data: none of this is from the TacVerse release."
_MAX_PRINTED_SAMPLE_GROUPS = 3


@dataclass(frozen=True, kw_only=True)
class _BuildCommand(Command):
    store: str = DEFAULT_STORE
    """The directory of the store to create or update."""
    no_dedup: bool = False
    """Keep near-duplicate frames, as the authors' code does."""
    skip_bad: bool = False
    """Skip invalid rows and images, and list them in the manifest."""

    def run_build(self, build: Callable[..., tacverse_data.Outcome], *sources: str, **options: Any) -> None:
        """Call `build` and print its outcome, including the partial outcome of a failed build."""
        try:
            self._print_outcome(
                build(*sources, store=self.store, dedup=not self.no_dedup, skip_bad=self.skip_bad, **options)
            )
        except tacverse_data.BuildError as error:
            self._print_outcome(error.outcome)
            raise

    def _print_outcome(self, outcome: tacverse_data.Outcome) -> None:
        names = outcome.built + outcome.unchanged
        configs = tacverse_data.Store.open(Path(self.store)).configs if names else {}
        data, tables = _summarize_configs({name: config for name, config in configs.items() if name in names})
        self.print_result(
            data | asdict(outcome),
            *tables,
            "\n".join(map(escape_control_characters, outcome.notes)),
            f"{len(outcome.built)} built, {len(outcome.unchanged)} unchanged, in {self.store}.",
        )


@dataclass(frozen=True, kw_only=True)
class PrepareCommand(_BuildCommand):
    """Build a store from the release's ZIPs or directories, from the Hub, or from the simulator."""

    source: Positional[tuple[str, ...]] = ()
    """The release's ZIPs, or directories with the ZIPs or their contents. By default, download them."""
    configs: tuple[str, ...] = ()
    """Build only these configs, for example force-ViTacTip."""
    simulated: bool = False
    """Build from simulated frames, with no download."""
    simulation: Annotated[Simulation, arg(name="")] = field(default_factory=Simulation)
    """The simulator's settings."""

    def execute(self) -> None:
        require(
            self.simulated or self.simulation == Simulation(),
            "Simulator settings were passed without --simulated. Add --simulated, or remove the settings.",
        )
        self.run_build(
            tacverse_data.prepare,
            *self.source,
            configs=self.configs,
            simulated=self.simulation if self.simulated else None,
        )


@dataclass(frozen=True, kw_only=True)
class AddCommand(_BuildCommand):
    """Add or replace one config from your own frames."""

    folder: Positional[str]
    """A directory or ZIP of images, with a metadata.csv or with one subdirectory per label."""
    task: str
    """The task name: one of the paper's tasks, or a new name."""
    sensor: str
    """The sensor name."""
    targets: tuple[str, ...] = ()
    """The table columns that are regression targets. Without targets, the task is classification."""
    table: str | None = None
    """The label table, if it is not metadata.csv."""
    file_column: str = "file_name"
    """The column of image paths."""
    label_column: str = "label"
    """The column of class names."""
    trial_column: str | None = None
    """The column of trial ids. By default `trial`, if that column exists."""

    def execute(self) -> None:
        names = ("task", "sensor", "targets", "table", "file_column", "label_column", "trial_column")
        self.run_build(tacverse_data.add, self.folder, **{name: getattr(self, name) for name in names})


@dataclass(frozen=True, kw_only=True)
class _InspectCommand(Command):
    store: str = DEFAULT_STORE
    """The store's directory or Hub id."""


@dataclass(frozen=True, kw_only=True)
class InfoCommand(_InspectCommand):
    """Print the image, trial and row counts of a store."""

    def execute(self) -> None:
        data, tables = _summarize_configs(tacverse_data.Store.open(self.store).configs)
        self.print_result(data, *tables)


@dataclass(frozen=True, kw_only=True)
class AuditCommand(_InspectCommand):
    """Check a store for corruption, leakage between splits, and inconsistent labels."""

    def execute(self) -> None:
        report = tacverse_data.audit.audit(self.store)
        failure_count = sum(finding.fails for finding in report.findings)
        self.print_result(
            {"passed": report.passed} | asdict(report),
            SIMULATED_NOTICE if report.simulated else "",
            *map(_format_finding, report.findings),
            f"Configs read: {len(report.rows_checked):,}. Rows: {sum(report.rows_checked.values()):,}. "
            f"Failures: {failure_count:,}. "
            f"Findings that the protocol allows: {len(report.findings) - failure_count:,}.",
        )
        require(report.passed, f"{self.store} failed the audit. Each failure above states its fix.")


def _format_finding(finding: tacverse_data.Finding) -> str:
    heading = f"{'FAILURE' if finding.fails else 'finding'} {finding.config}".strip()
    lines = [
        f"{heading}: {finding.message}",
        *(f"  {format_truncated_list(ids, 4)}" for ids in finding.samples[:_MAX_PRINTED_SAMPLE_GROUPS]),
    ]
    if (omitted_count := len(finding.samples) - _MAX_PRINTED_SAMPLE_GROUPS) > 0:
        lines.append(f"  … and {omitted_count:,} more; --json lists them all.")
    return "\n".join(map(escape_control_characters, lines))


def _summarize_configs(
    configs: dict[str, tacverse_data.ConfigManifest],
) -> tuple[dict[str, object], list[str]]:
    """Return the summary as JSON data and as text paragraphs."""
    from tacverse_data.store.summary import create_config_table, create_paper_comparison_table

    simulated = any(config.origin == "simulated" for config in configs.values())
    summaries = {
        name: {
            **config.model_dump(exclude={"build_key", "splits"}),
            "digest": config.digest,
            "splits": {
                split: {"rows": entry.rows, "trials": entry.trials} for split, entry in config.splits.items()
            },
        }
        for name, config in configs.items()
    }
    comparison_table = create_paper_comparison_table(configs)
    return {"simulated": simulated, "configs": summaries}, [
        SIMULATED_NOTICE if simulated else "",
        format_text_table(*create_config_table(configs), text_columns=3) if configs else "",
        format_text_table(*comparison_table) if comparison_table else "",
    ]
