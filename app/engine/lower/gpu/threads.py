"""Fuses a kernel's thread loops: what is left is the work of one work-item.

The innermost thread loop is dimension 0, and a group is as large as its largest loop along each
dimension. Smaller loops become tests. A barrier must be reached by all, so the tests move inside:

    threads y < 8:            if y < 8 and x < 34: a
      threads x < 34: a       barrier
      barrier                 if y < 8 and x < 32: b
      threads x < 32: b
"""

from __future__ import annotations

from dataclasses import replace

from ....base.errors import HalideError
from ....base.source import Site
from ...ir import build
from ...ir.expr import Expr, Op, const
from ...ir.pipeline import LoopKind
from ...ir.stmt import (
    NOTHING,
    Block,
    For,
    If,
    Invoke,
    Produce,
    Stmt,
    block,
    children,
    map_children,
    walk,
    written_in,
)
from ...ir.types import I32
from .kernel import (
    STAGE,
    THREAD_KINDS,
    GridCoordinate,
    Kernel,
    guarded,
    has_loop,
    is_barrier,
    is_for_all,
)
from .limits import DeviceLimits

_Guards = tuple[tuple[Expr, Site], ...]


def _height(stmt: Stmt, kinds: tuple[LoopKind, ...]) -> int:
    """How many loops of these kinds nest in `stmt`, itself included."""
    own = isinstance(stmt, For) and stmt.kind in kinds
    return own + max((_height(child, kinds) for child in children(stmt)), default=0)


def size_group(kernel: Kernel, limits: DeviceLimits) -> None:
    widest: dict[int, For] = {}
    for loop in walk(kernel.body):
        if isinstance(loop, For) and loop.kind in THREAD_KINDS:
            dimension = _height(loop.body, THREAD_KINDS)
            if dimension not in widest or loop.var.high > widest[dimension].var.high:
                widest[dimension] = loop
    if not widest:
        return
    kernel.group = tuple(widest[d].var.high + 1 if d in widest else 1 for d in range(3))
    kernel.group_site = max(widest.values(), key=lambda loop: loop.var.high).site
    for dimension, loop in widest.items():
        most = limits.work_items_along[dimension]
        if kernel.group[dimension] > most:
            limit = f"{most:,} along dimension {dimension}"
            raise group_too_large(kernel, f"{limits.name} allows {limit}", loop.site)
    if kernel.work_items > limits.work_items:
        raise group_too_large(kernel, f"{limits.name} allows {limits.work_items:,}")


def group_too_large(kernel: Kernel, limit: str, site: Site | None = None) -> HalideError:
    shape = " x ".join(str(size) for size in kernel.group if size > 1)
    return HalideError(
        f"a work-group of {kernel.site.func} has {kernel.work_items:,} threads ({shape}),"
        f" but {limit}",
        (site or kernel.group_site or kernel.site).span,
        "Use smaller tiles, or split the thread loop and leave its outer part serial.",
    )


def mark_stages(stmt: Stmt, func: Site) -> Stmt:
    """Says which Func each part of a group's work belongs to, and drops the Produce nodes."""
    if isinstance(stmt, Produce):
        return mark_stages(stmt.body, stmt.site)
    if isinstance(stmt, For) and stmt.kind in THREAD_KINDS:
        return block([Invoke(STAGE, (), func), _without_produce(stmt)])
    if has_loop(stmt, LoopKind.GPU_BLOCK, *THREAD_KINDS) or isinstance(stmt, Block):
        return map_children(stmt, lambda child: mark_stages(child, func))
    return stmt if stmt is NOTHING else block([Invoke(STAGE, (), func), _without_produce(stmt)])


def _without_produce(stmt: Stmt) -> Stmt:
    if isinstance(stmt, Produce):
        return _without_produce(stmt.body)
    return map_children(stmt, _without_produce)


