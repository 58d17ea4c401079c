"""The optimizer and learning-rate schedule of the paper."""

import math

from torch import nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from tacverse_baselines.config import OptimizationConfig


def create_optimizer(model: nn.Module, settings: OptimizationConfig) -> AdamW:
    """Create AdamW for the trainable parameters, without weight decay on biases and normalization."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups: list[dict[str, object]] = [
        {"params": [parameter for parameter in parameters if parameter.ndim > 1]},
        {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0},
    ]
    return AdamW(groups, settings.lr, (0.9, settings.beta2), weight_decay=settings.weight_decay, fused=True)


def create_scheduler(
    optimizer: Optimizer, settings: OptimizationConfig, steps_per_epoch: int, completed_epochs: int = 0
) -> LambdaLR:
    """Create a linear warm-up and cosine decay. Step it once after each optimizer step."""
    total_steps = settings.epochs * steps_per_epoch
    warmup_steps = min(round(settings.warmup_epochs * steps_per_epoch), total_steps)

    def get_lr_factor(steps_since_resume: int) -> float:
        step = completed_epochs * steps_per_epoch + steps_since_resume + 1
        if step <= warmup_steps:
            return step / warmup_steps
        cosine = (1 + math.cos(math.pi * (step - warmup_steps) / max(1, total_steps - warmup_steps))) / 2
        return settings.final_lr_share + (1 - settings.final_lr_share) * cosine

    return LambdaLR(optimizer, get_lr_factor)
