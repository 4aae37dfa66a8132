"""Reads and writes image files as planar arrays, `[channel, y, x]`, which Buffers see as [x, y, c].

This module is also imported as `halide.imageio`, so it must hold no relative import.
"""

from __future__ import annotations

import os
import warnings
from typing import Any

import imageio.v2 as imageio
import numpy as np
from lanescope.halide.buffers.input_files import is_deep_colour_png, planar, read_deep_colour_png
from PIL import ExifTags, Image

__all__ = ["copy_to_interleaved", "copy_to_planar", "imread", "imwrite", "is_interleaved"]

_JPEG_SIGNATURE = b"\xff\xd8"


def is_interleaved(im: Any) -> bool:
    """Whether an array is `[y, x, channel]`, with up to 4 channels of a pixel side by side."""
    array = np.asarray(im)
    return array.ndim == 3 and 1 <= array.shape[2] <= 4 and array.strides[2] == array.itemsize


def copy_to_interleaved(im: Any) -> Any:
    """A `[y, x, channel]` copy of a planar image. Any other image is returned as it is."""
    array = np.asarray(im)
    if array.ndim != 3 or is_interleaved(array):
        return im
    return np.moveaxis(array, 0, 2).copy()


def copy_to_planar(im: Any) -> Any:
    """A `[channel, y, x]` copy of an interleaved image. Any other image is returned as it is."""
    return np.moveaxis(np.asarray(im), 2, 0).copy() if is_interleaved(im) else im


def imread(
    uri: Any, format: str | None = None, *, all_bits: bool = False, **kwargs: Any
) -> np.ndarray:
    """A grey image as `[y, x]`, and any other as `[channel, y, x]`.

    The pixels are those that Halide gives, with a warning where that is not the whole picture.
    `rotate=True` turns a photo upright. `all_bits=True`, which Halide lacks, keeps 16-bit colour.
    """
    is_file = isinstance(uri, str | os.PathLike) and os.path.isfile(uri)
    if is_file and is_deep_colour_png(uri):
        if all_bits:
            return planar(read_deep_colour_png(uri, kwargs.get("rotate", False)))
        warnings.warn(
            f"{uri} has 16-bit colour, of which 8 bits are read, as in Halide."
            " Pass all_bits=True to keep them all.",
            stacklevel=2,
        )
    pixels = planar(np.asarray(imageio.imread(uri, format, **kwargs)))
    if is_file and "rotate" not in kwargs and _is_rotated_photo(uri):
        warnings.warn(
            f"{uri} is a rotated photo, and is read as stored, as in Halide."
            " Pass rotate=True to turn it.",
            stacklevel=2,
        )
    return pixels


def imwrite(uri: Any, im: Any, format: str | None = None, **kwargs: Any) -> None:
    """Writes a Buffer, or a planar or interleaved array."""
    array = np.asarray(im)
    is_buffer = hasattr(im, "dimensions")  # indexed [x, y, c], so never [y, x, c] here
    if array.ndim == 3 and not (is_interleaved(array) and (not is_buffer or array.shape[0] > 4)):
        array = np.moveaxis(array, 0, 2)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    try:
        imageio.imwrite(uri, np.ascontiguousarray(array), format, **kwargs)
    except TypeError as error:
        channels = array.shape[2] if array.ndim == 3 else 1
        raise TypeError(
            f"{uri} cannot hold {channels} channels of {array.dtype} ({error})."
            " Cast the image to uint8, or save it with numpy.save."
        ) from None


def _is_rotated_photo(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        if file.read(len(_JPEG_SIGNATURE)) != _JPEG_SIGNATURE:
            return False
    with Image.open(path) as image:
        return image.getexif().get(ExifTags.Base.Orientation, 1) != 1
