"""Device memory, and the mirrors of host arrays in it."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyopencl as cl

from ....base.source import Site
from ..arrays import HostArray
from ..residency import DeviceCopy
from .commands import Activity, CommandLog, current_log
from .devices import DOCTOR, Device, DeviceError

_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.INVALID_BUFFER_SIZE,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


def no_room(device: Device, what: str, site: Site | None) -> DeviceError:
    handle = device.handle
    return DeviceError(
        f"{device.name} has no memory left for {what}; it has {handle.global_mem_size >> 20:,} MiB,"
        f" and at most {handle.max_mem_alloc_size >> 20:,} MiB in one buffer",
        site.span if site else None,
        "Use smaller buffers, or compute large Funcs at a block loop.",
    )


def sized(name: str, size: int) -> str:
    return f"{name} ({size / 2**20:,.0f} MiB)"


@contextmanager
def explained(device: Device, what: str, site: Site | None) -> Iterator[None]:
    """Turns a driver's error code into a message. Drivers allocate as late as the first use."""
    try:
        yield
    except cl.Error as error:
        if getattr(error, "code", None) in _OUT_OF_MEMORY:
            raise no_room(device, what, site) from None
        cause = f"{device.name} failed on {what}: {error}"
        raise DeviceError(cause, site.span if site else None, DOCTOR) from None


def allocate(device: Device, size: int, name: str, site: Site | None) -> cl.Buffer:
    """Whole 16-byte words, so that a wide access stays inside."""
    with explained(device, sized(name, size), site):
        return cl.Buffer(device.context, cl.mem_flags.READ_WRITE, -(-max(size, 1) // 16) * 16)


class DeviceMirror(DeviceCopy):
    """It has the array's own layout, gaps included; only the elements are ever copied back."""

    def __init__(self, device: Device, data: np.ndarray, name: str, site: Site | None) -> None:
        super().__init__(data)
        self.device, self._name, self._site = device, name, site
        self._size = self.high - self.low if data.size else 0
        self._layout = data.shape, data.dtype, data.ctypes.data - self.low, data.strides
        self._has_gaps = data.nbytes != self._size
        self._log: CommandLog | None = None  # of the run whose results it holds
        self._in, self._out = Activity("copy in", name, site), Activity("copy out", name, site)
        self.buffer: cl.Buffer | None = allocate(device, self._size, name, site)
        self._snapshot: cl.Buffer | None = None

    @classmethod
    def of(cls, array: HostArray, device: Device, name: str, site: Site | None) -> DeviceMirror:
        mirror = array.device
        if mirror is None or mirror.device is not device or mirror.buffer is None:
            mirror = array.device = cls(device, array.data, name, site)
        return mirror

    def before_device_use(self) -> None:
        if self.host_is_newer:
            for copy in (self, *self.overlapping()):
                copy.save()
            self._transfer(self._in, self._host_bytes(), current_log())
            self.host_is_newer = False

    def after_device_write(self) -> None:
        self.written_on_device()
        self._log = current_log()
        for other in self.overlapping():
            other.host_is_newer = True

    def before_overwrite(self) -> None:
        """All its elements are about to be written, so their old values need not travel."""
        for other in self.overlapping():
            other.save()
        self.discard()

    def snapshot(self) -> cl.Buffer:
        """A copy on the device of what it holds now, which lasts until the next."""
        assert self.buffer is not None
        if self._snapshot is None:
            self._snapshot = allocate(self.device, self._size, self._name, self._site)
        queue, called = self.device.queue, time.perf_counter_ns()
        with explained(self.device, sized(self._name, self._size), self._site):
            event = cl.enqueue_copy(queue, self._snapshot, self.buffer)
        if (log := current_log()) is not None:
            note = "the kernel writes over this input, and so reads a copy"
            copying = Activity("copy", self._name, self._site, note=note)
            log.add(copying, called, queue, event, bytes=self._size)
        return self._snapshot

    def download(self) -> None:
        host = self._host_bytes()
        landing = np.empty_like(host) if self._has_gaps else host
        self._transfer(self._out, landing, current_log() or self._log)
        if self._has_gaps:
            shape, dtype, offset, strides = self._layout
            ours, theirs = (np.ndarray(shape, dtype, m, offset, strides) for m in (host, landing))
            ours[...] = theirs

    def free(self) -> None:
        self.buffer = self._snapshot = None

    def _host_bytes(self) -> np.ndarray:
        return np.ctypeslib.as_array((ctypes.c_uint8 * self._size).from_address(self.low))

    def _transfer(self, activity: Activity, host: np.ndarray, log: CommandLog | None) -> None:
        if not self._size:
            return
        ends = (self.buffer, host) if activity is self._in else (host, self.buffer)
        queue, called = self.device.queue, time.perf_counter_ns()
        with explained(self.device, sized(self._name, self._size), self._site):
            event = cl.enqueue_copy(queue, *ends)
        if log is not None:
            log.add(activity, called, queue, event, blocking=True, bytes=self._size)
