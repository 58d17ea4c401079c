"""Model uploads and downloads, against the mock Hub."""

import ast
import shutil

import pytest
from huggingface_hub import ModelCard

from support.mock_hub import TOKEN, MockHub
from support.source_files import create_force_files, read_directory, run_python, write_files
from support.tiny_runs import POSE_A, SIDE_A, TINY_FLAGS, list_frame_paths
from tacverse_baselines import Run
from tacverse_data.constants import RELEASE_REPO_ID, RELEASE_REVISION

REPO_ID = "lab/model"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with MockHub() as hub:
        hub.connect(monkeypatch, tmp_path)
        yield hub


@pytest.fixture
def train_and_push(tacverse, store):
    command = ("train", "--store", store, "--config", POSE_A, *TINY_FLAGS, "--output", "run", "--push-to-hub")
    return lambda *flags, **options: tacverse(*command, *flags, **options)


def extract_card_example(hub, repo_id):
    return hub.repos["model", repo_id].files["README.md"].decode().split("```python")[1].split("```")[0]


def test_gated_release_to_hub_model_round_trip(tacverse, hub, store, side_run, tmp_path):
    archive = write_files("release.zip", create_force_files("GelsightNoMarker")).read_bytes()
    files = {"Force_Regression.zip": archive}
    hub.add_repo(
        "dataset", RELEASE_REPO_ID, files, revision=RELEASE_REVISION, gated=True, accepted_users={"lab"}
    )
    tacverse("prepare")
    tacverse("push", "tacverse", "lab/tacverse")
    shutil.rmtree("tacverse")
    store_flags = ("--store", "lab/tacverse")
    results = tacverse("train", *store_flags, *TINY_FLAGS, "--push-to-hub", REPO_ID, "--json").json["results"]
    tacverse("pretrain", *store_flags, *TINY_FLAGS, "--push-to-hub", "lab/mae", "--public")
    tacverse("push", side_run, "team/side")

    repo = hub.repos["model", REPO_ID]
    assert (repo.private, hub.repos["model", "lab/mae"].private) == (True, False)
    secrets = [text.encode() for text in (TOKEN, str(tmp_path.parent))]
    assert not any(secret in data for data in repo.files.values() for secret in secrets)
    card = ModelCard(repo.files["README.md"].decode())
    assert {result.metric_type: result.metric_value for result in card.data.eval_results} == results[0][
        "metrics"
    ]
    assert "CC BY 4.0" in card.text
    assert b"CC BY" not in hub.repos["model", "team/side"].files["README.md"]

    shutil.copy(list_frame_paths(store, SIDE_A)[0], "frame.jpg")
    code = "".join(extract_card_example(hub, repo_id) for repo_id in (REPO_ID, "team/side", "lab/mae"))
    code += "import sys; assert not [name for name in sys.modules if name.startswith('tacverse')]"
    forces, side, embedding = run_python(code, env=hub.get_environment(tmp_path / "new")).split("\n", 2)
    expected_forces, expected_side = (
        tacverse("predict", repo_id, "frame.jpg", "--json").json["predictions"][0]
        for repo_id in (REPO_ID, "team/side")
    )
    assert ast.literal_eval(forces) == pytest.approx(expected_forces["values"], abs=1e-4)
    assert ast.literal_eval(side)["label"] == expected_side["label"]
    assert embedding.startswith("tensor([")

    assert tacverse("evaluate", REPO_ID, *store_flags, "--json").json["results"] == results
    tacverse("adapt", REPO_ID, *store_flags, "--percent", 50)
    tacverse("train", *store_flags, *TINY_FLAGS, "--model", "lab/mae")


def test_failed_upload_preserves_finished_run(train_and_push, hub):
    hub.inject_failure("/commit/", 400)
    assert "The run is saved in run" in train_and_push(REPO_ID, fails=True).stderr
    assert Run("run").finished
    hub.faults.clear()
    assert "Epoch" not in train_and_push(REPO_ID).stderr
    assert "model.safetensors" in hub.repos["model", REPO_ID].files


def test_upload_errors_are_reported_before_training(train_and_push, hub, monkeypatch, tmp_path):
    hub.add_repo("model", REPO_ID, {"README.md": b"An unrelated model", "model.safetensors": b"weights"})
    assert "did not write" in train_and_push(REPO_ID, fails=True).stderr
    assert "not a valid Hub repository id" in train_and_push("lab/a b", fails=True).stderr
    hub.connect(monkeypatch, tmp_path, None)
    assert "not logged in" in train_and_push("lab/new", fails=True).stderr
    assert read_directory(".") == {}


def test_second_push_preserves_user_files(tacverse, hub, pose_run, side_run):
    tacverse("push", pose_run, REPO_ID)
    repo = hub.repos["model", REPO_ID]
    repo.commit(repo.files | {"model-backup.safetensors": b"user data"})
    tacverse("push", side_run, REPO_ID)
    assert repo.files["model-backup.safetensors"] == b"user data"
    assert repo.files["model.safetensors"] == (side_run / "model/model.safetensors").read_bytes()
