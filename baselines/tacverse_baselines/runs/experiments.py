"""The results of a study, aggregated over seeds."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from tacverse_baselines.runs.directory import Run
from tacverse_baselines.runs.formatting import format_number, format_score
from tacverse_baselines.runs.records import Evaluation, Scores
from tacverse_baselines.runs.studies import CellKey, Study
from tacverse_data.errors import TacverseError
from tacverse_data.utils.hashing import hash_json


class SavedEvaluation(NamedTuple):
    """An evaluation, the run that contains it, and that run's seed."""

    run: Run
    evaluation: Evaluation
    seed: int | None

    @property
    def arrays_path(self) -> Path:
        """The .npz file with the labels, predictions and diagnostic arrays."""
        return self.run.get_evaluation_path(self.evaluation.target, self.evaluation.digest, ".npz")

    def has_array(self, name: str) -> bool:
        with open_arrays(self.arrays_path) as arrays:
            return name in arrays.files

    def load_arrays(self, *names: str) -> list[NDArray[Any]]:
        with open_arrays(self.arrays_path) as arrays:
            return [arrays[name] for name in names]


@dataclass(frozen=True)
class CellResults:
    """One cell of a study's table: an evaluation for each finished seed, and the names of missing runs."""

    key: CellKey
    results: list[SavedEvaluation] = field(default_factory=list)
    missing_runs: list[str] = field(default_factory=list)

    @property
    def evaluations(self) -> list[Evaluation]:
        return [result.evaluation for result in self.results]

    def get_scores(self, axis: str | None = None) -> list[Scores]:
        """Return each seed's scores on the regression target `axis`, or overall if it is None."""
        return [evaluation.per_axis[axis] if axis else evaluation for evaluation in self.evaluations]

    def compute_mean(self, metric: str, axis: str | None = None) -> float:
        return statistics.fmean(scores.metrics[metric] for scores in self.get_scores(axis))

    def compute_std(self, metric: str, axis: str | None = None) -> float | None:
        """Return the sample standard deviation over seeds, or None for fewer than two seeds."""
        values = [scores.metrics[metric] for scores in self.get_scores(axis)]
        return statistics.stdev(values) if len(values) > 1 else None

    def format_score(self, metric: str, axis: str | None = None) -> str:
        """Format one seed's score and interval, or the mean ± standard deviation of several seeds."""
        if not self.results:
            return "missing"
        if (std := self.compute_std(metric, axis)) is None:
            return format_score(self.get_scores(axis)[0], metric)
        return f"{format_number(self.compute_mean(metric, axis))} ± {format_number(std)}"


@dataclass(frozen=True)
class Experiment:
    """One study with fixed settings and data, over all of its seeds.

    Attributes:
        study: The saved study of the first seed.
        seeds: The seeds, in ascending order.
        cells: The results in each cell of the study's table.
    """

    study: Study
    seeds: list[int]
    cells: list[CellResults]

    @property
    def finished_cells(self) -> list[CellResults]:
        return [cell for cell in self.cells if cell.results]

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(cell.key.target for cell in self.cells))

    @property
    def headline_metrics(self) -> tuple[str, str]:
        """The task's two main metrics. At least one cell must be finished."""
        return self.finished_cells[0].evaluations[0].outputs.headline_metrics


@contextmanager
def open_arrays(path: Path) -> Iterator[NpzFile]:
    """Open a run's .npz file, and convert any error while reading it to `TacverseError`."""
    try:
        with path.open("rb") as file, NpzFile(file) as arrays:
            yield arrays
    except (OSError, BadZipFile, EOFError, KeyError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TacverseError(f"{path} is corrupt ({cause}). Restore it, or delete its run.") from error


def collect_experiments(studies: Iterable[Study], runs_directory: Path) -> list[Experiment]:
    """Group the studies that differ only in their seed, and read their evaluations."""
    groups = defaultdict(list)
    for study in studies:
        groups[study.variant, hash_json(study.data)].append(study)
    return [
        _read_experiment(sorted(group, key=lambda study: study.seed), runs_directory)
        for group in groups.values()
    ]


def _read_experiment(studies: list[Study], runs_directory: Path) -> Experiment:
    cells = {cell.place: CellResults(cell.place) for cell in studies[0].cells}
    for study in studies:
        for cell in study.cells:
            run = Run(runs_directory / cell.run)
            path = run.get_evaluation_path(cell.place.target, cell.digest)
            if run.finished and path.is_file():
                cells[cell.place].results.append(SavedEvaluation(run, Evaluation.read(path), study.seed))
            else:
                cells[cell.place].missing_runs.append(cell.run)
    return Experiment(studies[0], [study.seed for study in studies], list(cells.values()))
