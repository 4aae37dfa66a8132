"""Sums over commands: by kernel, and by what the time went to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ....engine.runtime.opencl.commands import Command, device_seconds, host_seconds
from ....engine.runtime.opencl.seen import SeenKernel
from ...recording import Cell, KernelStats, Table

_ON_DEVICE = {
    "kernel": "Device: kernels",
    "copy in": "Device: copies in",
    "copy out": "Device: copies out",
    "copy": "Device: copies and fills within it",
}
_ON_HOST = {"build": "Host: building", "wait": "Host: waiting", "compute": "Host: computing"}


def kernel_stats(
    commands: Sequence[Command], kernels: Mapping[str, Sequence[SeenKernel]]
) -> list[KernelStats]:
    """The costliest first. `kernels` are those that are launched under each name."""
    launches = defaultdict(list)
    for command in commands:
        if command.activity.category == "kernel" and command.times is not None:
            launches[command.activity.name].append(device_seconds(command))
    rows = []
    for name, seconds in launches.items():
        stats = KernelStats(name, len(seconds), sum(seconds), min(seconds), max(seconds))
        shapes = set().union(*(kernel.work_groups for kernel in kernels[name]))
        if len(shapes) == 1 and (shape := shapes.pop()):
            stats.work_group = tuple(map(int, shape))
        stats.groups = max((k.largest[0] for k in kernels[name] if k.largest), default=None)
        local_bytes = max(kernel.local_bytes for kernel in kernels[name])
        stats.local_bytes = local_bytes if local_bytes > 1 else 0  # some drivers give 1 for none
        stats.private_bytes = max(kernel.private_bytes for kernel in kernels[name])
        rows.append(stats)
    return sorted(rows, key=lambda stats: -stats.seconds)


def time_table(commands: Sequence[Command], title: str) -> Table:
    """The host's rows and the device's overlap in time, so they do not add up."""
    on_host: dict[str, list[Command]] = {}
    for command in commands:
        if command.queue is None:
            label = _ON_HOST[command.activity.category]
        else:
            label = _ON_HOST["wait"] if command.blocking else "Host: enqueuing"
        on_host.setdefault(label, []).append(command)
    rows: list[list[Cell]] = [
        [label, len(calls), _milliseconds(sum(map(host_seconds, calls))), None]
        for label, calls in sorted(on_host.items())
    ]
    for category, label in _ON_DEVICE.items():
        ran = [c for c in commands if c.activity.category == category and c.times is not None]
        if ran:
            moved = sum(c.bytes for c in ran) if all(c.bytes for c in ran) else None
            rows.append([label, len(ran), _milliseconds(sum(map(device_seconds, ran))), moved])
    return Table(title, "measured", ["Spent on", "Count", "ms", "Bytes"], rows)


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1e3, 4)
