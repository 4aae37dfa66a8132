"""Finds the OpenCL devices, and chooses one that really works."""

from __future__ import annotations

import os
import threading
import warnings
from contextlib import ExitStack
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyopencl as cl

from ....base import system
from ....base.errors import LanescopeError
from ...lower.gpu.limits import DeviceLimits
from .. import residency
from .clocks import NVIDIA_PLATFORM, event_seconds, timer_step

DEVICE_VARIABLE = "LANESCOPE_OPENCL_DEVICE"
OPTIONS_VARIABLE = "LANESCOPE_OPENCL_OPTIONS"
DOCTOR = "Run `lanescope doctor` to see the devices and how to mend a driver."

# Float operations that one compute unit starts in a cycle, by vendor: NVIDIA, AMD and Intel.
_UNIT_WIDTHS = {0x10DE: 128, 0x1002: 64, 0x8086: 8}
_USUAL_UNIT_WIDTH = 32

_TRIAL = "__kernel void trial(__global int *out) { out[get_global_id(0)] = 3 * get_global_id(0); }"
_COPY = """__kernel void copy(__global const uint4 *restrict from, __global uint4 *restrict to) {
    to[get_global_id(0)] = from[get_global_id(0)];
}"""


class DeviceError(LanescopeError):
    """An OpenCL device or its driver is missing, or failed."""


_opened_by: int | None = None  # the process that loaded the drivers


def require_own_drivers() -> None:
    """A forked child has the drivers' locks but not their threads, and would wait for ever."""
    if _opened_by not in (None, os.getpid()):
        raise DeviceError(
            "OpenCL cannot be used in a process that was forked after its parent had used it",
            remedy='Start the children with `multiprocessing.get_context("spawn")`.',
        )


