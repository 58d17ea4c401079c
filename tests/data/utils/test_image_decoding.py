"""Deduplication, the store and models decode identical pixels, and oversized inputs are rejected early."""

import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from support.source_files import (
    ADD_COMMAND,
    CONFIG_NAME,
    create_noise_pixels,
    create_recording_files,
    create_regression_rows,
    encode_image,
    read_rows,
    write_files,
)
from tacverse_data import constants, load
from tacverse_data.utils.images import decode_image, resize_for_model

GRAY_PIXELS = create_noise_pixels("gray")[..., 0]
FILES = create_recording_files(create_regression_rows(range(5)))


def encode_rotated(image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encode_image(np.rot90(GRAY_PIXELS), image_format, exif=exif)


def create_palette_image():
    image = Image.fromarray(255 - GRAY_PIXELS)
    image.putpalette([255 - index for index in range(256) for _ in "RGB"])
    return image


ENCODED_IMAGES = {
    "gray": encode_image(GRAY_PIXELS, "PNG"),
    "palette": encode_image(create_palette_image(), "PNG"),
    "RGBA": encode_image(np.dstack([GRAY_PIXELS] * 3 + [255 - GRAY_PIXELS]), "PNG"),
    "gray with alpha": encode_image(np.dstack([GRAY_PIXELS, 255 - GRAY_PIXELS]), "PNG"),
    "CMYK TIFF": encode_image(Image.fromarray(GRAY_PIXELS).convert("CMYK"), "TIFF"),
    "lossless WebP": encode_image(GRAY_PIXELS, "WEBP", lossless=True),
    "rotated PNG": encode_rotated("PNG"),
    "rotated TIFF": encode_rotated("TIFF"),
    "16-bit PNG": encode_image(GRAY_PIXELS.astype("<u2") * 257, "PNG"),
    "16-bit big-endian TIFF": encode_image((GRAY_PIXELS.astype("u2") * 257).astype(">u2"), "TIFF"),
}


@pytest.mark.parametrize("image_format", ENCODED_IMAGES)
def test_all_consumers_decode_identical_pixels(tacverse, image_format):
    rgb_png = encode_image(np.dstack([GRAY_PIXELS] * 3), "PNG")
    write_files("frames", FILES | {"img_0.jpg": ENCODED_IMAGES[image_format], "img_1.jpg": rgb_png})

    result = tacverse(*ADD_COMMAND, "--targets", "depth", "--json").json
    assert result["configs"][CONFIG_NAME]["counts"]["duplicates"] == 1
    stored = read_rows()[0]["image"]["bytes"]
    assert (stored == ENCODED_IMAGES[image_format]) != image_format.startswith("16-bit")
    for data in (stored, ENCODED_IMAGES[image_format]):
        assert np.array_equal(
            resize_for_model(decode_image(data), 20), resize_for_model(decode_image(rgb_png), 20)
        )
    assert np.array_equal(load(CONFIG_NAME, split="train")[0]["image"].convert("L"), GRAY_PIXELS)


def encode_animation():
    return encode_image(GRAY_PIXELS, "PNG", save_all=True, append_images=[Image.fromarray(255 - GRAY_PIXELS)])


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (encode_image(GRAY_PIXELS.astype(np.float32), "TIFF"), "32-bit pixels"),
        (encode_image(GRAY_PIXELS.astype(np.int32), "TIFF"), "32-bit pixels"),
        (encode_image(Image.new("LAB", (24, 16)), "TIFF"), "LAB color is not supported"),
        (encode_animation(), "several frames"),
        (encode_image(GRAY_PIXELS[:6], "PNG"), "smaller than 7×7"),
        (encode_image(GRAY_PIXELS, "PNG", exif=b"Exif\0\0nonsense"), "EXIF"),
    ],
    ids=["float", "int32", "Lab", "animation", "too small", "corrupt EXIF"],
)
def test_unsupported_image_is_rejected(tacverse, data, expected_message):
    write_files("frames", FILES | {"img_0.jpg": data})
    error = tacverse(*ADD_COMMAND, "--targets", "depth", fails=True).stderr
    assert "line 2" in error
    assert expected_message in error


def create_png_with_declared_size(side):
    png = bytearray(encode_image(create_noise_pixels(0), "PNG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return bytes(png)


def write_zip_bomb():
    archive = write_files("bomb.zip", {name: data for name, data in FILES.items() if name != "img_0.jpg"})
    with (
        zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as zip_file,
        zip_file.open("img_0.jpg", "w") as member,
    ):
        member.writelines(bytes(2**20) for _ in range(constants.MAX_FILE_BYTES // 2**20 + 1))
    return archive


def write_sparse_file(directory, name, size):
    with (write_files(directory, FILES) / name).open("ab") as file:
        file.truncate(size)
    return directory


# After the imports, the address space may grow by 150 MiB, which is too little to load any of the inputs.
MEMORY_LIMITED_SCRIPT = """
import contextlib, resource, sys
import tacverse_data.api, tacverse_data.builder
from tacverse_data.cli import main

used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 150 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for source in sys.argv[1:]:
    with contextlib.suppress(SystemExit):
        main(["add", source, "--task", "touch", "--sensor", "Lab", "--targets", "depth"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_oversized_inputs_are_rejected_within_memory_and_cpu_limits():
    lines = FILES["metadata.csv"] + "x,1\n" * constants.MAX_TABLE_LINES
    expected_messages = {
        write_files(
            "over_pixel_limit", FILES | {"img_0.jpg": create_png_with_declared_size(7_100)}
        ): "limit of 50,000,000 pixels",
        write_files(
            "decompression_bomb", FILES | {"img_0.jpg": create_png_with_declared_size(100_000)}
        ): "limit of 50,000,000 pixels",
        write_zip_bomb(): "over the limit of 256 MiB",
        write_sparse_file("large_image", "img_0.jpg", 2**32): "over the limit of 256 MiB",
        write_sparse_file("large_table", "metadata.csv", 2**32): "over the limit of 64 MiB",
        write_files("long_table", FILES | {"metadata.csv": lines}): "limit of 1,000,000 lines",
    }
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *expected_messages], capture_output=True, text=True
    )

    assert process.returncode == 0, process.stderr
    for expected_message, error in zip(
        expected_messages.values(), process.stderr.split("error: ")[1:], strict=True
    ):
        assert expected_message in error
