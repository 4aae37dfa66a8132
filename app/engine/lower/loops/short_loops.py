"""Marks very short innermost loops for unrolling, such as those of a 3x3 reduction.

Their counters and branches cost as much as their work, and their indices then become constants.
"""

from __future__ import annotations

from dataclasses import replace

from ...ir.build import as_int
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.stmt import For, Stmt, map_children, walk
from .unroll import check_size

_MOST_ITERATIONS = 5
_MOST_OPERATIONS = 600


def unroll_short_loops(program: LoweredProgram) -> LoweredProgram:
    return replace(program, body=_visit(program.body, False))


def _visit(stmt: Stmt, is_repeated: bool) -> Stmt:
    if not isinstance(stmt, For):
        return map_children(stmt, lambda child: _visit(child, is_repeated))
    loop = replace(stmt, body=_visit(stmt.body, True))
    count = as_int(loop.extent) or 0
    is_short = 0 < count <= _MOST_ITERATIONS
    # A loop that partitioning made is an edge, which runs too seldom to repay more code.
    if not (is_repeated and is_short and loop.kind is LoopKind.SERIAL) or loop.partition == "never":
        return loop
    kinds = {inner.kind for inner in walk(loop.body) if isinstance(inner, For)}
    is_innermost = kinds <= {LoopKind.UNROLLED, LoopKind.VECTORIZED}
    if is_innermost and count * check_size(loop.body) <= _MOST_OPERATIONS:
        return replace(loop, kind=LoopKind.UNROLLED)
    return loop
