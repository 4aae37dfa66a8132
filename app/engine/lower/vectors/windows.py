"""Reduces adjacent windows along the row, and folds neighbouring lanes only at the end.

`f[x] += g(8 * x + r)`, vectorized over 16 values of x, would pick eight phases out of every load.
Instead g runs on 128 adjacent elements, and each eight partial results are combined once the
reduction's loops have ended. It serves pooling, binning and block statistics. Only integers are
reordered, so no result changes.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from ...ir.build import ZERO, add, as_int, div, index, load, make, mod, operands, substitute
from ...ir.expr import Expr, Op, const, node, postorder
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.stmt import (
    Allocate,
    For,
    Stmt,
    Storage,
    Store,
    Variable,
    Write,
    block,
    map_children,
    within_loops,
)
from ...ir.types import I32
from ...ir.vectors import dense_load, ramp, shuffle
from .reductions import identity

_REORDERED = (Op.ADD, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR)
_MOST_BYTES = 512  # of partial results, which must stay in registers


def reduce_windows(program: LoweredProgram) -> LoweredProgram:
    return replace(program, body=_visit(program.body))


def _visit(stmt: Stmt) -> Stmt:
    if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED:
        return _along_the_row(stmt) or stmt
    return map_children(stmt, _visit)


def _along_the_row(vector: For) -> Stmt | None:
    loops, store = [], vector.body
    while isinstance(store, For) and store.kind in (LoopKind.SERIAL, LoopKind.UNROLLED):
        loops.append(store)
        store = store.body
    if not loops or not isinstance(store, Store) or store.atomic or vector.is_reduction:
        return None
    *around, window = loops
    count, width = as_int(vector.extent) or 0, as_int(window.extent) or 0
    lanes, counters = count * width, {loop.var for loop in loops}
    if (
        min(count, width) < 2
        or lanes * sum(write.value.type.bytes for write in store.writes) > _MOST_BYTES
        or any(vector.var in loop.min.free | loop.extent.free for loop in loops)
    ):
        return None
    lane = Variable(vector.var.name, 0, lanes - 1)
    parts = div(index(lane), width), mod(index(lane), width)
    joined = {vector.var: add(vector.min, parts[0]), window.var: add(window.min, parts[1])}
    terms = []
    for write in store.writes:
        term = _term(write, store)
        if term is None or write.index[0].free & counters or vector.var not in write.index[0].free:
            return None
        terms.append(substitute(term, joined))
    if any(e in parts for e in postorder([term.plain for term in terms])):
        return None  # x and r also appear apart

    before, during, folds, after, temporaries = [], [], [], [], []
    for (storage, at, value), term in zip(store.writes, terms, strict=True):
        op, type, site = value.op, storage.type, value.site
        partial, folded = (
            Storage(f"{storage.name}.lanes", type, storage.func, size=n) for n in (lanes, count)
        )
        temporaries += [partial, folded]
        start = node(Op.BROADCAST, type.with_lanes(lanes), (identity(op, type),))
        before.append(Write(partial, (ramp(ZERO, 1, lanes),), start))
        so_far = load(partial, (index(lane),), site)
        during.append(Write(partial, (index(lane),), node(op, type, (so_far, term), None, site)))
        totals = _folded(op, dense_load(partial, ZERO, lanes, site), width)
        folds.append(Write(folded, (ramp(ZERO, 1, count),), totals))
        total = load(folded, (make(Op.SUB, I32, (index(vector.var), vector.min)),), site)
        after.append(
            Write(storage, at, node(op, type, (load(storage, at, site), total), None, site))
        )

    def stored(writes: list[Write]) -> Store:
        return replace(store, writes=tuple(writes))

    row = replace(vector, var=lane, min=ZERO, extent=const(I32, lanes), body=stored(during))
    last = replace(vector, body=stored(after))
    body = block([stored(before), within_loops(around, row), stored(folds), last])
    return reduce(lambda inner, each: Allocate(each, inner, store.site), temporaries, body)


def _term(write: Write, store: Store) -> Expr | None:
    """What an update combines its own element with. Products are better off paired."""
    storage, at, value = write
    if value.op not in _REORDERED or value.type.is_float or value.type.is_bool or at[0].reads:
        return None
    own = load(storage, (at[0].plain,))
    parts = operands(value.op, value)
    rest = [part for part in parts if part.plain is not own]
    written = {each.storage for each in store.writes}
    if len(rest) != len(parts) - 1 or any(e.reads & written or e.op is Op.MUL for e in rest):
        return None
    return reduce(lambda a, b: node(value.op, value.type, (a, b), None, value.site), rest)


def _folded(op: Op, e: Expr, width: int) -> Expr:
    """Combines each `width` adjacent lanes, in pairs for as long as that is possible."""
    while width > 1:
        step = width if width % 2 else 2
        e, *others = (shuffle([e], range(n, e.type.lanes, step), e.site) for n in range(step))
        for other in others:
            e = node(op, e.type, (e, other), None, e.site)
        width //= step
    return e
