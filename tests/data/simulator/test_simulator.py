"""The simulator's file layout, determinism, contact mechanics and learnability."""

import csv
import io
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import combinations, pairwise
from posixpath import dirname
from zipfile import ZIP_STORED, ZipFile

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import structural_similarity
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.svm import SVC

from tacverse_data.constants import SENSORS, SIMULATED_JPEG_COMMENT, SSIM_THRESHOLD
from tacverse_data.errors import TacverseError
from tacverse_data.simulator import release, trajectories
from tacverse_data.simulator.gel import FULL_SLIP_RATIO, Contact, compute_contact_force
from tacverse_data.simulator.indenters import SHAPES
from tacverse_data.simulator.release import simulate_release
from tacverse_data.simulator.rendering import render_frame
from tacverse_data.simulator.sensors import SENSOR_SPECS
from tacverse_data.simulator.settings import Simulation
from tacverse_data.simulator.trajectories import FrameSpec

MINIMAL_SETTINGS = Simulation(resolution=32, presses=3, grating_trials=3, grating_sizes=2, trajectories=3)
NORMAL_CONTACT = Contact(SHAPES["sphere"], position=0, angle=0, depth=0.8, shear=0)


def read_archives(release_directory):
    """Return the content of every file in every ZIP, in recording order."""
    files = {}
    for path in sorted(release_directory.iterdir()):
        with ZipFile(path) as archive:
            files |= {name: archive.read(name) for name in archive.namelist()}
    return files


def simulate_and_read(release_directory, *configs, **overrides):
    simulate_release(release_directory, replace(MINIMAL_SETTINGS, **overrides), configs)
    return read_archives(release_directory)


def select_jpegs(files):
    return {name: content for name, content in files.items() if name.endswith(".jpg")}


def parse_force_labels(files):
    """Return each force frame's label, by the frame's path."""
    return {
        f"{dirname(name)}/{row[0]}": [float(cell) for cell in row[1:]]
        for name, content in files.items()
        if name.endswith(".csv")
        for row in list(csv.reader(content.decode().splitlines()))[1:]
    }


def compute_ssim(*pair):
    gray_images = [np.asarray(Image.open(io.BytesIO(jpeg)).convert("L")) for jpeg in pair]
    return structural_similarity(*gray_images, data_range=255)


def create_feature_matrix(frames):
    return np.stack([np.ravel(Image.open(io.BytesIO(jpeg)).resize((32, 32))) for jpeg in frames]) / 255


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    release_directory = tmp_path_factory.mktemp("simulated")
    simulate_release(release_directory, MINIMAL_SETTINGS)
    return release_directory


@pytest.fixture(scope="module")
def files(release_directory):
    return read_archives(release_directory)


def test_layout_matches_release(release_directory, files):
    other_sensors = "GelsightMarker|MagicGripper|MagicTac|TacTip|ViTac|ViTacTip"
    layouts = {
        "Shape_Classification": rf"(GelsigntNoMarker|{other_sensors})/[a-z]+/img_[1-9]\d*\.jpg",
        "Grating_Classification": rf"(GelsightNoMarker/Black(dot|line)_nomarker"
        rf"|({other_sensors})/Black(dot|line))"
        r"/(0\.30|1\.75)_[1-3]_[1-4]\.jpg",
        "Force_Regression": rf"(GelsightNoMarker|{other_sensors})/(traj[1-3]_[1-9]\d*\.jpg|\1\.csv)",
    }
    assert {path.name for path in release_directory.iterdir()} == {f"{task}.zip" for task in layouts}
    for task, layout in layouts.items():
        with ZipFile(release_directory / f"{task}.zip") as archive:
            entries = archive.infolist()
        assert [entry for entry in entries if not re.fullmatch(f"{task}/{layout}", entry.filename)] == []
        assert len({entry.filename.split("/")[1] for entry in entries}) == 7
        assert {(entry.compress_type, entry.date_time[0]) for entry in entries} == {(ZIP_STORED, 1980)}
    assert len({name.split("/")[2] for name in files if name.startswith("Shape")}) == 9
    assert sum(name.startswith("Grating") for name in files) == 7 * 2 * 2 * 3 * 4


