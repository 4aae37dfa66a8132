"""Splits a loop into its edges and a steady state where clamps and tails have gone.

For `in[clamp(16 * x + lane - 1, 0, 99)]`, both ends of the clamp are idle for x in [1, 5], so the
middle loop loads plain vectors. Edges are partitioned further only where they are small, which
keeps the code short.
"""

from __future__ import annotations

from dataclasses import replace

from ...ir import build
from ...ir.build import add, index, maximum, minimum, sub
from ...ir.expr import Expr, postorder
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.specialize import specialize
from ...ir.stmt import (
    NOTHING,
    Allocate,
    For,
    If,
    Stmt,
    block,
    expressions,
    map_children,
    sequence,
    walk,
)
from .steady_state import LOOPING, SteadyState, find_steady_state
from .unroll import check_size

_SMALL_EDGE = 64  # operations


def partition_loops(program: LoweredProgram) -> LoweredProgram:
    return replace(program, body=_partition(program.body))


def _partition(stmt: Stmt, vectors: tuple[For, ...] = ()) -> Stmt:
    """`vectors` are the vector loops around it."""
    if isinstance(stmt, For) and stmt.kind in LOOPING and stmt.partition != "never":
        steady = find_steady_state(stmt, vectors)
        if steady is not None:
            return _split(stmt, steady, vectors)
    if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED:
        vectors += (stmt,)
    return map_children(stmt, lambda child: _partition(child, vectors))


def _holds_any(stmt: Stmt, decisions: dict[Expr, Expr], loop: For) -> bool:
    roots = [e.plain for each in walk(stmt) for e in expressions(each)]
    return any(e in decisions for e in postorder(roots, enter=lambda e: loop.var in e.free))


def _split(loop: For, steady: SteadyState, vectors: tuple[For, ...]) -> Stmt:
    (low, high), end = steady.interval, add(loop.min, loop.extent)
    first = loop.min if low is None else minimum(maximum(low, loop.min), end)
    last = end if high is None else maximum(minimum(add(high, 1), end), first)
    if loop.kind is LoopKind.PARALLEL or steady.conditions:
        at = index(loop.var)
        is_steady = build.all_of([build.le(first, at), build.lt(at, last), *steady.conditions])

        def either_way(stmt: Stmt) -> Stmt:
            """Statements at either end that hold none of the decisions are not copied."""
            if isinstance(stmt, Allocate):
                return map_children(stmt, either_way)
            parts = sequence(stmt)
            deciding = [n for n, each in enumerate(parts) if _holds_any(each, steady.choices, loop)]
            start, stop = (deciding[0], deciding[-1] + 1) if deciding else (0, len(parts))
            copied = block(parts[start:stop])
            middle = _partition(specialize(copied, {loop.var: at}, steady.choices), vectors)
            choice = If(is_steady, middle, _partition(copied, vectors), loop.site)
            before, after = (block(each) for each in (parts[:start], parts[stop:]))
            return block([_partition(before, vectors), choice, _partition(after, vectors)])

        return replace(loop, body=either_way(loop.body))

    def part(start: Expr, stop: Expr, settled: dict[Expr, Expr]) -> Stmt:
        if start is stop:
            return NOTHING
        narrowed = replace(loop, min=start, extent=sub(stop, start), partition="never")
        copy = specialize(narrowed, {}, settled)
        return _partition(copy, vectors) if settled or check_size(loop) <= _SMALL_EDGE else copy

    return block(
        [part(loop.min, first, {}), part(first, last, steady.choices), part(last, end, {})]
    )
