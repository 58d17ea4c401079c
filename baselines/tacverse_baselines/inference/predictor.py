"""Predict from individual frames, for a robot's control loop or a list of files."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from tacverse_baselines.config import Precision
from tacverse_baselines.data.loader import move_to_device
from tacverse_baselines.data.transforms import convert_to_images
from tacverse_baselines.metrics import IndexArray
from tacverse_baselines.models.batch_inference import run_inference
from tacverse_baselines.models.precision import resolve_inference_dtype
from tacverse_baselines.models.sources import resolve_trained_model
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_baselines.performance.encoder import optimize_encoder
from tacverse_baselines.performance.low_precision import cast_matrix_weights
from tacverse_baselines.tasks import Prediction
from tacverse_data.errors import InvalidArgumentError, TacverseError, UnreadableFileError, require
from tacverse_data.utils.images import PixelArray, decode_image, resize_for_model
from tacverse_data.utils.source_files import SourceFile
from tacverse_data.utils.validation import check_arguments

# A path, a PIL image, or a uint8 array of shape (height, width, 3) in RGB order or (height, width).
type Frame = str | os.PathLike[str] | Image.Image | NDArray[Any]


class Predictor:
    """A trained model with its preprocessing.

    A frame is a path, a PIL image, or a uint8 array of shape (height, width, 3) in RGB order or
    (height, width). Every method raises `TacverseError` for a frame that is unreadable or of another type.

    Attributes:
        record: The record of the run that trained the model.
        device: The device that the model runs on.
    """

    @check_arguments
    def __init__(
        self, model: str | Path, *, device: str | torch.device | None = None, precision: Precision = "auto"
    ) -> None:
        """Load the model.

        Args:
            model: A run directory, its `model` directory, or a Hub id.
            device: A torch device. Default: the available accelerator, or the CPU.
            precision: `auto` is fp32 below 128 px, and otherwise the fastest that the device supports.

        Raises:
            TacverseError: `model` is not a finished tacverse model with a head, or `device` is unavailable.
        """
        source = resolve_trained_model(model)
        self.record, self._model = source.record, TactileModel.from_trained(source)
        try:
            self.device = torch.device(
                device or torch.accelerator.current_accelerator(check_available=True) or "cpu"
            )
            self._model.to(self.device)
        except (RuntimeError, AssertionError) as error:
            raise InvalidArgumentError(f"device={device!r} cannot be used: {error}") from error
        self._dtype = resolve_inference_dtype(precision, self.device, self._model.image_size)
        optimize_encoder(self._model.encoder, self.device, self._dtype)
        cast_matrix_weights(self._model.encoder, self._dtype)

    def predict(self, frame: Frame) -> Prediction:
        """Predict the class or target values of one frame.

        Args:
            frame: The frame, at any resolution.

        Returns:
            The `label` and `probabilities` of a classifier, or the `values` of a regression model.
        """
        return self.predict_many([frame])[0]

    def predict_many(self, frames: Iterable[Frame]) -> list[Prediction]:
        """Predict several frames in batches.

        Args:
            frames: The frames, or an array of shape (count, height, width, 3).

        Returns:
            One prediction per frame, in order.
        """
        return self._model.task.create_predictions(self._run_model(self._model, frames))

    def embed(self, frame: Frame) -> NDArray[np.float32]:
        """Compute the features that the model's head reads.

        Args:
            frame: The frame, at any resolution.

        Returns:
            An array of shape (feature_count,).
        """
        return np.asarray(self.embed_many([frame])[0])

    def embed_many(self, frames: Iterable[Frame]) -> NDArray[np.float32]:
        """Compute the features of several frames in batches.

        Args:
            frames: The frames, or an array of shape (count, height, width, 3).

        Returns:
            An array of shape (count, feature_count).
        """
        features = self._run_model(self._model.extract_features, frames)
        return features.reshape(-1, self._model.head.in_features).numpy()

    def _run_model(self, function: Callable[[Tensor], Tensor], frames: Iterable[Frame]) -> Tensor:
        is_single_frame = isinstance(frames, str | os.PathLike) or _is_color_array(frames)
        require(
            isinstance(frames, Iterable) and not is_single_frame,
            f"frames is a single {type(frames).__name__}. Pass a list, or call `predict` or `embed`.",
            InvalidArgumentError,
        )
        loader = _FrameLoader(list(frames), self._model.image_size, self.device)
        indices = np.arange(len(loader.frames))
        return (
            run_inference(function, loader, indices, self._dtype).cpu()
            if loader.frames
            else torch.empty(0, 1)
        )


@dataclass(frozen=True)
class _FrameLoader:
    frames: Sequence[Frame]
    image_size: int
    device: torch.device

    def load_images(self, indices: IndexArray) -> Tensor:
        # On a CPU, each inference worker decodes its own frames. An accelerator needs parallel decoding.
        with ThreadPoolExecutor(torch.get_num_threads()) as executor:
            is_serial = self.device.type == "cpu" or len(indices) == 1
            frames = list(
                map(self._read_frame, indices) if is_serial else executor.map(self._read_frame, indices)
            )
        return convert_to_images(move_to_device(np.stack(frames), self.device))

    def _read_frame(self, index: int) -> PixelArray:
        frame = self.frames[index]
        try:
            return resize_for_model(_convert_to_pil_image(frame), self.image_size)
        except UnreadableFileError as error:
            name = frame if isinstance(frame, str | os.PathLike) else f"Frame {index}"
            raise TacverseError(f"{name}: {error}. Check the frame.") from error


def _convert_to_pil_image(frame: Frame) -> Image.Image:
    if isinstance(frame, Image.Image):
        return frame
    if isinstance(frame, str | os.PathLike):
        return decode_image(SourceFile.from_path(Path(frame)).read())
    require(
        isinstance(frame, np.ndarray),
        f"frame must be a path, a PIL image or a NumPy array, not a {type(frame).__name__}. "
        "For several frames, call `predict_many`.",
        InvalidArgumentError,
    )
    is_gray = frame.ndim == 2 and frame.dtype in (np.uint8, np.uint16)
    require(
        frame.size and (is_gray or (_is_color_array(frame) and frame.dtype == np.uint8)),
        f"frame has dtype={frame.dtype} and shape={frame.shape}. Pass uint8 RGB, height × width × 3.",
        InvalidArgumentError,
    )
    return Image.fromarray(frame)


def _is_color_array(value: object) -> bool:
    return getattr(value, "shape", ())[2:] in [(3,), (4,)]
