"""The `benchmark` command, on simulated frames."""

from pathlib import Path

import pytest

from support.source_files import read_directory
from support.tiny_runs import POSE_A, POSE_B, TINY_FLAGS, add_pose_config

BACKBONE_FLAGS = ("--backbones", "resnet-mini", "vit-mini", "vit-mae", "--mae-model", "vit-mini")


@pytest.fixture(scope="module")
def simulated_store(tacverse, tmp_path_factory):
    store = tmp_path_factory.mktemp("simulated") / "store"
    flags = ("--resolution", 32, "--presses", 5, "--grating-sizes", 2, "--trajectories", 5)
    tacverse("prepare", "--simulated", *flags, "--store", store)
    return store


@pytest.fixture
def run_benchmark(tacverse, simulated_store):
    command = (
        "benchmark",
        "--store",
        simulated_store,
        *TINY_FLAGS,
        "--epochs",
        1,
        "--batch-size",
        64,
        "--json",
    )
    return lambda *flags, **options: tacverse(*command, *flags, **options)


def get_counts(output):
    return output["trained"], output["reused"], len(output["results"])


def test_shape_matrix_trains_seven_models_and_second_call_trains_none(run_benchmark):
    assert len(run_benchmark("--study", "shape", "--dry-run").json["planned"]) == 7
    assert read_directory(".") == {}
    first = run_benchmark("--study", "shape").json
    assert get_counts(first) == (7, 0, 49)
    assert len({(result["sources"][0], result["target"]) for result in first["results"]}) == 49
    assert all(result["simulated"] for result in first["results"])

    saved_files = read_directory("runs")
    second = run_benchmark("--study", "shape").json
    assert get_counts(second) == (0, 7, 49)
    assert second["results"] == first["results"]
    assert read_directory("runs") == saved_files


def test_benchmark_logs_one_line_per_run(run_benchmark, store):
    log = run_benchmark("--store", store, "--task", "pose").stderr
    lines = [line for line in log.splitlines() if line.strip() and not line.startswith("Benchmark:")]
    assert [line.split("-vit-mini")[0] for line in lines] == ["[1/2] pose-A", "[2/2] pose-B"]


def test_failed_run_skips_its_children_and_finishes_other_runs(run_benchmark, store):
    flags = ("--store", store, "--task", "pose", "--study", "representation", *BACKBONE_FLAGS)
    log = run_benchmark(*flags, "--mae-epochs", 2, "--mae-lr", 1e30, fails=True).stderr
    assert "Training diverged" in log
    assert log.count("its parent run failed") == 2
    assert len(list(Path("runs").glob("*/result.json"))) == 4


def test_five_paper_studies_reuse_models_and_produce_report(tacverse, run_benchmark):
    output = run_benchmark(*BACKBONE_FLAGS, "--mae-epochs", 1).json
    assert {cell["study"] for cell in output["summary"]} == {
        "shape",
        "grating",
        "force",
        "fewshot",
        "representation",
    }
    # 7 shape, 4 grating and 4 force models; 3 × 5 few-shot; an MAE; 12 for each of two more backbones.
    assert output["trained"] == 7 + 4 + 4 + 15 + 1 + 24
    fewshot_results = [result for result in output["results"] if result["percent"]]
    assert {result["percent"] for result in fewshot_results} == {0.5, 1, 2.5, 5, 10}
    for result in fewshot_results:
        assert result["seen"]["validation_labels"]
        assert result["sources"] == ["force-GelSightNoMarker"]
    assert all(result["seen"]["unlabelled"] for result in output["results"] if "-mae-" in result["run"])

    tacverse("report")
    page = Path("runs/report.html").read_text()
    assert all(text in page for text in ("Simulated data", "Grad-CAM", "t-SNE", "econstruct"))


def test_leave_one_out_study_never_trains_on_target(run_benchmark):
    output = run_benchmark(
        "--study", "loso", "--task", "force", "--sensors", "TacTip", "ViTac", "MagicTac"
    ).json
    results = [result for result in output["results"] if len(result["sources"]) == 2]
    assert len(results) == 3
    assert all(
        result["target"] not in result["sources"] and not any(result["seen"].values()) for result in results
    )


def test_transfer_study_compares_all_methods(tacverse, run_benchmark, store):
    flags = ("--study", "transfer", "--task", "pose", "--sources", "A", "--percents", 10)
    output = run_benchmark("--store", store, *flags).json
    assert [(cell["method"], cell["percent"]) for cell in output["summary"]] == [
        ("zero-shot", None),
        ("within-sensor", None),
        ("sensor augmentation", None),
        ("auto", 0),
        ("sensor augmentation + auto", 0),
        ("auto", 10),
        ("finetune", 10),
    ]
    tacverse("report")
    assert "few labels and validation labels" in Path("runs/tables/pose-transfer.md").read_text()


def test_seeds_are_aggregated_and_changed_data_are_retrained(run_benchmark):
    flags = (
        "--store",
        add_pose_config(add_pose_config("custom", "A"), "B"),
        "--task",
        "pose",
        "--seeds",
        1,
        2,
    )
    output = run_benchmark(*flags).json
    assert get_counts(output) == (4, 0, 8)
    errors = [
        result["metrics"]["rmse"]
        for result in output["results"]
        if (*result["sources"], result["target"]) == (POSE_A, POSE_B)
    ]
    (cell,) = [cell for cell in output["summary"] if (cell["source"], cell["target"]) == (POSE_A, POSE_B)]
    assert cell["mean"]["rmse"] == pytest.approx(sum(errors) / 2)
    assert cell["deviation"]["rmse"] == pytest.approx(abs(errors[0] - errors[1]) / 2**0.5)

    add_pose_config("custom", "B", changed_labels=[149])
    changed = run_benchmark(*flags).json
    assert get_counts(changed) == (2, 2, 8)
    assert all(result not in output["results"] for result in changed["results"] if result["target"] == POSE_B)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--task", "texture"), "no task 'texture'"),
        (("--sensors", "Digit"), "no sensor 'Digit'"),
        (("--study", "force", "--label", "joint"), "Only gratings"),
        (("--study", "fewshot", "--sensors", "ViTac"), "nothing to run"),
        (("--percents", 0), "above 0"),
    ],
)
def test_invalid_benchmark_flags_are_reported_before_training(run_benchmark, flags, message):
    assert message in run_benchmark(*flags, fails=True).stderr
    assert read_directory(".") == {}
