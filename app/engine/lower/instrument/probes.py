"""Adds the events from which a thread timeline is drawn. It runs after all other passes.

    produce f:                  begin f; end f; begin fork
      parallel y:               parallel y:
        produce g: ...    =>      begin task; begin g; ...; end g
        f[...] = ...              f[...] = ...; end task
                                end fork; begin f; end f

A scope is closed around each parallel loop inside it, so waiting is never inside a block. Scopes
that are too short to time get no events, and are listed as merged into the one around them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from ....base.source import Site
from ...ir import build
from ...ir.compiling import compiling
from ...ir.expr import Expr, const
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.stmt import (
    Allocate,
    For,
    If,
    Invoke,
    Produce,
    Stmt,
    Store,
    Variable,
    block,
    map_children,
    walk,
)
from ...ir.types import I32

_INTERNAL = Site(None)


class ScopeKind(Enum):
    RUN = auto()  # scope 0: all that no other scope covers. It has no events.
    PRODUCE = auto()
    TASK = auto()  # its first event holds the index
    BATCH = auto()  # a thread's unbroken run of short tasks; its last event holds their number
    FORK = auto()  # a parallel loop, on the thread that started it
    MEMORY = auto()  # the life of a buffer that is outside all loops


class ParallelLoop(NamedTuple):
    var: Variable | str  # its counter, or the name that another compiler gives that
    site: Site


@dataclass
class ProbeScope:
    """An event's code is twice its scope's index, plus one at the end."""

    kind: ScopeKind
    func: str = ""
    site: Site = _INTERNAL
    parent: int = 0  # the scope that is open around it on the same thread
    loop: ParallelLoop | None = None  # the innermost parallel loop around it, or a fork's own
    fork: int = 0  # the outermost fork around it, if any
    merged: dict[str, Site] = field(default_factory=dict)  # Funcs produced in it with no events
    bytes: int = 0  # the most that it holds at once, apart from the scopes inside it
    is_cut: bool = False  # by a parallel loop, into several blocks
    cuts: tuple[int, ...] = ()  # for a fork: the scopes that are closed around it
    note: str = ""  # shown on its blocks
    merged_because: str = "too short to time one by one"


class _Place(NamedTuple):
    open: tuple[int, ...] = ()  # on this thread, outermost first
    func: str = ""
    loop: For | None = None
    fork: int = 0
    in_loop: bool = False
    in_batch: bool = False
    held: int = 0  # bytes allocated since the innermost open scope began


def is_parallel(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.kind is LoopKind.PARALLEL


def insert_probes(
    program: LoweredProgram, is_long: Callable[[Produce | For], bool]
) -> tuple[LoweredProgram, list[ProbeScope]]:
    """`is_long` says whether one production, or one task of a loop, is long enough to time."""
    prober = _Prober(is_long)
    with compiling():
        return replace(program, body=prober.visit(program.body, _Place())), prober.scopes


def _begin(scope: int, value: Expr = build.ZERO) -> Stmt:
    return Invoke("ls_event", (const(I32, 2 * scope), value), _INTERNAL)


def _end(scope: int) -> Stmt:
    return Invoke("ls_event", (const(I32, 2 * scope + 1), build.ZERO), _INTERNAL)


def _definition(stmt: Stmt, func: str, otherwise: Site) -> Site:
    """Where the first of the Func's stages in `stmt` is defined."""
    for inner in walk(stmt):
        if isinstance(inner, Store) and inner.writes[0].storage.func == func and inner.site.span:
            return Site(inner.site.span, func, func)
    return Site(otherwise.span, func, func)


