"""Upload a run's model, or a store, to the Hugging Face Hub."""

from fnmatch import fnmatchcase
from pathlib import Path

from tacverse_baselines.runs.directory import MODEL_FILE_PATTERNS, Run, list_model_files
from tacverse_baselines.runs.model_card import MODEL_CARD_MARKER, render_model_card
from tacverse_data.errors import require
from tacverse_data.hub.upload import check_upload_allowed, push_store, upload_repository
from tacverse_data.store.card import CARD_FILENAME
from tacverse_data.store.reader import MANIFEST_FILENAME
from tacverse_data.utils.validation import check_arguments


@check_arguments
def push(folder: str | Path, repo: str, *, public: bool = False) -> str:
    """Upload a store, or the model of a finished run, in one commit.

    A run's evaluations and logs contain frames, so only its model files and card are uploaded.

    Args:
        folder: A store directory, a run directory, or a run's `model` directory.
        repo: The repository id, as `namespace/name`.
        public: Whether a new repository is public. An existing one keeps its visibility.

    Returns:
        The URL of the repository.

    Raises:
        TacverseError: `folder` is neither a store nor a finished run, the upload would overwrite files that
            tacverse did not write, or the Hub rejects it.
    """
    run, resolved = Run(folder), Path(folder).resolve()
    if (run.folder / MANIFEST_FILENAME).is_file():
        return push_store(run.folder, repo, public=public)
    if resolved.name == "model" and not run.exists:
        run = Run(resolved.parent)
    require(run.exists, f"{folder} is neither a store nor a run. Pass the directory of one.")
    run.check_model_saved()
    files: dict[str, Path | bytes] = {path.name: path for path in list_model_files(run.model_directory)}
    require(
        "config.json" in files and any(fnmatchcase(name, "model*.safetensors") for name in files),
        f"{run.model_directory} lacks config.json or model.safetensors. Restore the files.",
    )
    files[CARD_FILENAME] = render_model_card(run, repo).encode()
    return upload_repository(
        repo, "model", files, is_managed_file=_is_model_file, marker=MODEL_CARD_MARKER, public=public
    )


def check_model_upload_allowed(repo_id: str) -> None:
    """Raise `TacverseError` if `push` would fail on the name, login or existing files of `repo_id`."""
    check_upload_allowed(repo_id, "model", _is_model_file, MODEL_CARD_MARKER)


def _is_model_file(path: str) -> bool:
    return "/" not in path and any(fnmatchcase(path, pattern) for pattern in MODEL_FILE_PATTERNS)
