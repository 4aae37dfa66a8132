"""Perfect loop nests around one store: what a single instruction's shape can stand for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

from ...ir.build import ZERO, add, as_int, index, minimum, operands, sub, substitute
from ...ir.expr import Expr, Op, postorder
from ...ir.linear import combine, from_terms, greatest_difference, highest, terms_of
from ...ir.pipeline import LoopKind
from ...ir.specialize import counter
from ...ir.stmt import For, Stmt, Store, Variable, expressions, map_expressions
from ...ir.types import I32


class Unsuitable(Exception):
    """A unit cannot take this nest. The text completes "it runs on the scalar unit, as ..."."""


@dataclass(frozen=True)
class Axis:
    """A loop that counts from 0."""

    var: Variable
    extent: Expr
    is_reduction: bool
    width: int = 0  # the lanes that the schedule asks for; 0 where it is not vectorized

    @property
    def most(self) -> int:
        return max(1, min(highest(self.extent), self.var.high + 1))


@dataclass(frozen=True)
class VectorLoops:
    axes: tuple[Axis, ...]  # outermost first
    store: Store


def perfect_nest(loop: For) -> tuple[list[For], Store] | None:
    loops: list[For] = []
    stmt: Stmt = loop
    while isinstance(stmt, For):
        loops.append(stmt)
        stmt = stmt.body
    return (loops, stmt) if isinstance(stmt, Store) else None


def as_nest(loops: Sequence[For], store: Store) -> VectorLoops:
    """Raises `Unsuitable` unless the loops cover a box."""
    loops = list(loops)
    widths = {
        loop.var: max(1, highest(loop.extent)) for loop in loops if loop.kind is LoopKind.VECTORIZED
    }
    for position in reversed(range(len(loops) - 1)):
        outer, inner = loops[position : position + 2]
        bounding = {v for each in loops[position + 2 :] for v in each.min.free | each.extent.free}
        if bounding.isdisjoint((outer.var, inner.var)) and (joined := _rejoin(outer, inner, store)):
            loop, store = joined
            loops[position : position + 2] = [loop]
            if inner.var in widths:
                widths[loop.var] = widths[inner.var] * widths.get(outer.var, 1)
            elif outer.var in widths:
                widths[loop.var] = widths[outer.var]
    variables = {loop.var for loop in loops}
    if any(variables & (loop.min.free | loop.extent.free) for loop in loops):
        raise Unsuitable("the bounds of one of its loops depend on another")
    axes, values = [], {}
    for loop in loops:
        var = counter(loop.var.name, ZERO, loop.extent)
        var.high = max(1, min(var.high, loop.var.high - loop.var.low))  # 0 would be a constant
        values[loop.var] = add(loop.min, index(var))
        axes.append(Axis(var, loop.extent, loop.is_reduction, widths.get(loop.var, 0)))
    return VectorLoops(tuple(axes), _substituted(store, values))


def _substituted(store: Store, values: dict[Variable, Expr]) -> Store:
    done: dict[Expr, Expr] = {}
    result = map_expressions(store, lambda e: substitute(e, values, done))
    assert isinstance(result, Store)
    return result


def _rejoin(outer: For, inner: For, store: Store) -> tuple[For, Store] | None:
    """Undoes a split, with its guarded or shifted tail: the two loops as one."""
    start = next(_starts(outer.var, inner.var, store), None)
    if start is None or inner.min is not ZERO or outer.is_reduction != inner.is_reduction:
        return None
    limits = operands(Op.MIN, inner.extent.plain)
    factors = [limit.integer for limit in limits if limit.op is Op.CONST]
    ends = [add(start, limit) for limit in limits if limit.op is not Op.CONST]
    if len(factors) != 1 or any(outer.var in end.free for end in ends):
        return None

    def start_at(iteration: Expr) -> Expr:
        return substitute(start, {outer.var: iteration})

    factor, following = factors[0], start_at(add(index(outer.var), 1))
    if as_int(sub(following, start)) != factor:
        # Pieces that overlap compute some points twice, which only a first definition may skip.
        has_gaps = greatest_difference(following, start) > factor
        may_be_empty = greatest_difference(ZERO, outer.extent) > -1
        if store.stage or has_gaps or may_be_empty or greatest_difference(start, following) > 0:
            return None
    first = start_at(outer.min)
    end = add(start_at(add(outer.min, sub(outer.extent, 1))), factor)
    for limit in ends:
        end = minimum(end, limit)
    extent = sub(end, first)
    var = counter(outer.var.name, ZERO, extent)
    var.high = max(1, min(var.high, factor * (outer.var.high - outer.var.low + 1) - 1))
    joined = _substituted(store, {inner.var: sub(add(first, index(var)), start)})
    if any(outer.var in e.free for e in expressions(joined)):
        return None
    return replace(inner, var=var, extent=extent), joined


def _starts(outer: Variable, inner: Variable, store: Store) -> Iterator[Expr]:
    """What the outer loop adds to the inner counter, wherever the two stand in one sum."""
    for e in postorder(each.plain for each in expressions(store)):
        if e.op is Op.LINEAR and not e.reads:
            terms = terms_of(e)[1]
            scale = terms.pop(index(inner), 0)
            moving = {atom: factor for atom, factor in terms.items() if outer in atom.free}
            is_apart = all(inner not in atom.free for atom in moving)
            if scale and moving and is_apart and not any(f % scale for f in moving.values()):
                yield from_terms(0, {atom: factor // scale for atom, factor in moving.items()})


def affine(e: Expr, axes: Sequence[Axis]) -> tuple[Expr, tuple[int, ...]] | None:
    """An int32 as its value at the first point, and a constant step along each axis."""
    steps = {axis.var: 0 for axis in axes}
    fixed: list[tuple[Expr, int]] = []
    constant, pending = 0, [(e, 1)]
    while pending:
        part, scale = pending.pop()
        if part.type is not I32:
            return None
        if part.free.isdisjoint(steps):
            fixed.append((part, scale))
        elif part.op is Op.INDEX:
            steps[part.var] += scale
        elif part.op is Op.LINEAR:
            constant += part.linear.constant * scale
            pending += [(a, scale * f) for a, f in zip(part.args, part.linear.factors, strict=True)]
        elif part.op in (Op.ADD, Op.SUB):
            pending += [(part.args[0], scale), (part.args[1], scale * (-1) ** (part.op is Op.SUB))]
        elif part.op is Op.MUL and part.args[1].op is Op.CONST:
            pending.append((part.args[0], scale * part.args[1].integer))
        else:
            return None
    return combine(*fixed, constant=constant), tuple(steps.values())


def dense_strides(axes: Sequence[Axis], used: Sequence[object]) -> tuple[tuple[int, ...], int]:
    """A packed layout over the axes where `used` is true, and its size."""
    sizes = [axis.most if is_used else 1 for axis, is_used in zip(axes, used, strict=True)]
    strides = [prod(sizes[d + 1 :]) if is_used else 0 for d, is_used in enumerate(used)]
    return tuple(strides), prod(sizes)


def is_one_to_one(axes: Sequence[Axis], strides: Sequence[int]) -> bool:
    """Whether the points along the axes that have a stride all lie at different addresses."""
    reach = 0
    for stride, most in sorted((abs(s), a.most) for s, a in zip(strides, axes, strict=True) if s):
        if stride <= reach and most > 1:
            return False
        reach += stride * (most - 1)
    return True


def with_vector_inside(loop: For) -> For:
    """Moves a vector loop over independent points inside the loops that it directly holds."""
    inner = loop.body
    if (
        loop.kind is not LoopKind.VECTORIZED
        or loop.is_reduction
        or not isinstance(inner, For)
        or inner.kind is LoopKind.VECTORIZED
        or loop.var in inner.min.free | inner.extent.free
    ):
        return loop
    return replace(inner, body=with_vector_inside(replace(loop, body=inner.body)))
