"""`prepare` with no source, which downloads the release from a mock Hub."""

import resource
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_hub_download

from support.mock_hub import TOKEN, MockHub
from support.source_files import (
    DATA_CLI,
    create_force_files,
    create_shape_files,
    read_config_digests,
    read_directory,
    write_files,
)
from tacverse_data.constants import RELEASE_REPO_ID, RELEASE_REVISION

FORCE_ZIP = "Force_Regression.zip"
PREPARE_COMMAND = ("prepare", "--configs", "force-ViTacTip")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    archives = {
        FORCE_ZIP: create_force_files("ViTacTip"),
        "Shape_Classification.zip": create_shape_files("TacTip"),
        "Models.zip": {"indenter.stl": "solid"},
    }
    files = {
        name: write_files(Path("zips", name), members).read_bytes() for name, members in archives.items()
    }
    with MockHub() as hub:
        hub.release = hub.add_repo(
            "dataset", RELEASE_REPO_ID, files, revision=RELEASE_REVISION, gated=True, accepted_users={"lab"}
        )
        hub.pinned_files = hub.release.files
        hub.release.commit({FORCE_ZIP: b"a later revision"})
        hub.connect(monkeypatch, tmp_path)
        yield hub


def list_downloads(hub):
    return [
        (Path(request.path).name, request.range)
        for request in hub.requests
        if request.method == "GET" and "/resolve/" in request.path
    ]


def test_only_required_zips_are_downloaded_once_at_pinned_revision(tacverse, hub):
    tacverse(*PREPARE_COMMAND)
    assert list_downloads(hub) == [(FORCE_ZIP, None)]

    assert "Models.zip" in tacverse("prepare").stdout
    assert sorted(name for name, _ in list_downloads(hub)) == [
        FORCE_ZIP,
        "Models.zip",
        "Shape_Classification.zip",
    ]
    tacverse("prepare", "zips", "--store", "local")
    assert read_config_digests() == read_config_digests("local")
    assert not any(TOKEN.encode() in data for data in read_directory("tacverse").values())

    hub.stop()
    tacverse(*PREPARE_COMMAND, "--store", "offline")


def test_zip_in_hub_cache_is_reused(tacverse, hub):
    hf_hub_download(RELEASE_REPO_ID, FORCE_ZIP, repo_type="dataset", revision=RELEASE_REVISION)
    hub.requests.clear()
    tacverse(*PREPARE_COMMAND)
    assert hub.requests == []


def test_killed_download_resumes_in_another_process(tacverse, hub, tmp_path):
    chunk_size = constants.DOWNLOAD_CHUNK_SIZE
    hub.pinned_files[FORCE_ZIP] = (
        bytes(chunk_size + 1000) + hub.pinned_files[FORCE_ZIP]
    )  # a ZIP is read from its end
    hub.inject_failure("GET .*/resolve/", after_bytes=chunk_size + 500, stall=True, times=1)
    with subprocess.Popen([*DATA_CLI, *PREPARE_COMMAND], env=hub.get_environment(tmp_path)) as process:
        while process.poll() is None and not any(file.stat().st_size for file in tmp_path.rglob("*.zip")):
            time.sleep(0.05)
        process.kill()
    (partial_size,) = (file.stat().st_size for file in tmp_path.rglob("*.zip"))

    tacverse(*PREPARE_COMMAND)
    assert list_downloads(hub) == [(FORCE_ZIP, None), (FORCE_ZIP, f"bytes={partial_size}-")]


def test_disk_full_download_reports_error_and_resumes(tacverse, hub, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    process = subprocess.run(
        [*DATA_CLI, *PREPARE_COMMAND],
        env=hub.get_environment(tmp_path),
        preexec_fn=limit_file_size,
        capture_output=True,
        text=True,
    )
    assert all(substring in process.stderr for substring in ("is full", "TACVERSE_CACHE", "--simulated"))

    tacverse(*PREPARE_COMMAND)
    assert list_downloads(hub)[-1] == (FORCE_ZIP, "bytes=2000-")


def test_corrupt_download_is_rejected_and_restarted(tacverse, hub, tmp_path):
    write_files(tmp_path / "tacverse/release" / RELEASE_REVISION, {f".tacverse-{FORCE_ZIP}": b"wrong bytes"})
    assert "is corrupt" in tacverse(*PREPARE_COMMAND, fails=True).stderr
    tacverse(*PREPARE_COMMAND)
    assert list_downloads(hub) == [(FORCE_ZIP, "bytes=11-"), (FORCE_ZIP, None)]


def test_disk_space_is_checked_before_downloading(tacverse, hub, monkeypatch):
    archive_bytes = sum(map(len, hub.pinned_files.values())) + 100
    usage = shutil.disk_usage(".")._replace(free=archive_bytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)

    error = tacverse("prepare", fails=True).stderr
    assert all(substring in error for substring in ("GB free", "--simulated"))
    assert list_downloads(hub) == []


@pytest.mark.parametrize(
    ("inject_failure", "expected_message"),
    [
        (lambda hub, monkeypatch: monkeypatch.delenv("HF_TOKEN"), "not logged in"),
        (lambda hub, monkeypatch: hub.release.accepted_users.clear(), "Accept its terms on its Hub page"),
        (lambda hub, monkeypatch: hub.stop(), "cannot be reached"),
        (
            lambda hub, monkeypatch: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True),
            "cannot be reached",
        ),
        (lambda hub, monkeypatch: hub.inject_failure("GET .*/resolve/", 500), "Try again later"),
    ],
    ids=["no login", "terms", "no network", "offline mode", "server error"],
)
def test_each_download_failure_has_specific_message(
    tacverse, hub, monkeypatch, inject_failure, expected_message
):
    inject_failure(hub, monkeypatch)
    error = tacverse(*PREPARE_COMMAND, fails=True).stderr
    assert expected_message in error
    assert "--simulated" in error
    assert not Path("tacverse").exists()
