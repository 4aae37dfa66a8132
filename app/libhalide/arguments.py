"""A call's buffers and Params, laid out as a pipeline's `_argv` function takes them."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from ctypes import c_int32, c_uint8, c_uint16, c_uint64

import numpy as np

from ..base.errors import HalideError
from ..engine.ir.pipeline import Scalar
from ..engine.runtime.arrays import HostArray
from .compiler import CompiledRecipe, EntryArgument

HOST_DIRTY = 1  # in `halide_buffer_t.flags`
_FLOAT, _BFLOAT = 2, 4  # halide_type_code_t
_DIMENSION_BYTES = 16


class HalideBuffer(ctypes.Structure):
    """halide_buffer_t"""

    _fields_ = (
        ("device", c_uint64),
        ("device_interface", c_uint64),
        ("host", c_uint64),
        ("flags", c_uint64),
        ("type_code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("dimensions", c_int32),
        ("dim", c_uint64),
        ("padding", c_uint64),
    )


def argv_bytes(arrays: Sequence[HostArray], values: Sequence[Scalar]) -> int:
    """Enough room for `write_argv`."""
    buffers = sum(8 + ctypes.sizeof(HalideBuffer) + _DIMENSION_BYTES * len(a.shape) for a in arrays)
    return buffers + 16 * (len(values) + 1)


def write_argv(
    memory: np.ndarray,
    compiled: CompiledRecipe,
    arrays: Sequence[HostArray],
    values: Sequence[Scalar],
    addresses: Sequence[int],
) -> list[HalideBuffer]:
    """Fills zeroed `memory` with the table of pointers, then with what they point to.

    `addresses` says where each of the arrays is. Returns their descriptors.
    """
    arguments = [*compiled.inputs, *compiled.outputs]
    has_context = "user_context" in compiled.target.split("-")
    base, free = memory.ctypes.data, 8 * (len(arguments) + has_context)
    pointers, buffers = [], []
    if has_context:
        pointers.append(base + free)
        free += 8
    unused_arrays, unused_values = iter(zip(arrays, addresses, strict=True)), iter(values)
    for argument in arguments:
        pointers.append(base + free)
        if argument.dimensions is None:
            struct.pack_into("Q", memory.data, free, _bits(argument, next(unused_values)))
            free += 8
            continue
        array, address = next(unused_arrays)
        if array.data.itemsize != max(1, argument.bits // 8):
            raise HalideError(f"{argument.name} has {argument.bits} bits, and got {array.type}")
        buffer = HalideBuffer.from_buffer(memory.data, free)
        free += ctypes.sizeof(buffer)
        buffer.host, buffer.dim, buffer.dimensions = address, base + free, len(array.shape)
        buffer.type_code, buffer.bits, buffer.lanes = argument.type_code, argument.bits, 1
        for dim in array.shape:
            struct.pack_into("3i", memory.data, free, *dim)
            free += _DIMENSION_BYTES
        buffers.append(buffer)
    struct.pack_into(f"{len(pointers)}Q", memory.data, 0, *pointers)
    return buffers


def _bits(argument: EntryArgument, value: Scalar) -> int:
    if argument.type_code == _BFLOAT:
        return int(np.float32(value).view(np.uint32)) >> 16
    if argument.type_code == _FLOAT:
        return int.from_bytes(np.array(value, f"f{argument.bits // 8}").tobytes(), "little")
    return int(value) & ((1 << argument.bits) - 1)
