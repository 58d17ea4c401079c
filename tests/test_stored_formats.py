"""Identifiers and files of release 0.1.0 that every later release must reproduce or open.

Release 0.1.0 wrote everything in tests/fixtures. Never regenerate those files.
"""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tacverse_data
from tacverse_baselines import Run

FIXTURES = Path(__file__).parent / "fixtures"
EXPECTED = json.loads((FIXTURES / "identifiers-v1.json").read_text())
RECIPE = ("--store", "store", "--model", "backbone", "--image-size", 16, "--epochs", 2, "--batch-size", 8)
FEWSHOT_STUDY = ("--task", "pose", "--study", "fewshot", "--sources", "A", "--percents", 25)


@pytest.fixture(autouse=True)
def copy_fixture():
    shutil.copytree(FIXTURES / "benchmark-v1", ".", dirs_exist_ok=True)


def add_configs(store):
    """Add two tasks on two sensors. The images are BMP files of hash bytes, so no codec affects them."""
    for sensor in "AB":
        directory = Path(f"source-{sensor}")
        directory.mkdir()
        rows = ["file_name,label,x,y"]
        for index in range(30):
            pixels = hashlib.shake_128(f"{sensor}{index}".encode()).digest(8 * 8 * 3)
            Image.frombytes("RGB", (8, 8), pixels).save(directory / f"{index}.bmp")
            rows.append(f"{index}.bmp,{['left', 'right'][index % 2]},{index % 7},{index % 4 / 4}")
        (directory / "metadata.csv").write_text("\n".join(rows))
        tacverse_data.add(directory, task="pose", sensor=sensor, targets=["x", "y"], store=store)
        tacverse_data.add(directory, task="side", sensor=sensor, store=store)


def read_json(path):
    return json.loads(Path(path).read_text())


def read_predictions(run_directory, config):
    (path,) = Path(run_directory, "evaluations").glob(f"{config}-*.npz")
    with np.load(path) as arrays:
        return arrays["predicted"]


def test_shard_digests_are_stable():
    add_configs("rebuilt")
    actual, expected = (
        {name: config["splits"] for name, config in read_json(f"{store}/manifest.json")["configs"].items()}
        for store in ("rebuilt", "store")
    )
    assert len(expected) == 4
    assert actual == expected


@pytest.mark.parametrize(("command", "run_id"), EXPECTED["run_ids"].items())
def test_run_ids_are_stable(tacverse, command, run_id):
    tacverse(*command.split(), "--store", "store", "--output", "new")
    assert read_json("new/run.json")["id"] == run_id


@pytest.mark.parametrize(("command", "expected"), EXPECTED["benchmarks"].items())
def test_study_variants_and_run_names_are_stable(tacverse, command, expected):
    tacverse(*command.split(), *RECIPE, "--output", "new")
    assert sorted(path.name for path in Path("new/studies").glob("*.json")) == expected["studies"]
    assert sorted(path.parent.name for path in Path("new").glob("*/run.json")) == expected["runs"]


def test_finished_benchmark_is_reused_and_reported(tacverse):
    result = tacverse("benchmark", *RECIPE, *FEWSHOT_STUDY, "--json").json
    assert (result["trained"], result["reused"], len(result["results"])) == (0, 3, 3)
    tacverse("report")
    assert "missing" not in Path("runs/tables/pose-fewshot.md").read_text()


@pytest.mark.parametrize("pattern", ["runs/pose-B-finetune-*", "adapted"])
def test_saved_predictions_are_reproduced(tacverse, pattern):
    (run_directory,) = Path().glob(pattern)
    expected = read_predictions(run_directory, "pose-B")
    shutil.rmtree(run_directory / "evaluations")
    tacverse("evaluate", run_directory, "--store", "store")
    np.testing.assert_allclose(read_predictions(run_directory, "pose-B"), expected, atol=1e-4)


def test_training_reproduces_saved_benchmark(tacverse):
    tacverse("benchmark", *RECIPE, *FEWSHOT_STUDY, "--output", "new")
    (saved,) = Path("runs").glob("pose-B-finetune-*")
    actual, expected = (read_predictions(path, "pose-B") for path in (Path("new", saved.name), saved))
    np.testing.assert_allclose(actual, expected, atol=2e-2)


def test_interrupted_run_finishes(tacverse):
    tacverse("train", *RECIPE, "--config", "side-A", "--epochs", 4, "--output", "interrupted")
    assert [epoch.epoch for epoch in Run(Path("interrupted")).history] == [1, 2, 3, 4]


def test_saved_run_opens_evaluates_adapts_and_reports(tacverse):
    run, store = Run(shutil.copytree(FIXTURES / "run-v1", Path("run"))), FIXTURES / "store-v1"
    (saved,) = run.evaluations
    assert (len(run.history), run.result.best_epoch) == (2, 1)
    (result,) = tacverse("evaluate", "run", "--store", store, "--json").json["results"]
    assert result["metrics"] == pytest.approx(saved.metrics, rel=1e-3)
    tacverse("adapt", "run", "--store", store, "--config", saved.target, "--percent", 50)
    tacverse("report", "run")
