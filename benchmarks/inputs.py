"""Create benchmark inputs from the user's frames or from simulated frames."""

import csv
from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path
from shutil import unpack_archive

from joblib import Parallel, delayed
from PIL import Image

from tacverse_data import Simulation
from tacverse_data.simulator.release import simulate_release

CONFIG = "force-Timed"


def list_source_frames(directory: Path | None, working_directory: Path) -> list[Path]:
    """Return the images in `directory`, sorted by path. If it is None, simulate trajectories first."""
    if directory is None:
        directory = working_directory / "simulated"
        simulate_release(directory, Simulation(resolution=480, trajectories=30), ["force-GelSightMarker"])
        unpack_archive(directory / "Force_Regression.zip", directory)
    paths = (path for path in directory.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    return sorted(paths, key=lambda path: (path.parent, len(path.name), path.name))


def write_recording(
    source_paths: Sequence[Path], frame_count: int, frame_size: tuple[int, int], root: Path
) -> Path:
    """Write frames in the release's layout, with arbitrary forces. `source_paths` repeat if necessary."""
    directory = root / "Force_Regression" / "Timed"
    directory.mkdir(parents=True)
    filenames = [f"{index:06}.jpg" for index in range(frame_count)]

    def write_frame(filename: str, source_path: Path) -> None:
        with Image.open(source_path) as image:
            if (image.size, image.format) == (frame_size, "JPEG"):
                source_path.copy(directory / filename)
            else:
                image.convert("RGB").resize(frame_size).save(directory / filename, quality=95)

    repeated_paths = islice(cycle(source_paths), frame_count)
    Parallel(-1, prefer="threads")(map(delayed(write_frame), filenames, repeated_paths, strict=True))
    rows = ([filename, index % 7, index % 5, -(index % 3)] for index, filename in enumerate(filenames))
    write_force_table(directory, rows)
    return directory


def write_force_table(directory: Path, rows: Iterable[Iterable[object]]) -> None:
    with (directory / "Timed.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["image_name", "fx", "fy", "fz"], *rows])


def create_add_arguments(directory: Path) -> list[str]:
    """Return the `tacverse` arguments that add the recording in `directory` as `CONFIG`."""
    table_flags = ["--table", "Timed.csv", "--file-column", "image_name"]
    return ["add", str(directory), "--task", "force", "--sensor", "Timed", *table_flags]
