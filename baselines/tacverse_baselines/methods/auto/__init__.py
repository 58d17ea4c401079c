"""The method `auto`, which adapts a model without validation labels.

1. Align the model's statistics with the target's unlabelled frames. Without labels, this is the only step.
2. Fit a Gaussian process (the teacher) to the few labels, on features from several depths.
3. Fit the head and the last block (the student) to the teacher's pseudo-labels for all frames.
"""

import numpy as np
import torch

from tacverse_baselines.data.dataset import FrameDataset
from tacverse_baselines.data.loader import DeviceBatchLoader, create_loader
from tacverse_baselines.data.subsets import select_evenly_spaced_indices, subsample_splits
from tacverse_baselines.methods.auto import alignment, student
from tacverse_baselines.methods.auto.layer_features import LayerFeatures, extract_layer_features
from tacverse_baselines.methods.auto.teacher import predict_pseudo_labels
from tacverse_baselines.methods.context import AdaptationContext
from tacverse_baselines.metrics import IndexArray
from tacverse_baselines.models.batch_inference import run_inference
from tacverse_baselines.models.sensor_statistics import (
    SensorStatistics,
    compute_frame_statistics,
    compute_sensor_statistics,
)
from tacverse_baselines.training.jobs import MIN_ALIGNMENT_FRAMES
from tacverse_baselines.training.objectives import SupervisedObjective

MAX_FRAME_COUNT = 512  # applies to the unlabelled frames, and to the labelled frames of the teacher


def adapt_automatically(context: AdaptationContext) -> None:
    training, model, job = context.training, context.model, context.training.job
    label_count = job.labelled_subset.count_rows(training.store)
    teacher_indices = select_evenly_spaced_indices(label_count, MAX_FRAME_COUNT)
    loader, indices = _open_target_frames(context, teacher_indices)
    is_aligned = training.selected_hyperparameters["aligned"] = len(indices) >= MIN_ALIGNMENT_FRAMES
    if is_aligned:
        features = _align_model(context, loader, indices)
    else:
        features = extract_layer_features(model, loader, indices, training.dtype)
    if not label_count:
        return

    labelled_loader = training.create_loader([job.labelled_subset], labelled=True)
    with torch.no_grad():
        source_outputs = model.apply_head(features.final.to(loader.device)).cpu()
    labels = torch.from_numpy(labelled_loader.labels[teacher_indices])
    pseudo_labels = predict_pseudo_labels(model.task, features, source_outputs, labels)
    training.selected_hyperparameters |= {
        "trust_in_source": pseudo_labels.source_model_weight.tolist(),
        "kernels": pseudo_labels.kernel_weights,
    }
    student.fit_head(model, features.final, pseudo_labels)

    if not job.trains_last_block_only:
        training.train(SupervisedObjective(model, job.settings), labelled_loader)
        context.statistics = compute_sensor_statistics(model, labelled_loader, training.dtype)
    elif (last_block := student.get_last_block(model)) is not None:
        block_loader = student.create_last_block_loader(loader, features.last_block_input, pseudo_labels)
        training.train(student.LastBlockObjective(model, last_block), block_loader)
        if is_aligned:
            final_features = run_inference(last_block, block_loader, np.arange(len(indices)), training.dtype)
            mean_frame, contrast = context.statistics.mean_frame, context.statistics.contrast
            context.statistics = SensorStatistics.from_features(mean_frame, contrast, final_features.float())


def _open_target_frames(
    context: AdaptationContext, teacher_indices: IndexArray
) -> tuple[DeviceBatchLoader, IndexArray]:
    """Return a loader, and the indices in it of the teacher's labelled frames and then the other frames."""
    training, labelled = context.training, context.training.job.labelled_subset
    split_indices, unlabelled = subsample_splits(
        training.store, training.job.unlabelled_splits, MAX_FRAME_COUNT
    )
    training.open_dataset(unlabelled, labelled=False)  # records the exposure
    dataset = FrameDataset(training.store, [labelled, *unlabelled], context.model.image_size)
    is_duplicate = np.isin(split_indices, np.array(labelled.indices)[teacher_indices])
    other_indices = labelled.count_rows(training.store) + np.flatnonzero(~is_duplicate)
    return create_loader(dataset, training.accelerator.device), np.concatenate(
        [teacher_indices, other_indices]
    )


def _align_model(context: AdaptationContext, loader: DeviceBatchLoader, indices: IndexArray) -> LayerFeatures:
    """Align the encoder and then the head with the frames at `indices`, and return their features."""
    model, source_statistics, dtype = context.model, context.statistics, context.training.dtype
    frame_statistics = compute_frame_statistics(loader, indices)
    alignment.update_batch_norm_statistics(model, loader, indices, dtype)
    alignment.align_patch_embeddings(model, source_statistics, *frame_statistics)
    features = extract_layer_features(model, loader, indices, dtype)
    context.statistics = SensorStatistics.from_features(*frame_statistics, features.final)
    alignment.align_head(model, source_statistics, context.statistics)
    return features
