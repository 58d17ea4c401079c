"""Saved studies, which map each cell of a results table to a run. Every field name is a stored key."""

from pathlib import Path
from typing import Any, Literal

from tacverse_data.utils.hashing import hash_json
from tacverse_data.utils.serialization import FrozenModel, VersionedDocument

STUDIES_DIRECTORY = "studies"
WITHIN_SENSOR, ZERO_SHOT = "within-sensor", "zero-shot"
StudyLayout = Literal["matrix", "source", "fewshot", "representation", "loso", "transfer"]


class CellKey(FrozenModel):
    """The coordinates of a cell in a study's table. They do not depend on the seed."""

    target: str
    source: str  # a config, or "" for all sensors except the target
    method: str  # WITHIN_SENSOR, ZERO_SHOT, an adaptation method or, in the representation study, a backbone
    percent: float | None = None


class Cell(FrozenModel):
    place: CellKey
    run: str  # the name of the run directory
    digest: str  # of the target config's data


class Study(VersionedDocument):
    """One seed of one study. It is saved before its runs start, so that a report can list missing runs."""

    description = "study"
    name: str
    layout: StudyLayout
    task: str
    seed: int
    settings: dict[str, Any]
    simulated: bool
    data: dict[str, str]
    cells: list[Cell]
    absent: list[str]  # configs that the protocol requires, but the store lacks

    @property
    def variant(self) -> str:
        """A short hash that is equal for all seeds of one experiment."""
        keys = [
            {"target": key.target, "source": key.source, "method": key.method, "percent": key.percent}
            for key in (cell.place for cell in self.cells)
        ]
        return hash_json([self.name, self.task, self.settings, self.simulated, keys])[:8]

    def save(self, runs_directory: Path) -> None:
        filename = f"{self.name}-{self.task}-{self.variant}-seed{self.seed}.json"
        self.write(runs_directory / STUDIES_DIRECTORY / filename)


def read_studies(runs_directory: Path) -> list[Study]:
    return [
        Study.read(path) for path in sorted((runs_directory / STUDIES_DIRECTORY).glob("[!.]*-seed*.json"))
    ]