class _Prober:
    def __init__(self, is_long: Callable[[Produce | For], bool]) -> None:
        self._is_long = is_long
        self.scopes = [ProbeScope(ScopeKind.RUN)]

    def visit(self, stmt: Stmt, place: _Place) -> Stmt:
        if isinstance(stmt, Produce):
            return self._produce(stmt, place._replace(func=stmt.func))
        if isinstance(stmt, Allocate):
            return self._allocate(stmt, place)
        if isinstance(stmt, For):
            if is_parallel(stmt):
                return self._parallel(stmt, place)
            place = place._replace(in_loop=True)
        if isinstance(stmt, Store) and place.open:
            scope, func = self.scopes[place.open[-1]], stmt.writes[0].storage.func
            if func and func != scope.func:  # `compute_with` has fused its loops with this one's
                scope.merged.setdefault(func, Site(stmt.site.span, func, func))
        return self._inside(stmt, place)

    def _inside(self, stmt: Stmt, place: _Place) -> Stmt:
        return map_children(stmt, lambda child: self.visit(child, place))

    def _add(self, kind: ScopeKind, site: Site, place: _Place) -> int:
        parent = place.open[-1] if place.open else 0
        loop = ParallelLoop(place.loop.var, place.loop.site) if place.loop else None
        self.scopes.append(ProbeScope(kind, place.func, site, parent, loop, place.fork))
        return len(self.scopes) - 1

    def _produce(self, stmt: Produce, place: _Place) -> Stmt:
        site = Site(stmt.site.span, stmt.func, stmt.func)
        if place.open and (place.in_batch or not self._is_long(stmt)):
            self.scopes[place.open[-1]].merged.setdefault(stmt.func, site)
            return self._inside(stmt, place)
        scope = self._add(ScopeKind.PRODUCE, site, place)
        inner = self._inside(stmt, place._replace(open=(*place.open, scope), held=0))
        return block([_begin(scope), inner, _end(scope)])

    def _allocate(self, stmt: Allocate, place: _Place) -> Stmt:
        if place.in_loop and place.open:
            owner, held = self.scopes[place.open[-1]], place.held + stmt.storage.bytes
            owner.bytes = max(owner.bytes, held)
            return self._inside(stmt, place._replace(held=held))
        scope = self._add(ScopeKind.MEMORY, stmt.site, place)
        self.scopes[scope].bytes = stmt.storage.bytes
        return block([_begin(scope), self._inside(stmt, place), _end(scope)])

    def _parallel(self, loop: For, place: _Place) -> Stmt:
        fork = self._add(ScopeKind.FORK, loop.site, place._replace(open=(), loop=loop))
        self.scopes[fork].cuts = place.open
        for scope in place.open:
            self.scopes[scope].is_cut = True

        batched = not self._is_long(loop) and not any(map(is_parallel, walk(loop.body)))
        func = place.func or loop.site.func or ""
        inside = _Place((), func, loop, place.fork or fork, in_loop=True, in_batch=batched)
        middle: list[Stmt]
        if batched:
            batch = self._add(ScopeKind.BATCH, _definition(loop.body, func, loop.site), inside)
            self.visit(loop.body, inside._replace(open=(batch,)))
            middle = [Invoke("ls_batch", (const(I32, 2 * batch),), _INTERNAL), loop]
        else:
            middle = [replace(loop, body=self._task(loop.body, loop, inside))]
        before = [*map(_end, reversed(place.open)), _begin(fork)]
        after = [_end(fork), *(_begin(scope, self._index(scope)) for scope in place.open)]
        return block([*before, *middle, *after])

    def _task(self, body: Stmt, loop: For, place: _Place) -> Stmt:
        if loop.is_fork:  # each branch is a task of its own, named for what it ends in
            if isinstance(body, If) and body.condition.free == {loop.var}:
                return map_children(body, lambda branch: self._task(branch, loop, place))
            stores = [stmt for stmt in walk(body) if isinstance(stmt, Store)]
            place = place._replace(func=(stores and stores[-1].site.func) or place.func)
        task = self._add(ScopeKind.TASK, _definition(body, place.func, loop.site), place)
        probed = self.visit(body, place._replace(open=(task,)))
        return block([_begin(task, build.index(loop.var)), probed, _end(task)])

    def _index(self, scope: int) -> Expr:
        kind, loop = self.scopes[scope].kind, self.scopes[scope].loop
        if kind is ScopeKind.TASK and loop and isinstance(loop.var, Variable):
            return build.index(loop.var)
        return build.ZERO
