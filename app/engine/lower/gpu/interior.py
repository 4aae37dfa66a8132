"""Gives the work-groups in the middle of the grid a body with no clamps and no boundary tests.

    out[min(32 * b, w - 32) + t] = in[max(min(32 * b, w - 32) + t - 1, 0)]

becomes, for 1 <= b <= 62, `out[32 * b + t] = in[32 * b + t - 1]`, whose alignment is known too.
The range is found by trial: a group index with a narrower range lets the constructors simplify.
It gives up where a group's index is divided, as after `fuse`.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import groupby

from ...ir import build
from ...ir.expr import Expr, Op, postorder
from ...ir.specialize import specialize
from ...ir.stmt import If, Stmt, Variable, block, map_children, sequence, walk
from .kernel import Kernel, accesses, is_for_all, roots_of
from .placement import redirected

_Ranges = dict[Variable, tuple[int, int]]
_TESTS = (Op.MIN, Op.MAX, Op.LT, Op.LE, Op.EQ, Op.NE)
_FEWEST_GROUPS = 3


def specialize_interior(kernel: Kernel) -> None:
    indices = [
        var
        for var, coordinate in kernel.coordinates.items()
        if coordinate.level == "group" and var.high + 1 >= _FEWEST_GROUPS
    ]
    tests = [e for e in _tests(roots_of(kernel.body)) if not e.free.isdisjoint(indices)]
    ranges = {var: (-(-var.high // 4), var.high - -(-var.high // 4)) for var in indices}
    fewest = _count_left(tests, ranges)
    if fewest >= len(_tests(tests)):
        return
    for var in indices:
        low, high = ranges[var]
        for margin in _margins(low):
            if _count_left(tests, ranges | {var: (margin, high)}) <= fewest:
                ranges[var] = (low := margin), high
                break
        for margin in _margins(var.high - high):
            if _count_left(tests, ranges | {var: (low, var.high - margin)}) <= fewest:
                ranges[var] = low, var.high - margin
                break

    inside, narrowed = build.TRUE, {}
    for var, (low, high) in reversed(ranges.items()):
        if (low, high) != (var.low, var.high):
            narrowed[var] = kernel.coordinate(
                f"inner_{var.name}", kernel.coordinates[var], low, high
            )
            index = build.index(var)
            inside = build.all_of([inside, build.le(low, index), build.le(index, high)])
    if not narrowed:
        return
    uses = Counter(access.storage for access in accesses(kernel.body))

    def in_two_versions(stmt: Stmt) -> Stmt:
        inner = specialize(stmt, narrowed)
        if len(_tests(roots_of(inner))) >= len(_tests(roots_of(stmt))):
            return stmt
        # An array stays in registers only if all its indices are constant, as they may be here.
        places = {}
        for array, count in Counter(access.storage for access in accesses(stmt)).items():
            if array in kernel.private and count == uses[array]:
                twin = replace(array, name=f"inner_{array.name}")
                kernel.private[twin], places[array] = kernel.private[array], (twin, build.ZERO)
        return If(inside, redirected(inner, places), stmt, kernel.site)

    def visit(stmt: Stmt) -> Stmt:
        """Barriers stay outside the test."""
        parts = []
        for is_shared, run in groupby(
            sequence(stmt), lambda part: any(map(is_for_all, walk(part)))
        ):
            if is_shared:
                parts += [map_children(part, visit) for part in run]
            else:
                parts.append(in_two_versions(block(run)))
        return block(parts)

    kernel.body = visit(kernel.body)


def _tests(roots: list[Expr]) -> list[Expr]:
    return [e for e in postorder(roots) if e.op in _TESTS and e.free and not e.reads]


def _count_left(tests: list[Expr], ranges: _Ranges) -> int:
    narrowed = {var: build.index(Variable(var.name, *within)) for var, within in ranges.items()}
    done: dict[Expr, Expr] = {}
    return len(_tests([build.substitute(test, narrowed, done).plain for test in tests]))


def _margins(limit: int) -> list[int]:
    """0, 1, 2, 4, ... below `limit`."""
    return [margin for margin in (0, *(1 << power for power in range(31))) if margin < limit]
