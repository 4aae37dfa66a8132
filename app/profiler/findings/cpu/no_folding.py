"""A fold was asked for, but the whole buffer is kept."""

from __future__ import annotations

from collections.abc import Iterator

from ...formats.units import format_bytes
from ..leads import Lead
from .cache_overflow import buffers, round_trip
from .run import CpuRun

RULE = "no-folding"


def find(run: CpuRun) -> Iterator[Lead]:
    for remark in {remark.site.func: remark for remark in run.remarks(RULE)}.values():
        name, room = remark.site.func or "", run.limits.caches[1]
        size = sum(storage.bytes for storage in buffers(run).get(name, ()))
        if size > room:
            moved, cost = round_trip(run, name, size)
            yield Lead(
                remark.site,
                cost,
                remark.message,
                f"It takes {format_bytes(size)}, and a core's L2 holds {format_bytes(room)}, so"
                f" {format_bytes(moved)} are written out and read back.",
                "A fold needs a window: store the Func outside a serial loop over that Var, and"
                " compute it inside.",
            )
