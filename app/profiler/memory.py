"""Private copies of a call's buffers: only what the pipeline reads, and on disk beyond a budget.

A copy has the strides, alignment and overlaps of the original, so that it runs as fast and gives
the same result in place. What is not copied is never touched, and so takes no memory.
"""

from __future__ import annotations

import contextlib
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..base import system
from ..engine.ir.pipeline import Shape
from ..engine.ir.types import Type
from ..engine.machines.cpu import PAGE
from ..engine.runtime import residency
from ..engine.runtime.arrays import HostArray
from ..engine.runtime.disk_cache import cache_folder

BUDGET = 192 << 20  # bytes of copies in memory; the one in use may exceed it
_CHUNK_BYTES = 1 << 20
Part = tuple[slice, ...] | None  # of an array's data; None where nothing is read


class _View(NamedTuple):
    type: Type
    shape: Shape
    dtype: np.dtype[np.generic]
    strides: tuple[int, ...]  # of the data, in bytes
    offset: int  # of the first element, in its block


class MemoryBlock(NamedTuple):
    """A stretch of memory, and the buffers that lie in it, by their place in the call."""

    size: int
    page_offset: int
    views: dict[int, _View]

    def allocate(self, is_sparse: bool = False) -> dict[int, HostArray]:
        """Full of zeros. NumPy asks for huge pages, of which a sparse copy would touch all."""
        size = self.size + PAGE
        pages = (
            np.frombuffer(system.zeroed_pages(size), np.uint8)
            if is_sparse
            else np.zeros(size, np.uint8)
        )
        return self.place_in(pages[(self.page_offset - pages.ctypes.data) % PAGE :])

    def place_in(self, memory: np.ndarray) -> dict[int, HostArray]:
        """At the start of those bytes."""
        arrays = {}
        for index, view in self.views.items():
            extents = [dim.extent for dim in reversed(view.shape)]
            data = np.ndarray(extents, view.dtype, memory, view.offset, view.strides)
            arrays[index] = HostArray(view.type, view.shape, data.ctypes.data, data)
        return arrays


def blocks_of(arrays: Sequence[HostArray]) -> list[MemoryBlock]:
    """Buffers that overlap share a block."""
    spans: list[tuple[int, int, list[int]]] = []
    for (low, high), index in sorted((_bounds(each.data), n) for n, each in enumerate(arrays)):
        if spans and low < spans[-1][1]:
            start, end, members = spans.pop()
            spans.append((start, max(high, end), [*members, index]))
        else:
            spans.append((low, high, [index]))

    def view(array: HostArray, low: int) -> _View:
        data = array.data
        return _View(array.type, array.shape, data.dtype, data.strides, data.ctypes.data - low)

    return [
        MemoryBlock(high - low, low % PAGE, {index: view(arrays[index], low) for index in members})
        for low, high, members in spans
    ]


def private_copies(arrays: Sequence[HostArray]) -> list[HostArray]:
    """Whole copies, which may be written to."""
    made = {n: array for block in blocks_of(arrays) for n, array in block.allocate().items()}
    for index, array in enumerate(arrays):
        residency.before_host_read(array.data)
        np.copyto(made[index].data, array.data)
    return [made[index] for index in range(len(arrays))]


def _bounds(data: np.ndarray) -> tuple[int, int]:
    return byte_bounds(data) if data.size else (data.ctypes.data, data.ctypes.data)


def piece(array: HostArray, part: tuple[slice, ...]) -> np.ndarray:
    return array.data[part] if part else array.data  # a view, even of a scalar


class KeptBuffers:
    """The buffers as they were before a call. Nothing may write to them."""

    def __init__(self, arrays: Sequence[HostArray], parts: Sequence[Part]) -> None:
        self.blocks, self.parts = blocks_of(arrays), list(parts)
        for array, part in zip(arrays, parts, strict=True):
            if part is not None:
                residency.before_host_read(array.data)
        self._fill(self._pieces(arrays))

    def _fill(self, pieces: list[np.ndarray]) -> None:
        self.size = sum(each.nbytes for each in pieces)
        views = {index: view for block in self.blocks for index, view in block.views.items()}
        self.types = [views[index].type for index in sorted(views)]
        self._file: IO[bytes] | None = None
        self._arrays: list[HostArray] | None = None
        with _lock:
            if self.size > BUDGET:
                self._write(pieces)
            if self._file is None:
                self._load(pieces)

    @property
    def arrays(self) -> list[HostArray]:
        with _lock:
            return self._arrays or self._load(None)

    def _pieces(self, arrays: Sequence[HostArray]) -> list[np.ndarray]:
        pairs = zip(arrays, self.parts, strict=True)
        return [piece(array, part) for array, part in pairs if part is not None]

    def _load(self, pieces: list[np.ndarray] | None) -> list[HostArray]:
        _make_room(self.size)
        made: dict[int, HostArray] = {}
        for block in self.blocks:
            made |= block.allocate(is_sparse=2 * self._bytes_in(block) < block.size)
        arrays = [made[index] for index in range(len(made))]
        if pieces is not None:
            for copy, original in zip(self._pieces(arrays), pieces, strict=True):
                np.copyto(copy, original)
        elif self._file is not None:
            offset = 0  # the file's own is shared with forked processes
            for chunk in _chunks(self._pieces(arrays)):
                data = system.read_at(self._file.fileno(), chunk.nbytes, offset)
                chunk[...] = np.frombuffer(data, chunk.dtype).reshape(chunk.shape)
                offset += chunk.nbytes
        self._arrays = arrays
        _in_memory[self] = None
        return arrays

    def _bytes_in(self, block: MemoryBlock) -> int:
        return sum(
            int(np.prod([each.stop - each.start for each in part])) * view.dtype.itemsize
            for index, view in block.views.items()
            if (part := self.parts[index]) is not None
        )

    def _write(self, pieces: list[np.ndarray]) -> None:
        """Not in the temporary folder, which is often memory too. A full disk leaves it undone."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if folder := cache_folder():
                folder.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            for chunk in _chunks(pieces):
                file.write(chunk.tobytes())
            file.flush()
            self._file = file
            weakref.finalize(self, stack.pop_all().close)

    def _spill(self) -> None:
        """Whoever still uses the arrays keeps them alive."""
        if self._file is None and self._arrays:
            self._write(self._pieces(self._arrays))
        if self._file is not None:
            self._arrays = None
        del _in_memory[self]

    def __getstate__(self) -> tuple[list[MemoryBlock], list[Part], list[np.ndarray]]:
        return self.blocks, self.parts, self._pieces(self.arrays)

    def __setstate__(self, state: tuple[list[MemoryBlock], list[Part], list[np.ndarray]]) -> None:
        self.blocks, self.parts, pieces = state
        self._fill(pieces)


_lock = threading.RLock()
system.at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_in_memory: weakref.WeakKeyDictionary[KeptBuffers, None] = weakref.WeakKeyDictionary()


def _make_room(size: int) -> None:
    kept = list(_in_memory)  # the oldest first
    while kept and size + sum(each.size for each in kept) > BUDGET:
        kept.pop(0)._spill()


def _chunks(pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Views of their elements in order, small enough to copy."""
    for each in pieces:
        if each.nbytes <= _CHUNK_BYTES:
            yield each
        elif len(each) == 1:
            yield from _chunks(each)
        else:
            yield from _chunks(np.array_split(each, 2))
