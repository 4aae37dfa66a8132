"""Loads two adjacent elements at once where each lane looks up both, as interpolation does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...ir.build import ZERO, Args
from ...ir.expr import Expr, Op, node, postorder, rewrite, with_args
from ...ir.linear import Terms, accumulate
from ...ir.program import LoweredProgram
from ...ir.ranges import bounds, may_wrap
from ...ir.stmt import Stmt, Store, expressions, map_children, map_expressions
from ...ir.types import BOOL, I32
from ...ir.vectors import (
    constant_of,
    converted,
    is_vector_of_data,
    narrowest,
    paired_index,
    ramp,
    shuffle,
    splat,
    split_index,
)

_SMALL_TABLE = 256  # entries, which are better looked up in registers
_DEEPEST_SUM = 6  # a shared operand is visited once for each use


def pair_gathers(program: LoweredProgram) -> LoweredProgram:
    return replace(program, body=_visit(program.body))


def _visit(stmt: Stmt) -> Stmt:
    if not isinstance(stmt, Store):
        return map_children(stmt, _visit)
    loads = postorder(expressions(stmt), enter=is_vector_of_data)
    gathers = [e for e in loads if _is_gather(e)]
    halves: dict[Expr, Expr] = {}
    for places, paired in ((_places, _adjacent), (_clamped_places, _adjacent_or_same)):
        rows: dict[object, dict[int, Expr]] = {}
        for e in gathers:
            for row, offset in places(e.args[0].plain):
                rows.setdefault((e.storage, e.type, row), {})[offset] = e
        for found in rows.values():
            for offset, first in sorted(found.items()):
                second = found.get(offset + 1)
                if second and first.plain not in halves and second.plain not in halves:
                    halves[first.plain], halves[second.plain] = paired(first, second)

    def visit(e: Expr, args: Args) -> Expr:
        return halves.get(e.plain) or with_args(e, args)

    if not halves:
        return stmt
    return map_expressions(stmt, lambda e: rewrite(e, visit, None, is_vector_of_data))


def _places(at: Expr) -> Iterator[tuple[object, int]]:
    """An index as a constant, and all the rest."""
    terms: Terms = {}
    offset = _accumulate(terms, at, 1)
    yield frozenset(terms.items()), offset


def _clamped_places(at: Expr) -> Iterator[tuple[object, int]]:
    """Likewise for a constant inside a clamp, as under `repeat_edge`."""
    terms: Terms = {}
    outside = _accumulate(terms, at, 1)
    for atom in (atom for atom, factor in terms.items() if factor == 1):
        inner, limits = atom, []
        while inner.op in (Op.MIN, Op.MAX) and inner.type.lanes > 1:
            limits.append((inner.op, inner.args[1]))
            inner = inner.args[0]
        others = frozenset(term for term in terms.items() if term[0] is not atom)
        for row, offset in _places(inner) if limits else ():
            yield (outside, others, *limits, row), offset


def _adjacent(first: Expr, second: Expr) -> tuple[Expr, Expr]:
    return _pair_at(first.args[0], first)


def _adjacent_or_same(first: Expr, second: Expr) -> tuple[Expr, Expr]:
    """At the buffer's last element, the pair starts one earlier."""
    type, site = first.args[0].type, first.site
    (start, at), (other, then) = (split_index(load.args[0]) for load in (first, second))
    (low, high), last = bounds(start), bounds(at)[1] - 1
    # Channels can share the lanes' own part of the index, if that is where the limit goes.
    if other.plain is not start.plain or low + last < 0 or high + last + 2 > first.storage.size:
        start, at, then, last = ZERO, first.args[0], second.args[0], first.storage.size - 2
    limited = whole = node(Op.MIN, type, (at, splat(type, last)), None, site)
    if start is not ZERO:
        whole = node(Op.ADD, type, (node(Op.BROADCAST, type, (start,)), limited), None, site)
    pair, value = _pair_at(whole, first), first.type
    if value.bits < 32 and not value.is_float:  # LLVM would build each half from the scalars again
        wide = value.with_kind("uint").with_bits(2 * value.bits)
        words = node(Op.REINTERPRET, wide, pair[0].args, None, site)
        pair = words, node(Op.SHR, wide, (words, splat(wide, value.bits)), None, site)

    def picked(index: Expr) -> Expr:
        is_first = node(Op.EQ, BOOL.with_lanes(type.lanes), (index, limited), None, site)
        chosen = node(Op.SELECT, pair[0].type, (is_first, *pair), None, site)
        return converted(value.scalar, chosen)

    return picked(at), picked(then)


def _pair_at(at: Expr, like: Expr) -> tuple[Expr, Expr]:
    lanes, site = 2 * like.type.lanes, like.site
    both = node(Op.LOAD, like.type.with_lanes(lanes), (paired_index(at),), like.storage, site)
    return shuffle([both], range(0, lanes, 2), site), shuffle([both], range(1, lanes, 2), site)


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
    if e.op is Op.RAMP:
        steps = ramp(ZERO, e.stride, e.type.lanes)
        terms[steps] = terms.get(steps, 0) + scale
        return accumulate(terms, e.args[0], scale)
    if depth and e.op in (Op.ADD, Op.SUB):
        sign = 1 if e.op is Op.ADD else -1
        first = _accumulate(terms, e.args[0], scale, depth - 1)
        return first + _accumulate(terms, e.args[1], sign * scale, depth - 1)
    if e.op is Op.MUL and (factor := constant_of(e.args[1])) is not None:
        return _accumulate(terms, e.args[0], scale * factor, depth)
    terms[e] = terms.get(e, 0) + scale
    return 0
