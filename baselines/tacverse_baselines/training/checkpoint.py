"""The training state after an epoch, in one safetensors file. `Accelerator.save_state` would use pickle."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from tacverse_baselines.runs.records import EpochRecord, TrainingHistory
from tacverse_data.utils.filesystem import write_atomically

logger = logging.getLogger(__name__)

type StateDict = dict[str, Tensor]


def copy_to_cpu(tensors: Mapping[str, Tensor]) -> StateDict:
    """Return copies on the CPU, which further training does not modify."""
    copies = {
        key: tensor.to("cpu", copy=True, non_blocking=tensor.is_cuda) for key, tensor in tensors.items()
    }
    for device in {tensor.device for tensor in tensors.values() if tensor.is_cuda}:
        torch.cuda.synchronize(device)
    return copies


@dataclass
class Checkpoint:
    """Everything that an exact resume needs. Random state is derived from the seed and the epoch."""

    history: list[EpochRecord] = field(default_factory=list)
    model: StateDict = field(default_factory=dict)
    best_model: StateDict = field(default_factory=dict)  # empty if the last epoch is the best
    optimizer: dict[int, StateDict] = field(default_factory=dict)  # by parameter index
    grad_scaler: dict[str, Any] = field(default_factory=dict)  # empty unless the precision is fp16

    def save(self, path: Path) -> None:
        sections = {"model": self.model, "best": self.best_model}
        sections |= {str(index): state for index, state in self.optimizer.items()}
        tensors = {
            f"{section}/{key}": tensor.contiguous()
            for section, state in sections.items()
            for key, tensor in state.items()
        }
        metadata = {
            "history": TrainingHistory(epochs=self.history).model_dump_json(),
            "grad_scaler": json.dumps(self.grad_scaler),
        }
        with write_atomically(path) as temporary_path:
            save_file(tensors, temporary_path, metadata)

    @classmethod
    def load(cls, path: Path, expected_model_keys: set[str]) -> Checkpoint:
        """Load `path`. Return an empty checkpoint if it is missing, corrupt, or has other model keys."""
        if not path.is_file():
            return cls()
        sections: dict[str, StateDict] = defaultdict(dict)
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata()
                for name in file.keys():  # noqa: SIM118
                    section, _, key = name.partition("/")
                    sections[section][key] = file.get_tensor(name).clone()
        except SafetensorError as error:
            logger.warning("%s is corrupt (%s), so training restarts at epoch 1.", path, error)
            return cls()
        if sections["model"].keys() != expected_model_keys:
            logger.warning("%s is from another tacverse version, so training restarts at epoch 1.", path)
            return cls()
        return cls(
            history=TrainingHistory.model_validate_json(metadata["history"]).epochs,
            model=sections.pop("model"),
            best_model=sections.pop("best", {}),
            optimizer={int(index): state for index, state in sections.items()},
            grad_scaler=json.loads(metadata["grad_scaler"]),
        )
