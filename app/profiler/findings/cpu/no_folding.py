"""A fold was asked for, but the whole buffer is kept."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ...formats.units import format_bytes
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import fix, steps
from ..nests import level
from . import directives
from .cache_overflow import buffers, round_trip, users
from .run import CpuRun

RULE = "no-folding"


def find(run: CpuRun) -> Iterator[FindingDraft]:
    for remark in {remark.site.func: remark for remark in run.remarks(RULE)}.values():
        name, room = remark.site.func or "", run.limits.caches[1]
        size = sum(storage.bytes for storage in buffers(run).get(name, ()))
        if size > room:
            moved, claims = round_trip(run, name)
            yield FindingDraft(
                remark.site,
                claims,
                remark.message,
                f"It takes {format_bytes(size)}, and a core's L2 holds {format_bytes(room)}, so"
                f" {format_bytes(moved)} are written out and read back.",
                "A fold needs a window: store the Func outside a serial loop over that Var, and"
                " compute it inside.",
                list(_in_a_window(run, name)),
            )


def _in_a_window(run: CpuRun, name: str) -> Iterator[Fix]:
    """Along the loop of its consumer that moves it in the folded dimension."""
    func, (_, readers) = run.funcs[name], users(run, name)
    folded = [func.args.index(dim.var) for dim in func.storage if dim.fold is not None]
    if not (readers and folded):
        return
    host = readers[0]
    reads = (access for access in host.accesses if access.storage.func == name)
    moving = {var for access in reads for var in access.coordinates[folded[-1]].free}
    loops = [
        loop
        for loop in directives.usable_loops(host.own_loops)
        if loop.var in moving and all(loop in nest.loops for nest in readers)
    ]
    if not loops:
        return
    subject, loop = steps(func), loops[-1]
    if loop.kind is LoopKind.PARALLEL:
        yield directives.window_in_strips(run, loop, subject)
        return
    outside = directives.usable_loops(host.loops[: host.loops.index(loop)])
    stored = subject.store_at(*level(outside[-1], run.nests)) if outside else subject.store_root()
    yield fix("Keep a sliding window of {store}", stored.compute_at(*level(loop, run.nests)))
