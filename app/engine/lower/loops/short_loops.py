"""Marks very short innermost loops for unrolling, such as those of a 3x3 reduction.

Their counters and branches cost as much as their work, and their indices then become constants.
"""

from __future__ import annotations

from dataclasses import replace
from math import prod

from ...ir.build import as_int
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.specialize import most_iterations
from ...ir.stmt import For, Stmt, Store, expressions, map_children, walk
from ..nests.layout import IN_REGISTERS
from .unroll import check_size

_MOST_ITERATIONS = 5
_MOST_OPERATIONS = 600
_ENOUGH_COPIES = 8  # in a body, beside which a counter costs nothing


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
    inside = list(walk(loop.body))
    loops = [inner for inner in inside if isinstance(inner, For)]
    if any(inner.kind not in (LoopKind.UNROLLED, LoopKind.VECTORIZED) for inner in loops):
        return loop
    copies = prod(most_iterations(inner) for inner in loops if inner.kind is LoopKind.UNROLLED)
    if copies >= _ENOUGH_COPIES and not any(map(_may_stay_in_registers, inside)):
        return loop
    is_small = count * check_size(loop.body) <= _MOST_OPERATIONS
    return replace(loop, kind=LoopKind.UNROLLED) if is_small else loop


def _may_stay_in_registers(stmt: Stmt) -> bool:
    """Which it can only at constant indices."""
    if not isinstance(stmt, Store):
        return False
    touched = (stmt.writes[0].storage, *(s for e in expressions(stmt) for s in e.reads))
    return stmt.stage > 0 or any(each.bytes <= IN_REGISTERS for each in touched)
