"""Compare the default adaptation method with baselines, on recordings of several sensors or the simulator."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from sklearn.linear_model import RidgeClassifierCV, RidgeCV

from tacverse_baselines import Adapt, Run, Train, adapt, evaluate, train
from tacverse_baselines.data.dataset import FrameDataset
from tacverse_baselines.data.labels import create_task, read_labels
from tacverse_baselines.data.subsets import SplitSubset, select_fewshot_subset
from tacverse_baselines.metrics import FloatArray, get_ranking_score
from tacverse_baselines.runs.formatting import SIMULATED_NOTICE
from tacverse_data import Store, add
from tacverse_data.schema import get_sensor_name
from tacverse_data.utils.text import format_text_table

RIDGE_IMAGE_SIZE = 32

type MethodMetrics = Iterator[tuple[str, dict[str, float]]]


@dataclass(frozen=True)
class TransferSettings:
    """Compare methods of transfer between sensors. Finished runs are reused, also by concurrent workers."""

    directory: tyro.conf.Positional[Path | None] = None
    """Contains one directory per sensor, in a layout that `tacverse add` reads. Default: read --store."""
    targets: tuple[str, ...] = ()
    """The columns of the regression targets."""
    store: str = "transfer-store"
    """The store's directory."""
    configs: tuple[str, ...] = ()
    """The source config, then the target configs. Default: every ordered pair of the store's configs."""
    seeds: tuple[int, ...] = (42, 43, 44)
    """Each seed determines the source model and the labelled subset."""
    percents: tuple[float, ...] = (1, 2.5, 5, 10)
    """The label percentages of the default method. The baselines use the last one. It may be empty."""
    rates: tuple[float, ...] = (5e-4,)
    """Additional learning rates for fine-tuning. The best on the validation split is reported as tuned."""
    model: str = "resnet18"
    """The backbone of the source model."""
    image_size: int = 96
    """The image size of the source model."""
    epochs: int = 15
    """The epochs of the source model, at batch size 32."""
    lr: float = 5e-4
    """The learning rate of the source model."""
    skip: tuple[str, ...] = ()
    """Rows to omit: published, finetune, augmentation or within."""


