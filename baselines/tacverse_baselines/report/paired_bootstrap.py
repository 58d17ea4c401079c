"""Compare adaptation methods on the same bootstrap resamples of the test trials."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tacverse_baselines.metrics import FloatArray, Interval, compute_percentile_interval
from tacverse_baselines.runs.experiments import CellResults, Experiment, SavedEvaluation
from tacverse_baselines.runs.formatting import format_number
from tacverse_baselines.runs.records import ExposureCounts
from tacverse_baselines.runs.studies import WITHIN_SENSOR, ZERO_SHOT
from tacverse_data.utils.collections import group_by
from tacverse_data.utils.parallel import map_in_processes

# What a method read of the target sensor, in ascending order. These are values of the CSV column `saw`.
_EXPOSURES = ("nothing", "unlabelled images", "few labels", "few labels and validation labels", "all labels")

type ConfigPair = tuple[str, str]  # source and target
type ScoresBySeed = dict[int | None, BootstrapScore]


@dataclass(frozen=True)
class BootstrapScore:
    """A score on the test split, and on each resample of it."""

    value: float
    resamples: FloatArray  # NaN if the split has only one trial

    def __sub__(self, other: BootstrapScore) -> BootstrapScore:
        return BootstrapScore(self.value - other.value, self.resamples - other.resamples)

    @property
    def interval(self) -> Interval:
        return (
            None
            if np.isnan(self.resamples).any()
            else compute_percentile_interval(self.resamples, self.value)
        )

    def format_with_interval(self, positive_sign: str = "") -> str:
        value, *bounds = (
            (positive_sign if number > 0 else "") + format_number(number)
            for number in (self.value, *(self.interval or ()))
        )
        return f"{value} [{', '.join(bounds)}]" if bounds else value


class Method(NamedTuple):
    """An adaptation method and its percentage of target labels."""

    name: str
    percent: float | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.percent:g} %" if self.percent else self.name


class MethodSummary(NamedTuple):
    """One method's selection metric, averaged over seeds.

    Attributes:
        exposure: The highest entry of `_EXPOSURES` that any of its runs recorded.
        scores: Its score on each finished pair.
        baseline: The method that it is compared with, if any.
        differences: Its score minus the baseline's, on each pair where both finished the same seed.
    """

    exposure: str
    scores: dict[ConfigPair, BootstrapScore]
    baseline: Method | None
    differences: dict[ConfigPair, BootstrapScore]


def summarize_methods(experiment: Experiment) -> dict[Method, MethodSummary]:
    """Summarize each method that has a result, in order of exposure and then of percentage."""
    planned_methods = set(map(get_method, experiment.cells))
    cells = group_by(experiment.finished_cells, get_method)
    bootstrap = partial(_bootstrap_cells, metric=experiment.headline_metrics[0], targets=experiment.targets)
    scores = dict(zip(cells, map_in_processes(bootstrap, cells.values()), strict=True))
    levels = {method: _get_exposure_level(method, cells[method]) for method in cells}
    summaries = {}
    for method in sorted(cells, key=lambda method: (levels[method], method.percent or 0)):
        baseline = _select_baseline(method, planned_methods)
        summaries[method] = MethodSummary(
            _EXPOSURES[levels[method]],
            {pair: average_scores(seed_scores.values()) for pair, seed_scores in scores[method].items()},
            baseline,
            _compute_differences(scores[method], scores[baseline]) if baseline and baseline in scores else {},
        )
    return summaries


def get_method(cell: CellResults) -> Method:
    return Method(cell.key.method, cell.key.percent)


def average_scores(scores: Iterable[BootstrapScore]) -> BootstrapScore:
    values, resamples = zip(*((score.value, score.resamples) for score in scores), strict=True)
    return BootstrapScore(float(np.mean(values)), np.mean(resamples, axis=0))


def _bootstrap_cells(
    cells: Sequence[CellResults], metric: str, targets: Sequence[str]
) -> dict[ConfigPair, ScoresBySeed]:
    return {
        (cell.key.source, cell.key.target): {
            result.seed: _bootstrap_result(result, metric, targets.index(cell.key.target))
            for result in cell.results
        }
        for cell in cells
    }


def _bootstrap_result(result: SavedEvaluation, metric: str, target_index: int) -> BootstrapScore:
    labels, predictions, group_ids = result.load_arrays("truth", "predicted", "groups")
    resamples = result.evaluation.outputs.metric_set.bootstrap(labels, predictions, group_ids)[metric]
    # Targets with equal trial counts get identical resamples. Rotating by `target_index` decorrelates them.
    resamples = np.roll(resamples, target_index) if group_ids.max() else np.full_like(resamples, np.nan)
    return BootstrapScore(result.evaluation.metrics[metric], resamples)


def _compute_differences(
    scores: Mapping[ConfigPair, ScoresBySeed], baseline_scores: Mapping[ConfigPair, ScoresBySeed]
) -> dict[ConfigPair, BootstrapScore]:
    return {
        pair: average_scores(seed_scores[seed] - baseline_scores[pair][seed] for seed in seeds)
        for pair, seed_scores in scores.items()
        if (seeds := [seed for seed in seed_scores if seed in baseline_scores.get(pair, {})])
    }


def _select_baseline(method: Method, planned_methods: set[Method]) -> Method | None:
    """Select `finetune` at the same percentage for other methods with labels, and otherwise zero-shot."""
    if method.name in (WITHIN_SENSOR, ZERO_SHOT):
        return None
    finetune = Method("finetune", method.percent)
    return finetune if method.percent and finetune in planned_methods - {method} else Method(ZERO_SHOT)


def _get_exposure_level(method: Method, cells: Sequence[CellResults]) -> int:
    """Return the index in `_EXPOSURES` of the highest exposure that the runs in `cells` recorded."""
    evaluations = (evaluation for cell in cells for evaluation in cell.evaluations)
    counts = sum((evaluation.seen for evaluation in evaluations if evaluation.seen), ExposureCounts())
    conditions = (
        True,
        counts.unlabelled,
        counts.train_labels,
        counts.validation_labels,
        method.name == WITHIN_SENSOR,
    )
    return max(level for level, condition in enumerate(conditions) if condition)
