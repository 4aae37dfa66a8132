"""Has Halide's OpenCL runtime keep an event for each kernel, as it finds the driver's functions."""

from __future__ import annotations

import ctypes
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

from ..engine.runtime.pool import address_of

_PROFILING, _START, _END = 2, 0x1282, 0x1283
_FindSymbol = CFUNCTYPE(c_void_p, c_void_p, c_char_p)
_CreateQueue = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_uint64, c_void_p)
_Enqueue = CFUNCTYPE(c_int, c_void_p, c_void_p, c_uint, *[c_void_p] * 3, c_uint, c_void_p, c_void_p)
_EventTime = CFUNCTYPE(c_int, c_void_p, c_uint, c_size_t, c_void_p, c_void_p)


class KernelEvents:
    """Link the runtime with `symbols`."""

    def __init__(self) -> None:
        self._dlsym = _FindSymbol(("dlsym", ctypes.CDLL(None)))
        self._library: int | None = None
        self._events: list[c_void_p] = []
        self._callbacks = {
            b"dlsym": _FindSymbol(self._find),
            b"clCreateCommandQueue": _CreateQueue(self._create_queue),
            b"clEnqueueNDRangeKernel": _Enqueue(self._enqueue),
        }
        self.symbols = {"dlsym": address_of(self._callbacks[b"dlsym"])}

    def take(self) -> list[int]:
        """How long each kernel ran since the last time, in the device's units. All have ended."""
        events, self._events, lengths = self._events, [], []
        for event in events:
            start, end = c_uint64(), c_uint64()
            read = _EventTime(self._dlsym(self._library, b"clGetEventProfilingInfo"))
            read(event, _START, 8, byref(start), None)
            read(event, _END, 8, byref(end), None)
            CFUNCTYPE(c_int, c_void_p)(self._dlsym(self._library, b"clReleaseEvent"))(event)
            lengths.append(end.value - start.value)
        return lengths

    def _find(self, library: int | None, name: bytes) -> int | None:
        address = self._dlsym(library, name)
        if address and name in self._callbacks:
            self._library = library
            return address_of(self._callbacks[name])
        return address

    def _create_queue(self, context: int, device: int, properties: int, status: int) -> int | None:
        create = _CreateQueue(self._dlsym(self._library, b"clCreateCommandQueue"))
        return create(context, device, properties | _PROFILING, status)

    def _enqueue(self, *arguments: int | None) -> int:
        """Halide asks for no event of its own."""
        enqueue = _Enqueue(self._dlsym(self._library, b"clEnqueueNDRangeKernel"))
        if not (status := enqueue(*arguments[:-1], byref(event := c_void_p()))):
            self._events.append(event)
        return status
