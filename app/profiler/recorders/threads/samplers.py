"""Interrupts threads at a steady rate and notes where they are, on Linux.

A sampler gives a row of words for each sample: the instruction's address, then, where asked for,
the top of the stack, in which a library function's caller can be found. On AArch64 the link
register comes first, since a function that calls no other keeps its caller only there.
"""

from __future__ import annotations

import ctypes
import signal
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np

from ....base import system
from ....engine.runtime import jit
from ....engine.runtime.isa import host_isa
from .perf_events import PerfRing, SoftwareEvent, checked, libc, system_call

STACK_WORDS = 32
if system.IS_X86:
    _TIMER_CREATE, _TIMER_SETTIME, _TIMER_DELETE = 222, 223, 226
    _STACK_AT, _ADDRESS_AT, _LINK_AT = 160, 168, None  # in a signal's context
else:
    _TIMER_CREATE, _TIMER_SETTIME, _TIMER_DELETE = 107, 110, 111
    _STACK_AT, _ADDRESS_AT, _LINK_AT = 432, 440, 424
_LINK_WORDS = 1 if _LINK_AT else 0


class Sampler(ABC):
    method: str
    sees_kernel_time: bool  # which then goes to the instruction that entered the kernel

    @abstractmethod
    def __init__(
        self, cleanup: ExitStack, threads: Sequence[int], period: int, room: int, stacks: bool
    ) -> None:
        """Samples each thread every `period` ns, with `room` for a drain's. Raises OSError."""

    @abstractmethod
    def drain(self) -> np.ndarray:
        """Those since the last drain, as uint64. Their room is then free again."""


class PerfSampler(Sampler):
    """Needs no privilege and no hardware counters, but containers often forbid it."""

    method, sees_kernel_time = "perf_event_open", False
    _CPU_CLOCK, _WITH_ADDRESS, _WITH_STACK, _SAMPLE_RECORD = 0, 1, 1 << 13, 9
    _WITH_REGISTERS, _LINK_REGISTER = 1 << 12, 1 << 30

    def __init__(
        self, cleanup: ExitStack, threads: Sequence[int], period: int, room: int, stacks: bool
    ) -> None:
        self._stack_words = STACK_WORDS if stacks else 0
        self._links = links = _LINK_WORDS * stacks
        contents = self._WITH_ADDRESS | self._WITH_REGISTERS * links | self._WITH_STACK * stacks
        size, registers = 8 * (self._stack_words - links), self._LINK_REGISTER * links
        event = SoftwareEvent(self._CPU_CLOCK, period, contents, size, registers=registers)
        record_bytes = 16 + (8 * STACK_WORDS + 24 if stacks else 0)
        self._rings = [PerfRing(cleanup, event, thread, room * record_bytes) for thread in threads]

    def drain(self) -> np.ndarray:
        # The registers follow a word for their ABI, and the stack one for its size.
        size, link = 8 + 8 * self._stack_words, 8 * self._links
        rows = [
            (body[:8] + body[16 : 16 + link] + body[16 + 2 * link :])[:size].ljust(size, b"\0")
            for ring in self._rings
            for kind, _, body in ring.drain()
            if kind == self._SAMPLE_RECORD
        ]
        return np.frombuffer(b"".join(rows), np.uint64).reshape(-1, 1 + self._stack_words)


# @samples holds the rows' address, their number and the next free row.
_HANDLER = f"""
@samples = global [3 x i64] zeroinitializer

define void @on_signal(i32 %signal, ptr %information, ptr %context) {{
  %room.at = getelementptr i64, ptr @samples, i64 1
  %next.at = getelementptr i64, ptr @samples, i64 2
  %index = atomicrmw add ptr %next.at, i64 1 seq_cst
  %room = load volatile i64, ptr %room.at
  %fits = icmp ult i64 %index, %room
  br i1 %fits, label %write, label %done
write:
  %top.at = getelementptr i8, ptr %context, i64 {_STACK_AT}
  %address.at = getelementptr i8, ptr %context, i64 {_ADDRESS_AT}
  %link.at = getelementptr i8, ptr %context, i64 {_LINK_AT or _ADDRESS_AT}
  %top = load ptr, ptr %top.at
  %address = load i64, ptr %address.at
  %link = load i64, ptr %link.at
  %rows = load ptr, ptr @samples
  %row = getelementptr [{1 + STACK_WORDS} x i64], ptr %rows, i64 %index
  %caller.at = getelementptr i64, ptr %row, i64 {_LINK_WORDS}
  %stack.at = getelementptr i64, ptr %caller.at, i64 1
  %stack = load <{STACK_WORDS - _LINK_WORDS} x i64>, ptr %top, align 1
  store <{STACK_WORDS - _LINK_WORDS} x i64> %stack, ptr %stack.at, align 8
  store i64 %link, ptr %caller.at
  store i64 %address, ptr %row
  br label %done
done:
  ret void
}}
"""
_SIGNAL_ROWS = 1 << 17  # for all threads together; only those that are used take memory


@cache
def _handler() -> tuple[int, ctypes.Array[ctypes.c_int64], np.ndarray]:
    """Its address, its state and its rows. None is ever freed, as a signal may come late."""
    object_code, _ = jit.compile_object(_HANDLER, host_isa())
    library = jit.link_alone(object_code, ["on_signal", "samples"], {})
    jit.keep_for_ever(library)
    rows = np.zeros((_SIGNAL_ROWS, 1 + STACK_WORDS), np.uint64)
    state = (ctypes.c_int64 * 3).from_address(library["samples"])
    state[:] = [rows.ctypes.data, _SIGNAL_ROWS, 0]
    return library["on_signal"], state, rows


class SignalSampler(Sampler):
    """A timer for each thread. Its signal is one that does nothing once the handler is gone."""

    method, sees_kernel_time = "timer signals", True
    _WITH_CONTEXT_AND_RESTART, _TO_THREAD, _MONOTONIC = 0x10000004, 4, 1

    def __init__(
        self, cleanup: ExitStack, threads: Sequence[int], period: int, room: int, stacks: bool
    ) -> None:
        handler, self._state, self._rows = _handler()
        self._state[2] = 0
        action = struct.pack("Q128xi12x", handler, self._WITH_CONTEXT_AND_RESTART)
        former = ctypes.create_string_buffer(len(action))
        checked(libc().sigaction(signal.SIGURG, action, former))
        cleanup.callback(libc().sigaction, signal.SIGURG, former, None)
        for thread in threads:
            event = struct.pack("Qiii44x", 0, signal.SIGURG, self._TO_THREAD, thread)
            made = ctypes.create_string_buffer(4)
            system_call(_TIMER_CREATE, self._MONOTONIC, event, made)
            (timer,) = struct.unpack("i", made.raw)
            cleanup.callback(system_call, _TIMER_DELETE, timer)
            system_call(_TIMER_SETTIME, timer, 0, struct.pack("qq", *divmod(period, 10**9)) * 2, 0)

    def drain(self) -> np.ndarray:
        rows = self._rows[: self._state[2]].copy()
        self._state[2] = 0
        return rows


SAMPLERS: tuple[type[Sampler], ...] = (PerfSampler, SignalSampler)


@contextmanager
def sampling(
    threads: Sequence[int], period: int, room: int, stacks: bool
) -> Iterator[Sampler | None]:
    """Yields the first sampler that this system allows, if any."""
    for kind in SAMPLERS if system.IS_LINUX else ():
        with ExitStack() as cleanup:
            try:
                sampler = kind(cleanup, threads, period, room, stacks)
            except OSError:
                continue
            yield sampler
            return
    yield None
