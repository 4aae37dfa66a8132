"""Checks a device's clocks, which are not always what the standard says."""

from __future__ import annotations

import ctypes
import math
import threading
import time
import warnings

import numpy as np
import pyopencl as cl

from .commands import DeviceFacts

NVIDIA_PLATFORM, _UUID = "NVIDIA CUDA", 0x106A
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.3  # seconds
_TOLERANCE = 1.02
_STEPS = 16
_READ_GLOBAL_TIMER = 'asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) :: "memory");'
_WATCH = """__kernel void watch(__global ulong *seen, int count) {
    ulong now, last = 0;
    for (int reads = 0, found = 0; reads < 1 << 20 && found < count; reads++) {
        READ
        if (now != last) seen[found++] = last = now;
    }
}"""

_units: dict[int, float | None] = {}  # by device
_measuring = threading.Lock()


def event_unit(queue: cl.CommandQueue) -> float | None:
    """Nanoseconds in one unit of that device's event times, by the host's clock.

    It should be 1, but Apple's driver is reported to count ticks of its own. None where the check
    gives no answer.
    """
    with _measuring:
        device = queue.device
        if device.int_ptr not in _units:
            try:
                _units[device.int_ptr] = _measure_unit(_Probe(queue.context, device))
            except cl.Error:
                _units[device.int_ptr] = None
        return _units[device.int_ptr]


def device_of(queue: cl.CommandQueue) -> DeviceFacts:
    device = queue.device
    driver = f"{device.platform.name.strip()} {device.driver_version.strip()}"
    name, units = device.name.strip(), device.max_compute_units
    return DeviceFacts(name, units, driver, event_unit(queue), nvidia_uuid(device))


def nvidia_uuid(device: cl.Device) -> bytes:
    """By which CUDA's driver knows it. Empty for another vendor's."""
    if device.platform.name.strip() != NVIDIA_PLATFORM:
        return b""
    ask = ctypes.CDLL(cl._cl.__file__).clGetDeviceInfo  # PyOpenCL does not know this query
    uuid, size = ctypes.create_string_buffer(16), ctypes.c_size_t(16)
    return b"" if ask(ctypes.c_void_p(device.int_ptr), _UUID, size, uuid, None) else uuid.raw


def event_seconds(event: cl.Event) -> float:
    """How long a command ran. Never 0, so that a rate can be divided by it."""
    units = max(1, event.profile.end - event.profile.start)
    return units * (event_unit(event.command_queue) or 1) / 1e9


def timer_step(queue: cl.CommandQueue, read: str = _READ_GLOBAL_TIMER) -> int | None:
    """Nanoseconds between changes of NVIDIA's `%globaltimer`; None if it stands still.

    An H100 gives 32, and older cards about 1,000.
    """
    with warnings.catch_warnings():  # NVIDIA's compiler always leaves a log
        warnings.simplefilter("ignore", cl.CompilerWarning)
        program = cl._cl._Program(queue.context, _WATCH.replace("READ", read)).build(b"-w")
    kernel, seen = cl.Kernel(program, "watch"), np.zeros(_STEPS, np.uint64)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffer = cl.Buffer(queue.context, flags, hostbuf=seen)
    kernel.set_arg(0, buffer)
    kernel.set_arg(1, np.int32(_STEPS))
    cl.enqueue_nd_range_kernel(queue, kernel, (1,), None)
    cl.enqueue_copy(queue, seen, buffer)
    steps = np.diff(seen[seen != 0])
    return int(np.median(steps)) if len(steps) else None


class _Probe:
    """On a queue of its own, since a program's may be busy or blocked."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        timed = cl.command_queue_properties.PROFILING_ENABLE
        self._queue = cl._cl.CommandQueue(context, device, timed)
        self._buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)

    def stamp(self) -> tuple[int, int, int]:
        """A time on the device's clock, between two on the host's."""
        before = time.perf_counter_ns()
        event = cl.enqueue_copy(self._queue, self._buffer, np.zeros(1, np.int32))
        event.wait()
        return before, event.profile.end, time.perf_counter_ns()


def _measure_unit(probe: _Probe) -> float | None:
    """Two stamps bound the unit. A longer pause between them makes the bounds closer."""

    def closest_stamp() -> tuple[int, int, int]:
        return min((probe.stamp() for _ in range(3)), key=lambda stamp: stamp[2] - stamp[0])

    first, pause = closest_stamp(), _FIRST_PAUSE
    low, high, agreeing = 0.0, math.inf, 0
    while pause < _LONGEST_PAUSE:
        time.sleep(pause)
        last, pause = closest_stamp(), 2 * pause
        if (units := last[1] - first[1]) <= 0:
            continue
        low = max(low, (last[0] - first[2]) / units)
        high = min(high, (last[2] - first[0]) / units)
        if low > high * _TOLERANCE:  # it is not one steady clock
            return None
        if low / _TOLERANCE <= 1 <= high * _TOLERANCE:
            if high < 1.5 * low:
                return 1.0
        elif (agreeing := agreeing + 1) > 2 and high < low * 1.005:
            break
    return math.sqrt(low * high) if agreeing > 2 and high < low * 1.1 else None
