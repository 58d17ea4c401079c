"""Image decoding, shared so that deduplication, training and prediction get identical pixels."""

import io
import struct
import warnings

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from tacverse_data.constants import MAX_PIXELS
from tacverse_data.errors import UnreadableFileError, require

type PixelArray = NDArray[np.uint8]

_SUPPORTED_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
# The exceptions that Pillow raises for a corrupt file.
_DECODE_ERRORS = (OSError, SyntaxError, ValueError, EOFError, TypeError, LookupError, struct.error)
_TOO_MANY_PIXELS_MESSAGE = f"the image exceeds the limit of {MAX_PIXELS:,} pixels"


def decode_image(data: bytes) -> Image.Image:
    """Decode all pixels, with no rotation or mode conversion. Raises `UnreadableFileError` on failure."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=_SUPPORTED_FORMATS)
        require(image.width * image.height <= MAX_PIXELS, _TOO_MANY_PIXELS_MESSAGE, UnreadableFileError)
        require(
            image.format == "MPO" or not getattr(image, "is_animated", False),
            "the file contains several frames, but only one frame per file is supported",
            UnreadableFileError,
        )
        image.load()
    except Image.DecompressionBombError as error:
        raise UnreadableFileError(_TOO_MANY_PIXELS_MESSAGE) from error
    except UnidentifiedImageError as error:
        raise UnreadableFileError("the file is not a JPEG, PNG, BMP, TIFF or WebP image") from error
    except _DECODE_ERRORS as error:
        raise UnreadableFileError(f"the image cannot be decoded ({error})") from error
    return image


def standardize_image(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation, and scale 16-bit pixels to 8 bits."""
    try:
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image = ImageOps.exif_transpose(image)
    except _DECODE_ERRORS as error:  # `datasets` would also fail when it decodes the row
        raise UnreadableFileError(f"the EXIF data is corrupt ({error})") from error
    require(image.mode != "LAB", "LAB color is not supported; use RGB or grayscale", UnreadableFileError)
    require(
        image.mode not in ("I", "F"),
        "32-bit pixels have no fixed range; use 8 or 16 bits",
        UnreadableFileError,
    )
    # Pillow's 16-bit conversion clips at 255 instead of scaling.
    return Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8)) if is_16_bit(image) else image


def is_16_bit(image: Image.Image) -> bool:
    return image.mode.startswith("I;16")


def convert_to_grayscale(image: Image.Image) -> PixelArray:
    """Return the (height, width) array on which SSIM is computed."""
    return np.asarray(standardize_image(image).convert("L"))


def convert_to_8_bit_png(data: bytes) -> bytes:
    buffer = io.BytesIO()
    standardize_image(decode_image(data)).save(buffer, "PNG")
    return buffer.getvalue()


def resize_for_model(image: Image.Image, size: int) -> PixelArray:
    """Return the (size, size, 3) model input. The image processor saved with a model is equivalent."""
    image = standardize_image(image)
    if image.mode not in ("L", "RGB"):  # grayscale is resized before conversion, at a third of the cost
        image = image.convert("RGB")
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC).convert("RGB"))
