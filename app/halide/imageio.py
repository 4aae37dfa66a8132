"""Reads and writes image files as planar arrays, `[channel, y, x]`, which Buffers see as [x, y, c].

This module is also imported as `halide.imageio`, so it must hold no relative import.
"""

from __future__ import annotations

import os
import warnings
from typing import Any

import imageio.v2 as imageio
import numpy as np

__all__ = ["copy_to_interleaved", "copy_to_planar", "imread", "imwrite", "is_interleaved"]

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_JPEG_SIGNATURE = b"\xff\xd8"
_PNG_DEPTH_AT, _PNG_COLOUR_AT = 24, 25


def is_interleaved(im: Any) -> bool:
    """Whether an array is `[y, x, channel]`, with the 3 or 4 channels of a pixel side by side."""
    array = np.asarray(im)
    return (
        array.ndim == 3
        and array.shape[2] in (3, 4)
        and array.strides[1:] == (array.shape[2] * array.itemsize, array.itemsize)
    )


def copy_to_interleaved(im: Any) -> Any:
    """A `[y, x, channel]` copy of a planar image. Any other image is returned as it is."""
    array = np.asarray(im)
    if array.ndim != 3 or is_interleaved(array):
        return im
    return np.moveaxis(array, 0, 2).copy()


def copy_to_planar(im: Any) -> Any:
    """A `[channel, y, x]` copy of an interleaved image. Any other image is returned as it is."""
    return np.moveaxis(np.asarray(im), 2, 0).copy() if is_interleaved(im) else im


def _surprise(path: str | os.PathLike[str], is_turned: bool) -> str | None:
    """What imageio, and so Halide, silently leaves out of the picture."""
    with open(path, "rb") as file:
        head = file.read(_PNG_COLOUR_AT + 1).ljust(_PNG_COLOUR_AT + 1)
    if head.startswith(_PNG_SIGNATURE) and head[_PNG_DEPTH_AT] == 16 and head[_PNG_COLOUR_AT]:
        return "has 16-bit colour, of which only 8 bits are read. Use a TIFF or a .npy file."
    if head.startswith(_JPEG_SIGNATURE) and not is_turned:
        from PIL import ExifTags, Image

        with Image.open(path) as image:
            if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                return "is a rotated photo, and is read as stored. Pass rotate=True to turn it."
    return None


def imread(uri: Any, format: str | None = None, **kwargs: Any) -> np.ndarray:
    """A grey image as `[y, x]`, and any other as `[channel, y, x]`."""
    array = np.asarray(imageio.imread(uri, format, **kwargs))
    is_file = isinstance(uri, str | os.PathLike) and os.path.isfile(uri)
    if is_file and (surprise := _surprise(uri, "rotate" in kwargs)):
        warnings.warn(f"{uri} {surprise}", stacklevel=2)
    if array.ndim == 3 and array.shape[2] <= 4:
        array = np.moveaxis(array, 2, 0)
    return np.array(array, array.dtype.newbyteorder("="), order="C")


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
