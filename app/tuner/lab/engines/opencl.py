"""Trials on an OpenCL device. A time is that of the kernels, and of any work on the host."""

from __future__ import annotations

import time
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ....engine.runtime import residency
from ....profiler.executable import Hardware
from .cpu import CpuEngine

if TYPE_CHECKING:
    from ....engine.runtime.opencl.devices import Device
    from ....engine.runtime.opencl.executable import DevicePipeline

_SLOWEST_UPLOAD = 5e8  # bytes a second
_PATTERN = np.full(1, 0x5A, np.uint8)
_THREADS_PER_UNIT = 1024  # that a GPU needs in flight to hide its latencies


class OpenClEngine(CpuEngine):
    """OpenCL is imported after the fork, which a driver would not survive."""

    features = frozenset({"opencl"})
    _executable: DevicePipeline | None = None
    _has_uploaded = _must_spoil = False

    @cached_property
    def _device(self) -> Device:
        from ....engine.runtime.opencl.devices import choose_device

        return choose_device(self._variant)

    def hardware(self) -> Hardware:
        device = self._device
        units = device.handle.max_compute_units
        return Hardware(
            "gpu",
            f"{device.name}, driver {device.driver}",
            units * (1 if device.is_cpu else _THREADS_PER_UNIT),
            group_size=device.limits.work_items,
            local_bytes=min(device.limits.local_bytes, 64 << 10),
            timing="on the cores" if device.is_cpu else "on a device",
        )

    def _spoil(self) -> None:
        self._must_spoil = True

    def compile(self, text: str | None) -> float:
        from ....engine.runtime.opencl.executable import DevicePipeline

        if self._executable is not None:
            self._executable.release_memory()
        call = self._schedule(text)
        features = call.launcher.features
        self._executable = DevicePipeline(
            call.pipeline, call.shapes, call.values, self._device, features
        )
        if self._device.is_cpu:
            self.run()  # such a driver compiles a kernel at its first launch
        size = sum(array.data.nbytes for array in call.arrays)
        return size / _SLOWEST_UPLOAD * (0.1 if self._has_uploaded else 1) + 0.2

    def run(self) -> float:
        from ....engine.runtime.opencl.commands import CommandLog, logging_to
        from ....profiler.opencl.totals import device_seconds

        assert self._executable is not None
        if self._must_spoil:
            self._spoil_on_device()
        self._replay.reset()
        log, started = CommandLog(), time.perf_counter()
        with logging_to(log):
            self._executable.run(self._call.arrays, self._call.values)
        wall = time.perf_counter() - started
        log.settle()
        self._has_uploaded = True
        kernels = [device_seconds(c) for c in log.commands if c.activity.category == "kernel"]
        return sum(kernels) if kernels and self._executable.host is None else wall

    def _spoil_on_device(self) -> None:
        """Just before a run, when no other trial is being timed."""
        import pyopencl as cl

        self._must_spoil = False
        for array in self._call.arrays[len(self._call.pipeline.inputs) :]:
            if array.device is not None and (buffer := array.device.buffer) is not None:
                cl.enqueue_fill_buffer(self._device.queue, buffer, _PATTERN, 0, buffer.size)

    def outputs(self) -> list[np.ndarray]:
        for output in self._outputs:
            residency.before_host_read(output)
        return self._outputs


ENGINE = OpenClEngine
