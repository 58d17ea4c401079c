"""Resolve `--model` to its initial weights: a preset, a run, a directory or a Hub id. No torch import."""

from dataclasses import dataclass
from pathlib import Path

from tacverse_baselines.config import PRESET_REPOSITORIES
from tacverse_baselines.models.presets import ARCHITECTURES
from tacverse_baselines.runs.directory import (
    MODEL_FILE_PATTERNS,
    MODEL_RECORD_FILENAME,
    Run,
    list_model_files,
)
from tacverse_baselines.runs.records import RunRecord
from tacverse_data.errors import TacverseError, require
from tacverse_data.utils.hashing import hash_file, hash_json
from tacverse_data.utils.hub import is_hub_id, translate_hub_errors

TIMM_PRESET = "vit-imagenet"  # its repository has timm's format, and no image processor


@dataclass(frozen=True)
class RandomInitialization:
    """An architecture in `ARCHITECTURES`, with random weights."""

    backbone: str


@dataclass(frozen=True)
class PretrainedBackbone:
    """Weights that tacverse did not train. `digest` is the hash of the model files."""

    backbone: str
    directory: Path
    digest: str


@dataclass(frozen=True)
class TrainedModel:
    """The model of a tacverse run."""

    directory: Path
    record: RunRecord

    @property
    def backbone(self) -> str:
        name = self.record.backbone
        return f"{name.removesuffix('-random')}-mae" if self.record.kind == "pretrain" else name


type ModelSource = RandomInitialization | PretrainedBackbone | TrainedModel


def resolve_model_source(model: str | Path) -> ModelSource:
    """Resolve a preset name, run directory, model directory or Hub id, and download it if necessary."""
    name = next((preset for preset, repo_id in PRESET_REPOSITORIES.items() if repo_id == model), model)
    if name in ARCHITECTURES:
        return RandomInitialization(str(name))
    if name in PRESET_REPOSITORIES:
        directory = _resolve_preset_directory(str(name))
    else:
        presets = ", ".join([*PRESET_REPOSITORIES, *ARCHITECTURES])
        directory = _resolve_model_directory(name, f"The presets are {presets}.")
    if (directory / MODEL_RECORD_FILENAME).is_file():
        return TrainedModel(directory, RunRecord.read(directory / MODEL_RECORD_FILENAME))
    backbone = str(name) if name in PRESET_REPOSITORIES or is_hub_id(name) else Path(name).resolve().name
    return PretrainedBackbone(backbone, directory, hash_json([*map(hash_file, list_model_files(directory))]))


def resolve_trained_model(name: str | Path) -> TrainedModel:
    """Resolve a run directory, model directory or Hub id to a tacverse model that has a head."""
    record_path = _resolve_model_directory(name) / MODEL_RECORD_FILENAME
    hint = "Train a head first, with `tacverse train --model`."
    if not record_path.is_file():
        raise TacverseError(f"{name} was not trained by tacverse. {hint}")
    record = RunRecord.read(record_path)
    require(record.kind != "pretrain", f"{name} is a pretrained encoder, and has no head. {hint}")
    return TrainedModel(record_path.parent, record)


def _resolve_model_directory(name: str | Path, hint: str = "") -> Path:
    if is_hub_id(name):
        directory = _download_model(str(name), hint)
    elif (run := Run(name)).exists:
        run.check_model_saved()
        directory = run.model_directory
    else:
        directory = Path(name)
    require(
        (directory / "config.json").is_file(),
        f"{name} is not a run, model directory or Hub model: it has no config.json. {hint}".strip(),
    )
    require(
        any(directory.glob("model*.safetensors")),
        f"{name} has no model.safetensors. Pickled weights are never loaded: convert them to safetensors.",
    )
    return directory


def _resolve_preset_directory(preset: str) -> Path:
    """Prefer the cached snapshot, so that a preset needs the network only once."""
    from huggingface_hub import try_to_load_from_cache

    repo_id, filenames = PRESET_REPOSITORIES[preset], ["config.json", "model.safetensors"]
    filenames += [] if preset == TIMM_PRESET else ["preprocessor_config.json"]
    cached_paths = [try_to_load_from_cache(repo_id, filename) for filename in filenames]
    if all(isinstance(path, str) for path in cached_paths):
        return Path(str(cached_paths[0])).parent
    return _download_model(repo_id, "Without a network, use --model vit-random to train from scratch.")


def _download_model(repo_id: str, hint: str) -> Path:
    from huggingface_hub import snapshot_download

    with translate_hub_errors(repo_id, hint):
        return Path(snapshot_download(repo_id, allow_patterns=MODEL_FILE_PATTERNS))
