"""All that one call of compiled code needs, kept ready for the next."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..ir.expr import round_to
from ..ir.pipeline import Scalar, Shape
from ..ir.program import LoweredProgram
from ..ir.shifts import with_shifts
from ..ir.types import Type
from .arrays import HostArray
from .memory import allocate
from .messages import MessageListener, is_muted
from .pool import runtime, thread_count
from .records import CallRecord

if TYPE_CHECKING:
    from .compiled import Compiled

_FLOAT_CODES = {16: "<e", 32: "<f", 64: "<d"}


def bits_of(type: Type, value: Scalar) -> int:
    """A Param's word: its bits in its own type, in the low bytes."""
    if type.is_float:
        return int.from_bytes(struct.pack(_FLOAT_CODES[type.bits], round_to(type, value)), "little")
    return int(value) & ((1 << type.bits) - 1)


def words_of(
    program: LoweredProgram, shapes: Sequence[Shape], values: Sequence[Scalar]
) -> list[int]:
    """What follows the buffers' addresses in the entry's slots."""
    return [bits_of(p.type, value) for p, value in with_shifts(program, shapes, values).items()]


class Frame:
    """For one thread at a time. It holds addresses, so the caller keeps the arrays alive."""

    def __init__(
        self,
        compiled: Compiled,
        arrays: Sequence[HostArray],
        values: Sequence[Scalar],
        threads: int | None = None,
        arena_of: Frame | None = None,
    ) -> None:
        """Serial code gets one thread. `arena_of` lends its arena, if that is large enough."""
        native = runtime()
        threads = native.start_workers(threads or thread_count()) if compiled.is_parallel else 1
        self.compiled, self.threads = compiled, threads
        size = compiled.module.arena_bytes(threads)
        if arena_of and (compiled.module.keeps_results or arena_of.compiled.module.keeps_results):
            arena_of = None
        lent = arena_of.arena if arena_of and arena_of.arena.size >= size else None
        self.arena: np.ndarray = allocate(size) if lent is None else lent
        self.slots = (ctypes.c_uint64 * (1 + len(arrays) + len(compiled.program.params)))(
            self.arena.ctypes.data
        )
        self._pack_addresses = struct.Struct(f"{len(arrays)}Q").pack_into
        self.set_call(arrays, values)

        self.call = CallRecord(
            entry=compiled.entry, slots=ctypes.addressof(self.slots), threads=threads
        )
        self.call.caller.call = ctypes.addressof(self.call)
        self._pointer = ctypes.byref(self.call)
        self._run, self._run_timed = native.run, native.run_timed
        messages = compiled.program.messages
        self._listener = MessageListener(self.call, messages) if messages else None

    def set_arrays(self, arrays: Sequence[HostArray]) -> None:
        """Of the same shapes as before."""
        self._pack_addresses(self.slots, 8, *[array.address for array in arrays])

    def set_call(self, arrays: Sequence[HostArray], values: Sequence[Scalar]) -> None:
        """Any call that the code is right for."""
        self.shapes, self.values = [array.shape for array in arrays], list(values)
        self.set_arrays(arrays)
        self.slots[1 + len(arrays) :] = [*words_of(self.compiled.program, self.shapes, values)]

    def run(self) -> None:
        if self._listener is None:
            self._run(self._pointer)
        else:
            self.run_timed()

    def run_timed(self, runs: int = 1) -> float:
        """The seconds that `runs` runs took together, with no Python in them."""
        if self._listener is None:
            return self._run_timed(self._pointer, runs) * 1e-9
        self.call.muted = is_muted()
        try:
            return self._run_timed(self._pointer, runs) * 1e-9
        finally:
            self._listener.raise_failure()
