"""Train on the force task with transformers' Trainer, and score the predictions with the benchmark's metrics.

Run this in the directory that contains tacverse/.
"""

import csv
from pathlib import Path
from typing import Any

import torch
from datasets import load_dataset
from transformers import AutoImageProcessor, AutoModelForImageClassification, Trainer, TrainingArguments

from tacverse_baselines import score

CONFIG, MODEL, AXES = "force-GelSightNoMarker", "microsoft/resnet-18", ["fx", "fy", "fz"]

splits = load_dataset("tacverse", CONFIG)
processor = AutoImageProcessor.from_pretrained(MODEL, size={"shortest_edge": 64}, crop_pct=1.0)
# Without `problem_type`, transformers treats float labels as multi-label classification.
model = AutoModelForImageClassification.from_pretrained(
    MODEL, num_labels=len(AXES), problem_type="regression", ignore_mismatched_sizes=True
)


def collate_rows(rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    inputs = processor([row["image"].convert("RGB") for row in rows], return_tensors="pt")
    labels = torch.tensor([[row[axis] for axis in AXES] for row in rows])
    return {"pixel_values": inputs.pixel_values, "labels": labels}


arguments = TrainingArguments("trainer", num_train_epochs=1, remove_unused_columns=False, save_strategy="no")
trainer = Trainer(model, arguments, collate_rows, train_dataset=splits["train"])
trainer.train()

sample_ids, predictions = splits["test"]["sample_id"], trainer.predict(splits["test"]).predictions
with Path("predictions.csv").open("w", newline="") as file:
    rows = ([sample_id, *forces] for sample_id, forces in zip(sample_ids, predictions, strict=True))
    csv.writer(file).writerows([["sample_id", *AXES], *rows])
print(score("predictions.csv", CONFIG, sources=[CONFIG], name="my-resnet").metrics)
