"""Loads two adjacent elements at once where each lane looks up both, as interpolation does."""

from __future__ import annotations

from dataclasses import replace

from ...ir.build import Args
from ...ir.expr import Expr, Op, node, postorder, rewrite
from ...ir.linear import Terms, accumulate
from ...ir.program import LoweredProgram
from ...ir.ranges import bounds, may_wrap
from ...ir.stmt import Stmt, Store, expressions, map_children, map_expressions
from ...ir.types import I32
from ...ir.vectors import constant_of, narrowest, paired_index, shuffle, split_index

_SMALL_TABLE = 256  # entries, which are better looked up in registers
_DEEPEST_SUM = 6  # a shared operand is visited once for each use


def pair_gathers(program: LoweredProgram) -> LoweredProgram:
    return replace(program, body=_visit(program.body))


def _visit(stmt: Stmt) -> Stmt:
    if not isinstance(stmt, Store):
        return map_children(stmt, _visit)
    rows: dict[object, dict[int, Expr]] = {}
    for e in postorder(expressions(stmt), enter=_holds_vector_loads):
        if _is_gather(e):
            terms: Terms = {}
            offset = _accumulate(terms, e.args[0].plain, 1)
            rows.setdefault((e.storage, e.type, frozenset(terms.items())), {})[offset] = e
    halves: dict[Expr, Expr] = {}
    for row in rows.values():
        for offset in sorted(row):
            if offset + 1 in row and row[offset].plain not in halves:
                first, lanes = row[offset], 2 * row[offset].type.lanes
                at = paired_index(first.args[0])
                both = node(Op.LOAD, first.type.with_lanes(lanes), (at,), first.storage, first.site)
                for n in (0, 1):
                    halves[row[offset + n].plain] = shuffle([both], range(n, lanes, 2), first.site)

    def visit(e: Expr, args: Args) -> Expr:
        return halves.get(e.plain) or node(e.op, e.type, args, e.payload, e.site)

    if not halves:
        return stmt
    return map_expressions(stmt, lambda e: rewrite(e, visit, None, _holds_vector_loads))


def _holds_vector_loads(e: Expr) -> bool:
    return e.type.lanes > 1 and bool(e.reads)


def _is_gather(e: Expr) -> bool:
    if e.op is not Op.LOAD or e.args[0].op is Op.RAMP or e.type.is_bool or e.type.bits > 32:
        return False
    low, high = bounds(split_index(e.args[0])[1])
    return min(high - low, e.storage.size) > _SMALL_TABLE


def _accumulate(terms: Terms, e: Expr, scale: int, depth: int = _DEEPEST_SUM) -> int:
    """As `linear.accumulate`, for a vector."""
    e = narrowest(e)
    if e.type.scalar is not I32 and may_wrap(e):
        terms[e] = terms.get(e, 0) + scale
        return 0
    if e.op is Op.BROADCAST:
        return accumulate(terms, e.args[0], scale)
    if depth and e.op in (Op.ADD, Op.SUB):
        sign = 1 if e.op is Op.ADD else -1
        first = _accumulate(terms, e.args[0], scale, depth - 1)
        return first + _accumulate(terms, e.args[1], sign * scale, depth - 1)
    if e.op is Op.MUL and (factor := constant_of(e.args[1])) is not None:
        return _accumulate(terms, e.args[0], scale * factor, depth)
    terms[e] = terms.get(e, 0) + scale
    return 0
