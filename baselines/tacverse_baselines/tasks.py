"""Classification and regression. A task owns its label encoding, loss, metrics and selection metric.

The report uses these classes without torch, so only the loss functions import it.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from tacverse_baselines.config import Augmentation
from tacverse_baselines.metrics import (
    CLASSIFICATION_METRICS,
    REGRESSION_METRICS,
    FloatArray,
    LabelArray,
    MetricSet,
)
from tacverse_data.schema import LabelSchema, get_task_name
from tacverse_data.utils.serialization import FrozenModel
from tacverse_data.utils.text import format_truncated_list

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Prediction:
    """A model's output for one frame.

    Attributes:
        label: The most probable class, or None for regression.
        probabilities: The probability of each class. Empty for regression.
        values: The value of each target, in the units of the labels. Empty for classification.
    """

    label: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)


class Task(FrozenModel):
    """What a model predicts. Runs store it under the key `outputs`.

    Attributes:
        column: The store column that holds the class labels.
        classes: The class names in output order. Empty for regression.
        targets: The regression targets in output order. Empty for classification.
    """

    metric_set: ClassVar[MetricSet]
    metric_module_name: ClassVar[str]
    headline_metrics: ClassVar[tuple[str, str]]  # the first one selects the best epoch
    problem_type: ClassVar[str]  # of the transformers config
    hub_task_type: ClassVar[str]
    standardizes_labels: ClassVar[bool]

    column: str = "label"
    classes: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each model output."""
        return self.classes + self.targets

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns that hold the labels, in a store and in a predictions file."""
        return self.targets or (self.column,)

    @property
    def selection_metric(self) -> str:
        """The validation metric that selects the best epoch."""
        return self.headline_metrics[0]

    def add_classes(self, classes: Sequence[str]) -> Self:
        """Return a copy with the new names among `classes` appended, so existing class ids stay valid."""
        return self.model_copy(update={"classes": tuple(dict.fromkeys([*self.classes, *classes]))})

    @abstractmethod
    def describe_outputs(self) -> str:
        """Return a phrase that names the outputs, for error messages."""

    @abstractmethod
    def get_default_augmentations(self, configs: Sequence[str]) -> tuple[Augmentation, ...]:
        """Return the augmentations that preserve the labels of `configs`."""

    @abstractmethod
    def encode_labels(self, columns: Mapping[str, Sequence[Any]], schema: LabelSchema) -> LabelArray:
        """Convert the `label_columns` of a config with this `schema` to labels in output order."""

    @abstractmethod
    def decode_labels(self, labels: LabelArray) -> list[list[Any]]:
        """Convert labels to one row of `label_columns` cells per sample."""

    @abstractmethod
    def compute_sample_weights(self, labels: LabelArray) -> FloatArray:
        """Return each sample's loss weight."""

    @abstractmethod
    def compute_losses(self, outputs: Tensor, labels: Tensor, label_std: Tensor) -> Tensor:
        """Return each sample's loss, from `outputs` of shape (batch, output_count)."""

    @abstractmethod
    def predict_labels(self, outputs: Tensor) -> LabelArray:
        """Convert model outputs on the CPU to predicted labels."""

    @abstractmethod
    def create_predictions(self, outputs: Tensor) -> list[Prediction]:
        """Convert model outputs to one `Prediction` per sample."""

    @abstractmethod
    def compute_attribution_scores(self, outputs: Tensor) -> Tensor:
        """Return the scalar per sample that Grad-CAM explains."""


