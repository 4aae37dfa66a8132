"""A program's loops in the notation of Halide's `print_loop_nest`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...engine.ir.pipeline import Definition, Fuse, Level, PipelineDef, Rename
from ...engine.ir.stmt import Allocate, Block, For, Produce, Stmt, Store, children, walk
from ..expressions import nodes


class LoopNest:
    """Shows no extent that depends on the buffers, as those may only have been assumed."""

    def __init__(self, pipeline: PipelineDef) -> None:
        self._funcs = {func.name: func for func in pipeline.funcs}

    def lines(self, stmt: Stmt) -> Iterator[str]:
        if isinstance(stmt, Block):
            yield from self._sequence(stmt.stmts)
        elif isinstance(stmt, Store):
            yield f"{stmt.writes[0].storage.func}(...) = ..."
        elif isinstance(stmt, Produce):
            yield from _under(f"produce {stmt.func}", self.lines(stmt.body))
        elif isinstance(stmt, For) and not self._is_single(stmt):
            device = "<Default_GPU>" if stmt.kind.value.startswith("gpu") else ""
            yield from _under(
                f"{stmt.kind.value} {self._loop(stmt)}{device}", self.lines(stmt.body)
            )
        elif isinstance(stmt, Allocate) and self._is_stored_apart(stmt):
            yield from _under(f"store {stmt.storage.func}", self.lines(stmt.body))
        else:
            for child in children(stmt):
                yield from self.lines(child)

    def _sequence(self, stmts: Sequence[Stmt]) -> Iterator[str]:
        for position, stmt in enumerate(stmts):
            yield from self.lines(stmt)
            rest = stmts[position + 1 :]
            if isinstance(stmt, Produce) and rest and not self._funcs[stmt.func].outputs:
                yield from _under(f"consume {stmt.func}", self._sequence(rest))
                return

    def _is_single(self, loop: For) -> bool:
        """At the root, one iteration may only be due to the size of the latest run."""
        if loop.extent is not nodes.int32(1):
            return False
        func = self._funcs.get(loop.site.func or "")
        is_at_root = func is not None and func.compute_at == Level()
        return not is_at_root or " in [" in self._loop(loop)

    def _is_stored_apart(self, allocation: Allocate) -> bool:
        func = self._funcs[allocation.storage.func or ""]
        is_first_value = allocation.storage.name in (func.name, f"{func.name}.0")
        return is_first_value and func.store_at not in (None, func.compute_at)

    def _loop(self, loop: For) -> str:
        for store in walk(loop):
            owner = (store.writes[0].storage.func or "") if isinstance(store, Store) else None
            if isinstance(store, Store) and loop.var.name.startswith(f"{owner}."):
                func = self._funcs[owner or ""]
                name = loop.var.name.removeprefix(f"{owner}.")
                fixed = {
                    bound.var: (nodes.constant_int(bound.min), nodes.constant_int(bound.extent))
                    for bound in func.bounds
                    if bound.min is not None and bound.extent is not None
                }
                return _describe(func.stages[store.stage], name, fixed)
        return loop.var.name


def _under(heading: str, lines: Iterator[str]) -> Iterator[str]:
    yield f"{heading}:"
    yield from (f"  {line}" for line in lines)


def _describe(stage: Definition, name: str, fixed: dict[str, tuple[int | None, int | None]]) -> str:
    """The loop's ancestors and its own name, with its range if the schedule fixes that."""
    ranges = fixed | {
        each.name: (nodes.constant_int(each.min), nodes.constant_int(each.extent))
        for each in stage.rvars
    }
    paths: dict[str, str] = {}
    for step in stage.splits:
        old = step.inner if isinstance(step, Fuse) else step.old
        low, extent = ranges.pop(old, (None, None))
        stem = paths.get(old, old.partition("$")[0])
        if isinstance(step, Fuse):
            other = ranges.pop(step.outer, (None, None))[1]
            made = {step.fused: (0, extent and other and extent * other)}
        elif isinstance(step, Rename):
            made = {step.new: (low or 0, extent)}
        else:
            factor = nodes.constant_int(step.factor)
            made = {
                step.inner: (0, factor),
                step.outer: (0, extent and factor and -(-extent // factor)),
            }
        ranges |= made
        paths |= {each: f"{stem}.{each.rpartition('.')[2].partition('$')[0]}" for each in made}
    low, extent = ranges.get(name, (None, None))
    shown = paths.get(name, name.partition("$")[0])
    return shown if low is None or not extent else f"{shown} in [{low}, {low + extent - 1}]"
