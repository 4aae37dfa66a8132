"""A Func is computed several times over."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ....base.source import Site
from ....engine.ir.pipeline import FuncDef, LoopKind
from ....engine.ir.stmt import Produce
from ...formats.units import in_words
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import fix, steps
from ..nests import Nest, level, trips
from ..work import redundancy
from . import directives
from .blow_ups import blow_up
from .reach import Reach, reach_along
from .run import CpuRun

RULE = "recompute"

_NOTABLE, _SLIGHT = 1.05, 1.5  # times the points that are needed
_INHERITED = 1.2  # a producer that repeats no more than this beyond its consumer does so for it


def find(run: CpuRun) -> Iterator[FindingDraft]:
    explained = {remark.site.func for remark in run.remarks("no-sliding")}
    stored: dict[str, FindingDraft] = {}
    for func in reversed(run.pipeline.funcs):  # consumers first
        name, row = func.name, run.rows.get(func.name)
        ratio, claims = redundancy(row), run.claim_repeats(name)
        if row is None or ratio < _NOTABLE or name in explained or not claims:
            continue
        nests = [nest for nest, _ in claims]
        message = f"`{name}` is computed {ratio:,.{int(ratio < 100)}f} times over"
        if ratio < _SLIGHT:
            message = f"`{name}` computes {ratio - 1:.0%} more points than are needed"
        counts = f"{row.points_computed:,} points are computed for {row.points_needed:,} needed."
        if row.inlined:
            hosts = in_words(dict.fromkeys(f"`{nest.name}`" for nest in nests))
            share = f"{run.share_of(nests):.0%} of the run"
            yield FindingDraft(
                Site(func.span, name, name),
                claims,
                message,
                f"`{name}` is inlined in the loops of {hosts}, which take {share}. {counts}",
                "Store it: compute it at a loop of its consumer.",
                list(directives.ways_to_store(run, func, nests)),
            )
            continue
        evidence = f"`{name}` {run.taking(nests)}. {counts}"
        draft = FindingDraft(
            Site((func.compute_at and func.compute_at.span) or func.span, name, name),
            claims,
            message,
            f"{evidence} Its consumer's iterations need regions that overlap.",
            "Compute it further out, or store it further out so that it slides.",
            list(_moved_out(run, func, nests)),
        )
        if found := blow_up(run, func):
            draft.site = draft.site._replace(span=found.span or draft.site.span)
            draft.message, draft.advice = f"{message}, because of {found.cause}", found.advice
            draft.evidence = f"{evidence} {found.evidence}"
            if found.directive and found.span:
                title = f"Take out the `{found.directive}` of `{name}`"
                draft.fixes.insert(0, Fix(title, drops=[found.span]))
        elif consumer := next((stored[c] for c in _inherits(run, name) if c in stored), None):
            draft = replace(consumer, cost=claims, evidence=evidence, fixes=[])
        yield stored.setdefault(name, draft)


def _inherits(run: CpuRun, name: str) -> Iterator[str]:
    """The consumers that account for a Func's repeats."""
    for nest in run.nests:
        reads = nest.name != name and any(each.storage.func == name for each in nest.accesses)
        if reads and redundancy(run.rows[name]) < _INHERITED * redundancy(run.rows[nest.name]):
            yield nest.name


def _moved_out(run: CpuRun, func: FuncDef, own: list[Nest]) -> Iterator[Fix]:
    around, subject = own[0].around, steps(func)
    start = next(n for n, s in enumerate(around) if isinstance(s, Produce) and s.func == func.name)
    outside = [loop for loop in own[0].loops if loop in around[:start]]
    usable = directives.usable_loops(outside)
    if usable and usable[-1] is outside[-1]:
        here, above = usable[-1], usable[:-1]
        if len(func.stages) == 1 and reach_along(run, func, here) is Reach.WINDOW:
            if here.kind is LoopKind.PARALLEL and trips(here) > directives.STRIP:
                yield directives.window_in_strips(run, here, subject)
            elif here.kind is LoopKind.SERIAL and len(outside) == 1:
                yield fix("Keep a sliding window of {store}", subject.store_root())
            elif here.kind is LoopKind.SERIAL and above:
                place = level(above[-1], run.nests)
                yield fix("Keep a sliding window of {store}", subject.store_at(*place))
        usable = above
    if usable and reach_along(run, func, usable[-1]) is not Reach.WHOLE:
        place = level(usable[-1], run.nests)
        yield fix("Compute {compute_at} one loop further out", subject.compute_at(*place))
    elif outside:
        yield fix("Compute {compute_root} at the root", subject.compute_root().store_root())
