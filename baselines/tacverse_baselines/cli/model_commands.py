"""The commands that use finished models and runs."""

from dataclasses import asdict, dataclass

from tyro.conf import Positional

from tacverse_baselines.config import DEFAULT_CONFIG, DEFAULT_RUNS_DIRECTORY, LabelColumn, Precision
from tacverse_baselines.launcher import is_main_process
from tacverse_data.cli.command import Command
from tacverse_data.constants import DEFAULT_STORE
from tacverse_data.errors import InvalidArgumentError, require
from tacverse_data.utils.text import escape_control_characters


@dataclass(frozen=True, kw_only=True)
class EvaluateCommand(Command):
    """Evaluate a model on the test split of any sensor."""

    run: Positional[str]
    """A run directory, which also saves the results, or a Hub id."""
    config: tuple[str, ...] = ()
    """The configs to evaluate on. Default: those that the model was trained on."""
    store: str = DEFAULT_STORE
    """The store's directory or Hub id."""
    precision: Precision | None = None
    """The inference precision. Default: the run's."""

    def execute(self) -> None:
        from tacverse_baselines.api import evaluate
        from tacverse_baselines.cli.formatting import format_evaluations, serialize_evaluation

        evaluations = evaluate(self.run, self.config, store=self.store, precision=self.precision)
        if is_main_process():
            self.print_result(
                {"results": [*map(serialize_evaluation, evaluations)]}, *format_evaluations(evaluations)
            )


@dataclass(frozen=True, kw_only=True)
class PredictCommand(Command):
    """Predict the class, or the target values, of image files."""

    run: Positional[str]
    """A run directory or Hub id."""
    images: Positional[tuple[str, ...]]
    """The image files."""
    precision: Precision = "auto"
    """`auto` is fp32 below 128 px, and otherwise the fastest that the hardware supports natively."""

    def execute(self) -> None:
        require(self.images, "No image was given. Pass at least one after the run.", InvalidArgumentError)

        from tacverse_baselines.cli.formatting import format_predictions
        from tacverse_baselines.inference.predictor import Predictor

        predictor = Predictor(self.run, precision=self.precision)
        predictions, simulated = predictor.predict_many(self.images), predictor.record.simulated
        entries = [
            {"image": image} | {key: value for key, value in asdict(prediction).items() if value}
            for image, prediction in zip(self.images, predictions, strict=True)
        ]
        self.print_result(
            {"predictions": entries, "simulated": simulated},
            "This model was trained on simulated data." if simulated else "",
            format_predictions(self.images, predictions),
        )


@dataclass(frozen=True, kw_only=True)
class ScoreCommand(Command):
    """Score the test predictions of any model, with the benchmark's metrics and intervals."""

    predictions: Positional[str]
    """A CSV file with the column sample_id, and the class name or one column per target."""
    config: str = DEFAULT_CONFIG
    """The config whose test split was predicted."""
    store: str = DEFAULT_STORE
    """The store's directory or Hub id."""
    label: LabelColumn = "label"
    """The class column that was predicted."""
    sources: tuple[str, ...] = ()
    """The configs that the model was trained on."""
    name: str | None = None
    """Save the scores under runs/ with this model name, for the report."""
    output: str | None = None
    """Save the scores in this run directory instead."""

    def execute(self) -> None:
        from tacverse_baselines.cli.formatting import format_evaluations, serialize_evaluation
        from tacverse_baselines.evaluation.external import score

        evaluation = score(**{name: value for name, value in asdict(self).items() if name != "json"})
        self.print_result({"results": [serialize_evaluation(evaluation)]}, *format_evaluations([evaluation]))


@dataclass(frozen=True, kw_only=True)
class ReportCommand(Command):
    """Write report.html from saved runs, and its tables and figures as separate files."""

    runs: Positional[str] = DEFAULT_RUNS_DIRECTORY
    """The directory of runs, or one run directory."""

    def execute(self) -> None:
        from tacverse_baselines.report import write_report

        report_path = write_report(self.runs)
        self.print_result({"report": str(report_path)}, escape_control_characters(f"Open {report_path}"))


@dataclass(frozen=True, kw_only=True)
class PushCommand(Command):
    """Upload a store or a run's model to the Hugging Face Hub."""

    folder: Positional[str]
    """A store directory or run directory."""
    repo_id: Positional[str]
    """The repository, as namespace/name."""
    public: bool = False
    """Make the repository public, if it is new."""

    def execute(self) -> None:
        from tacverse_baselines.runs.upload import push

        url = push(self.folder, self.repo_id, public=self.public)
        self.print_result({"url": url}, f"Pushed to {url}")