class Device:
    """One device with the one in-order queue that all pipelines share.

    It calls `cl._cl`, PyOpenCL's plain binding, which does not cache programs a second time.
    """

    def __init__(self, handle: cl.Device) -> None:
        self.handle = handle
        self.name = handle.name.strip()
        self.platform = handle.platform.name.strip()
        self.driver = handle.driver_version.strip()
        self.is_gpu = bool(handle.type & cl.device_type.GPU)
        self.is_cpu = not self.is_gpu and bool(handle.type & cl.device_type.CPU)
        self.extensions = frozenset(handle.extensions.split())
        self.runs_ptx = self.platform == NVIDIA_PLATFORM
        self.lock = threading.RLock()  # held for a whole run: kernels keep their arguments

    @property
    def kind(self) -> str:
        return "GPU" if self.is_gpu else "CPU" if self.is_cpu else "accelerator"

    @cached_property
    def context(self) -> cl.Context:
        return cl.Context([self.handle])

    @cached_property
    def queue(self) -> cl.CommandQueue:
        timed = cl.command_queue_properties.PROFILING_ENABLE
        return cl._cl.CommandQueue(self.context, self.handle, timed)

    @cached_property
    def limits(self) -> DeviceLimits:
        handle = self.handle
        return DeviceLimits(
            name=self.name,
            work_items=handle.max_work_group_size,
            work_items_along=tuple(handle.max_work_item_sizes[:3]),
            local_bytes=handle.local_mem_size,
            has_float64="cl_khr_fp64" in self.extensions,
            has_atomics64="cl_khr_int64_base_atomics" in self.extensions,
            is_cpu=self.is_cpu,
            runs_ptx=self.runs_ptx,
            has_packed_halves=self.is_cpu
            or (self.runs_ptx and handle.compute_capability_major_nv >= 9),
        )

    @property
    def build_options(self) -> str:
        """Division rounds as on the CPU, or else `floor(9.0 / 3.0)` could be 2."""
        options = ["-w", os.environ.get(OPTIONS_VARIABLE, "")]
        exact = cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        if self.handle.single_fp_config & exact:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        return " ".join(options)

    def build(self, source: str) -> Any:
        """Raises `cl.Error` with the compiler's log where the build fails."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            return cl._cl._Program(self.context, source).build(self.build_options.encode())

    @cached_property
    def fault(self) -> str | None:
        """Why a trial kernel did not build or run. Some drivers list a device and do neither."""
        try:
            kernel = cl.Kernel(self.build(_TRIAL), "trial")
            result = np.zeros(64, np.int32)
            buffer = cl.Buffer(self.context, cl.mem_flags.WRITE_ONLY, result.nbytes)
            kernel.set_arg(0, buffer)
            cl.enqueue_nd_range_kernel(self.queue, kernel, result.shape, None)
            cl.enqueue_copy(self.queue, result, buffer)
        except cl.Error as error:
            return str(error).strip()
        return None if np.array_equal(result, 3 * np.arange(64)) else "a trial kernel ran wrongly"

    @cached_property
    def copy_rate(self) -> float:
        """Bytes read plus bytes written in a second, by the best of a few large copies."""
        size = min((512 if self.is_gpu else 32) << 20, self.handle.max_mem_alloc_size // 4)
        size -= size % 4096
        source, target = (cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size) for _ in range(2))
        kernel = cl.Kernel(self.build(_COPY), "copy")
        kernel.set_arg(0, source)
        kernel.set_arg(1, target)
        with self.lock:
            cl.enqueue_fill_buffer(self.queue, source, np.array([0x9E3779B9], np.uint32), 0, size)
            events = [
                cl.enqueue_nd_range_kernel(self.queue, kernel, (size // 16,), None)
                for _ in range(4)
            ]
            events += [cl.enqueue_copy(self.queue, target, source) for _ in range(2)]
            self.queue.finish()
        return 2 * size / min(map(event_seconds, events))

    @cached_property
    def timer_step(self) -> int | None:
        """Of the clock that kernels can read, in nanoseconds. None where there is none."""
        try:
            with self.lock:
                return timer_step(self.queue) if self.runs_ptx else None
        except cl.Error:
            return None


@cache
def all_devices() -> tuple[Device, ...]:
    """The likely fastest first. A driver that is installed twice counts once."""
    global _opened_by
    _opened_by = os.getpid()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return ()
    found: list[Device] = []
    drivers = set()
    for platform in platforms:
        try:
            devices = [Device(handle) for handle in platform.get_devices()]
        except cl.Error:
            continue
        driver = (platform.name, platform.version, tuple(device.name for device in devices))
        if driver not in drivers:
            drivers.add(driver)
            found += devices
    return tuple(sorted(found, key=_rank))


def _rank(device: Device) -> tuple[bool, bool, bool, int]:
    """GPUs first, discrete before integrated, and then by arithmetic a second."""

    def stated(name: str) -> int:
        try:
            return getattr(device.handle, name, 0)
        except cl.Error:
            return 0

    width = _UNIT_WIDTHS.get(stated("vendor_id"), _USUAL_UNIT_WIDTH) if device.is_gpu else 1
    rate = stated("max_compute_units") * width * (stated("max_clock_frequency") or 1000)
    return not device.is_gpu, device.is_cpu, bool(stated("host_unified_memory")), -rate


def choose_device(wanted: str = "") -> Device:
    """The first working device that `wanted` fits: its number, its kind or part of its name."""
    wanted = wanted or os.environ.get(DEVICE_VARIABLE, "")
    require_own_drivers()
    devices = all_devices()
    if not devices:
        raise DeviceError("no OpenCL device was found", remedy=DOCTOR)
    fitting = [device for number, device in enumerate(devices) if _fits(device, number, wanted)]
    if not fitting:
        listed = "".join(f"\n  {n}: {d.name} ({d.platform})" for n, d in enumerate(devices))
        raise DeviceError(f"no OpenCL device fits {wanted!r}", remedy=f"There are:{listed}")
    for device in fitting:
        if device.fault is None:
            return device
    first = fitting[0]
    raise DeviceError(f"{first.name} cannot run a trial kernel: {first.fault}", remedy=DOCTOR)


def _fits(device: Device, number: int, wanted: str) -> bool:
    wanted = wanted.lower()
    if wanted.isdecimal() and len(wanted) < 3:
        return int(wanted) == number
    if wanted in ("gpu", "cpu", "accelerator"):
        return wanted == device.kind.lower()
    names = f"{device.name} {device.platform} {device.handle.platform.version}"
    return wanted in names.lower()


def _before_fork() -> None:
    """The child cannot reach a device, so it needs the results on the host."""
    if _opened_by == os.getpid():
        with ExitStack() as between_runs:
            for device in all_devices():
                between_runs.enter_context(device.lock)
            residency.save_all()


system.at_fork(before=_before_fork)
