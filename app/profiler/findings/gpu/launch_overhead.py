"""The device waits between many short kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ....base.source import Site
from ....engine.ir.pipeline import LoopKind
from ....engine.runtime.opencl.commands import device_seconds, host_seconds
from ...formats.units import format_seconds
from ..drafts import FindingDraft
from ..fixes import Steps, can_name, fix
from .run import GpuRun, loops_of

RULE = "launch-overhead"

_FEWEST = 4
_LONGEST_GAP = 10e-6  # seconds beyond the enqueue: a longer one is the host's own work


def find(run: GpuRun) -> Iterator[FindingDraft]:
    launches = [command for command in run.of("kernel") if command.times]
    if len(launches) < _FEWEST:
        return
    busy = sum(map(device_seconds, run.commands)) + sum(map(host_seconds, run.of("compute")))
    most = sum(map(host_seconds, launches)) + _LONGEST_GAP * len(launches)
    lost = min(run.seconds - busy, most) * (1 - 1 / len(launches))
    name, count = Counter(command.activity.name for command in launches).most_common(1)[0]
    activity = next(command.activity for command in launches if command.activity.name == name)
    mean = sum(map(device_seconds, launches)) / len(launches)
    moved = list(_loops_moved_in(run))
    yield FindingDraft(
        activity.site or Site(None),
        lost / run.seconds,
        f"The device waits between {len(launches):,} launches",
        f"A kernel runs for {format_seconds(mean)} on average, and the gaps add up to"
        f" {format_seconds(lost)} of {format_seconds(run.seconds)}."
        + f" {name} is launched {count:,} times."
        * (count > 1),
        "Do more in each kernel: compute small Funcs inside their consumers' blocks, and move"
        " serial loops inside the GPU loops."
        if activity.site and activity.site.func
        else "Do more in each kernel: join those that follow one another, or move the host's loop"
        " into the kernel. Enqueue many launches before you wait for one.",
        [fix("Move the serial loops into the kernel", *moved)] if moved else [],
    )


def _loops_moved_in(run: GpuRun) -> Iterator[Steps]:
    """A serial loop outside the block loops launches the kernel once for each iteration."""
    for launched in run.kernels:
        if (nest := launched.main) is None:
            continue
        on_gpu = loops_of(nest, LoopKind.GPU_BLOCK) + loops_of(nest, LoopKind.GPU_THREAD)
        outside = nest.around[: nest.around.index(on_gpu[0])] if on_gpu else ()
        on_host = [loop for loop in nest.own_loops if loop in outside]
        order = [*reversed(on_host), *reversed(on_gpu)]
        if on_host and all(can_name(loop) for loop in order):
            yield nest.steps.reorder(*order)
