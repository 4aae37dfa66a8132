"""Sums over commands: by kernel, and by what the time went to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...engine.runtime.opencl.commands import Command, device_seconds, host_seconds
from ..recording import Cell, KernelStats, Table

_ON_DEVICE = {
    "kernel": "Device: kernels",
    "copy in": "Device: copies in",
    "copy out": "Device: copies out",
    "copy": "Device: copies and fills within it",
}
_ON_HOST = {"build": "Host: building", "wait": "Host: waiting", "compute": "Host: computing"}


def kernel_stats(name: str, launches: Sequence[Command]) -> KernelStats:
    seconds = [device_seconds(launch) for launch in launches]
    return KernelStats(name, len(seconds), sum(seconds), min(seconds), max(seconds))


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


def device_facts(device: Any) -> dict[str, str]:
    return {
        "device": f"{device.name.strip()}, {device.max_compute_units} compute units",
        "driver": f"{device.platform.name.strip()} {device.driver_version.strip()}",
    }
