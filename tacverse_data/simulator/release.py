"""Writes simulated frames as ZIPs in the official release's layout."""

import logging
import zlib
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile, ZipInfo

import numpy as np

from tacverse_data.constants import FORCE_TARGETS, SENSORS, TASK_DIRECTORIES
from tacverse_data.errors import InvalidArgumentError, require
from tacverse_data.schema import get_release_task_name, get_sensor_name
from tacverse_data.simulator.gel import compute_contact_force
from tacverse_data.simulator.rendering import render_frame
from tacverse_data.simulator.sensors import SENSOR_SPECS
from tacverse_data.simulator.settings import Simulation
from tacverse_data.simulator.trajectories import FRAME_SAMPLERS, FrameSpec
from tacverse_data.utils.logging import create_progress_bar
from tacverse_data.utils.parallel import map_in_processes
from tacverse_data.utils.text import format_truncated_list

logger = logging.getLogger(__name__)

RENDER_BATCH_SIZE = 16
FORCE_NOISE_STD = 0.01


def simulate_release(
    output_directory: Path,
    settings: Simulation = Simulation(),  # noqa: B008 (immutable)
    configs: Collection[str] = (),
) -> None:
    """Write one ZIP per task with `configs`, such as `shape-TacTip`. By default, with all 21 configs."""
    task_sensors = _select_sensors_by_task(configs)
    paths = {task: output_directory / f"{TASK_DIRECTORIES[task]}.zip" for task in task_sensors}
    require(
        output_directory.is_dir() or not output_directory.exists(),
        f"{output_directory} is a file. The simulator's output must be a directory.",
    )
    for path in paths.values():
        require(not path.exists(), f"{path} exists. Delete it, or use another output directory.")
    output_directory.mkdir(parents=True, exist_ok=True)

    # The ZIPs are moved into place only after all are complete, so an interrupted run can be repeated.
    with TemporaryDirectory(prefix=".partial-", dir=output_directory) as staging_directory:
        for task, sensors in task_sensors.items():
            with ZipFile(Path(staging_directory, task), "w") as archive:
                for name, content in (
                    file for sensor in sensors for file in _generate_files(task, sensor, settings)
                ):
                    archive.writestr(ZipInfo(name), content)  # uncompressed, with a fixed timestamp
        for task, path in paths.items():
            Path(staging_directory, task).rename(path)


def _select_sensors_by_task(configs: Collection[str]) -> dict[str, list[str]]:
    pairs = {config: (get_release_task_name(config), get_sensor_name(config)) for config in configs}
    unknown_configs = format_truncated_list(
        name
        for name, (task, sensor) in pairs.items()
        if task not in TASK_DIRECTORIES or sensor not in SENSORS
    )
    require(
        not unknown_configs,
        f"Cannot simulate {unknown_configs}. A config is <task>-<sensor>. "
        f"Valid tasks: {', '.join(TASK_DIRECTORIES)}. Valid sensors: {', '.join(SENSORS)}.",
        InvalidArgumentError,
    )
    return {
        task: sensors
        for task in TASK_DIRECTORIES
        if (sensors := [sensor for sensor in SENSORS if not pairs or (task, sensor) in pairs.values()])
    }


def _generate_files(task: str, sensor: str, settings: Simulation) -> Iterator[tuple[str, bytes]]:
    """Yield one config's paths and contents. Its RNG is seeded independently of the other configs."""
    config_name = f"{task}-{sensor}"
    rng = np.random.default_rng([settings.seed, zlib.crc32(config_name.encode())])
    frames = list(FRAME_SAMPLERS[task](sensor, settings, rng))
    # These are the release's spellings, including its typo.
    directory_name = (
        "GelsigntNoMarker"
        if config_name == "shape-GelSightNoMarker"
        else sensor.replace("GelSight", "Gelsight")
    )
    prefix = f"{TASK_DIRECTORIES[task]}/{directory_name}"
    jpegs = map_in_processes(partial(render_frame, sensor, settings.resolution), frames, RENDER_BATCH_SIZE)
    with create_progress_bar(logger, f"Simulating {config_name}", len(frames)) as progress_bar:
        for frame, jpeg in zip(frames, jpegs, strict=True):
            yield f"{prefix}/{frame.name}", jpeg
            progress_bar.update()
    if task == "force":
        yield f"{prefix}/{directory_name}.csv", _format_force_table(sensor, frames)


def _format_force_table(sensor: str, frames: Sequence[FrameSpec]) -> bytes:
    rows = [["image_name", *FORCE_TARGETS]]
    for frame in frames:
        true_force = compute_contact_force(frame.contact, SENSOR_SPECS[sensor].gel)
        # Seeded per frame, so duplicate frames have equal labels. The 1 decorrelates it from the pixel noise.
        measured_force = np.random.default_rng([frame.noise_seed, 1]).normal(true_force, FORCE_NOISE_STD)
        rows.append([frame.name, *(f"{newtons:.4f}" for newtons in measured_force)])
    return "".join(", ".join(row) + "\n" for row in rows).encode()
