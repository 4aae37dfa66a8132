"""Halide's Buffers as the engine's arrays, over the same memory."""

from __future__ import annotations

import ctypes

import numpy as np

from .... import halide as ours
from ....engine.ir.pipeline import Dim, Shape
from ....engine.ir.types import Type
from ....engine.runtime.arrays import HostArray
from ....halide.buffers import host_memory
from ....halide.expressions.datatypes import engine_type
from ....libhalide.arguments import HalideBuffer
from ....libhalide.recipes import HalideObject


def our_type(type: HalideObject) -> ours.Type:
    return ours.Type(ours.TypeCode[type.code().name], type.bits(), type.lanes())


def element_type(source: HalideObject) -> Type:
    return engine_type(our_type(source.type()))


def shape_of(buffer: HalideObject) -> Shape:
    dims = map(buffer.dim, range(buffer.dimensions()))
    return tuple(Dim(dim.min(), dim.extent(), dim.stride()) for dim in dims)


def host_array(buffer: HalideObject) -> HostArray:
    """It keeps the Buffer alive. NumPy's own view would refuse bfloat16 and a bounds query."""
    type, shape = element_type(buffer), shape_of(buffer)
    layout = host_memory.without_memory(type, shape)
    host = HalideBuffer.from_address(buffer._get_raw_halide_buffer_t()).host
    if not host or not layout.data.size:
        return layout
    before = -sum(min(0, dim.stride * (dim.extent - 1)) for dim in shape) * type.bytes
    size = host_memory.span_in_elements(shape) * type.bytes
    memory = (ctypes.c_char * size).from_address(host - before)
    vars(memory)["owner"] = buffer
    held = np.frombuffer(memoryview(memory), np.uint8)
    data = np.ndarray(layout.data.shape, layout.data.dtype, held, before, layout.data.strides)
    return HostArray(type, shape, host, data)
