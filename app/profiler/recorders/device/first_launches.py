"""Finds where a driver compiled a kernel at its first launch, which no event reports."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Sequence

from ....engine.runtime.opencl.commands import Activity, Command
from .timeline import executions

_SHORTEST = 15_000_000  # nanoseconds: a thread can wait nearly this long for a core
_TIMES_THE_USUAL = 10


def first_launch_compiles(commands: Sequence[Command]) -> list[Command]:
    """A first launch that starts far later than others do, with all before it done."""
    waits: dict[str, list[tuple[Command, int, int]]] = defaultdict(list)
    free = 0
    for command, ran in sorted(executions(commands).items(), key=lambda pair: pair[1]):
        if command.activity.category == "kernel":
            waits[command.activity.name].append((command, max(command.called, free), ran.start))
        free = max(free, ran.end)
    found = []
    for name, ((launch, ready, start), *later) in waits.items():
        usual = statistics.median([end - begin for _, begin, end in later] or [0])
        if start - ready > max(_SHORTEST, _TIMES_THE_USUAL * usual):
            note = f"{name} at its first launch"
            activity = Activity("build", name, launch.activity.site, note=note)
            found.append(Command(activity, ready, start, launch.thread))
    return found
