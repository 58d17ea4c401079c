"""The paper's few-shot protocol: fine-tune the whole model, and select on the target's validation split."""

from tacverse_baselines.methods.context import AdaptationContext
from tacverse_baselines.models.sensor_statistics import compute_sensor_statistics
from tacverse_baselines.training.jobs import MIN_ALIGNMENT_FRAMES


def finetune_model(context: AdaptationContext) -> None:
    training = context.training
    loader = training.create_loader([training.job.labelled_subset], labelled=True)
    training.train_with_validation(context.model, loader, training.job.settings)
    if len(loader) >= MIN_ALIGNMENT_FRAMES:
        context.statistics = compute_sensor_statistics(context.model, loader, training.dtype)
