"""Interrupts threads at a steady rate and notes where they are, on Linux for x86-64.

A sampler gives a row of words for each sample: the instruction's address, then, where asked for,
the top of the stack, in which a library function's caller can be found.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import platform
import signal
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np

from ....engine.runtime import jit
from ....engine.runtime.isa import host_isa

STACK_WORDS = 32
_PERF_EVENT_OPEN, _TIMER_CREATE, _TIMER_SETTIME, _TIMER_DELETE = 298, 222, 223, 226


def _system_call(number: int, *arguments: int | bytes | ctypes.Array[ctypes.c_char]) -> int:
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments)]
    return _checked(_libc().syscall(*words))


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


class Sampler(ABC):
    method: str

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

    method = "perf_event_open"
    _SOFTWARE, _CPU_CLOCK, _ATTRIBUTES_SIZE, _CLOSE_ON_EXEC = 1, 0, 96, 8
    _WITH_ADDRESS, _WITH_STACK = 1, 1 << 13
    _USER_CODE_ONLY = 1 << 5 | 1 << 6
    _HEAD_OFFSET, _TAIL_OFFSET, _SAMPLE_RECORD = 1024, 1032, 9

    def __init__(
        self, cleanup: ExitStack, threads: Sequence[int], period: int, room: int, stacks: bool
    ) -> None:
        self._stack_words = STACK_WORDS if stacks else 0
        attributes = ctypes.create_string_buffer(self._ATTRIBUTES_SIZE)
        contents = self._WITH_ADDRESS | (self._WITH_STACK if stacks else 0)
        kind = self._SOFTWARE, self._ATTRIBUTES_SIZE, self._CPU_CLOCK
        struct.pack_into("IIQQQQQ", attributes, 0, *kind, period, contents, 0, self._USER_CODE_ONLY)
        struct.pack_into("I", attributes, 88, 8 * self._stack_words)
        record_bytes = 16 + (8 * STACK_WORDS + 16 if stacks else 0)
        pages = 1 << (room * record_bytes // mmap.PAGESIZE).bit_length()
        self._rings = []
        for thread in threads:
            event = _system_call(_PERF_EVENT_OPEN, attributes, thread, -1, -1, self._CLOSE_ON_EXEC)
            cleanup.callback(os.close, event)
            ring = mmap.mmap(event, (1 + pages) * mmap.PAGESIZE)
            self._rings.append(cleanup.enter_context(ring))

    def drain(self) -> np.ndarray:
        rows = []
        for ring in self._rings:
            head, tail = struct.unpack_from("QQ", ring, self._HEAD_OFFSET)
            first = mmap.PAGESIZE + tail % (len(ring) - mmap.PAGESIZE)
            data, offset = (ring[first:] + ring[mmap.PAGESIZE : first])[: head - tail], 0
            struct.pack_into("Q", ring, self._TAIL_OFFSET, head)
            while offset + 8 <= len(data):
                kind, _, size = struct.unpack_from("IHH", data, offset)
                if kind == self._SAMPLE_RECORD:
                    record = data[offset : offset + size]
                    row = record[8:16] + record[24 : 24 + 8 * self._stack_words]
                    rows.append(row.ljust(8 + 8 * self._stack_words, b"\0"))
                offset += max(size, 8)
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
  %rsp.at = getelementptr i8, ptr %context, i64 160
  %rip.at = getelementptr i8, ptr %context, i64 168
  %rsp = load ptr, ptr %rsp.at
  %rip = load i64, ptr %rip.at
  %rows = load ptr, ptr @samples
  %row = getelementptr [{1 + STACK_WORDS} x i64], ptr %rows, i64 %index
  %stack.at = getelementptr i64, ptr %row, i64 1
  %stack = load <{STACK_WORDS} x i64>, ptr %rsp, align 1
  store <{STACK_WORDS} x i64> %stack, ptr %stack.at, align 8
  store i64 %rip, ptr %row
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

    method = "timer signals"
    _WITH_CONTEXT_AND_RESTART, _TO_THREAD, _MONOTONIC = 0x10000004, 4, 1

    def __init__(
        self, cleanup: ExitStack, threads: Sequence[int], period: int, room: int, stacks: bool
    ) -> None:
        handler, self._state, self._rows = _handler()
        self._state[2] = 0
        action = struct.pack("Q128xi12x", handler, self._WITH_CONTEXT_AND_RESTART)
        former = ctypes.create_string_buffer(len(action))
        _checked(_libc().sigaction(signal.SIGURG, action, former))
        cleanup.callback(_libc().sigaction, signal.SIGURG, former, None)
        for thread in threads:
            event = struct.pack("Qiii44x", 0, signal.SIGURG, self._TO_THREAD, thread)
            made = ctypes.create_string_buffer(4)
            _system_call(_TIMER_CREATE, self._MONOTONIC, event, made)
            (timer,) = struct.unpack("i", made.raw)
            cleanup.callback(_system_call, _TIMER_DELETE, timer)
            _system_call(_TIMER_SETTIME, timer, 0, struct.pack("qq", *divmod(period, 10**9)) * 2, 0)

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
    is_supported = sys.platform == "linux" and platform.machine() == "x86_64"
    for kind in SAMPLERS if is_supported else ():
        with ExitStack() as cleanup:
            try:
                sampler = kind(cleanup, threads, period, room, stacks)
            except OSError:
                continue
            yield sampler
            return
    yield None
