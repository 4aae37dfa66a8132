"""The bytes of global memory and of one core's scratchpads, and where each buffer lies in them."""

from __future__ import annotations

import ctypes
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...codegen.npu.isa import MemorySpace, NpuBuffer
from ...codegen.npu.scratchpads import capacity
from ...machines.npu import NpuMachine
from ...runtime.arrays import HostArray
from .arithmetic import dtype_of


@dataclass(slots=True)
class Lifetime:
    """From the first access to a slot's contents until the last."""

    buffer: NpuBuffer
    start: int = 1 << 62
    end: int = 0


class OperandSpan(NamedTuple):
    """What one operand of a running instruction covers."""

    space: Hashable  # a scratchpad, or a buffer in global memory
    low: int  # addresses in it
    high: int
    data: np.ndarray
    buffer: NpuBuffer
    lifetime: Lifetime | None


class OutOfBounds(Exception):
    pass


class Binding:
    """A buffer as one core sees it."""

    def __init__(self, buffer: NpuBuffer, elements: np.ndarray, origin: int = 0) -> None:
        self.buffer, self.elements = buffer, elements
        self.is_global = buffer.memory is MemorySpace.GM
        self.space: Hashable = buffer if self.is_global else buffer.memory.name
        self.origin = origin  # the position in `elements` of offset 0
        self.first, self.end = 0, len(elements) if self.is_global else buffer.size
        self.lifetime: Lifetime | None = None
        self._slot = -1

    def turn(self) -> None:
        """Moves on to the next slot."""
        buffer = self.buffer
        self._slot = (self._slot + 1) % buffer.slots
        self.origin = self.first = self._slot * buffer.slot_bytes // buffer.type.bytes
        self.end = self.first + buffer.size

    def position(self, offset: int) -> int:
        position = self.origin + offset
        if not self.first <= position < self.end:
            raise OutOfBounds(self.buffer.name)
        return position

    def touch(self, offset: int, strides: Sequence[int], shape: Sequence[int]) -> OperandSpan:
        elements = self.elements
        size, start = elements.itemsize, self.origin + offset
        low = high = start
        for stride, extent in zip(strides, shape, strict=True):
            if stride < 0:
                low += stride * (extent - 1)
            else:
                high += stride * (extent - 1)
        if low < self.first or high >= self.end:
            raise OutOfBounds(self.buffer.name)
        steps = [stride * size for stride in strides]
        data = np.ndarray(shape, elements.dtype, elements, start * size, steps)
        address = self.buffer.address
        low, high = address + low * size, address + (high + 1) * size
        return OperandSpan(self.space, low, high, data, self.buffer, self.lifetime)

    def whole(self) -> OperandSpan:
        return self.touch(self.first - self.origin, (1,), (self.end - self.first,))


def bind_global(
    buffers: Sequence[NpuBuffer], arrays: Sequence[HostArray]
) -> dict[NpuBuffer, Binding]:
    """What all cores share. The caller's buffers are used where they lie."""
    return {
        buffer: _fresh(buffer)
        if buffer.argument is None
        else _given(buffer, arrays[buffer.argument])
        for buffer in buffers
        if buffer.memory is MemorySpace.GM and not buffer.is_private
    }


def bind_core(
    buffers: Sequence[NpuBuffer], shared: dict[NpuBuffer, Binding], machine: NpuMachine
) -> list[Binding]:
    """A binding for each buffer, over scratchpads of the core's own."""
    local = {buffer.memory for buffer in buffers} - {MemorySpace.GM}
    scratchpads = {memory: np.zeros(capacity(machine, memory), np.uint8) for memory in local}

    def bind(buffer: NpuBuffer) -> Binding:
        if buffer.memory is MemorySpace.GM:
            return shared.get(buffer) or _fresh(buffer)
        own = scratchpads[buffer.memory][buffer.address : buffer.address + buffer.bytes]
        return Binding(buffer, own.view(dtype_of(buffer.type)))

    return [bind(buffer) for buffer in buffers]


def _fresh(buffer: NpuBuffer) -> Binding:
    return Binding(buffer, np.zeros(buffer.size, dtype_of(buffer.type)))


def _given(buffer: NpuBuffer, array: HostArray) -> Binding:
    dtype = dtype_of(buffer.type)
    if not array.data.size:
        return Binding(buffer, np.zeros(0, dtype))
    low, high = byte_bounds(array.data)
    elements = np.frombuffer(memoryview((ctypes.c_char * (high - low)).from_address(low)), dtype)
    return Binding(buffer, elements, (array.address - low) // dtype.itemsize)
