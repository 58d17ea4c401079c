import pytest
import torch
from accelerate import Accelerator

from tacverse_baselines.training import distributed


@pytest.fixture
def fp16_on_cpu(monkeypatch):
    """Enable Accelerate's fp16 autocast and loss scaling on a CPU, where it disables both."""

    def create_accelerator(**options):
        accelerator = Accelerator(**options)
        if options["mixed_precision"] == "fp16" and accelerator.device.type == "cpu":
            # The initial scale overflows, so that steps are skipped and the scaler's state matters.
            accelerator.native_amp, accelerator.scaler = True, torch.amp.GradScaler("cpu", 2.0**20)
        return accelerator

    monkeypatch.setattr(distributed, "Accelerator", create_accelerator)
