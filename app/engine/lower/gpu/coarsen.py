"""Gives a work-group the work of several, where each work-item has only a point to compute.

A GPU starts about one group in a nanosecond, and one load for each resident thread is too few to
keep DRAM busy. So in a large grid of small groups, each work-item takes neighbouring rows, which
also share a stencil's loads. Groups that share memory or wait for one another are left alone.
"""

from __future__ import annotations

from ...ir import build
from ...ir.expr import Op, const
from ...ir.linear import combine
from ...ir.pipeline import LoopKind
from ...ir.program import Remark
from ...ir.specialize import specialize
from ...ir.stmt import For, Invoke, Stmt, Store, Variable, block, children, sequence, walk
from ...ir.types import I32
from ..loops.unroll import check_size
from .kernel import GridCoordinate, Kernel, guarded, has_loop, is_for_all

_FACTORS = (4, 2)
_FEWEST_GROUPS = 2048  # that are left, so that the largest GPU still has several waves
_MOST_POINTS = 3  # that a work-item stores before
_MOST_NODES = 1600  # after


def coarsen_groups(kernel: Kernel) -> None:
    first, *rest = sequence(kernel.body)
    body = block(rest)
    if not is_for_all(first) or not _is_simple(body, kernel):
        return
    if any(extent.op is not Op.CONST for extent in kernel.grid):
        return
    axis = int(kernel.grid[1].integer > 1)
    count, nodes = kernel.grid[axis].integer, check_size(body)
    for factor in _FACTORS:
        is_large = kernel.groups >= factor * _FEWEST_GROUPS and count >= 4 * factor
        if is_large and factor * nodes <= _MOST_NODES:
            kernel.body = block([first, _merged(body, kernel, axis, factor)])
            message = f"Each work-group of {kernel.name} does the work of {factor} blocks"
            kernel.remarks.append(Remark("gpu-coarsened", message, kernel.site))
            return


def _is_simple(body: Stmt, kernel: Kernel) -> bool:
    if kernel.local or kernel.scratch or has_loop(body, LoopKind.SERIAL):
        return False
    if any(isinstance(s, Invoke) or (isinstance(s, Store) and s.atomic) for s in walk(body)):
        return False
    return _points(body, kernel) <= _MOST_POINTS


def _points(stmt: Stmt, kernel: Kernel) -> int:
    if isinstance(stmt, Store):
        return sum(write.storage not in kernel.private for write in stmt.writes)
    inner = sum(_points(child, kernel) for child in children(stmt))
    return inner * (stmt.var.high + 1) if isinstance(stmt, For) else inner


def _merged(body: Stmt, kernel: Kernel, axis: int, factor: int) -> Stmt:
    count, size = kernel.grid[axis].integer, kernel.group[axis]
    groups, threads = GridCoordinate("group", axis), GridCoordinate("local", axis)
    olds = {var: at for var, at in kernel.coordinates.items() if at in (groups, threads)}
    left = -(-count // factor)
    group = kernel.coordinate("merged_block", groups, 0, left - 1)
    thread = kernel.coordinate("merged_thread", threads, 0, size - 1)
    var = Variable("part", 0, factor - 1)
    part = build.index(var)
    if axis:  # along the first axis, neighbouring threads must keep neighbouring points
        row = combine((thread, factor), (part, 1))
        part, thread = build.div(row, size), build.mod(row, size)
    number = combine((group, factor), (part, 1))
    body = specialize(body, {old: number if at == groups else thread for old, at in olds.items()})
    kernel.coordinates = {v: at for v, at in kernel.coordinates.items() if v not in olds}
    kernel.grid = tuple(const(I32, left) if d == axis else n for d, n in enumerate(kernel.grid))
    kernel.merged = factor
    body = guarded(build.lt(number, count), body, kernel.site)
    return For(var, build.ZERO, const(I32, factor), LoopKind.UNROLLED, body, kernel.site)
