"""Much of the run goes to copies between the host and the device."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.source import Site
from ...formats.units import format_bytes, format_seconds
from ...opencl.totals import device_seconds
from ..leads import Lead
from .run import GpuRun

RULE = "copy-overhead"


def find(run: GpuRun) -> Iterator[Lead]:
    copies = [command for command in run.of("copy in", "copy out") if command.times]
    if not copies:
        return
    seconds, longest = sum(map(device_seconds, copies)), max(copies, key=device_seconds)
    kernels = sum(map(device_seconds, run.of("kernel")))
    on_host = list(dict.fromkeys(command.activity.name for command in run.of("compute")))
    yield Lead(
        longest.activity.site or Site(None),
        seconds / run.seconds,
        f"{format_bytes(sum(command.bytes for command in copies))} cross to and from the device",
        f"{len(copies):,} {'copies take' if len(copies) > 1 else 'copy takes'}"
        f" {format_seconds(seconds)}, against {format_seconds(kernels)} of kernels.",
        f"Give `{on_host[0]}` a GPU schedule too, so that its data stays on the device."
        if on_host
        else "Keep buffers on the device between calls, and read back only what the host needs.",
    )
