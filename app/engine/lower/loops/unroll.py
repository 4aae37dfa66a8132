"""Unrolls loops, and gives each vector or unrolled loop a constant extent."""

from __future__ import annotations

from dataclasses import replace

from ....base.errors import HalideError
from ...ir.build import ZERO, add, as_int, div, index, le, mod
from ...ir.expr import Expr, Op, const, postorder
from ...ir.linear import terms_of
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.specialize import most_iterations, specialize
from ...ir.stmt import (
    Block,
    For,
    If,
    Invoke,
    Stmt,
    Store,
    Variable,
    block,
    children,
    expressions,
    map_children,
    walk,
)
from ...ir.types import I32

UNROLL_BUDGET = 200_000  # operations after unrolling one loop
MOST_LANES = 4096
MOST_NESTED_LANES = 1 << 17  # of vector loops within each other
_LANES_AT_ONCE = 64  # a wider operation counts as several
_MOST_JOINED_LANES = 128
_MOST_COPIES = 16  # of an inner vector loop; more would not keep their values in registers


def unroll_loops(program: LoweredProgram) -> LoweredProgram:
    check_size(program.body)
    return replace(program, body=_unroll(program.body))


def check_size(stmt: Stmt) -> int:
    """Returns the operations in a statement once it is unrolled, unless they are far too many."""
    size = sum(1 for _ in postorder(expressions(stmt))) + sum(map(check_size, children(stmt)))
    if not isinstance(stmt, For):
        return size
    count = most_iterations(stmt)
    if stmt.kind is LoopKind.UNROLLED:
        size *= max(count, 1)
        action, example = f"unrolling `{stmt.var.name}` {count:,} times", "unroll(x, 4)"
    elif stmt.kind is LoopKind.VECTORIZED:
        size *= max(count if _yields_to_inner_vector(stmt, count) else count // _LANES_AT_ONCE, 1)
        action, example = f"vectorizing `{stmt.var.name}`", "vectorize(x, 16)"
    else:
        return size
    if stmt.kind is LoopKind.VECTORIZED and count > MOST_LANES:
        cause = f"{action} would make {count:,} lanes, and the limit is {MOST_LANES:,}"
    elif stmt.kind is LoopKind.VECTORIZED and (lanes := _nested_lanes(stmt)) > MOST_NESTED_LANES:
        cause = f"{action} would nest {lanes:,} lanes, and the limit is {MOST_NESTED_LANES:,}"
    elif size > UNROLL_BUDGET:
        cause = f"{action} would make {size:,} operations, and the limit is {UNROLL_BUDGET:,}"
    else:
        return size
    raise HalideError(cause, stmt.site.span, f"Use a small factor instead, as in `{example}`.")


def _nested_lanes(stmt: Stmt) -> int:
    inside = max(map(_nested_lanes, children(stmt)), default=1)
    if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED:
        return inside * most_iterations(stmt)
    return inside


def _unroll(stmt: Stmt) -> Stmt:
    if not isinstance(stmt, For) or stmt.kind not in (LoopKind.UNROLLED, LoopKind.VECTORIZED):
        return map_children(stmt, _unroll)
    stmt = _as_one_vector(_with_vector_outside(stmt))
    count = as_int(stmt.extent)
    if count is None:
        most = const(I32, most_iterations(stmt))
        full = _unroll(specialize(replace(stmt, extent=most), {}))
        short = _unroll(replace(stmt, kind=LoopKind.SERIAL))
        return If(le(most, stmt.extent), full, short, stmt.site)
    if stmt.kind is LoopKind.VECTORIZED and not _yields_to_inner_vector(stmt, count):
        return replace(stmt, body=_unroll(_without_vectors(stmt.body)))
    if stmt.kind is LoopKind.VECTORIZED and count > _MOST_COPIES:
        return replace(stmt, kind=LoopKind.SERIAL, body=_unroll(stmt.body))
    copies = (specialize(stmt.body, {stmt.var: add(stmt.min, n)}) for n in range(count))
    return block(map(_unroll, copies))


def _with_vector_outside(loop: For) -> For:
    """Unrolled copies inside one vector loop can share their loads. Pure lanes are independent."""
    if loop.kind is not LoopKind.UNROLLED or not isinstance(loop.body, For):
        return loop
    inner = _with_vector_outside(loop.body)
    is_fixed = loop.var not in inner.min.free | inner.extent.free
    if inner.kind is not LoopKind.VECTORIZED or inner.is_reduction or not is_fixed:
        return loop
    if any(
        isinstance(stmt, For | If | Invoke) for stmt in walk(inner.body) if not _is_unrolled(stmt)
    ):
        return loop
    return replace(inner, body=replace(loop, body=inner.body))


def _as_one_vector(loop: For) -> For:
    """Joins two nested vector loops where together they store densely, as over RGBA pixels."""
    inner = loop.body
    if not isinstance(inner, For) or not isinstance(inner.body, Store):
        return loop
    rows, width = as_int(loop.extent), as_int(inner.extent)
    are_plain = all(
        each.kind is LoopKind.VECTORIZED and not each.is_reduction for each in (loop, inner)
    )
    if (
        not (are_plain and rows and width and rows * width <= _MOST_JOINED_LANES)
        or loop.var in inner.min.free
    ):
        return loop
    lane = Variable(loop.var.name, 0, rows * width - 1)
    at = index(lane)
    store = specialize(
        inner.body,
        {loop.var: add(loop.min, div(at, width)), inner.var: add(inner.min, mod(at, width))},
    )
    assert isinstance(store, Store)

    def moving(e: Expr) -> dict[Expr, int]:
        return {atom: factor for atom, factor in terms_of(e)[1].items() if lane in atom.free}

    loads = [e.args[0] for e in postorder(expressions(store)) if e.op is Op.LOAD]
    if any(moving(w.index[0]) != {at: 1} for w in store.writes) or any(
        len(moving(e)) > 1 for e in loads
    ):
        return loop
    return replace(loop, var=lane, min=ZERO, extent=const(I32, rows * width), body=store)


def _is_unrolled(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.kind is LoopKind.UNROLLED


def _yields_to_inner_vector(loop: For, count: int) -> bool:
    """Of two nested vector loops one is unrolled: the outer, unless the inner is very narrow."""
    inner = [s for s in walk(loop.body) if isinstance(s, For) and s.kind is LoopKind.VECTORIZED]
    return isinstance(loop.body, For | Block) and any(
        most_iterations(each) >= min(count, 8) for each in inner
    )


def _without_vectors(stmt: Stmt) -> Stmt:
    if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED:
        stmt = replace(stmt, kind=LoopKind.UNROLLED)
    return map_children(stmt, _without_vectors)
