"""Copies of a program's buffers, with their strides, alignment and overlaps."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from ...engine.ir.types import Type
from ...engine.runtime.arrays import HostArray
from ...halide.buffers.host_memory import dtype_of
from ...profiler.memory import Part, blocks_of, piece
from .connection import Connection
from .messages import RemoteBuffer


class RemoteBuffers:
    """`arrays` hold zeros, and take no memory, wherever nothing has been fetched."""

    def __init__(self, types: Sequence[Type], buffers: Sequence[RemoteBuffer]) -> None:
        self._buffers = buffers
        far = [_far_array(type, buffer) for type, buffer in zip(types, buffers, strict=True)]
        made = {n: a for block in blocks_of(far) for n, a in block.allocate(is_sparse=True).items()}
        self.arrays = [made[index] for index in range(len(far))]

    def fetch(self, connection: Connection, parts: Sequence[Part] | None = None) -> None:
        for index, (buffer, array) in enumerate(zip(self._buffers, self.arrays, strict=True)):
            part = () if parts is None else parts[index]
            if part is not None and buffer.address:  # one that is only on a GPU has none
                connection.fill(piece(array, part), buffer.address - array.address)


def _far_array(type: Type, buffer: RemoteBuffer) -> HostArray:
    """Its `data` points into the other process, so it only says where things lie."""
    interface = {
        "version": 3,
        "typestr": dtype_of(type).str,
        "data": (buffer.address or id(buffer) << 8, True),
        "shape": tuple(max(dim.extent, 0) for dim in reversed(buffer.shape)),
        "strides": tuple(dim.stride * type.bytes for dim in reversed(buffer.shape)),
    }
    data = np.asarray(SimpleNamespace(__array_interface__=interface))
    return HostArray(type, buffer.shape, buffer.address, data)
