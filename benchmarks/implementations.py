"""Time one implementation of one workload, and print its seconds. `speed` runs each in a new process.

Usage: `python -m benchmarks.implementations WORKING_DIRECTORY MODEL NAME`.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.inputs import CONFIG
from benchmarks.reference import (
    BATCH_SIZE,
    DEVICE,
    LOADER_WORKER_COUNT,
    PillowDataset,
    compute_outputs,
    create_model,
    train_epochs,
)
from tacverse_baselines import Predictor, Pretrain, Run, Train, pretrain, train
from tacverse_baselines.config import OptimizationConfig, PretrainingConfig, TrainingConfig
from tacverse_baselines.data.dataset import FrameDataset
from tacverse_baselines.data.labels import create_task
from tacverse_baselines.data.loader import create_loader
from tacverse_baselines.data.subsets import SplitSubset
from tacverse_baselines.data.transforms import DEFAULT_MIN_CROP_AREA, RANDOM_VALUE_COUNT, augment_batch
from tacverse_baselines.evaluation.evaluator import Evaluator
from tacverse_baselines.models.batch_inference import map_batches
from tacverse_baselines.models.mae import MaskedAutoencoder
from tacverse_baselines.models.precision import has_native_bf16
from tacverse_baselines.models.sources import RandomInitialization, resolve_trained_model
from tacverse_baselines.training.distributed import create_accelerator
from tacverse_data import Store

IMAGE_SIZE, TRAIN_SPLIT = 224, SplitSubset(CONFIG, "train")
# Only the last epoch is timed. On a GPU, the first includes warm-up; on a CPU it does not, and takes minutes.
# tacverse needs more epochs on a GPU because it compiles only long runs, such as the paper's.
REFERENCE_EPOCHS, TACVERSE_EPOCHS = (1, 1) if DEVICE.type == "cpu" else (2, 10)


def time_call(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def time_reference_training(model: Any, dataset: PillowDataset, settings: OptimizationConfig) -> float:
    return list(train_epochs(model, dataset, settings))[-1]


def time_transformers_training(model: Any, dataset: PillowDataset, output_directory: str) -> float:
    timestamps = []

    class EpochTimer(transformers.TrainerCallback):
        def on_epoch_end(self, *_: Any, **__: Any) -> None:
            timestamps.append(time.perf_counter())

        on_train_begin = on_epoch_end

    arguments = transformers.TrainingArguments(
        output_directory,
        per_device_train_batch_size=BATCH_SIZE,
        num_train_epochs=REFERENCE_EPOCHS,
        learning_rate=1e-4,
        bf16=has_native_bf16(DEVICE),  # emulated bf16 is slower than float32, and would inflate the ratio
        use_cpu=DEVICE.type == "cpu",
        dataloader_num_workers=LOADER_WORKER_COUNT,
        save_strategy="no",
    )
    transformers.Trainer(model, arguments, train_dataset=dataset, callbacks=[EpochTimer()]).train()
    return timestamps[-1] - timestamps[-2]


def time_evaluation(run: Run, store: Store) -> float:
    """Return the duration of `Evaluator.evaluate_config`, which includes decoding and the bootstrap."""
    with create_accelerator() as accelerator:
        evaluator = Evaluator.from_trained(accelerator, resolve_trained_model(run.folder))
        return time_call(evaluator.evaluate_config, store, CONFIG)


def time_single_frame(predict: Callable[[Any], object], frame_paths: list[Path]) -> float:
    images = [Image.open(path).convert("RGB") for path in frame_paths[:60]]
    return statistics.median(time_call(predict, image) for image in images)


def time_input_pipeline(store: Store) -> float:
    """Return the time to load and augment the batches of one epoch, without a model."""
    loader = create_loader(FrameDataset(store, [TRAIN_SPLIT], IMAGE_SIZE), DEVICE)
    indices = np.random.default_rng(0).permutation(len(loader))
    random_values = torch.rand(len(loader), RANDOM_VALUE_COUNT)

    def augment_images(images: torch.Tensor) -> torch.Tensor:
        batch_values = random_values[: len(images)].to(DEVICE)
        return augment_batch(images, ["crop"], batch_values, DEFAULT_MIN_CROP_AREA)[0, 0, 0, 0].clone()

    def load_epoch() -> None:
        torch.stack(map_batches(augment_images, loader, indices, torch.float32)).cpu()

    return statistics.median(time_call(load_epoch) for _ in range(3))


def estimate_matmul_bound(model: Any, frame_count: int) -> float:
    """Return the duration of an epoch of `model` at the FLOP rate of a large matrix product."""
    model.set_attn_implementation("eager")
    with FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, 3, IMAGE_SIZE, IMAGE_SIZE, device=DEVICE)).logits.sum().backward()
    size = 2048 if DEVICE.type == "cpu" else 16384
    matrix = torch.rand(size, size, device=DEVICE, dtype=torch.bfloat16 if has_native_bf16(DEVICE) else None)
    matmul_seconds = min(time_call(lambda: (matrix @ matrix)[0, 0].item()) for _ in range(20))
    return float(counter.get_total_flops() * frame_count * matmul_seconds / (2 * size**3))


def create_mae() -> Any:
    return MaskedAutoencoder(RandomInitialization("vit-random"), PretrainingConfig()).model.to(DEVICE)


def create_timers(root: Path, model_name: str, output_directory: str) -> dict[str, Callable[[], float]]:
    """Map each implementation's name to a function that runs it and returns its seconds.

    `root` contains the source frames, their store and, after `run_creation`, a trained run.
    """
    store, run = Store.open(root / "store"), Run(root / "run")
    frame_paths, frame_count = sorted(root.glob("Force_Regression/*/*.jpg")), TRAIN_SPLIT.count_rows(store)
    create_train_spec = partial(Train, store=str(store.root), config=(CONFIG,), model=model_name)
    pretrain_spec = Pretrain(store=str(store.root), epochs=TACVERSE_EPOCHS, output=output_directory)
    load_split = partial(PillowDataset.from_store, store, CONFIG, image_size=IMAGE_SIZE)
    create_classifier = partial(create_model, model_name, create_task(store, [CONFIG], "label"), IMAGE_SIZE)
    return {
        "run_creation": lambda: (
            train(create_train_spec(epochs=1, output=str(run.folder))).history[-1].seconds
        ),
        "tacverse_training": lambda: (
            train(create_train_spec(epochs=TACVERSE_EPOCHS, output=output_directory)).history[-1].seconds
        ),
        "reference_training": lambda: time_reference_training(
            create_classifier(),
            load_split("train", augmentations=["crop"]),
            TrainingConfig(epochs=REFERENCE_EPOCHS),
        ),
        "transformers_training": lambda: time_transformers_training(
            create_classifier(), load_split("train", augmentations=["crop"]), output_directory
        ),
        "tacverse_input": lambda: time_input_pipeline(store),
        "matmul_training": lambda: estimate_matmul_bound(create_classifier(), frame_count),
        "tacverse_mae": lambda: pretrain(pretrain_spec).history[-1].seconds,
        "reference_mae": lambda: time_reference_training(
            create_mae(),
            load_split("train", augmentations=["crop", "flip"], min_crop_area=0.2),
            PretrainingConfig(epochs=REFERENCE_EPOCHS),
        ),
        "matmul_mae": lambda: estimate_matmul_bound(create_mae(), frame_count),
        "tacverse_evaluation": lambda: time_evaluation(run, store),
        "reference_evaluation": lambda: time_call(compute_outputs, create_classifier(), load_split("test")),
        "tacverse_prediction": lambda: time_call(
            Predictor(run.folder).predict_many, frame_paths[:frame_count]
        ),
        "reference_prediction": lambda: time_call(compute_outputs, create_classifier(), load_split("train")),
        "tacverse_frame": lambda: time_single_frame(Predictor(run.folder).predict, frame_paths),
        "pipeline_frame": lambda: time_single_frame(
            transformers.pipeline("image-classification", str(run.model_directory)), frame_paths
        ),
    }


if __name__ == "__main__":
    working_directory, model_name, name = sys.argv[1:]
    with tempfile.TemporaryDirectory() as output_directory:
        print(create_timers(Path(working_directory), model_name, output_directory)[name]())
