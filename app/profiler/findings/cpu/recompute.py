"""A Func is computed several times over."""

from __future__ import annotations

from collections.abc import Iterator

from ....base.source import Site
from ....engine.ir.pipeline import FuncDef, LoopKind
from ....engine.ir.stmt import Produce
from ...recording import Fix
from ..drafts import WORTH_A_LOOK, FindingDraft
from ..fixes import fix, steps
from ..nests import Nest, level, trips
from ..work import operations_of, redundancy
from . import directives
from .run import CpuRun

RULE = "recompute"

_NOTABLE = 1.3
_STORED_COST = 1.0  # operations on a value that a load of the stored result would cost instead


def find(run: CpuRun) -> Iterator[FindingDraft]:
    explained = {remark.site.func for remark in run.remarks("no-sliding")}
    for name, row in run.rows.items():
        ratio, func = redundancy(row), run.funcs[name]
        if ratio < _NOTABLE or name in explained:
            continue
        if row.inlined:
            hosts = [nest for nest in run.hot_nests if name in operations_of(nest)]
            share = _arithmetic_share(run, func, hosts)
            offered = directives.ways_to_store(run, func, hosts)
            where = f"It is inlined in {', '.join(dict.fromkeys(f'`{n.name}`' for n in hosts))}"
            advice, span = "Store it: compute it at a loop of its consumer.", func.span
        else:
            own = [nest for nest in run.nests if nest.name == name]
            share, offered = run.share_of(own), _moved_out(run, func, own)
            where = "Its consumer's iterations need regions that overlap, or its tails round up"
            advice = "Compute it further out, or store it further out so that it slides."
            span = (func.compute_at and func.compute_at.span) or func.span
        if share >= WORTH_A_LOOK:
            yield FindingDraft(
                Site(span, name, name),
                share * (1 - 1 / ratio),
                f"`{name}` is computed {ratio:.1f} times over",
                f"{where}: {row.points_computed:,} points are computed for {row.points_needed:,}"
                f" needed, in {share:.0%} of the run.",
                advice,
                list(offered),
            )


def _arithmetic_share(run: CpuRun, func: FuncDef, hosts: list[Nest]) -> float:
    """Samples cannot split one loop well, so this divides each host's share by operations."""
    share = 0.0
    for host in hosts:
        operations, width = operations_of(host), sum(type.bytes for type in func.types) / 4
        summary = next(each for each in run.scheduled.funcs if each.name == func.name)
        uses = summary.evaluations.get((host.name, host.store.stage), 0) * host.count
        moves = sum(host.count * access.storage.type.bytes / 4 for access in host.accesses)
        saved = operations[func.name] - _STORED_COST * uses * width
        share += run.shares[host] * max(0, saved) / (sum(operations.values()) + moves)
    return share


def _moved_out(run: CpuRun, func: FuncDef, own: list[Nest]) -> Iterator[Fix]:
    if not own:
        return
    around, subject = own[0].around, steps(func)
    start = next(n for n, s in enumerate(around) if isinstance(s, Produce) and s.func == func.name)
    outside = [loop for loop in own[0].loops if loop in around[:start]]
    usable = directives.usable_loops(outside)
    if usable and usable[-1] is outside[-1]:
        here, above = usable[-1], usable[:-1]
        if here.kind is LoopKind.PARALLEL and trips(here) > directives.STRIP:
            yield directives.window_in_strips(run, here, subject)
        elif here.kind is LoopKind.SERIAL and len(outside) == 1:
            yield fix("Keep a sliding window of it", subject.store_root())
        elif here.kind is LoopKind.SERIAL and above:
            place = level(above[-1], run.nests)
            yield fix("Keep a sliding window of it", subject.store_at(*place))
        usable = above
    if usable:
        place = level(usable[-1], run.nests)
        yield fix("Compute it one loop further out", subject.compute_at(*place))
    elif outside:
        yield fix("Compute it at the root", subject.compute_root().store_root())
