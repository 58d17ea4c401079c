"""The commands that train models."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tyro.conf import Positional

from tacverse_baselines.config import Adapt, Benchmark, Pretrain, Train
from tacverse_baselines.launcher import is_main_process
from tacverse_data.cli.command import Command
from tacverse_data.utils.text import escape_control_characters

if TYPE_CHECKING:
    from tacverse_baselines.runs.directory import Run


@dataclass(frozen=True, kw_only=True)
class _RunCommand(Command):
    def print_run(self, run: Run) -> None:
        """Print the run's scores on the data that it was trained on."""
        from tacverse_baselines.cli.formatting import format_evaluations, serialize_evaluation

        if is_main_process():
            record = run.record
            evaluations = [
                result for result in run.evaluations if record.data.get(result.target) == result.digest
            ]
            results = list(map(serialize_evaluation, evaluations))
            self.print_result(
                {"run": str(run.folder), "simulated": record.simulated, "results": results},
                *format_evaluations(evaluations),
                escape_control_characters(f"Saved in {run.folder}"),
            )


@dataclass(frozen=True, kw_only=True)
class TrainCommand(_RunCommand, Train):
    __doc__ = Train.__doc__

    def execute(self) -> None:
        from tacverse_baselines.api import train

        self.print_run(train(self))


@dataclass(frozen=True, kw_only=True)
class PretrainCommand(_RunCommand, Pretrain):
    __doc__ = Pretrain.__doc__

    def execute(self) -> None:
        from tacverse_baselines.api import pretrain

        self.print_run(pretrain(self))


@dataclass(frozen=True, kw_only=True)
class AdaptCommand(_RunCommand, Adapt):
    __doc__ = Adapt.__doc__

    run: Positional[str]
    """The model to adapt: a run directory or Hub id."""

    def execute(self) -> None:
        from tacverse_baselines.api import adapt

        self.print_run(adapt(self))


@dataclass(frozen=True, kw_only=True)
class BenchmarkCommand(Command, Benchmark):
    __doc__ = Benchmark.__doc__

    def execute(self) -> None:
        from tacverse_baselines.benchmarking.runner import benchmark
        from tacverse_baselines.cli.formatting import format_experiments, serialize_experiments

        result = benchmark(self)
        data = serialize_experiments(result.experiments)
        data |= {"trained": len(result.trained), "reused": len(result.reused), "notes": result.notes}
        if self.dry_run:
            lines = [f"train  {name}" for name in result.planned] + [
                f"reuse  {name}" for name in result.reused
            ]
            summary = f"{len(result.planned)} to train, {len(result.reused)} to reuse."
            self.print_result(data | {"planned": result.planned}, "\n".join(lines), *result.notes, summary)
        else:
            summary = escape_control_characters(
                f"{data['trained']} trained, {data['reused']} reused, {len(data['results'])} results, "
                f"in {self.output}. Run `tacverse report` for tables and figures."
            )
            self.print_result(data, *format_experiments(result.experiments), *result.notes, summary)


@dataclass(frozen=True, kw_only=True)
class DemoCommand(Command):
    """Simulate data, run every study with small models, and write the report. Needs no network."""

    output: str = "demo"
    """The directory for the store, the runs and the report."""

    def execute(self) -> None:
        from tacverse_baselines.cli.formatting import format_experiments, serialize_experiments
        from tacverse_baselines.demo import run_demo

        experiments, report_path = run_demo(self.output)
        self.print_result(
            serialize_experiments(experiments) | {"report": str(report_path), "simulated": True},
            *format_experiments(experiments),
            escape_control_characters(f"Open {report_path}"),
        )
