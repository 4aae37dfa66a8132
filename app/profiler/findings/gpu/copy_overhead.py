"""Much of the run goes to copies between the host and the device."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ....base.source import Site
from ....engine.ir.pipeline import LoopKind
from ....engine.runtime.opencl.commands import device_seconds
from ...formats.units import format_bytes, format_seconds
from ..drafts import FindingDraft
from ..fixes import Steps, fix, name_of
from ..nests import Nest
from .run import GpuRun

RULE = "copy-overhead"

_TILE = 32, 8


def find(run: GpuRun) -> Iterator[FindingDraft]:
    copies = [command for command in run.of("copy in", "copy out") if command.times]
    if not copies:
        return
    seconds, longest = sum(map(device_seconds, copies)), max(copies, key=device_seconds)
    kernels = sum(map(device_seconds, run.of("kernel")))
    on_host = list(dict.fromkeys(command.activity.name for command in run.of("compute")))
    moved = [tiled for nest in run.nests if nest.name in on_host and (tiled := _on_device(nest))]
    yield FindingDraft(
        longest.activity.site or Site(None),
        seconds / run.seconds,
        f"{format_bytes(sum(command.bytes for command in copies))} cross to and from the device",
        f"{len(copies):,} {'copies take' if len(copies) > 1 else 'copy takes'}"
        f" {format_seconds(seconds)}, against {format_seconds(kernels)} of kernels.",
        f"Give `{on_host[0]}` a GPU schedule too, so that its data stays on the device."
        if on_host
        else "Keep buffers on the device between calls, and read back only what the host needs.",
        [fix("Compute the host's Funcs on the device", *moved)] if moved else [],
    )


def _on_device(nest: Nest) -> Steps | None:
    """For a stage at the root whose loops are as yet unscheduled."""
    if any(loop.kind is not LoopKind.SERIAL for loop in nest.loops) or nest.root != nest.name:
        return None
    pure = [loop for loop in reversed(nest.own_loops) if name_of(loop) in nest.func.args][:2]
    if not pure:
        return None
    inner = [nest.new_loop(f"{name_of(loop)}_thread") for loop in pure]
    sizes = _TILE if len(pure) > 1 else [prod(_TILE)]
    return nest.steps.gpu_tile(*pure, *inner, *sizes)
