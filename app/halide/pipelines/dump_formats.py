"""The files that `debug_to_file` writes. Each holds the elements with dimension 0 innermost."""

from __future__ import annotations

import io
import math
import os
import struct

import numpy as np

MOST_DIMENSIONS = 4
_TMP_TYPES = ("f4", "f8", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")  # by their codes
# MATLAB's codes for the class of an array, and for the type of its elements.
_MAT_CODES = {
    "f8": (6, 9), "f4": (7, 7), "i1": (8, 1), "u1": (9, 2), "i2": (10, 3), "u2": (11, 4),
    "i4": (12, 5), "u4": (13, 6), "i8": (14, 12), "u8": (15, 13),
}  # fmt: skip
_MAT_MATRIX = 14
_SHORT, _LONG, _RATIONAL = 3, 4, 5  # the types of TIFF's fields


def can_hold(filename: str, dtype: np.dtype) -> bool:
    return dtype != np.float16 or filename.endswith(".npy")


def encoded(filename: str, array: np.ndarray) -> bytes:
    """The extension picks the format. `array` has NumPy's order of axes."""
    array = np.array(array, np.uint8 if array.dtype == bool else array.dtype, order="C")
    if filename.endswith((".tif", ".tiff")):
        return _tiff(array)
    if filename.endswith(".mat"):
        return _matlab(os.path.basename(filename).removesuffix(".mat"), array)
    if filename.endswith(".npy"):
        file = io.BytesIO()
        np.save(file, array.reshape(array.shape[::-1]))  # Halide lists the extents x first
        return file.getvalue()
    header = struct.pack("<5i", *_extents(array, 4), _TMP_TYPES.index(array.dtype.str[1:]))
    return header + array.tobytes()


def _extents(array: np.ndarray, at_least: int) -> tuple[int, ...]:
    return array.shape[::-1] + (1,) * (at_least - array.ndim)


def _matlab(name: str, array: np.ndarray) -> bytes:
    def element(code: int, content: bytes) -> bytes:
        return struct.pack("<II", code, len(content)) + content + bytes(-len(content) % 8)

    def integers(dtype: str, *values: int) -> bytes:
        return element(_MAT_CODES[dtype][1], np.array(values, dtype).tobytes())

    array_class, element_type = _MAT_CODES[array.dtype.str[1:]]
    parts = (
        integers("u4", array_class, 1),
        integers("i4", *_extents(array, 2)),
        element(_MAT_CODES["i1"][1], name.encode()),
        element(element_type, array.tobytes()),
    )
    header = b"MATLAB 5.0 MAT-file, produced by Lanescope".ljust(124) + b"\0\1IM"
    return header + element(_MAT_MATRIX, b"".join(parts))


def _tiff(array: np.ndarray) -> bytes:
    """One strip for each channel. A third dimension of under 5 counts as channels."""
    width, height, depth, channels = _extents(array, 4)
    if channels == 1 and depth < 5:
        depth, channels = 1, depth
    strip = math.prod((width, height, depth, array.itemsize))
    count = 15
    resolution_at = 8 + 2 + 12 * count + 4
    tables_at = resolution_at + 16
    tables = b""
    if channels > 1:
        starts = [tables_at + 8 * channels + strip * each for each in range(channels)]
        tables = struct.pack(f"<{2 * channels}I", *starts, *[strip] * channels)
    fields = (
        (256, _LONG, 1, width),
        (257, _LONG, 1, height),
        (258, _SHORT, 1, 8 * array.itemsize),
        (259, _SHORT, 1, 1),  # not compressed
        (262, _SHORT, 1, 2 if channels >= 3 else 1),  # RGB, or grey
        (273, _LONG, channels, tables_at),
        (277, _SHORT, 1, channels),
        (278, _LONG, 1, height),
        (279, _LONG, channels, tables_at + 4 * channels if channels > 1 else strip),
        (282, _RATIONAL, 1, resolution_at),
        (283, _RATIONAL, 1, resolution_at + 8),
        (284, _SHORT, 1, 2),  # planar
        (296, _SHORT, 1, 1),  # no unit of resolution
        (339, _SHORT, 1, "uif".index(array.dtype.kind) + 1),
        (32997, _LONG, 1, depth),
    )
    head = struct.pack("<2sHIH", b"II", 42, 8, count)
    directory = b"".join(struct.pack("<HHII", *field) for field in fields)
    return head + directory + struct.pack("<5I", 0, 1, 1, 1, 1) + tables + array.tobytes()
