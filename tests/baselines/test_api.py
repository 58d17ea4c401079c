"""The Python API: arguments, exported types, logging and run ids."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import pytest

import tacverse_baselines
from support.tiny_runs import POSE_A, TINY_FLAGS
from tacverse_baselines import Adapt, Benchmark, Predictor, Run, Train, metric_modules
from tacverse_baselines.config import TrainingConfig
from tacverse_baselines.models.sources import RandomInitialization
from tacverse_baselines.training.jobs import plan_training
from tacverse_data import InvalidArgumentError, Store

TINY_SETTINGS = {"model": "vit-mini", "image_size": 16, "epochs": 2, "batch_size": 16, "lr": 1e-3}


def test_api_and_command_create_same_run(tacverse, store):
    run = tacverse_baselines.train(Train(store=store, config=POSE_A, seed=np.int64(42), **TINY_SETTINGS))
    assert tacverse("train", "--store", store, "--config", POSE_A, *TINY_FLAGS, "--json").json["run"] == str(
        run.folder
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Train(augment=("mirror",)), "augment=.*'crop'"),
        (lambda: Train(epochs="3"), "epochs='3'"),
        (lambda: Train(model=object()), "model="),
        (lambda: Train(precision="fp8"), "precision='fp8'"),
        (lambda: Benchmark(seeds=(1.5,)), "seeds="),
        (lambda: Adapt(run="run", percent=5, label="size"), "label='size'"),
        (lambda: tacverse_baselines.train({"epochs": 3}), "spec=.*expected Train"),
        (lambda: tacverse_baselines.benchmark(Train()), "expected Benchmark"),
        (lambda: tacverse_baselines.evaluate("run", precision="int8"), "precision='int8'"),
        (lambda: tacverse_baselines.score("predictions.csv", sources=3), "sources=3"),
        (lambda: tacverse_baselines.push("run", None), "repo=None"),
        (lambda: Predictor(None), "model=None"),
        (lambda: Run(3), "folder=3"),
    ],
)
def test_invalid_argument_raises_error_that_names_it(call, message):
    with pytest.raises(InvalidArgumentError, match=message):
        call()


def test_single_name_is_not_split_into_characters():
    assert Benchmark(study="force", sources="TacTip", seeds=[1, 1, 2]) == Benchmark(
        study=("force",), sources=("TacTip",), seeds=(1, 2)
    )


def test_types_in_public_function_signatures_are_exported():
    def iter_classes(annotation):
        yield annotation
        for argument in get_args(annotation):
            yield from iter_classes(argument)

    exported = [getattr(tacverse_baselines, name) for name in tacverse_baselines.__all__]
    functions = [value for value in exported if type(value).__name__ == "function"]
    functions += [Predictor.predict, Predictor.predict_many]
    functions += [value.fget for value in vars(Run).values() if isinstance(value, property)]
    referenced = [
        annotation
        for function in functions
        for hint in get_type_hints(function).values()
        for annotation in iter_classes(hint)
        if getattr(annotation, "__module__", "").startswith("tacverse")
    ]
    assert Train in referenced
    assert [annotation for annotation in referenced if annotation not in exported] == []


def test_new_field_changes_run_id_only_at_non_default_value(store):
    @dataclass(frozen=True, kw_only=True)
    class ExtendedConfig(TrainingConfig):
        label_smoothing: float = 0.0

    original, at_default, changed = (
        plan_training(Store.open(store), [POSE_A], RandomInitialization("vit-mini"), settings).record
        for settings in (TrainingConfig(), ExtendedConfig(), ExtendedConfig(label_smoothing=0.1))
    )
    assert at_default == original
    assert changed.id != original.id
    assert changed.spec["label_smoothing"] == 0.1


@pytest.mark.parametrize("level", [logging.INFO, logging.WARNING])
def test_logger_level_controls_all_progress_output(store, caplog, capfd, monkeypatch, level):
    caplog.set_level(level, "tacverse_baselines")
    monkeypatch.setattr(logging.root, "handlers", [])
    capfd.readouterr()
    tacverse_baselines.train(Train(store=store, config=POSE_A, **TINY_SETTINGS))
    tacverse_baselines.benchmark(Benchmark(store=store, task="side", **TINY_SETTINGS))
    stdout, stderr = capfd.readouterr()
    assert stdout == ""
    assert "Epoch 2/2" in stderr if level == logging.INFO else stderr == ""


def test_saved_scores_come_from_evaluate_module(store, side_run, monkeypatch):
    monkeypatch.setattr(metric_modules.Classification, "_compute", lambda *_, **__: {"accuracy": 0.125})
    (evaluation,) = tacverse_baselines.evaluate(Path(side_run, "model"), store=store)
    assert evaluation.metrics == {"accuracy": 0.125}
