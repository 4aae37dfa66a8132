"""Finds why a stored Func computes more than its consumers read of it there."""

from __future__ import annotations

from typing import NamedTuple

from ....base.source import Span
from ....engine.ir.build import as_int
from ....engine.ir.expr import Expr, postorder
from ....engine.ir.linear import highest
from ....engine.ir.pipeline import FuncDef, Split, Tail
from ....engine.ir.stmt import Produce
from ..nests import Nest, at_middles
from ..traffic import span_of
from .edges import boundary_of
from .reach import is_opaque
from .run import CpuRun

_NOTABLE = 1.3  # times the extent that is read
_OVERRUNNING = (Tail.ROUND_UP, Tail.SHIFT_INWARDS, Tail.PREDICATE_LOADS)


class BlowUp(NamedTuple):
    span: Span | None
    cause: str  # completes "..., because of"
    evidence: str
    advice: str
    directive: str = ""  # the name of one that a fix may take out


def blow_up(run: CpuRun, func: FuncDef) -> BlowUp | None:
    """None where each production is about what is read, so that only their overlap is left."""
    own = [nest for nest in run.nests if nest.name == func.name]
    if not own:
        return None
    first = own[0]
    start, produce = next(
        (n, each)
        for n, each in enumerate(first.around)
        if isinstance(each, Produce) and each.func == func.name
    )
    outside = [loop for loop in first.loops if loop in first.around[:start]]
    readers = [
        (nest, access)
        for nest in run.nests
        if nest.name != func.name and nest.loops[: len(outside)] == outside
        for access in nest.accesses
        if access.storage.func == func.name
    ]
    reads = [access.coordinates for _, access in readers]
    still, excesses = frozenset(loop.var for loop in outside), []
    for d, arg in enumerate(func.args if reads else ()):
        ends = [end for at in {each[d].plain for each in reads} for end in span_of(at, still)]
        read = max(ends) - min(ends) + 1
        ends = list(span_of(first.store.writes[0].index[d], still))
        if produce.region:
            extent = produce.region[d][1]
            ends += [ends[0] + (as_int(at_middles(extent, {})) or highest(extent)) - 1]
        computed = max(ends) - min(ends) + 1
        if computed >= _NOTABLE * read:
            excesses.append((computed / read, d, f"{computed:,} along `{arg}` where {read:,}"))
    for _, d, figures in sorted(excesses, reverse=True):
        evidence = f"Each time, it computes {figures} would do."
        edge = next(filter(None, (boundary_of(run, *each) for each in readers)), None)
        if found := _cause(first, func.args[d], [each[d] for each in reads], edge):
            return found._replace(evidence=evidence)
    return None


def _cause(nest: Nest, arg: str, indices: list[Expr], edge: FuncDef | None) -> BlowUp | None:
    func = nest.func
    is_inner = func.compute_at is not None and func.compute_at.func is not None
    under = " under a `compute_at`" * is_inner
    for bound in (each for each in func.bounds if each.var == arg):
        if bound.modulus is not None:
            name = "align_extent" if bound.remainder is None else "align_bounds"
            advice = "Align it to less, or compute it further out."
        else:
            name = "bound_extent" if bound.min is None else "bound"
            advice = f"Take the `{name}` out: it holds each time that the Func is computed."
        return BlowUp(bound.span, f"this `{name}`{under}", "", advice, name)
    if any(map(is_opaque, postorder(indices))):
        through = f" through `{edge.name}`" if edge else ""
        return BlowUp(
            func.compute_at.span if func.compute_at and is_inner else None,
            "this `compute_at`" if is_inner else "how it is read",
            "",
            f"It is read{through} at an index that bounds"
            " inference cannot follow. Compute it at the root, or store the Func that reads it.",
        )
    for stage in func.stages:
        for split in (each for each in stage.splits if isinstance(each, Split)):
            if split.old == arg and split.tail in _OVERRUNNING:
                advice = "Split it by less, guard the tail, or compute it further out."
                return BlowUp(split.span, f"this split of `{arg}`{under}", "", advice)
    d = func.args.index(arg)
    if scan := next((s for s in func.stages[1:] if s.args[d] is not func.stages[0].args[d]), None):
        span = func.compute_at.span if func.compute_at and is_inner else scan.span
        advice = (
            f"Its update runs over all of `{arg}`, however little is read. Compute it further out."
        )
        return BlowUp(span, "this `compute_at`" if is_inner else "being inlined", "", advice)
    return None
