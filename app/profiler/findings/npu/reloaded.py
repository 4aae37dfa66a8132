"""The same data comes from global memory again and again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ....engine.codegen.npu.isa import NpuBuffer, Unit
from ...formats.units import format_bytes
from ..drafts import FindingDraft
from .run import NpuRun

RULE = "reloaded"

_OFTEN = 1.9  # times its size


def find(run: NpuRun) -> Iterator[FindingDraft]:
    instructions = run.kernel.instructions
    copies: dict[NpuBuffer, list[int]] = defaultdict(list)
    for position, each in enumerate(instructions):
        if (
            each.unit is Unit.MTE2
            and run.elements[position]
            and not each.reads[0].buffer.is_private
        ):
            copies[each.reads[0].buffer].append(position)
    for buffer, own in copies.items():
        times = sum(run.elements[position] for position in own) / buffer.size
        # Each core may need all of it once. One that is filled anew in a loop holds new data.
        least = run.cores if times > run.cores - 0.1 else 1
        if times < _OFTEN * least or (
            buffer.argument is None and run.loops_around(buffer.site.func or "")
        ):
            continue
        size = buffer.size * buffer.type.bytes
        fits = size <= run.machine.buffers.ub // 4
        yield FindingDraft(
            instructions[max(own, key=run.busy.__getitem__)].site,
            run.gain_if(dict.fromkeys(own, least / times)),
            f"`{buffer.name}` is loaded {times:,.0f} times",
            f"It holds {format_bytes(size)}, and MTE2 copies {format_bytes(size * times)} of it.",
            "Copy it in a Func of its own, with store_in(VTCM), and compute that "
            + (
                "outside the loop that repeats it."
                if fits
                else "a tile at a time, for all who read it."
            ),
        )
