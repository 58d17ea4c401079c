"""Pushing a store to a mock Hub, and reading it back."""

import json
from pathlib import Path

import pytest

from support.mock_hub import OTHER_TOKEN, READ_TOKEN, TOKEN, MockHub
from support.source_files import (
    ADD_COMMAND,
    CONFIG_NAME,
    create_classification_rows,
    create_recording_files,
    create_regression_rows,
    read_directory,
    run_python,
    write_files,
)
from tacverse_data import Store, TacverseError, load, push_store
from tacverse_data.hub.upload import check_upload_allowed

REPO_ID = "lab/tacverse"


@pytest.fixture
def hub(tacverse, monkeypatch, tmp_path):
    write_files("frames", create_recording_files(create_classification_rows(trial_count=25)))
    tacverse(*ADD_COMMAND)
    with MockHub() as hub:
        hub.connect(monkeypatch, tmp_path)
        yield hub


def list_expected_files():
    shards = (shard.path for config in Store.open().configs.values() for shard in config.shards)
    return {".gitattributes", "README.md", "manifest.json", *shards}


def test_pushed_card_example_runs_with_datasets_alone(hub, tmp_path):
    write_files("tacverse", {"private notes.txt": "x"})
    assert push_store("tacverse", REPO_ID) == f"{hub.url}/datasets/{REPO_ID}"
    repo = hub.repos["dataset", REPO_ID]
    assert repo.private
    assert repo.files.keys() == list_expected_files()
    assert not any(text.encode() in data for data in repo.files.values() for text in (TOKEN, str(Path.cwd())))

    example = repo.files["README.md"].decode().split("```python")[1].split("```")[0]
    streaming = (
        f"load_dataset('{REPO_ID}', '{CONFIG_NAME}', streaming=True, filters=[('fewshot_seed42', '<=', 2.5)])"
    )
    counts = f"print([len(splits['train']), len(few['train']), len(list({streaming}['train']))])"
    assert json.loads(run_python(example + counts, env=hub.get_environment(tmp_path), cwd=tmp_path)) == [
        60,
        2,
        2,
    ]


def test_commands_accept_hub_id_as_store(tacverse, hub):
    push_store("tacverse", REPO_ID)
    assert tacverse("info", "--store", REPO_ID, "--json").json == tacverse("info", "--json").json
    assert tacverse("audit", "--store", REPO_ID, "--json").json["rows_checked"] == {CONFIG_NAME: 100}
    assert len(load(CONFIG_NAME, store=REPO_ID, split="train", fewshot=10, seed=7)) == 6
    assert "nor an accessible Hub repository" in tacverse("info", "--store", "lab/typo", fails=True).stderr


def test_second_push_deletes_stale_shards_and_preserves_user_files(tacverse, hub):
    push_store("tacverse", REPO_ID)
    repo = hub.repos["dataset", REPO_ID]
    assert len(load(CONFIG_NAME, store=REPO_ID, split="train")) == 60
    user_files = {"paper.pdf": b"x", f"data/{CONFIG_NAME}/extra.parquet": b"y"}
    repo.commit(repo.files | user_files)
    commit_count = len(repo.commits)
    tacverse(
        "add",
        write_files("fewer", create_recording_files(create_regression_rows(range(5)))),
        *ADD_COMMAND[2:],
        "--targets",
        "depth",
    )

    push_store("tacverse", REPO_ID)
    assert repo.files.keys() == list_expected_files() | user_files.keys()
    assert load(CONFIG_NAME, store=REPO_ID, split="train")["depth"] == [0, 1, 2]
    push_store("tacverse", REPO_ID)
    assert len(repo.commits) == commit_count + 1


@pytest.mark.parametrize("public", [False, True])
def test_public_flag_applies_only_to_new_repository(hub, caplog, public):
    push_store("tacverse", "team/tacverse", public=public)
    assert "stays" not in caplog.text
    push_store("tacverse", "team/tacverse", public=not public)
    assert hub.repos["dataset", "team/tacverse"].private != public
    assert f"stays {'public' if public else 'private'}" in caplog.text


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": b"# My dataset"},
        {"README.md": b"---\nconfigs:\n- config_name: mine\n---\n"},
        {"manifest.json": b"{}"},
        {"data/a-b/train-00000-0123456789abcdef.parquet": b"x"},
    ],
)
def test_unmanaged_files_are_never_replaced(hub, files):
    repo = hub.add_repo("dataset", REPO_ID, files)
    with pytest.raises(TacverseError, match="tacverse did not write"):
        push_store("tacverse", REPO_ID)
    assert len(repo.commits) == 1


@pytest.mark.parametrize("files", [{}, {"README.md": b"---\r\nlicense: mit\r\n---\r\n"}])
def test_repository_with_placeholder_card_is_accepted(hub, files):
    repo = hub.add_repo("dataset", REPO_ID, files)
    push_store("tacverse", REPO_ID)
    assert repo.files.keys() == list_expected_files()


@pytest.mark.parametrize(
    ("repo", "token", "expected_message"),
    [
        ("lab/my store", TOKEN, "not a valid Hub repository id"),
        ("lab/a/b", TOKEN, "not a valid Hub repository id"),
        ("tacverse", TOKEN, "has no namespace"),
        (REPO_ID, None, "not logged in"),
        (REPO_ID, "hf_expired", "token is not valid"),
        (REPO_ID, READ_TOKEN, "token is read-only"),
        (REPO_ID, OTHER_TOKEN, "write access only to other"),
        ("other/existing", TOKEN, "lacks permission"),
    ],
)
def test_access_errors_are_detected_without_writing(
    hub, monkeypatch, tmp_path, repo, token, expected_message
):
    hub.add_repo("model", "other/existing")
    hub.connect(monkeypatch, tmp_path, token)
    with pytest.raises(TacverseError, match=expected_message):
        check_upload_allowed(repo, "model", lambda path: False, "marker")
    assert {request.method for request in hub.requests} <= {"GET"}


def test_network_outage_is_detected_before_upload(hub):
    hub.stop()
    with pytest.raises(TacverseError, match="cannot be reached"):
        check_upload_allowed(REPO_ID, "dataset", lambda path: False, "marker")


@pytest.mark.parametrize(
    "endpoint", ["/repos/create", "/validate-yaml", "/preupload/", "/batch", "PUT ", "/commit/"]
)
def test_failed_push_changes_nothing_and_can_be_retried(tacverse, hub, endpoint):
    push_store("tacverse", REPO_ID)
    repo = hub.repos["dataset", REPO_ID]
    tacverse(
        "add",
        write_files("modified", create_recording_files(create_classification_rows(), "modified")),
        *ADD_COMMAND[2:],
    )
    snapshot = repo.head, read_directory("tacverse")

    hub.inject_failure(endpoint, 400 if "yaml" in endpoint or "create" in endpoint else 403)
    with pytest.raises(TacverseError, match="can be run again"):
        push_store("tacverse", REPO_ID)
    assert (repo.head, read_directory("tacverse")) == snapshot

    hub.faults.clear()
    push_store("tacverse", REPO_ID)
    assert repo.files.keys() == list_expected_files()


def test_corrupt_store_is_not_pushed(hub):
    shard = next(Path("tacverse").rglob("*.parquet"))
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(TacverseError, match="does not match its digest"):
        push_store("tacverse", REPO_ID)
    assert hub.repos == {}
