"""Reports on incomplete and corrupt runs, and the replacement of a previous report's files."""

import json
import shutil
from pathlib import Path

import pytest

from support.fake_runs import FakeRunWriter, get_displayed_rows, load_sections, load_tables
from tacverse_baselines.report import write_report
from tacverse_baselines.report.manifest import replace_report_files
from tacverse_data.errors import InvalidArgumentError, TacverseError

CONFIGS = ["shape-A", "shape-B"]


def load_warnings(directory):
    return "\n".join(load_sections(directory)["missing"].warnings)


def read_visible_files(directory):
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {
        path.as_posix(): (directory / path).read_bytes()
        for path in paths
        if not path.parts[0].startswith(".")
    }


def test_missing_or_empty_directory_is_rejected_without_writing_files(tacverse, tmp_path):
    assert "runs is not a directory" in tacverse("report", fails=True).stderr
    assert "contains no runs" in tacverse("report", tmp_path, fails=True).stderr
    assert not [*tmp_path.iterdir(), *Path().iterdir()]
    (tmp_path / "runs").mkdir()
    assert f"tacverse report {tmp_path / 'runs'}" in tacverse("report", tmp_path, fails=True).stderr


def test_write_report_rejects_argument_that_is_not_a_path():
    with pytest.raises(InvalidArgumentError, match="runs"):
        write_report(["runs"])


def test_incomplete_benchmark_lists_missing_results(tmp_path):
    writer = FakeRunWriter(tmp_path)
    writer.write_matrix_study(CONFIGS, "shape", absent=["shape-TacTip"])
    unfinished_run = writer.write_matrix_study(CONFIGS, "shape", seed=2, absent=["shape-TacTip"])["shape-B"]
    (unfinished_run.folder / "result.json").unlink()
    FakeRunWriter(tmp_path / "older").write_run("inner", "shape-A", {"shape-A": 0.1})
    warnings = load_warnings(tmp_path)
    assert f"lacks 2 of its 8 results, from {unfinished_run.folder.name}" in warnings
    assert f"Not finished: {unfinished_run.folder.name}" in warnings
    assert "without shape-TacTip" in warnings
    assert "inside older are not read" in warnings
    assert "not run: grating, force, fewshot (force), representation (shape)" in warnings
    assert get_displayed_rows(load_tables(tmp_path)["shape"])[3]["Accuracy"].endswith("(1 of 2 seeds)")


def test_page_is_written_for_study_without_runs(tacverse, tmp_path):
    for run in FakeRunWriter(tmp_path).write_matrix_study(CONFIGS).values():
        shutil.rmtree(run.folder)
    tacverse("report", tmp_path)
    assert "lacks 4 of its 4 results" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("pattern", ["run.json", "result.json", "evaluations/*.json", "evaluations/*.npz"])
def test_corrupt_run_is_listed_and_other_runs_are_reported(tmp_path, pattern):
    run = FakeRunWriter(tmp_path).write_matrix_study(CONFIGS, "shape")["shape-B"]
    path = min(run.folder.glob(pattern))
    path.write_bytes(path.read_bytes()[:30])
    assert f"{path.relative_to(tmp_path)} is corrupt" in load_warnings(tmp_path)
    assert str(tmp_path) not in load_warnings(tmp_path)
    scores = [row["Accuracy"] for row in get_displayed_rows(load_tables(tmp_path)["shape"])]
    assert [score == "missing" for score in scores] == [False, False, True, True]


def test_error_names_run_without_record(tacverse, tmp_path):
    (FakeRunWriter(tmp_path).write_run("only", "shape-A", {"shape-A": 0.1}).folder / "run.json").unlink()
    assert "only has no run.json" in tacverse("report", tmp_path, fails=True).stderr


def test_replace_report_files_deletes_stale_outputs_and_preserves_user_files(tmp_path):
    replace_report_files(tmp_path, {"report.html": b"1", "tables/old.csv": b"1", "tables/edited.tex": b"1"})
    (tmp_path / "tables/edited.tex").write_bytes(b"user")
    (tmp_path / "tables/notes.csv").write_bytes(b"user")
    replace_report_files(tmp_path, {"report.html": b"2"})
    assert read_visible_files(tmp_path) == {
        "report.html": b"2",
        "tables/edited.tex": b"user",
        "tables/notes.csv": b"user",
    }


@pytest.mark.parametrize("user_file", ["report.html", "figures/x.png", "figures", "tables/a.csv"])
def test_conflicting_user_file_raises_before_any_file_changes(tmp_path, user_file):
    replace_report_files(tmp_path, {"tables/a.csv": b"1", "tables/old.csv": b"1"})
    (tmp_path / user_file).parent.mkdir(exist_ok=True)
    (tmp_path / user_file).write_bytes(b"user")
    expected = read_visible_files(tmp_path)
    with pytest.raises(TacverseError, match=f"overwrite .*{Path(user_file).name}, which it did not write"):
        replace_report_files(tmp_path, {"tables/a.csv": b"2", "figures/x.png": b"2", "report.html": b"2"})
    assert read_visible_files(tmp_path) == expected


def test_interrupted_report_can_be_replaced(tmp_path):
    class InterruptingDict(dict):
        def items(self):
            for name, content in super().items():
                yield name, content
                if (tmp_path / "tables/b.csv").exists():
                    raise KeyboardInterrupt

    replace_report_files(tmp_path, {"tables/a.csv": b"1", "report.html": b"1"})
    with pytest.raises(KeyboardInterrupt):
        replace_report_files(
            tmp_path, InterruptingDict({"tables/a.csv": b"2", "tables/b.csv": b"2", "report.html": b"2"})
        )
    replace_report_files(tmp_path, {"tables/a.csv": b"3", "report.html": b"3"})
    assert read_visible_files(tmp_path) == {"tables/a.csv": b"3", "report.html": b"3"}


def test_manifest_with_path_outside_report_is_rejected(tmp_path):
    (tmp_path / "thesis.tex").write_bytes(b"1")
    replace_report_files(tmp_path / "runs", {"report.html": b"1"})
    manifest_path = tmp_path / "runs/.tacverse-report/files.json"
    manifest_text = json.dumps(json.loads(manifest_path.read_text()))
    manifest_path.write_text(manifest_text.replace("report.html", "../thesis.tex"))
    with pytest.raises(TacverseError, match="corrupt"):
        replace_report_files(tmp_path / "runs", {})
    assert (tmp_path / "thesis.tex").exists()
