"""Write run directories with synthetic predictions, without training, and inspect their report."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tacverse_baselines.config import TrainingConfig
from tacverse_baselines.metrics import compute_percentile_interval
from tacverse_baselines.report.content import Table, list_items
from tacverse_baselines.report.loading import load_runs
from tacverse_baselines.report.outline import create_sections
from tacverse_baselines.runs.directory import Run
from tacverse_baselines.runs.records import (
    EpochRecord,
    Evaluation,
    ExposureCounts,
    RunRecord,
    RunResult,
    Scores,
)
from tacverse_baselines.runs.run_id import serialize_settings
from tacverse_baselines.runs.studies import WITHIN_SENSOR, ZERO_SHOT, Cell, CellKey, Study
from tacverse_baselines.tasks import ClassificationTask, RegressionTask, Task
from tacverse_data.schema import get_task_name
from tacverse_data.utils.hashing import hash_json

SHAPE_TASK = ClassificationTask(classes=("cone", "ring", "star"))
FORCE_TASK = RegressionTask(targets=("fx", "fy", "fz"))
PAPER_SETTINGS = {
    name: value for name, value in serialize_settings(TrainingConfig()).items() if name != "seed"
} | {
    "model": "vit-imagenet",
    "weights": "0" * 64,
}


@dataclass(frozen=True)
class FakeRunWriter:
    """Writes runs and studies into `directory`.

    An error level is the noise's standard deviation in regression, and the fraction of random predictions in
    classification. `with_diagnostics` adds a training history, embeddings, frames and Grad-CAM maps.
    """

    directory: Path
    task: Task = SHAPE_TASK
    origin: str = "added"
    row_count: int = 60
    trial_count: int = 12
    with_diagnostics: bool = False

    def compute_digest(self, config):
        return hash_json([config, self.origin, self.row_count])

    def generate_labels(self, config):
        if isinstance(self.task, RegressionTask):
            rng = np.random.default_rng(int(self.compute_digest(config)[:8], 16))
            return rng.normal(size=(self.row_count, len(self.task.targets))).astype(np.float32)
        return np.arange(self.row_count) * len(self.task.classes) // self.row_count

    def write_run(self, name, source, error_levels, exposures=None, seed=1, backbone="resnet18", **settings):
        """Write a finished run, with an evaluation for each config in `error_levels`."""
        run = Run(self.directory / name)
        record = RunRecord(
            id=hash_json(name),
            name=name,
            kind="train",
            backbone=backbone,
            spec={"seed": seed, "image_size": 224} | settings,
            data={source: self.compute_digest(source)},
            sources=(source,),
            outputs=self.task,
            simulated=self.origin == "simulated",
            seen={source: ExposureCounts(train_labels=180, validation_labels=60)} | (exposures or {}),
        )
        run.save_record(record)
        for target, error_level in error_levels.items():
            self.write_evaluation(run, target, error_level)
        run.save_result(RunResult(versions={}, best_epoch=2))
        return run

    def write_evaluation(self, run, target, error_level):
        record, labels = run.record, self.generate_labels(target)
        rng = np.random.default_rng(record.seed)
        if isinstance(self.task, RegressionTask):
            predictions = labels + error_level * rng.normal(size=labels.shape).astype(np.float32)
        else:
            random_labels = rng.integers(len(self.task.classes), size=self.row_count)
            predictions = np.where(rng.random(self.row_count) < error_level, random_labels, labels)
        group_ids = np.arange(self.row_count) * self.trial_count // self.row_count
        evaluation = Evaluation(
            **self._compute_scores(labels, predictions, group_ids).model_dump(),
            run=record.name,
            target=target,
            sources=record.sources,
            n=self.row_count,
            per_axis={
                name: self._compute_scores(labels[:, [index]], predictions[:, [index]], group_ids)
                for index, name in enumerate(self.task.targets)
            },
            resampled="trials",
            groups=self.trial_count,
            seen=record.get_sensor_exposure(target),
            outputs=self.task,
            digest=self.compute_digest(target),
            origin=self.origin,
            simulated=record.simulated or self.origin == "simulated",
        )
        path = run.get_evaluation_path(target, evaluation.digest)
        evaluation.write(path)
        arrays = {"truth": labels, "predicted": predictions, "groups": group_ids}
        if self.with_diagnostics:
            _write_history(run, evaluation.metrics)
            arrays |= self._generate_diagnostic_arrays(rng)
        np.savez(path.with_suffix(".npz"), **arrays)

    def write_study(self, name, layout, runs_by_key, seed=1, absent=(), **settings):
        configs = {config for key in runs_by_key for config in (key.source, key.target) if config}
        Study(
            name=name,
            layout=layout,
            task=get_task_name(min(configs)),
            seed=seed,
            settings=PAPER_SETTINGS | settings,
            simulated=self.origin == "simulated",
            data={config: self.compute_digest(config) for config in configs},
            cells=[
                Cell(place=key, run=run.folder.name, digest=self.compute_digest(key.target))
                for key, run in runs_by_key.items()
            ],
            absent=list(absent),
        ).save(self.directory)

    def write_matrix_study(self, configs, name="matrix", layout="matrix", seed=1, absent=(), **settings):
        """Write a run per config, evaluated on all `configs`. Return the runs, keyed by source config."""
        runs, runs_by_key = {}, {}
        for source in configs:
            error_levels = {target: 0.1 if target == source else 0.7 for target in configs}
            run_name = f"{source}-{hash_json([seed, settings, self.origin, self.row_count])[:8]}"
            runs[source] = self.write_run(run_name, source, error_levels, seed=seed)
            for target in configs:
                method = WITHIN_SENSOR if source == target else ZERO_SHOT
                runs_by_key[CellKey(source=source, target=target, method=method)] = runs[source]
        self.write_study(name, layout, runs_by_key, seed, absent, **settings)
        return runs

    def write_transfer_study(self, configs, methods, seed=1):
        """Write a transfer study, and return its runs, keyed by `CellKey`.

        `methods` maps each (name, percent) to an error level and the `ExposureCounts` of the target.
        """
        runs_by_key = {}
        for source in configs:
            error_levels = {target: 0.1 if target == source else 0.9 for target in configs}
            source_run = self.write_run(f"{source}-{seed}", source, error_levels, seed=seed)
            runs_by_key[CellKey(source=source, target=source, method=WITHIN_SENSOR)] = source_run
            for target in (config for config in configs if config != source):
                runs_by_key[CellKey(source=source, target=target, method=ZERO_SHOT)] = source_run
                for (method, percent), (error_level, exposure) in methods.items():
                    name = f"{source}-{target}-{method}-{percent}-{seed}"
                    run = self.write_run(name, source, {target: error_level}, {target: exposure}, seed)
                    runs_by_key[CellKey(source=source, target=target, method=method, percent=percent)] = run
        self.write_study("transfer", "transfer", runs_by_key, seed)
        return runs_by_key

    def _compute_scores(self, labels, predictions, group_ids):
        metrics = self.task.metric_set.compute(labels, predictions)
        resamples = self.task.metric_set.bootstrap(labels, predictions, group_ids)
        intervals = {
            name: compute_percentile_interval(resamples[name], value) if self.trial_count > 1 else None
            for name, value in metrics.items()
        }
        return Scores(metrics=metrics, intervals=intervals)

    def _generate_diagnostic_arrays(self, rng):
        row_indices = np.linspace(0, self.row_count - 1, min(self.row_count, 300)).astype(int)
        return {
            "embedded_rows": row_indices,
            "embeddings": rng.normal(size=(len(row_indices), 16)).astype(np.float16),
            "pictures": rng.integers(256, size=(3, 32, 32, 3), dtype=np.uint8),
            "grad_cam": rng.random((3, 4, 4), np.float32),
        }


def load_sections(directory):
    """Return the sections of the report on `directory`, keyed by name."""
    return {section.name: section for section in create_sections(load_runs(directory))}


def load_tables(directory):
    """Return the tables of the report on `directory`, keyed by name."""
    return {table.name: table for table in list_items(Table, load_sections(directory).values())}


def get_displayed_rows(table):
    """Return the text of each row's cells, keyed by heading."""
    return [{heading: str(cell) for heading, cell in row.items()} for row in table.rows]


def parse_csv(text):
    return list(csv.DictReader(text.splitlines()))


def _write_history(run, validation_metrics):
    run.save_history(
        [
            EpochRecord(
                epoch=epoch, loss=1 / epoch, lr=1, steps=1, frames=1, seconds=1, validation=validation_metrics
            )
            for epoch in (1, 2)
        ]
    )
