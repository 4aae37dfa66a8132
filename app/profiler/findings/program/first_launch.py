"""The driver finishes compiling a kernel at its first launch, outside the launch's event."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....base.source import Site
from ....engine.runtime.opencl.commands import Command, host_seconds
from ...formats.units import format_seconds
from ..drafts import FindingDraft
from .run import ProgramEvidence

RULE = "first-launch"

_MOST_NAMED = 5


def find(run: ProgramEvidence) -> Iterator[FindingDraft]:
    if not (compiles := sorted(run.opencl.first_launches, key=host_seconds, reverse=True)):
        return
    first = compiles[0].activity
    which = f"{len(compiles)} kernels at their" if compiles[1:] else f"`{first.name}` at its"
    waits = ", ".join(
        f"{format_seconds(host_seconds(each))} before `{each.activity.name}`"
        for each in compiles[:_MOST_NAMED]
    )
    yield FindingDraft(
        first.site or Site(None),
        sum(_held_up(each, run.opencl.commands) for each in compiles) / run.seconds,
        f"The driver compiles {which} first launch",
        f"The device stood idle for {waits} started. That is in no kernel's time, and the host"
        " sees it as waiting. OpenCL does not report such a compile, so it is inferred.",
        "Launch each kernel once before you time it. Where the start matters, keep the driver's"
        " cache, and keep values that change out of the source and the build options.",
    )


def _held_up(compile: Command, commands: Sequence[Command]) -> float:
    """The seconds of it that the host spent inside OpenCL, rather than on work of its own."""
    inside = (min(c.returned, compile.returned) - max(c.called, compile.called) for c in commands)
    return min(sum(each for each in inside if each > 0) / 1e9, host_seconds(compile))
