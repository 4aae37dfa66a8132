"""An OpenCL program makes a new kernel object for launch after launch."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ....base.source import Site
from ....engine.runtime.opencl.commands import host_seconds
from ...formats.units import format_seconds, plural
from ..drafts import FindingDraft
from .run import FEWEST_REPEATS, ProgramEvidence

RULE = "kernel-recreated"


def find(run: ProgramEvidence) -> Iterator[FindingDraft]:
    """Kernels of one name from different builds have different activities."""
    made = defaultdict(list)
    for command in run.opencl.creations:
        made[command.activity].append(command)
    activities = (command.activity for command in run.opencl.commands)
    launches = Counter(each.name for each in activities if each.category == "kernel")
    for activity, commands in made.items():
        if len(commands) <= FEWEST_REPEATS:
            continue
        name, seconds = activity.name, sum(map(host_seconds, commands[1:]))
        uses = f". It is launched {plural(launches[name], 'time')}" * (name in launches)
        advice = "Create the kernel once, keep it in a variable, and set only its arguments."
        if activity.site and activity.site.span and activity.site.span.file.endswith(".py"):
            advice += f" In PyOpenCL, each `program.{name}` makes a new one."
        yield FindingDraft(
            activity.site or Site(None),
            seconds / run.seconds,
            f"The kernel `{name}` is created {len(commands):,} times",
            f"That took {format_seconds(seconds)} of the program's"
            f" {format_seconds(run.seconds)}{uses}.",
            advice,
        )
