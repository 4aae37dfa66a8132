"""NumPy arrays as the engine's HostArrays. Axes are reversed: `buffer[x, y]` is `array[y, x]`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...engine.ir.pipeline import Dim
from ...engine.ir.types import BF16, BOOL, HANDLE, Kind, Type, type_of
from ...engine.runtime.arrays import HostArray
from ..expressions.diagnostics import mistake

ALIGNMENT = 128
_KINDS: dict[str, Kind] = {"i": "int", "u": "uint", "f": "float"}
_LARGEST_COORDINATE = (1 << 31) - 1


def dtype_of(type: Type) -> np.dtype[np.generic]:
    return np.dtype({HANDLE: "uint64", BF16: "uint16"}.get(type, str(type)))


def _type_of(dtype: np.dtype[np.generic]) -> Type:
    if dtype.kind == "b":
        return BOOL
    if dtype.kind not in _KINDS or dtype.itemsize > 8:
        raise ValueError(
            f"a Buffer cannot hold {dtype}: only bools, integers and floats of up to 64 bits"
        )
    if not dtype.isnative:
        raise ValueError(
            f"a Buffer cannot share a big-endian array. Convert it: array.astype(np.{dtype.name})"
        )
    return type_of(_KINDS[dtype.kind], 8 * dtype.itemsize)


def describe(type: Type, data: np.ndarray, mins: Sequence[int], allocated: bool) -> HostArray:
    strides = [stride // data.itemsize for stride in reversed(data.strides)]
    shape = tuple(map(Dim, map(int, mins), reversed(data.shape), strides))
    for dim in shape:
        if max(abs(dim.min), dim.min + dim.extent, dim.extent) > _LARGEST_COORDINATE:
            raise mistake(f"the coordinates [{dim.min}, {dim.min + dim.extent}) do not fit int32")
    return HostArray(type, shape, data.__array_interface__["data"][0] if allocated else 0, data)


def share(source: Any, reverse_axes: bool = True) -> HostArray:
    """Wraps an array, or anything with the buffer protocol, without copying it."""
    if isinstance(source, np.ndarray) or hasattr(source, "_array"):
        data = np.asarray(source)
    else:
        try:
            data = np.asarray(memoryview(source))
        except TypeError:
            raise TypeError(
                f"expected a halide.Buffer or a NumPy array, not {source.__class__.__name__}"
            ) from None
    type = _type_of(data.dtype)
    if not data.flags.aligned or any(stride % data.itemsize for stride in data.strides):
        raise ValueError(
            "a Buffer cannot share an array whose elements are not aligned. Pass array.copy()"
        )
    data = _with_dense_strides(data) if data.flags.c_contiguous else data.view()
    return describe(type, data if reverse_axes else data.T, [0] * data.ndim, allocated=True)


def _with_dense_strides(data: np.ndarray) -> np.ndarray:
    """NumPy gives any stride to an axis of one element, but constraints look at it."""
    return data.reshape(-1).reshape(data.shape)


def dense_strides(extents: Sequence[int], order: Sequence[int]) -> list[int]:
    """`order` lists the dimensions from innermost to outermost."""
    strides, step = [0] * len(extents), 1
    for dimension in order:
        strides[dimension] = step
        step *= extents[dimension]
    return strides


def storage_order(shape: Sequence[Dim]) -> list[int]:
    return sorted(range(len(shape)), key=lambda dimension: abs(shape[dimension].stride))


def dense_shape(shape: Sequence[Dim]) -> list[Dim]:
    """The same box in the same order of dimensions, with no gaps."""
    strides = dense_strides([dim.extent for dim in shape], storage_order(shape))
    return [dim._replace(stride=stride) for dim, stride in zip(shape, strides, strict=True)]


def span_in_elements(shape: Sequence[Dim]) -> int:
    if any(dim.extent == 0 for dim in shape):
        return 0
    return 1 + sum(abs(dim.stride) * (dim.extent - 1) for dim in shape)


def allocate(type: Type, shape: Sequence[Dim]) -> HostArray:
    """New memory that is aligned for any vector, and holds zeros."""
    extents, strides = _numpy_layout(type, shape)
    size = span_in_elements(shape) * type.bytes
    try:
        block = np.zeros(size + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise mistake(
            f"there is no memory for a Buffer of {' x '.join(map(str, extents[::-1]))} {type},"
            f" which takes {size / 1e9:,.1f} GB",
            "Check its sizes.",
        ) from None
    start = -block.__array_interface__["data"][0] % ALIGNMENT
    start -= sum(min(0, step * (extent - 1)) for extent, step in zip(extents, strides, strict=True))
    if math.prod(extents):
        data = np.ndarray(extents, dtype_of(type), block, start, strides)
    else:
        data = as_strided(block[:ALIGNMENT].view(dtype_of(type)), extents, strides)
    return describe(type, data, [dim.min for dim in shape], allocated=True)


def without_memory(type: Type, shape: Sequence[Dim]) -> HostArray:
    """Only a shape. Its `data` must never be read."""
    data = as_strided(np.zeros(1, dtype_of(type)), *_numpy_layout(type, shape), writeable=False)
    return describe(type, data, [dim.min for dim in shape], allocated=False)


def _numpy_layout(type: Type, shape: Sequence[Dim]) -> tuple[list[int], list[int]]:
    if any(dim.extent < 0 for dim in shape):
        raise mistake(f"a Buffer cannot have the sizes {[dim.extent for dim in shape]}")
    return [dim.extent for dim in shape][::-1], [dim.stride * type.bytes for dim in shape][::-1]
