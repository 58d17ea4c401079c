"""Read and write the files of a transformers model directory."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers.utils import logging

from tacverse_baselines.runs.directory import MODEL_RECORD_FILENAME
from tacverse_baselines.runs.records import RunRecord
from tacverse_data.errors import TacverseError


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise TacverseError(f"{path} is corrupt ({error}). Restore it.") from error


def save_pretrained_model(model: Any, image_processor: Any, record: RunRecord, directory: Path) -> None:
    """Write a directory that stock transformers loads, and add the run record to it."""
    model.config.tacverse_simulated = record.simulated
    record.write(directory / MODEL_RECORD_FILENAME)
    with suppress_transformers_logging():
        model.save_pretrained(directory)
        image_processor.save_pretrained(directory)


@contextmanager
def suppress_transformers_logging() -> Iterator[None]:
    """Hide transformers' progress bars and load reports. The caller checks the loaded weights itself."""
    verbosity, progress_bar_enabled = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if progress_bar_enabled:
            logging.enable_progress_bar()
