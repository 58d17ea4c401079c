"""Read the dataset with a PyTorch DataLoader. Run this in the directory that contains tacverse/."""

from typing import Any

import numpy as np
import torch
from datasets import load_dataset
from torch.utils.data import DataLoader


def collate_rows(rows: list[dict[str, Any]]) -> tuple[torch.Tensor, torch.Tensor]:
    frames = np.stack([row["image"].convert("RGB").resize((64, 64)) for row in rows])
    forces = [[row["fx"], row["fy"], row["fz"]] for row in rows]
    return torch.from_numpy(frames).permute(0, 3, 1, 2) / 255, torch.tensor(forces)


train_dataset = load_dataset("tacverse", "force-GelSightNoMarker", split="train")
for frames, forces in DataLoader(train_dataset, batch_size=32, shuffle=True, collate_fn=collate_rows):
    print(frames.shape, forces.shape)
