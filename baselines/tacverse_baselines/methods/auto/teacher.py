"""A Gaussian process that predicts pseudo-labels for all frames from a few labels.

Kernels and noise levels are averaged by marginal likelihood, so no validation split is needed.
"""

from dataclasses import dataclass, replace
from functools import singledispatch
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from tacverse_baselines.methods.auto.layer_features import LayerFeatures
from tacverse_baselines.tasks import RegressionTask, Task

_NOISE_VARIANCES = torch.logspace(-3, 1.5, 13, dtype=torch.float64)
# An inverse-gamma prior on the residual variance: its weight in labels, and its expected squared error.
_PRIOR_LABEL_COUNT, _PRIOR_SQUARED_ERROR = 1, 0.1
_MIN_LABELS_FOR_STD = 5
# With few labels, one of the many single-layer kernels would often have the best likelihood by chance.
_SINGLE_LAYER_LOG_PRIOR = -2.0
_PROBABILITY_SMOOTHING = 0.01


@dataclass(frozen=True)
class PseudoLabels:
    labels: Tensor  # per frame: class probabilities, or values in the units of the labels
    outputs: Tensor  # the model outputs that correspond to `labels`: logits, or the same values
    source_model_weight: Tensor  # per output: the posterior weight of the source model as the prior mean
    kernel_weights: dict[str, float]  # the posterior weight of each kernel


@singledispatch
def predict_pseudo_labels(
    task: Task, features: LayerFeatures, source_outputs: Tensor, labels: Tensor
) -> PseudoLabels:
    """Predict class probabilities. `labels` belong to the first frames, which keep their true class."""
    class_count, probabilities = len(task.classes), source_outputs.softmax(1)
    one_hot, mean, std = functional.one_hot(labels, class_count).float(), 1 / class_count, class_count**-0.5
    kernels = _create_kernels(features, probabilities)
    posterior = _compute_posterior(kernels, (probabilities - mean) / std, (one_hot - mean) / std, joint=True)
    scores = (posterior.labels * std + mean).clamp(min=1e-6)
    scores[: len(labels)] = one_hot
    scores /= scores.sum(1, keepdim=True)
    return replace(posterior, labels=scores, outputs=(scores.double() + _PROBABILITY_SMOOTHING).log())


@predict_pseudo_labels.register
def _predict_regression_pseudo_labels(
    task: RegressionTask, features: LayerFeatures, source_outputs: Tensor, labels: Tensor
) -> PseudoLabels:
    sample = labels if len(labels) >= _MIN_LABELS_FOR_STD else torch.cat([source_outputs, labels])
    mean, std = sample.mean(0), _compute_std(sample)
    kernels = _create_kernels(features, source_outputs / _compute_std(source_outputs))
    posterior = _compute_posterior(kernels, (source_outputs - mean) / std, (labels - mean) / std, joint=False)
    values = posterior.labels * std + mean
    return replace(posterior, labels=values, outputs=values)


def _create_kernels(features: LayerFeatures, source_predictions: Tensor) -> dict[str, tuple[Tensor, float]]:
    """Return each kernel's Gram matrix and log prior. The names are stored in `result.json`."""
    layers = [*map(_equalize_channels, features.spatial_maps), features.final]
    layer_kernels = [_compute_linear_kernel(layer) for layer in layers]
    combined = torch.stack(layer_kernels).mean(0) + _compute_linear_kernel(source_predictions) / 2
    # The cosine kernel suits targets that saturate, as shear does when a contact slips.
    norms = combined.diag().clamp(min=1e-6).sqrt()
    return {
        "every view": (combined, 0.0),
        "directions": (combined / norms / norms[:, None], 0.0),
        **{f"view {index}": (kernel, _SINGLE_LAYER_LOG_PRIOR) for index, kernel in enumerate(layer_kernels)},
    }


def _compute_posterior(
    kernels: dict[str, tuple[Tensor, float]], source_predictions: Tensor, labels: Tensor, *, joint: bool
) -> PseudoLabels:
    """Average the posterior means over kernels, noise levels and prior means, in standardized units.

    With `joint`, all outputs share one set of weights. Otherwise each output has its own.
    """
    label_count, source_predictions, labels = len(labels), source_predictions.double(), labels.double()
    source_weights, log_evidences, means = [], [], []
    for kernel, log_prior in kernels.values():
        cross_covariance = kernel[:, :label_count].double() + 1  # the constant models an offset
        eigenvalues, eigenvectors = torch.linalg.eigh(cross_covariance[:label_count])
        cross_covariance = cross_covariance @ eigenvectors
        for source_weight, variances in product((0, 1), eigenvalues.clamp(min=0) + _NOISE_VARIANCES[:, None]):
            residuals = eigenvectors.T @ (labels - source_weight * source_predictions[:label_count])
            coefficients = residuals / variances[:, None]
            # The scale of the residuals is marginalized under the inverse-gamma prior.
            prior_error = _PRIOR_LABEL_COUNT * _PRIOR_SQUARED_ERROR / variances.mean()
            squared_error = prior_error + (residuals * coefficients).sum(0)
            squared_error = squared_error.mean(0, keepdim=True) if joint else squared_error
            complexity = variances.log().sum() + _PRIOR_LABEL_COUNT * variances.mean().log()
            data_fit = (label_count + _PRIOR_LABEL_COUNT) * squared_error.log()
            log_evidences.append(log_prior - (data_fit + complexity) / 2)
            means.append(source_weight * source_predictions + cross_covariance @ coefficients)
            source_weights.append(source_weight)
    weights = torch.stack(log_evidences).softmax(0)
    mean = (weights[:, None] * torch.stack(means)).sum(0).float()
    kernel_weights = dict(zip(kernels, weights.mean(1).view(len(kernels), -1).sum(1).tolist(), strict=True))
    return PseudoLabels(mean, mean, (torch.tensor(source_weights).double() @ weights).float(), kernel_weights)


def _equalize_channels(maps: Tensor) -> Tensor:
    """Scale the channels to about the same standard deviation."""
    std = maps.std(0, correction=0).mean((1, 2), keepdim=True)
    return maps / (std + std.mean() / 10 + 1e-12)


def _compute_linear_kernel(features: Tensor) -> Tensor:
    centered = (features - features.mean(0)).flatten(1)
    kernel = centered @ centered.T
    return kernel / kernel.diag().mean().clamp(min=1e-12)


def _compute_std(values: Tensor) -> Tensor:
    """Return the std of each column, or 1 for a constant column."""
    std = values.std(0, correction=0)
    return torch.where(std > 0, std, 1)
