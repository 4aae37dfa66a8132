"""The kernels, copies and waits of this process's CUDA calls, from CUPTI's activity records."""

from __future__ import annotations

import ctypes
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

import numpy as np

from ..opencl.commands import Activity, Category, Command
from ..opencl.seen import SeenKernel, SeenProgram, SeenRun
from . import driver
from .cupti import call_plainly, exported

_COPY, _DRIVER_CALL, _KERNEL = 1, 4, 10  # CUpti_ActivityKind
_DRIVER_DOMAIN, _FLUSH_ALL = 1, 1
_BUFFER_BYTES = 1 << 20
_DIRECTIONS: dict[int, tuple[Category, str]] = {
    1: ("copy in", "copy to the device"),
    2: ("copy out", "copy to the host"),
}
_HOST_CALLS: dict[str, tuple[Category, str]] = {
    "cuCtxSynchronize": ("wait", "wait for the device"),
    "cuStreamSynchronize": ("wait", "wait for the device"),
    "cuModuleLoadDataEx": ("build", "build"),
}
# The fields that are read of each kind of record: a type and an offset.
RECORDS: dict[int, dict[str, tuple[Any, int]]] = {
    _COPY: {
        "copyKind": (ctypes.c_uint8, 4),
        "bytes": (c_uint64, 8),
        "start": (c_uint64, 16),
        "end": (c_uint64, 24),
        "deviceId": (c_uint32, 32),
        "correlationId": (c_uint32, 44),
    },
    _DRIVER_CALL: {
        "cbid": (c_uint32, 4),
        "start": (c_uint64, 8),
        "end": (c_uint64, 16),
        "threadId": (c_uint32, 28),
        "correlationId": (c_uint32, 32),
    },
    _KERNEL: {
        "start": (c_uint64, 16),
        "end": (c_uint64, 24),
        "deviceId": (c_uint32, 40),
        **{f"grid{axis}": (c_uint32, 52 + 4 * n) for n, axis in enumerate("XYZ")},
        **{f"block{axis}": (c_uint32, 64 + 4 * n) for n, axis in enumerate("XYZ")},
        "staticSharedMemory": (c_uint32, 76),
        "dynamicSharedMemory": (c_uint32, 80),
        "localMemoryPerThread": (c_uint32, 84),
        "correlationId": (c_uint32, 92),
        "name": (c_char_p, 104),
    },
}

Record = dict[str, Any]
_Request = CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
_Complete = CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class _Buffers:
    """CUPTI calls it for as long as the process lives."""

    def __init__(self) -> None:
        self.records: list[tuple[int, Record]] = []
        self._lent: dict[int, np.ndarray] = {}
        self._callbacks = _Request(self._lend), _Complete(self._read)
        call_plainly("cuptiActivityRegisterCallbacks", *self._callbacks)

    def _lend(self, address: Any, size: Any, most_records: Any) -> None:
        buffer = np.empty(_BUFFER_BYTES // 8, np.uint64)
        self._lent[buffer.ctypes.data] = buffer
        address[0], size[0], most_records[0] = buffer.ctypes.data, buffer.nbytes, 0

    def _read(self, context: int, stream: int, address: int, size: int, filled: int) -> None:
        advance, record = exported("cuptiActivityGetNextRecord"), c_void_p()
        while filled and not advance(c_void_p(address), c_size_t(filled), byref(record)):
            at = record.value or 0
            kind = c_uint32.from_address(at).value
            fields = RECORDS.get(kind, {}).items()
            found = {name: type.from_address(at + offset).value for name, (type, offset) in fields}
            self.records.append((kind, found))
        self._lent.pop(address, None)


_buffers = cache(_Buffers)


@contextmanager
def _recording(*kinds: int) -> Iterator[list[tuple[int, Record]]]:
    """The records are there after the block."""
    records = _buffers().records = []
    for kind in kinds:
        call_plainly("cuptiActivityEnable", kind)
    try:
        yield records
    finally:
        call_plainly("cuptiActivityFlushAll", _FLUSH_ALL)
        for kind in kinds:
            call_plainly("cuptiActivityDisable", kind)


@contextmanager
def kernel_seconds() -> Iterator[list[float]]:
    """After the block, the time of each kernel that ended in it."""
    seconds: list[float] = []
    with _recording(_KERNEL) as records:
        yield seconds
    seconds += ((each["end"] - each["start"]) / 1e9 for kind, each in records if kind == _KERNEL)


@contextmanager
def watching() -> Iterator[Callable[[SeenProgram], SeenRun]]:
    """Gives a function that reads the commands so far, with all kernels as that program's."""

    def read(program: SeenProgram) -> SeenRun:
        call_plainly("cuptiActivityFlushAll", _FLUSH_ALL)
        run = read_records(records, program, shift)
        devices = {command.queue for command in run.commands} - {None}
        run.devices = {device: driver.facts_of(device) for device in devices}
        return run

    with _recording(*RECORDS) as records:
        shift = min(_clock_difference() for _ in range(8))
        yield read


def _clock_difference() -> int:
    call_plainly("cuptiGetTimestamp", byref(now := c_uint64()))
    return time.monotonic_ns() - now.value


def read_records(records: list[tuple[int, Record]], program: SeenProgram, shift: int) -> SeenRun:
    """`shift` leads to `time.monotonic_ns`. A command's queue is its device's number."""
    run = SeenRun(programs=[program])
    on_device = {r["correlationId"]: (kind, r) for kind, r in records if kind in (_COPY, _KERNEL)}
    activity = cache(Activity)
    kernels: dict[str, SeenKernel] = {}
    for made in (record for kind, record in records if kind == _DRIVER_CALL):
        called, name = made["start"] + shift, _name_of(made["cbid"])
        kind, ran = on_device.get(made["correlationId"], (0, {}))
        if kind == _KERNEL:
            doing = _launch(kernels, program, ran)
        elif kind == _COPY:
            doing = activity(*_DIRECTIONS.get(ran["copyKind"], ("copy", "copy on the device")))
        elif name in _HOST_CALLS:
            doing = activity(*_HOST_CALLS[name])
        else:
            continue
        command = Command(doing, called, made["end"] + shift, made["threadId"])
        if ran:
            command.queue, command.bytes = ran["deviceId"], ran.get("bytes", 0)
            start, end = ran["start"] + shift, ran["end"] + shift
            command.times = (min(called, start), start, end) if ran["end"] else None
            command.blocking = kind == _COPY and end <= command.returned
        run.commands.append(command)
    run.commands.sort(key=lambda command: command.called)
    run.kernels = list(kernels.values())
    program.builds.append(activity(*_HOST_CALLS["cuModuleLoadDataEx"]))
    return run


def _launch(kernels: dict[str, SeenKernel], program: SeenProgram, ran: Record) -> Activity:
    name = ran["name"].decode(errors="replace")
    if name not in kernels:
        kernels[name] = SeenKernel(name, program, activities={None: Activity("kernel", name)})
    kernel, local = kernels[name], ran["staticSharedMemory"] + ran["dynamicSharedMemory"]
    group = tuple(ran[f"block{axis}"] for axis in "XYZ")
    kernel.launched(math.prod(ran[f"grid{axis}"] for axis in "XYZ"), group)
    kernel.local_bytes = max(kernel.local_bytes, local)
    kernel.private_bytes = ran["localMemoryPerThread"]
    return kernel.activities[None]


@cache
def _name_of(call: int) -> str:
    exported("cuptiGetCallbackName")(_DRIVER_DOMAIN, call, byref(name := c_char_p()))
    return (name.value or b"").decode()
