"""Puts a plain OpenCL program's commands on the timeline of its threads."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ...base.phases import Category, Phase
from ...engine.runtime.opencl.commands import Command, device_seconds
from .blocks import Blocks
from .log import PhaseLog

_CATEGORIES: dict[str, Category] = {
    "kernel": "launch",
    "build": "compile",
    "compute": "define",  # all that a plain program is seen to compute is its kernel objects
    "wait": "wait",
}


def add_commands(
    log: PhaseLog, commands: Sequence[Command], hidden: Sequence[Command], subject: Hashable
) -> None:
    """`hidden` are the driver's own compiles, which take the time of the calls that they hold up.

    A thread may have phases already, which keep their place.
    """
    by_thread: dict[int, list[tuple[int, int, int, int]]] = {}
    kinds: dict[object, int] = {}

    def add(thread: int, start: int, end: int, command: Command, count: int, waits: bool) -> None:
        if (key := (command.activity, waits)) not in kinds:
            kinds[key] = log.kind(_phase(command, subject, waits))
        by_thread.setdefault(thread, []).append((start, end, kinds[key], count))

    uncounted, latest = set(hidden), max((each.returned for each in hidden), default=0)
    for command in commands:
        start, thread = command.called, command.thread
        # A copy that blocks also waits for all that is queued before it.
        waits = command.blocking and command.times is not None
        for compile in hidden if start < latest else ():
            low, high = max(start, compile.called), min(command.returned, compile.returned)
            if low < high:
                add(thread, start, low, command, 0, waits)
                add(thread, low, high, compile, int(compile in uncounted), False)
                uncounted.discard(compile)
                start = high
        if waits:
            copies_from = max(start, command.returned - round(device_seconds(command) * 1e9))
            add(thread, start, copies_from, command, 1, True)
            start = copies_from
        add(thread, start, command.returned, command, 1, False)

    own = {each.thread.ident: each for each in log.threads if each.thread}
    for key, blocks in by_thread.items():
        lane = own.get(key) or log.other_thread(key)
        known = [(at, at + length, *rest) for at, length, *rest in lane.blocks.rows().tolist()]
        blocks, lane.blocks = sorted(blocks + known), Blocks()
        for (start, end, kind, count), after in zip(blocks, [*blocks[1:], None], strict=True):
            lane.blocks.add(start, min(end, after[0]) if after else end, kind, count)


def _phase(command: Command, subject: Hashable, waits: bool) -> Phase:
    activity = command.activity
    category: Category = "wait" if waits else _CATEGORIES.get(activity.category, "copy")
    name = activity.name
    if category == "launch":
        name = f"Enqueuing {name}"
    elif category == "wait":
        name = f"Waiting for the device ({name})"
    elif category == "copy":
        name = f"Copying ({name})" if command.blocking else f"Enqueuing a copy ({name})"
    elif activity.category == "compute":
        name = f"Creating the kernel {name}"
    else:
        name = activity.note or "OpenCL C"
    span = activity.site.span if activity.site else None
    return Phase(category, name, span, subject if category not in ("compile", "define") else None)