def test_every_force_frame_has_label_with_negative_fz(files):
    assert files["Force_Regression/TacTip/TacTip.csv"].startswith(b"image_name, fx, fy, fz\n")
    assert list(parse_force_labels(files)) == [
        name for name in select_jpegs(files) if name.startswith("Force")
    ]
    assert all(fz < 0 for _, _, fz in parse_force_labels(files).values())


def test_frames_have_simulated_comment_and_requested_height(files):
    images = [Image.open(io.BytesIO(jpeg)) for jpeg in select_jpegs(files).values()]
    assert {image.info["comment"] for image in images} == {SIMULATED_JPEG_COMMENT}
    assert {image.size for image in images} == {(32, 32), (43, 32), (57, 32)}


def test_output_depends_on_seed_but_not_on_process_count(release_directory, files, tmp_path, monkeypatch):
    monkeypatch.setattr(release, "map_in_processes", lambda function, items, batch_size: map(function, items))
    simulate_release(tmp_path / "same", MINIMAL_SETTINGS, [f"force-{sensor}" for sensor in reversed(SENSORS)])
    name = "Force_Regression.zip"
    assert (tmp_path / "same" / name).read_bytes() == (release_directory / name).read_bytes()
    assert set(simulate_and_read(tmp_path / "other", "force-ViTac", seed=1).values()).isdisjoint(
        files.values()
    )


def test_config_is_independent_of_other_configs(files, tmp_path):
    prefixes = ("Shape_Classification/ViTac/", "Grating_Classification/TacTip/")
    expected = {name: content for name, content in files.items() if name.startswith(prefixes)}
    assert simulate_and_read(tmp_path, "shape-ViTac", "grating_extra-TacTip") == expected
    assert not (tmp_path / "Force_Regression.zip").exists()


def test_ssim_filter_drops_exactly_the_duplicate_frames(files):
    frames, labels = select_jpegs(files), parse_force_labels(files)
    adjacent_pairs = [(a, b) for a, b in pairwise(frames) if dirname(a) == dirname(b)]
    duplicate_pairs = [(a, b) for a, b in adjacent_pairs if frames[a] == frames[b]]
    assert 0.01 < len(duplicate_pairs) / len(frames) < 0.06
    assert {labels[a] == labels[b] for a, b in duplicate_pairs if a in labels} == {True}
    assert [
        (a, b) for a, b in adjacent_pairs if compute_ssim(frames[a], frames[b]) >= SSIM_THRESHOLD
    ] == duplicate_pairs


@pytest.mark.parametrize("resolution", [32, 33, 64, 160, 720])
def test_noise_keeps_ssim_below_threshold(resolution):
    for sensor in SENSORS if resolution < 720 else ["ViTacTip"]:
        assert (
            compute_ssim(
                *(render_frame(sensor, resolution, FrameSpec("", NORMAL_CONTACT, seed)) for seed in (0, 1))
            )
            < SSIM_THRESHOLD
        )


def test_three_trials_remain_when_every_frame_is_duplicated(tmp_path, monkeypatch):
    monkeypatch.setattr(trajectories, "DUPLICATE_FRAME_PROBABILITY", 1)
    frames = select_jpegs(simulate_and_read(tmp_path, "shape-ViTac", "grating-ViTac", "force-ViTac"))
    first_names = {jpeg: name for name, jpeg in reversed(frames.items())}.values()
    trials = defaultdict(set)
    for name in first_names:
        stream, trial = re.match(r"(.*(?:img_|traj|\.\d\d_))(\d+)", name).groups()
        trials[stream].add(trial)
    assert len(first_names) == len(frames) / 2
    assert [len(trial_ids) for trial_ids in trials.values()] == [3] * (9 + 2 * 2 + 1)


def test_forces_follow_hertz_law_and_saturate_at_friction_limit():
    gel = SENSOR_SPECS["TacTip"].gel
    *_, load = compute_contact_force(NORMAL_CONTACT, gel)
    assert compute_contact_force(NORMAL_CONTACT._replace(depth=0.2), gel) == pytest.approx((0, 0, load / 8))
    force_at_full_slip, force_beyond_full_slip = (
        compute_contact_force(NORMAL_CONTACT._replace(shear=1j * FULL_SLIP_RATIO * distance), gel)
        for distance in (0.8, 2)
    )
    assert force_at_full_slip == pytest.approx(force_beyond_full_slip)
    assert force_at_full_slip[0] == 0 < force_at_full_slip[1] < -load


