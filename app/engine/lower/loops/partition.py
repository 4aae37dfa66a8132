"""Splits a loop into its edges and a steady state where clamps and tails have gone.

For `in[clamp(16 * x + lane - 1, 0, 99)]`, both ends of the clamp are idle for x in [1, 5], so the
middle loop loads plain vectors. Edges are partitioned further only where they are small, which
keeps the code short.
"""

from __future__ import annotations

from dataclasses import replace

from ...ir import build
from ...ir.build import add, index, maximum, minimum, sub
from ...ir.expr import Expr
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.specialize import specialize
from ...ir.stmt import NOTHING, For, If, Stmt, block, map_children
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


def _split(loop: For, steady: SteadyState, vectors: tuple[For, ...]) -> Stmt:
    (low, high), end = steady.interval, add(loop.min, loop.extent)
    first = loop.min if low is None else minimum(maximum(low, loop.min), end)
    last = end if high is None else maximum(minimum(add(high, 1), end), first)
    if loop.kind is LoopKind.PARALLEL or steady.conditions:
        at = index(loop.var)
        is_steady = build.all_of([build.le(first, at), build.lt(at, last), *steady.conditions])
        middle = _partition(specialize(loop.body, {loop.var: at}, steady.choices), vectors)
        return replace(loop, body=If(is_steady, middle, _partition(loop.body, vectors), loop.site))

    def part(start: Expr, stop: Expr, settled: dict[Expr, Expr]) -> Stmt:
        if start is stop:
            return NOTHING
        narrowed = replace(loop, min=start, extent=sub(stop, start), partition="never")
        copy = specialize(narrowed, {}, settled)
        return _partition(copy, vectors) if settled or check_size(loop) <= _SMALL_EDGE else copy

    return block(
        [part(loop.min, first, {}), part(first, last, steady.choices), part(last, end, {})]
    )
