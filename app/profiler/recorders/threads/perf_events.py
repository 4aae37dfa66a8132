"""Linux's system calls, and the records that `perf_event_open` keeps of one thread."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

from ....base import system

_PERF_EVENT_OPEN, _CLOSE_ON_EXEC = 298 if system.IS_X86 else 241, 8
_SOFTWARE, _ATTRIBUTES_SIZE, _MONOTONIC = 1, 96, 1
_USER_CODE_ONLY, _WITH_CLOCK = 1 << 5 | 1 << 6, 1 << 25
_HEAD_OFFSET, _TAIL_OFFSET = 1024, 1032


def system_call(number: int, *arguments: int | bytes | ctypes.Array[ctypes.c_char]) -> int:
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments)]
    return checked(libc().syscall(*words))


@cache
def libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


class SoftwareEvent(NamedTuple):
    """Fields of `perf_event_attr`."""

    config: int
    period: int
    contents: int
    stack_bytes: int = 0
    flags: int = 0
    registers: int = 0


class PerfRing:
    """Holds `room` bytes of records between two drains. Raises OSError."""

    def __init__(self, cleanup: ExitStack, event: SoftwareEvent, thread: int, room: int) -> None:
        attributes = ctypes.create_string_buffer(_ATTRIBUTES_SIZE)
        flags = event.flags | _USER_CODE_ONLY | _WITH_CLOCK
        struct.pack_into("IIQQQQQ", attributes, 0, _SOFTWARE, len(attributes), *event[:3], 0, flags)
        struct.pack_into("QIi", attributes, 80, event.registers, event.stack_bytes, _MONOTONIC)
        descriptor = system_call(_PERF_EVENT_OPEN, attributes, thread, -1, -1, _CLOSE_ON_EXEC)
        cleanup.callback(os.close, descriptor)
        pages = 1 << (room // mmap.PAGESIZE).bit_length()
        self._ring = cleanup.enter_context(mmap.mmap(descriptor, (1 + pages) * mmap.PAGESIZE))

    def drain(self) -> Iterator[tuple[int, int, bytes]]:
        """Each record's type, its `misc` bits, and what follows its header."""
        ring = self._ring
        head, tail = struct.unpack_from("QQ", ring, _HEAD_OFFSET)
        first = mmap.PAGESIZE + tail % (len(ring) - mmap.PAGESIZE)
        data, offset = ring[first : first + head - tail], 0
        data += ring[mmap.PAGESIZE : mmap.PAGESIZE + head - tail - len(data)]
        struct.pack_into("Q", ring, _TAIL_OFFSET, head)
        while offset + 8 <= len(data):
            kind, misc, size = struct.unpack_from("IHH", data, offset)
            yield kind, misc, data[offset + 8 : offset + size]
            offset += max(size, 8)
