"""Images and `.npy` arrays as a generator's inputs: upright, with all their bits, and planar."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

import imageio.v2 as imageio
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ...base.errors import HalideError

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_DEPTH_AT, _PNG_COLOUR_AT = 24, 25
_TIFF_SUFFIXES = (".tif", ".tiff")
_NOT_RGB = ("P", "PA", "CMYK", "YCbCr", "LAB", "HSV")
_MOST_CHANNELS = 4


class InputFile(NamedTuple):
    array: np.ndarray
    is_image: bool

    def converted(self, dtype: np.dtype[Any], name: str) -> np.ndarray:
        """Pixels keep their brightness, with floats in [0, 1]. Other arrays keep their values."""
        array = self.array
        if array.dtype == dtype:
            return array
        if self.is_image and array.dtype.kind in "ub" and dtype.kind in "uf":
            white = 1 if array.dtype.kind == "b" else np.iinfo(array.dtype).max
            fraction = array / white
            return fraction if dtype.kind == "f" else np.rint(fraction * np.iinfo(dtype).max)
        with np.errstate(invalid="ignore"):
            if array.dtype.kind in "biuf" and (
                dtype.kind == "f" or (array.astype(dtype) == array).all()
            ):
                return array
        raise HalideError(
            f"the input {name} is {dtype}, which cannot hold the {array.dtype} values of its file",
            None,
            f"Save the array as {dtype}.",
        )


def read_input(path: Path) -> InputFile:
    suffix = path.suffix.lower()
    try:
        if suffix == ".npy":
            with path.open("rb") as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
            return InputFile(array.astype(array.dtype.newbyteorder("="), copy=False), False)
        is_deep_tiff = suffix in _TIFF_SUFFIXES and not _suits_pillow(path)
        pixels = imageio.imread(path) if is_deep_tiff else _upright_pixels(path)
        return InputFile(planar(np.asarray(pixels)), True)
    except Exception as error:  # the decoders have no common kind of error
        raise HalideError(
            f"{path} cannot be read: {getattr(error, 'strerror', None) or error}",
            None,
            "Name an image, a .npy file, or sizes such as 640x480.",
        ) from None


def planar(pixels: np.ndarray) -> np.ndarray:
    """A decoder's `[y, x, channel]` as a dense `[channel, y, x]`, in this machine's byte order."""
    if pixels.ndim == 3 and pixels.shape[2] <= _MOST_CHANNELS:
        pixels = np.moveaxis(pixels, 2, 0)
    return np.array(pixels, pixels.dtype.newbyteorder("="), order="C")


def is_deep_colour_png(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        head = file.read(_PNG_COLOUR_AT + 1).ljust(_PNG_COLOUR_AT + 1)
    return (
        head.startswith(_PNG_SIGNATURE) and head[_PNG_DEPTH_AT] == 16 and head[_PNG_COLOUR_AT] > 0
    )


def read_deep_colour_png(path: str | os.PathLike[str], upright: bool) -> np.ndarray:
    """Pillow keeps one byte of each sample, so the file is decoded once for each of the two."""

    def decode(layout: str | None) -> tuple[np.ndarray, str]:
        with Image.open(path) as image:
            (tile,) = image.tile
            image.tile = [tile._replace(args=layout or tile.args)]
            return np.asarray(ImageOps.exif_transpose(image) if upright else image), str(tile.args)

    high, layout = decode(None)
    if layout.startswith("LA"):  # a pixel of grey and alpha is four bytes, which fit as they are
        return decode("RGBA")[0].view(">u2")
    return high.astype(np.uint16) << 8 | decode(layout.replace("16B", "16L"))[0]


def _suits_pillow(tiff: Path) -> bool:
    """It cuts deep colours to 8 bits, and does not know floating ones."""
    try:
        with Image.open(tiff) as image:
            bits = np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 1))
            return bool(bits <= 8) or len(image.getbands()) == 1
    except UnidentifiedImageError:
        return False


def _upright_pixels(path: Path) -> np.ndarray:
    if is_deep_colour_png(path):
        return read_deep_colour_png(path, upright=True)
    # Given a name, Pillow maps a plain TIFF into memory, and garbles one that is rotated.
    with path.open("rb") as file, Image.open(file) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode in _NOT_RGB:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.asarray(image)
    # A 16-bit PGM comes as int32.
    return pixels.astype(np.uint16) if stored.format == "PPM" and image.mode == "I" else pixels