def map_blocks(kernel: Kernel) -> None:
    """Replaces the block loops with the group's place in the grid."""
    grid = [build.ONE] * 3
    inner = {stmt.var for stmt in walk(kernel.body) if isinstance(stmt, For)}

    def visit(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, For) or stmt.kind is not LoopKind.GPU_BLOCK:
            return map_children(stmt, visit)
        dimension = _height(stmt.body, (LoopKind.GPU_BLOCK,))
        kernel.coordinates[stmt.var] = GridCoordinate("group", dimension)
        if stmt.extent.free.isdisjoint(inner) and not stmt.extent.reads:
            grid[dimension] = stmt.extent
            return visit(stmt.body)
        grid[dimension] = const(I32, stmt.var.high + 1)
        return guarded(build.lt(build.index(stmt.var), stmt.extent), visit(stmt.body), stmt.site)

    kernel.body = visit(kernel.body)
    kernel.grid = tuple(grid)


def fuse_threads(kernel: Kernel) -> None:
    kernel.body = _Fuser(kernel).visit(kernel.body, 3, ())


class _Fuser:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._ids = [
            kernel.coordinate(f"thread_{axis}", GridCoordinate("local", d), 0, kernel.group[d] - 1)
            for d, axis in enumerate("xyz")
        ]

    def visit(self, stmt: Stmt, unbound: int, guards: _Guards) -> Stmt:
        """No loop around `stmt` has taken the dimensions below `unbound`."""
        if stmt is NOTHING or is_for_all(stmt):
            return stmt
        if guards and not any(map(is_for_all, walk(stmt))):
            stmt = self.visit(stmt, unbound, ())
            for condition, site in reversed(_joined(guards)):
                stmt = guarded(condition, stmt, site)
            return stmt
        if not has_loop(stmt, *THREAD_KINDS) and not any(map(is_for_all, walk(stmt))):
            return guarded(self._is_first(range(unbound)), stmt, self._kernel.site)
        if isinstance(stmt, For) and stmt.kind in THREAD_KINDS:
            dimension = _height(stmt.body, THREAD_KINDS)
            self._kernel.coordinates[stmt.var] = GridCoordinate("local", dimension)
            inside = build.lt(self._ids[dimension], stmt.extent)
            inside = build.and_(inside, self._is_first(range(dimension + 1, unbound)))
            return self.visit(stmt.body, dimension, self._with(guards, inside, stmt))
        if isinstance(stmt, For) and self._varies(stmt.extent, stmt, guards):
            inside = build.lt(build.index(stmt.var), stmt.extent)
            body = self.visit(stmt.body, unbound, self._with(guards, inside, stmt))
            return replace(stmt, extent=const(I32, stmt.var.high + 1), body=body)
        if isinstance(stmt, If) and self._varies(stmt.condition, stmt, guards):
            arms = (stmt.condition, stmt.body), (build.not_(stmt.condition), stmt.otherwise)
            return block(self.visit(arm, unbound, self._with(guards, c, stmt)) for c, arm in arms)
        return map_children(stmt, lambda child: self.visit(child, unbound, guards))

    def _is_first(self, dimensions: range) -> Expr:
        return build.all_of(build.eq(self._ids[d], 0) for d in dimensions)

    def _varies(self, control: Expr, stmt: Stmt, guards: _Guards) -> bool:
        """Whether this test has to move inside, past something that all threads must reach.

        OpenCL allows a barrier in a branch that the whole group takes, but PoCL gets some wrong.
        """
        if control.op is Op.CONST or not any(map(is_for_all, walk(stmt))):
            return False
        coordinates = self._kernel.coordinates
        by_thread = any(v in coordinates and coordinates[v].level == "local" for v in control.free)
        if by_thread or (control.reads and guards):  # the load may be valid only under the guards
            return True
        return isinstance(stmt, If) and control.reads.isdisjoint(written_in(stmt))

    def _with(self, guards: _Guards, condition: Expr, stmt: For | If) -> _Guards:
        if condition is build.TRUE:
            return guards
        if condition.reads & written_in(stmt) and any(map(is_barrier, walk(stmt))):
            raise HalideError(
                f"threads of {stmt.site.func} would have to wait for one another under a condition"
                " that they change themselves",
                stmt.site.span,
                "Compute the Funcs inside this loop at a block loop, or with no gpu_threads.",
            )
        return (*guards, (condition, stmt.site))


def _joined(guards: _Guards) -> list[tuple[Expr, Site]]:
    """A test that loads stays apart: its load may be valid only once the others have passed."""
    joined = [guards[0]]
    for condition, site in guards[1:]:
        if condition.reads:
            joined.append((condition, site))
        else:
            joined[-1] = build.and_(joined[-1][0], condition), site
    return joined
