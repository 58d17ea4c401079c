"""Text forms of scores, shared by the terminal output, model cards and the report."""

from collections.abc import Sequence

from tacverse_baselines.runs.records import ExposureCounts, Scores
from tacverse_data.schema import get_sensor_name

SIMULATED_NOTICE = "Simulated data: these are not TacVerse results."


def format_number(value: float) -> str:
    """Format with three decimals, or with three significant digits for very small and large values."""
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1000 else f"{value:.3g}"


def format_score(scores: Scores, metric: str) -> str:
    """Format a metric and its confidence interval, as in `0.710 [0.570, 0.848]`."""
    interval = scores.intervals[metric]
    bounds = f" [{format_number(interval[0])}, {format_number(interval[1])}]" if interval else ""
    return format_number(scores.metrics[metric]) + bounds


def format_exposure(counts: ExposureCounts | None) -> str:
    return "not stated" if counts is None else str(counts)


def format_sources(source_configs: Sequence[str]) -> str:
    return " + ".join(map(get_sensor_name, source_configs)) or "not stated"