@dataclass
class TransferExperiment:
    """All methods on one source config, target config and seed."""

    settings: TransferSettings
    store: Store
    source: str
    target: str
    seed: int

    def evaluate_methods(self) -> MethodMetrics:
        source_run = self._train_model(self.source)
        yield "Zero-shot", self._evaluate_run(source_run)
        yield "adapt, no labels", self._evaluate_run(self._adapt_model(source_run, 0))
        if "augmentation" not in self.settings.skip:
            augmentations = source_run.record.outputs.get_default_augmentations([self.source])
            run = self._train_model(self.source, augment=(*augmentations, "sensor"))
            yield "--augment sensor, zero-shot", self._evaluate_run(run)
            yield "--augment sensor, then adapt, no labels", self._evaluate_run(self._adapt_model(run, 0))
        for percent in self.settings.percents:
            yield f"adapt, {percent:g} %", self._evaluate_run(self._adapt_model(source_run, percent))
        for percent in self.settings.percents[-1:]:
            yield from self._evaluate_finetuning(source_run, percent)
            yield from self._evaluate_simple_baselines(percent)
        if "within" not in self.settings.skip:
            yield "Trained on the target", self._evaluate_run(self._train_model(self.target))

    def _evaluate_finetuning(self, source_run: Run, percent: float) -> MethodMetrics:
        if "published" not in self.settings.skip:
            run = self._train_model(self.source, augment=("crop", "flip"))
            run = self._adapt_model(run, percent, method="finetune", augment=("crop", "flip"))
            yield f"Fine-tuning as published, {percent:g} %", self._evaluate_run(run)
        if "finetune" not in self.settings.skip:
            runs = [
                self._adapt_model(source_run, percent, method="finetune", lr=lr)
                for lr in (Adapt.lr, *self.settings.rates)
            ]
            best_run = max(runs, key=_get_best_validation_score)
            yield f"Fine-tuning, default augmentation, {percent:g} %", self._evaluate_run(runs[0])
            yield f"Fine-tuning, tuned learning rate, {percent:g} %", self._evaluate_run(best_run)

    def _evaluate_simple_baselines(self, percent: float) -> MethodMetrics:
        """Evaluate a constant prediction and ridge regression on pixels. Neither uses the source model."""
        store, task = self.store, create_task(self.store, [self.target], "label")
        train_subset = select_fewshot_subset(store, self.target, "label", percent, None, self.seed)
        test_subset = SplitSubset(self.target, "test")
        test_labels = read_labels(store, [test_subset], task)
        if task.targets:
            label_mean = read_labels(store, [SplitSubset(self.target, "train")], task).mean(0)
            predictions = np.broadcast_to(label_mean, test_labels.shape)
            yield "The target's mean", task.metric_set.compute(test_labels, predictions)
        ridge = (RidgeCV if task.targets else RidgeClassifierCV)(np.logspace(-3, 3, 13))
        ridge.fit(self._read_pixels(train_subset), read_labels(store, [train_subset], task))
        predictions = ridge.predict(self._read_pixels(test_subset)).reshape(test_labels.shape)
        yield f"Ridge on 32 px frames, {percent:g} %", task.metric_set.compute(test_labels, predictions)

    def _read_pixels(self, subset: SplitSubset) -> FloatArray:
        dataset = FrameDataset(self.store, [subset], RIDGE_IMAGE_SIZE)
        frames = np.empty((len(dataset), RIDGE_IMAGE_SIZE, RIDGE_IMAGE_SIZE, 3), np.uint8)
        dataset.copy_frames(np.arange(len(dataset)), frames)
        return frames.reshape(len(dataset), -1).astype(np.float64) / 255

    def _train_model(self, config: str, **overrides: Any) -> Run:
        settings = {
            name: getattr(self.settings, name) for name in ("store", "model", "image_size", "epochs", "lr")
        }
        return train(Train(config=(config,), batch_size=32, seed=self.seed, **settings, **overrides))

    def _adapt_model(self, source_run: Run, percent: float, **overrides: Any) -> Run:
        return adapt(
            Adapt(
                run=str(source_run.folder),
                config=self.target,
                store=self.settings.store,
                percent=percent,
                seed=self.seed,
                **overrides,
            )
        )

    def _evaluate_run(self, run: Run) -> dict[str, float]:
        """Return the test metrics on the target config. A saved evaluation of the same data is reused."""
        digest = self.store.get_config(self.target).digest
        saved = [
            result for result in run.evaluations if (result.target, result.digest) == (self.target, digest)
        ]
        return (saved or evaluate(run.folder, self.target, store=self.settings.store))[0].metrics


def main(settings: TransferSettings) -> None:
    for directory in sorted(settings.directory.glob("[!.]*/")) if settings.directory else ():
        add(directory, task="transfer", sensor=directory.name, targets=settings.targets, store=settings.store)
    store = Store.open(settings.store)
    pairs = [(settings.configs[0], target) for target in settings.configs[1:]] or list(
        permutations(store.configs, 2)
    )
    scores: dict[str, dict[tuple[str, str], list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed, (source, target) in product(settings.seeds, pairs):
        for method, metrics in TransferExperiment(settings, store, source, target, seed).evaluate_methods():
            scores[method][source, target].append(metrics["rmse" if "rmse" in metrics else "accuracy"])
    header = ["Test RMSE or accuracy", *(" → ".join(map(get_sensor_name, pair)) for pair in pairs), "Mean"]
    rows = [
        [method, *map(_format_mean_and_std, [*cells.values(), np.mean([*cells.values()], 0).tolist()])]
        for method, cells in scores.items()
    ]
    print(
        SIMULATED_NOTICE if store.manifest.simulated else "Real frames.",
        format_text_table(header, rows),
        sep="\n",
    )


def _get_best_validation_score(run: Run) -> float:
    metric = run.record.outputs.selection_metric
    return max(get_ranking_score(metric, epoch.validation[metric]) for epoch in run.history)


def _format_mean_and_std(values: list[float]) -> str:
    std_suffix = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.3f}{std_suffix}"


if __name__ == "__main__":
    main(tyro.cli(TransferSettings))
