"""Places a pipeline and its kernels against a device's copy rate and arithmetic rate."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import pyopencl as cl

from ....engine.lower.gpu.kernel import Kernel
from ....engine.runtime import disk_cache
from ....engine.runtime.opencl.clocks import event_seconds
from ....engine.runtime.opencl.devices import Device
from ...recording import NONE, Recording, Roofline
from ..nests import Nest
from ..roofline import outer_traffic, work
from ..work import needed_operations
from .estimates import Rates, least_seconds, nests_of

_CHAINS, _STEPS = 8, 1024
_MULTIPLY_ADD = """__kernel void peak(__global float *out, float factor) {{
    {type} sums[{chains}];
    #pragma unroll
    for (int k = 0; k < {chains}; k++) sums[k] = get_global_id(0) + k + {lanes};
    for (int step = 0; step < {steps} / 16; step++) {{
        #pragma unroll
        for (int k = 0; k < 16 * {chains}; k++)
            sums[k % {chains}] = sums[k % {chains}] * factor + 0.5f;
    }}
    #pragma unroll
    for (int k = 1; k < {chains}; k++) sums[0] += sums[k];
    if ({any}(sums[0] < 0)) out[0] = 1;
}}"""


@cache
def arithmetic_rate(device: Device) -> float:
    """Float operations a second, by the best of a few launches."""
    units = device.handle.max_compute_units
    key = disk_cache.key_of("device peak 2", device.name, device.driver, str(units))
    if stored := disk_cache.fetch(key):
        return struct.unpack("d", stored)[0]
    width = max(1, min(device.handle.native_vector_width_float, 16)) if device.is_cpu else 1
    type = f"float{width}" if width > 1 else "float"
    source = _MULTIPLY_ADD.format(
        type=type,
        chains=_CHAINS,
        steps=_STEPS,
        lanes=f"({type})({', '.join(map(str, range(width)))})",
        any="any" if width > 1 else "",
    )
    kernel = cl.Kernel(device.build(source), "peak")
    out = cl.Buffer(device.context, cl.mem_flags.WRITE_ONLY, 4)
    kernel.set_arg(0, out)
    kernel.set_arg(1, np.float32(0.5))
    items = units * (1024 if device.is_cpu else 32768)
    with device.lock:
        events = [
            cl.enqueue_nd_range_kernel(device.queue, kernel, (items,), None) for _ in range(6)
        ]
        device.queue.finish()
    rate = 2 * items * width * _CHAINS * _STEPS / min(map(event_seconds, events))
    if not device.is_cpu:  # other work may hold a CPU's cores
        disk_cache.store(key, struct.pack("d", rate))
    return rate


def rates_of(device: Device) -> Rates | None:
    try:
        return Rates(arithmetic_rate(device), device.copy_rate)
    except cl.Error:
        return None


def gpu_roofline(
    recording: Recording, rates: Rates, kernels: Sequence[Kernel], nests: Sequence[Nest]
) -> Roofline | None:
    rows = {row.name: row for row in recording.funcs}
    size = outer_traffic(nests, rows).total
    if not (size and recording.kernels and recording.seconds):
        return None
    rate, bandwidth = rates
    needed, seconds = needed_operations(nests, rows), recording.seconds.median
    whole = work(recording.name, needed, size, seconds, (needed / rate, size / bandwidth), NONE)
    by_name: Mapping[str, Kernel] = {kernel.name: kernel for kernel in kernels}
    parts = []
    for stats in recording.kernels:
        kernel, launches = by_name[stats.name], stats.launches / max(recording.runs, 1)
        least = least_seconds(kernel, nests_of(kernel, nests), launches, rates)
        done, moved = least[0] * rate, round(least[1] * bandwidth)
        time = stats.seconds / max(recording.runs, 1)
        parts.append(work(stats.name, done, moved, time, least, stats.site))
    return Roofline(rate, bandwidth, whole, parts)
