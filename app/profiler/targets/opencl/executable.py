"""A call on an OpenCL device. Its time is that of the kernels, and of any work on the host."""

from __future__ import annotations

import time

import numpy as np
import pyopencl as cl

from ....engine.runtime.opencl.commands import CommandLog, device_seconds, logging_to
from ....engine.runtime.opencl.devices import Device
from ....engine.runtime.opencl.executable import DevicePipeline
from ...calls import Call
from ...executable import POISON_BYTE, Executable, Hardware

_SLOWEST_UPLOAD = 5e8  # bytes a second
_THREADS_PER_UNIT = 1024  # that a GPU needs in flight to hide its latencies


def hardware_of(device: Device) -> Hardware:
    return Hardware(
        "gpu",
        f"{device.name}, driver {device.driver}",
        device.handle.max_compute_units * (1 if device.is_cpu else _THREADS_PER_UNIT),
        group_size=device.limits.work_items,
        local_bytes=min(device.limits.local_bytes, 64 << 10),
        timing="on the cores" if device.is_cpu else "on a device",
    )


class OpenClExecutable(Executable):
    def __init__(self, call: Call, built: DevicePipeline) -> None:
        super().__init__(call, built.compile_seconds)
        self._built = built

    def run(self) -> float:
        log, started = CommandLog(), time.perf_counter()
        with logging_to(log):
            self._built.run(self.call.arrays, self.call.values)
        wall = time.perf_counter() - started
        log.settle()
        ran = [device_seconds(c) for c in log.commands if c.activity.category in ("kernel", "copy")]
        return sum(ran) if ran and self._built.host is None else wall

    @property
    def first_run_slack(self) -> float:
        arrays = self.call.arrays
        size = sum(array.data.nbytes * (1 if array.device is None else 0.1) for array in arrays)
        return size / _SLOWEST_UPLOAD + 0.2

    def poison_outputs(self) -> None:
        super().poison_outputs()
        pattern, queue = np.full(1, POISON_BYTE, np.uint8), self._built.device.queue
        for array in self.call.outputs:
            if array.device is not None and (buffer := array.device.buffer) is not None:
                cl.enqueue_fill_buffer(queue, buffer, pattern, 0, buffer.size)

    def release(self) -> None:
        self._built.release_memory()
