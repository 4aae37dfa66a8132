"""The figures of a pipeline's kernels and Funcs, from the events of its timed runs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyopencl as cl

from ....base.source import Site
from ....engine.lower.gpu.kernel import Kernel
from ....engine.lower.instrument.counting import Tally
from ....engine.runtime.nvidia.assembler import Module
from ....engine.runtime.opencl.clocks import device_of
from ....engine.runtime.opencl.commands import Command, device_seconds, host_seconds
from ....engine.runtime.opencl.executable import DevicePipeline
from ...findings.gpu.estimates import host_operations_by_site, least_bytes, operations_by_site
from ...formats.units import format_bytes
from ...recorders.counts import fill_counts
from ...recorders.device.resources import KernelCode, add_resources
from ...recording import Cell, KernelStats, Table
from ...recording.builder import RecordingBuilder
from .multiprocessors import Stage


@dataclass
class Totals:
    """Sums over all timed runs, which keep no events."""

    runs: int = 0
    kernels: dict[str, KernelStats] = field(default_factory=dict)
    on_host: Counter[str] = field(default_factory=Counter)  # nanoseconds, by Func

    def add(self, commands: Sequence[Command]) -> None:
        self.runs += 1
        for command in commands:
            name = command.activity.name
            if command.activity.category == "compute":
                self.on_host[name] += round(host_seconds(command) * 1e9)
            elif command.activity.category == "kernel" and command.times is not None:
                seconds = device_seconds(command)
                stats = self.kernels.setdefault(name, KernelStats(name, 0, 0.0, math.inf, 0.0))
                stats.launches += 1
                stats.seconds += seconds
                stats.min, stats.max = min(stats.min, seconds), max(stats.max, seconds)


def add_kernels(builder: RecordingBuilder, executable: DevicePipeline, totals: Totals) -> None:
    if executable.program is None:
        return
    device, recording = executable.device, builder.recording
    try:
        copy_rate = device.copy_rate
        recording.facts["device copy rate"] = f"{format_bytes(copy_rate)}/s, read plus written"
    except cl.Error:
        copy_rate = None
        recording.notes.append("The device had no memory left to measure its copy rate.")
    rows: list[list[Cell]] = []
    sites = []
    for built in executable.program.kernels:
        kernel = built.kernel
        if kernel.name not in totals.kernels:
            continue
        stats, moved = replace(totals.kernels[kernel.name]), least_bytes(kernel)
        spilled = built.handle.get_work_group_info(
            cl.kernel_work_group_info.PRIVATE_MEM_SIZE, device.handle
        )
        stats.site = builder.site(kernel.site)
        stats.work_group = kernel.group[
            : max([1, *(d + 1 for d in range(3) if kernel.group[d] > 1)])
        ]
        stats.groups = kernel.groups
        stats.local_bytes, stats.private_bytes = kernel.local_bytes, spilled
        stats.bytes_per_second = moved * stats.launches / stats.seconds if stats.seconds else None
        recording.kernels.append(stats)
        rate = stats.bytes_per_second
        rows.append(
            [
                kernel.name,
                round(stats.seconds / stats.launches * 1e6, 2),
                moved,
                rate and round(rate / 1e9, 1),
                f"{rate / copy_rate:.0%}" if rate and copy_rate else None,
                sum(storage.bytes for storage in kernel.private),
            ]
        )
        sites.append(stats.site)
    headers = [
        "Kernel",
        "Mean µs",
        "Least bytes",
        "GB/s",
        "Of the copy rate",
        "Private array bytes",
    ]
    recording.tables.append(
        Table("Kernels against the copy rate", "measured", headers, rows, sites)
    )
    module = Module(executable.program.ptx or "", device.build_options)
    codes = {
        k.name: KernelCode(module, k.name, math.prod(k.group)) for k in executable.plan.kernels
    }
    add_resources(recording, device_of(device.queue), codes)


def add_funcs(
    builder: RecordingBuilder,
    executable: DevicePipeline,
    totals: Totals,
    stages: Mapping[Kernel, Counter[Stage]],
    counts: Counter[Tally],
) -> None:
    """A kernel's time is measured, and so is each stage's in a detail run. Within, it is shared
    out by counting operations.
    """
    plan, recording = executable.plan, builder.recording
    parts = [
        (totals.kernels[kernel.name].seconds, _weights(kernel, stages.get(kernel)))
        for kernel in plan.kernels
        if kernel.name in totals.kernels
    ]
    on_host: dict[str, Counter[Site]] = {}
    for stage in plan.stages:
        if stage.body is not None:
            on_host.setdefault(stage.site.func or "host", Counter()).update(
                host_operations_by_site(stage.body)
            )
    parts += [(totals.on_host[name] / 1e9, _scaled(sites, 1)) for name, sites in on_host.items()]

    rows = builder.funcs(plan.scheduled.funcs, "measured")
    seconds: dict[Site, float] = {}
    for total, weights in parts:
        funcs = {site.func for site in weights}
        for site, weight in weights.items():
            seconds[site] = seconds.get(site, 0.0) + weight * total / totals.runs
            if site.func in rows and len(funcs) > 1:
                rows[site.func].basis = "estimated"
    whole = sum(seconds.values()) or 1.0
    for row in rows.values():
        row.seconds = sum(time for site, time in seconds.items() if site.func == row.name)
        row.share = row.seconds / whole
        row.basis = "estimated" if row.inlined else row.basis
    indices = {builder.site(site): time / whole for site, time in seconds.items()}
    recording.site_shares = np.zeros(len(recording.sites), np.float32)
    recording.site_shares[list(indices)] = list(indices.values())
    fill_counts(rows, plan.scheduled, counts, threads=1)


def _weights(kernel: Kernel, measured: Counter[Stage] | None) -> dict[Site, float]:
    """Each site's part of the kernel's time."""
    operations = operations_by_site(kernel)
    if not measured or not measured.total():
        return _scaled(sum(operations.values(), Counter()), 1)
    weights: dict[Site, float] = {}
    for stage, nanoseconds in measured.items():
        inside = sum((operations.get(site.func, Counter()) for site in stage), Counter[Site]())
        for site, weight in _scaled(inside, nanoseconds / measured.total()).items():
            weights[site] = weights.get(site, 0.0) + weight
    return weights


def _scaled(counts: Counter[Site], total: float) -> dict[Site, float]:
    return {site: total * count / counts.total() for site, count in counts.items() if count}