class ClassificationTask(Task):
    """Single-label classification with class-weighted cross-entropy."""

    metric_set = CLASSIFICATION_METRICS
    metric_module_name = "Classification"
    headline_metrics = ("accuracy", "f1")
    problem_type = "single_label_classification"
    hub_task_type = "image-classification"
    standardizes_labels = False

    targets: Annotated[tuple[str, ...], Field(max_length=0)] = ()

    def describe_outputs(self) -> str:
        """List the classes."""
        return f"the classes {format_truncated_list(self.classes)}"

    def get_default_augmentations(self, configs: Sequence[str]) -> tuple[Augmentation, ...]:
        """Crop and flip, except that cropping would rescale a grating, whose label is its size."""
        return ("flip",) if "grating" in map(get_task_name, configs) else ("crop", "flip")

    def encode_labels(self, columns: Mapping[str, Sequence[Any]], schema: LabelSchema) -> LabelArray:
        """Map the config's class ids to this task's, by class name."""
        class_ids = np.array([self.classes.index(name) for name in schema.classes[self.column]])
        return class_ids[list(columns[self.column])]

    def decode_labels(self, labels: LabelArray) -> list[list[Any]]:
        """Map class ids to class names."""
        return [[self.classes[class_id]] for class_id in labels]

    def compute_sample_weights(self, labels: LabelArray) -> FloatArray:
        """Weight each sample by the inverse frequency of its class."""
        return 1 / np.bincount(labels)[labels]

    def compute_losses(self, outputs: Tensor, labels: Tensor, label_std: Tensor) -> Tensor:
        """Compute cross-entropy against class ids or class probabilities."""
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, labels, reduction="none")

    def predict_labels(self, outputs: Tensor) -> LabelArray:
        """Take the class with the highest logit."""
        return outputs.argmax(1).numpy()

    def create_predictions(self, outputs: Tensor) -> list[Prediction]:
        """Apply softmax, and name the most probable class."""
        return [
            Prediction(self.classes[row.index(max(row))], dict(zip(self.classes, row, strict=True)))
            for row in outputs.softmax(-1).tolist()
        ]

    def compute_attribution_scores(self, outputs: Tensor) -> Tensor:
        """Take the logit of the predicted class."""
        return outputs.amax(1)


class RegressionTask(Task):
    """Multi-target regression with squared error on standardized targets."""

    metric_set = REGRESSION_METRICS
    metric_module_name = "Regression"
    headline_metrics = ("rmse", "r2")
    problem_type = "regression"  # without it, transformers treats float labels as multi-label classes
    hub_task_type = "image-regression"
    standardizes_labels = True

    targets: Annotated[tuple[str, ...], Field(min_length=1)]

    def describe_outputs(self) -> str:
        """List the targets."""
        return f"the targets {format_truncated_list(self.targets)}"

    def get_default_augmentations(self, configs: Sequence[str]) -> tuple[Augmentation, ...]:
        """Crop only: a flip would reverse the direction of shear."""
        return ("crop",)

    def encode_labels(self, columns: Mapping[str, Sequence[Any]], schema: LabelSchema) -> LabelArray:
        """Stack the target columns."""
        return np.array([columns[name] for name in self.targets], np.float32).T

    def decode_labels(self, labels: LabelArray) -> list[list[Any]]:
        """Split the array into rows."""
        return [list(row) for row in labels]

    def compute_sample_weights(self, labels: LabelArray) -> FloatArray:
        """Weight all samples equally."""
        return np.ones(len(labels))

    def compute_losses(self, outputs: Tensor, labels: Tensor, label_std: Tensor) -> Tensor:
        """Compute the squared error in units of `label_std`, averaged over targets."""
        return ((outputs - labels) / label_std).square().mean(1)

    def predict_labels(self, outputs: Tensor) -> LabelArray:
        """Return the outputs, which are already in the units of the labels."""
        return outputs.numpy()

    def create_predictions(self, outputs: Tensor) -> list[Prediction]:
        """Name each value."""
        return [Prediction(values=dict(zip(self.targets, row, strict=True))) for row in outputs.tolist()]

    def compute_attribution_scores(self, outputs: Tensor) -> Tensor:
        """Take the norm of the predicted vector."""
        return outputs.norm(dim=1)  # type: ignore[no-any-return]


# Stored tasks have no type tag. The length constraints on `targets` select the class.
AnyTask = ClassificationTask | RegressionTask
