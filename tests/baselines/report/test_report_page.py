"""Complete reports, written through the command line and loaded in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from support.fake_runs import FakeRunWriter, parse_csv
from tacverse_baselines.tasks import RegressionTask
from tacverse_data import load, prepare
from tacverse_data.simulator.settings import Simulation

HTML_INJECTION = "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
SPECIAL_NAMES = (HTML_INJECTION, r"$\nocommand{$", "=1+1", "_50%", "圆柱")
BROWSER_PATH = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)

# An iframe can be narrower than the minimum headless window, and its parent page can measure it.
MEASUREMENT_PAGE = """<!doctype html><pre></pre><script>
function measurePage(iframe) {
  const page = iframe.contentDocument, root = page.documentElement;
  for (const details of page.querySelectorAll("details")) details.open = true;
  const links = [...page.querySelectorAll("nav a")];
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    scriptCount: page.scripts.length,
    text: page.body.innerText,
    overflowWidth: root.scrollWidth - root.clientWidth,
    imageWidths: [...page.images].map(image => [image.naturalWidth, image.width]),
    brokenLinkCount: links.filter(link => !page.getElementById(link.hash.slice(1))).length,
  });
}
</script><iframe src="%s" width="%d" height="800" onload="measurePage(this)"></iframe>"""


@pytest.fixture(scope="module")
def runs_directory(tacverse, tmp_path_factory):
    """A report on a small simulated benchmark, scored predictions, and a run with special characters."""
    directory = tmp_path_factory.mktemp("report")
    store, runs_directory = directory / "store", directory / "runs"
    sensors = ["GelSightMarker", "GelSightNoMarker"]
    simulation = Simulation(resolution=32, presses=5, grating_sizes=2, grating_trials=3, trajectories=5)
    configs = [f"{task}-{sensor}" for task in ("shape", "force") for sensor in sensors]
    prepare(store=store, simulated=simulation, configs=configs)
    flags = ["--store", store, "--output", runs_directory, "--sensors", *sensors, "--model", "resnet-mini"]
    flags += ["--image-size", 32, "--epochs", 1]
    tacverse("benchmark", *flags, "--study", "shape", "force", "fewshot", "--percents", 10)
    backbone_flags = ["--backbones", "resnet-mini", "vit-mae", "--mae-model", "vit-mini"]
    tacverse("benchmark", *flags, "--study", "representation", "loso", "--task", "shape", *backbone_flags)

    sample_ids = load("force-GelSightMarker", store=store)["test"]["sample_id"]
    predictions_path = directory / "zeros.csv"
    predictions_path.write_text(
        "sample_id,fx,fy,fz\n" + "".join(f"{sample_id},0,0,0\n" for sample_id in sample_ids)
    )
    score_flags = ["--config", "force-GelSightMarker", "--store", store, "--name", "=zeros"]
    tacverse("score", predictions_path, *score_flags, "--output", runs_directory / "zeros")
    config = "custom-" + "Sensor" * 10
    writer = FakeRunWriter(runs_directory, RegressionTask(targets=SPECIAL_NAMES), with_diagnostics=True)
    writer.write_run("custom", config, {config: 0.1}, backbone=HTML_INJECTION)

    assert tacverse("report", runs_directory, "--json").json == {
        "report": str(runs_directory / "report.html")
    }
    return runs_directory


def test_report_contains_figures_and_tables_of_every_study(runs_directory):
    figure_names = {path.stem for path in runs_directory.glob("figures/*.png")}
    assert figure_names >= {
        *("sensors", "shape-accuracy", "shape-f1", "shape-confusion", "shape-tsne", "shape-grad-cam"),
        *("shape-training", "force-predictions", "force-fewshot-rmse", "force-fewshot-r2"),
        *("shape-representation-grad-cam", "shape-loso-confusion", "custom-predictions"),
    }
    assert any(name.endswith("-reconstructions") for name in figure_names)
    table_names = {path.stem for path in runs_directory.glob("tables/*.tex")}
    assert table_names >= {
        "shape",
        "force",
        "force-axes",
        "force-fewshot",
        "shape-representation",
        "shape-loso",
    }
    (scored_row,) = parse_csv((runs_directory / "tables/force-runs.csv").read_text())
    assert (scored_row["model"], scored_row["seen_train_labels"]) == ("'=zeros (scored)", "")


def test_page_links_to_every_file_and_loads_no_external_resource(runs_directory):
    page = (runs_directory / "report.html").read_text("utf-8")
    urls = re.findall(r'<[^<>]* (?:src|href)="([^"]*)"', page)
    expected = {
        path.relative_to(runs_directory).as_posix()
        for subdirectory in ("tables", "figures")
        for path in runs_directory.glob(f"{subdirectory}/*")
    }
    assert {url for url in urls if not url.startswith(("#", "data:"))} == expected
    assert not re.search(r"url\(|@import|<script", page)
    assert str(runs_directory) not in page


def test_only_simulated_figures_contain_notice(runs_directory):
    for path in runs_directory.glob("figures/*.png"):
        is_simulated = not path.stem.startswith("custom") and path.stem != "sensors"
        bottom_rows = np.asarray(Image.open(path))[-40:].astype(int)
        assert (np.abs(bottom_rows - (0x8A, 0x43, 0)).max(axis=2) < 10).any() == is_simulated, path.name
        assert (b"Simulated data" in path.with_suffix(".pdf").read_bytes()) == is_simulated, path.name


def test_write_report_accepts_single_run_directory_and_does_not_import_torch(runs_directory, tmp_path):
    run_directory = shutil.copytree(runs_directory / "zeros", tmp_path / "zeros")
    code = "import sys; from tacverse_baselines import write_report; write_report('.'); print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=run_directory, capture_output=True, text=True, check=True
    )
    assert "matplotlib" in process.stdout.split()
    assert "torch" not in process.stdout.split()
    assert parse_csv((run_directory / "tables/force-runs.csv").read_text())[0]["run"] == "zeros"
    assert len([*run_directory.glob("figures/*-predictions.png")]) == 1


@pytest.mark.skipif(not BROWSER_PATH, reason="Chromium is not on PATH")
@pytest.mark.parametrize("viewport_width", [360, 1280])
def test_page_renders_in_browser_without_overflow_or_script_execution(
    runs_directory, tmp_path, viewport_width
):
    page_path = tmp_path / "measurement.html"
    page_path.write_text(MEASUREMENT_PAGE % ((runs_directory / "report.html").as_uri(), viewport_width))
    flags = ["--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += [
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [BROWSER_PATH, *flags, "--allow-file-access-from-files", "--dump-dom", page_path.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    actual = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))

    assert (actual["title"], actual["scriptCount"], actual["brokenLinkCount"]) == ("tacverse report", 0, 0)
    assert actual["overflowWidth"] == 0
    assert len(actual["imageWidths"]) == len([*runs_directory.glob("figures/*.png")])
    assert all(
        natural_width > displayed_width > 200 for natural_width, displayed_width in actual["imageWidths"]
    )
    assert all(name in actual["text"] for name in SPECIAL_NAMES)
    assert "are not TacVerse results" in actual["text"]
