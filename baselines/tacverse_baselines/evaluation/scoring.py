"""Score test predictions, whichever model made them, and save the result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tacverse_baselines import metric_modules
from tacverse_baselines.data.labels import read_labels
from tacverse_baselines.data.subsets import SplitSubset, read_bootstrap_groups
from tacverse_baselines.evaluation.predictions_file import format_predictions
from tacverse_baselines.metrics import IndexArray, LabelArray, compute_percentile_interval
from tacverse_baselines.runs.directory import Run
from tacverse_baselines.runs.records import Evaluation, RunRecord, Scores
from tacverse_baselines.tasks import AnyTask, Task
from tacverse_data.store.reader import Store
from tacverse_data.utils.filesystem import write_atomically, write_text_atomically


def compute_scores(task: Task, labels: LabelArray, predictions: LabelArray, group_ids: IndexArray) -> Scores:
    """Compute the metrics with the task's `evaluate` module, and bootstrap their intervals over groups."""
    module = getattr(metric_modules, task.metric_module_name)()
    metrics = module.compute(references=labels.tolist(), predictions=predictions.tolist())
    resamples = task.metric_set.bootstrap(labels, predictions, group_ids)
    intervals = {
        name: compute_percentile_interval(resamples[name], estimate) if group_ids.max() else None
        for name, estimate in metrics.items()
    }
    return Scores(metrics=metrics, intervals=intervals)


class SplitScorer:
    """The test split of `config`, with its labels in the output order of `task`."""

    def __init__(self, store: Store, config: str, task: AnyTask) -> None:
        self.store, self.config, self.task = store, config, task
        self.subset = SplitSubset(config, "test")
        self.sample_ids: list[str] = self.subset.read_column(store, "sample_id")
        self.labels = read_labels(store, [self.subset], task)
        self.group_ids = read_bootstrap_groups(store, self.subset)

    def score_predictions(self, predictions: LabelArray, record: RunRecord) -> Evaluation:
        manifest = self.store.get_config(self.config)
        overall = compute_scores(self.task, self.labels, predictions, self.group_ids)
        return Evaluation(
            run=record.name,
            target=self.config,
            sources=record.sources,
            n=len(predictions),
            metrics=overall.metrics,
            intervals=overall.intervals,
            per_axis={
                name: compute_scores(
                    self.task, self.labels[:, [axis]], predictions[:, [axis]], self.group_ids
                )
                for axis, name in enumerate(self.task.targets)
            },
            resampled="trials" if manifest.trials_known else "blocks",
            groups=int(self.group_ids.max()) + 1,
            seen=record.get_sensor_exposure(self.config),
            outputs=self.task,
            digest=manifest.digest,
            origin=manifest.origin,
            simulated=record.simulated or self.store.manifest.simulated,
        )

    def save_evaluation(
        self, run: Run, evaluation: Evaluation, predictions: LabelArray, artifacts: Mapping[str, NDArray[Any]]
    ) -> None:
        """Write the scores last, so that they mark a complete evaluation. The caller holds the run's lock."""
        scores_path = run.get_evaluation_path(self.config, evaluation.digest)
        scores_path.unlink(missing_ok=True)
        predictions_csv = format_predictions(self.sample_ids, predictions, self.task)
        write_text_atomically(scores_path.with_suffix(".csv"), predictions_csv)
        arrays: dict[str, Any] = {
            "truth": self.labels,
            "predicted": predictions,
            "groups": self.group_ids,
            **artifacts,
        }
        with write_atomically(scores_path.with_suffix(".npz")) as path, path.open("wb") as file:
            np.savez(file, **arrays)
        evaluation.write(scores_path)