@pytest.mark.parametrize("sensor", SENSORS)
def test_each_force_axis_is_learnable(sensor, tmp_path):
    files = simulate_and_read(tmp_path, f"force-{sensor}", trajectories=26)
    labels = parse_force_labels(files)
    features, targets = create_feature_matrix(files[name] for name in labels), np.array(list(labels.values()))
    is_train = np.array([int(re.search(r"traj(\d+)", name)[1]) <= 20 for name in labels])
    model = KernelRidge(alpha=0.01, kernel="rbf", gamma=0.2 / features.var(axis=0).sum())
    predicted = model.fit(features[is_train], targets[is_train]).predict(features[~is_train])
    assert r2_score(targets[~is_train], predicted, multioutput="raw_values").min() > 0.7


@pytest.mark.parametrize("sensor", ["GelSightNoMarker", "TacTip"])
def test_grating_size_is_learnable(sensor, tmp_path):
    frames = simulate_and_read(tmp_path, f"grating-{sensor}", grating_sizes=5, grating_trials=4)
    sizes, trials, _ = np.array([name.rpartition("/")[2].split("_") for name in frames]).T
    features, is_train = create_feature_matrix(frames.values()), trials != "4"
    assert (
        RidgeClassifier()
        .fit(features[is_train], sizes[is_train])
        .score(features[~is_train], sizes[~is_train])
        > 0.6
    )


def test_shapes_are_learnable_and_transfer_best_to_related_sensor(tmp_path):
    def simulate_shapes(sensor, **overrides):
        frames = simulate_and_read(
            tmp_path / str(len(list(tmp_path.iterdir()))), f"shape-{sensor}", **overrides
        )
        return create_feature_matrix(frames.values()), [name.split("/")[2] for name in frames]

    model = SVC(C=100).fit(*simulate_shapes("GelSightMarker", presses=30))
    within, related, unrelated = (
        model.score(*simulate_shapes(sensor, presses=6, seed=1))
        for sensor in ("GelSightMarker", "GelSightNoMarker", "TacTip")
    )
    assert within > 0.7
    assert within > related > unrelated


def test_sensors_render_same_contact_differently():
    features = create_feature_matrix(
        render_frame(sensor, 64, FrameSpec("", NORMAL_CONTACT, noise_seed=0)) for sensor in SENSORS
    )
    assert min(abs(a - b).mean() for a, b in combinations(features, 2)) > 0.015


def test_grating_size_subset_spans_full_range():
    assert Simulation().sizes_mm == pytest.approx(np.linspace(0.3, 1.75, 30))
    assert Simulation(grating_sizes=4).sizes_mm == [0.3, 0.8, 1.25, 1.75]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("seed", -1),
        ("resolution", 31),
        ("resolution", 721),
        ("presses", 2),
        ("grating_trials", 2),
        ("grating_sizes", 1),
        ("grating_sizes", 31),
        ("trajectories", 2),
    ],
)
def test_out_of_range_settings_are_rejected(name, value):
    with pytest.raises(TacverseError, match=f"{name}={value} is out of range"):
        Simulation(**{name: value})


def test_unknown_configs_are_rejected(tmp_path):
    with pytest.raises(TacverseError, match=r"Cannot simulate shape-Digit\..*TacTip"):
        simulate_and_read(tmp_path, "shape-TacTip", "shape-Digit")
    assert not any(tmp_path.iterdir())


def test_existing_files_are_not_overwritten(tmp_path):
    existing = tmp_path / "Force_Regression.zip"
    existing.write_text("existing content")
    with pytest.raises(TacverseError, match=r"Force_Regression\.zip exists"):
        simulate_release(tmp_path, MINIMAL_SETTINGS)
    with pytest.raises(TacverseError, match="is a file"):
        simulate_release(existing, MINIMAL_SETTINGS)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["existing content"]


def test_interrupted_run_leaves_no_files(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(release, "compute_contact_force", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate_and_read(tmp_path, "shape-ViTac", "force-ViTac")
    assert not any(tmp_path.iterdir())


def test_settings_module_does_not_import_numpy():
    code = "import sys, tacverse_data.simulator.settings; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
