"""The `tacverse` command. Each subcommand imports its libraries only when it runs."""

from collections.abc import Sequence

from tacverse_baselines.cli import model_commands, training_commands
from tacverse_data import cli as data_cli
from tacverse_data.cli.command import Command
from tacverse_data.cli.dispatch import dispatch_command, exit_with_error

COMMANDS: dict[str, type[Command]] = {
    "demo": training_commands.DemoCommand,
    **data_cli.COMMANDS,
    "train": training_commands.TrainCommand,
    "pretrain": training_commands.PretrainCommand,
    "evaluate": model_commands.EvaluateCommand,
    "adapt": training_commands.AdaptCommand,
    "benchmark": training_commands.BenchmarkCommand,
    "report": model_commands.ReportCommand,
    "predict": model_commands.PredictCommand,
    "score": model_commands.ScoreCommand,
    "push": model_commands.PushCommand,
}
_EXTRA_MODULES = {
    "accelerate",
    "evaluate",
    "matplotlib",
    "psutil",
    "safetensors",
    "sklearn",
    "torch",
    "transformers",
}


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        dispatch_command(COMMANDS, arguments)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA_MODULES:
            raise
        exit_with_error(
            f"This command needs {error.name}, which is in the `baselines` extra. "
            "Install tacverse[baselines]: in a clone, run `pip install '.[baselines]'`."
        )
