"""What an adaptation method receives."""

from dataclasses import dataclass

from tacverse_baselines.models.sensor_statistics import SensorStatistics
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_baselines.training.context import TrainingContext
from tacverse_baselines.training.jobs import AdaptJob


@dataclass
class AdaptationContext:
    """A method changes `model` in place, and reads frames only through `training.create_loader`.

    Attributes:
        training: The job, its data and its Trainer.
        model: The source model on the training device, with outputs for any new classes.
        statistics: The source sensor's statistics. A method replaces them with the target sensor's.
    """

    training: TrainingContext[AdaptJob]
    model: TactileModel
    statistics: SensorStatistics
