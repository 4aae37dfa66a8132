"""Times the tasks of Halide's untouched object, by standing between it and Halide's thread pool.

The events are those of `lower/instrument/probes.py`: a block is closed around each parallel loop
inside it. What happens inside a task cannot be seen, so its other Funcs are merged into it.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from ....base.source import Site
from ....engine.lower.instrument.probes import ParallelLoop, ProbeScope, ScopeKind
from ....engine.runtime import jit
from ....engine.runtime.isa import host_isa
from ....engine.runtime.pool import runtime
from ....engine.runtime.records import Thread, expand_fields
from ....libhalide.counting import Count
from ....libhalide.loading import ARGV, PipelineFrame, link_pipeline
from ....libhalide.runtime import native_id
from ....libhalide.statement import LoweredStatement, Node
from ...calls import Call
from ...recorders.events import MAX_EVENTS, EventLogs, ProbedRun
from .probes_ir import PROBES
from .sites import Sites

_MERGED_BECAUSE = "Halide's code has no probes between its Funcs"
_SPARE_THREADS = 4  # Halide starts more threads than it was given where `async_` needs them


class TaskScopes:
    """A scope for each closure, each outermost parallel loop, and the serial code between those."""

    def __init__(
        self, statement: LoweredStatement, sites: Sites, counts: Mapping[Node, Count]
    ) -> None:
        self._sites, self._counts = sites, counts
        self.scopes = [ProbeScope(ScopeKind.RUN)]
        self.loops: dict[str, ParallelLoop] = {}  # by closure
        # By closure: its scope and, if it is outermost, its fork's and that of what follows.
        self.table: dict[str, tuple[int, int, int]] = {}
        lines = [node for entry in statement.root.children for node in _own_lines(entry)]
        lines = [node for node in lines if node in counts or not counts]
        forks = [node for node in lines if _closures(node)]
        self.first = self._serial(lines, None, forks[0] if forks else None)
        for fork, following in zip(forks, [*forks[1:], None], strict=False):
            closures = _closures(fork)
            held = self._bytes(lines, fork)
            index = self._add(ProbeScope(ScopeKind.FORK, loop=self._loop(closures[0]), bytes=held))
            after = self._serial(lines, fork, following)
            for closure in closures:
                self._add_tasks(closure, index, (index, after))
        for closure in statement.functions.values():
            if closure.parent is not statement.root and closure.name not in self.table:
                self._add_tasks(closure, 0, (0, 0))  # thought never to run

    def _add(self, scope: ProbeScope) -> int:
        self.scopes.append(scope)
        return len(self.scopes) - 1

    def _loop(self, closure: Node) -> ParallelLoop:
        site = self._sites.directive(closure) if closure.loop_name else None
        site = site or self._sites.definition(closure) or Site(None)
        return ParallelLoop(closure.name, Site(site.span, site.func))

    def _add_tasks(self, closure: Node, fork: int, around: tuple[int, int]) -> None:
        lines = list(_own_lines(closure))
        inner = [each for node in lines for each in _closures(node)]
        loop = self.loops[closure.name] = self._loop(closure)
        stores = [node for node in lines if node.kind == "store"]
        own = [node for node in stores if node.func == closure.func]
        main = (own[:1] or stores[-1:] or [_producer(closure)])[0]
        scope = self._block(ScopeKind.TASK, main, stores)
        held = max(
            (self._bytes(lines, node) for node in lines if node.kind == "allocate"), default=0
        )
        index = self._add(replace(scope, loop=loop, fork=fork, bytes=held, is_cut=bool(inner)))
        self.table[closure.name] = index, *around
        for each in inner:
            self._add_tasks(each, fork, (0, 0))

    def _serial(self, lines: list[Node], after: Node | None, before: Node | None) -> int:
        """What may run from the end of one parallel loop to the start of the next."""
        stretch = lines[
            lines.index(after) if after else 0 : lines.index(before) if before else None
        ]
        for loop in after.around() if after else ():
            if loop.kind == "loop":  # its next iteration
                inside = [node for node in lines if loop in node.around()]
                stretch += inside[: next(n for n, node in enumerate(inside) if _closures(node))]
        stores = [node for node in stretch if node.kind == "store" and node.func]
        main = stores[-1] if stores else _producer(before or after or lines[0])
        scope = self._block(ScopeKind.PRODUCE, main, stores)
        scope.note = "" if stores else "Halide's checks and allocations"
        scope.bytes = max(
            self._bytes(lines, node) for node in [main, *stretch] if node.kind != "let"
        )
        scope.is_cut = bool(after or before)
        return self._add(scope)

    def _block(self, kind: ScopeKind, main: Node, stores: list[Node]) -> ProbeScope:
        site = self._sites.definition(main) or Site(None)
        scope = ProbeScope(kind, site.func or "", site, merged_because=_MERGED_BECAUSE)
        for store in stores:
            if (other := self._sites.definition(store)) and other.func and other.func != site.func:
                scope.merged.setdefault(other.func, other)
        return scope

    def _bytes(self, lines: list[Node], at: Node) -> int:
        """Of the buffers that the function has allocated, and not freed, at one of its lines."""
        held: dict[str, int] = {}
        around = set(at.around())
        for node in lines:
            if node.kind == "allocate" and node.parent in around and node in self._counts:
                held[node.name] = self._counts[node].amount
            elif node.kind == "free" and node.parent in around:
                held.pop(node.name, None)
            if node is at:
                break
        return sum(held.values())


def _own_lines(function: Node) -> Iterator[Node]:
    return (node for node in function.walk() if node.function is function)


def _closures(node: Node) -> list[Node]:
    return [each for each in node.children if each.kind == "function"]


def _producer(node: Node) -> Node:
    return next((each for each in node.walk() if each.func), node)


@cache
def _probes_object() -> bytes:
    return jit.compile_object(expand_fields(PROBES), host_isa())[0]


class TaskProbes(EventLogs):
    """A second copy of the same object, whose calls of the pool pass through `probes_ir`."""

    def __init__(self, plain: PipelineFrame, call: Call, scopes: TaskScopes) -> None:
        names = ["probed_argv", "par_for", "parallel_tasks", "state"]
        symbols = {"ls_event": runtime().symbols["ls_event"]}
        self._probes = jit.link_alone(_probes_object(), names, symbols, [plain.runtime.library])
        replaced = {f"halide_do_{name}": self._probes[name] for name in names[1:3]}
        library = link_pipeline(plain.compiled, replaced)
        frame = PipelineFrame(plain.compiled, library, call.arrays, call.values, plain.threads)
        frame.slots[0] = self._probes["probed_argv"]
        threads = max(plain.threads, 1 + len(plain.runtime.worker_ids())) + _SPARE_THREADS
        self._ids, self._records = np.zeros(threads, np.uint64), (Thread * threads)()
        for index, record in enumerate(self._records):
            record.index, record.call = index, ctypes.addressof(frame.call)
        rows = [(library[name], *(2 * n for n in row)) for name, row in scopes.table.items()]
        self._table = np.array(rows, np.uint64)
        (ctypes.c_uint64 * 6).from_address(self._probes["state"])[:] = [
            library[ARGV],
            2 * scopes.first,
            threads,
            self._ids.ctypes.data,
            ctypes.addressof(self._records),
            self._table.ctypes.data,
        ]
        super().__init__(frame.call, threads, frame.run_timed, scopes.scopes, MAX_EVENTS)

    def run(self) -> float:
        self._ids[:] = 0
        return super().run()

    def read(self) -> ProbedRun:
        run, used = super().read(), max(1, int(np.count_nonzero(self._ids)))
        del run.spans[used:], run.own[used:]
        run.thread_ids = [native_id(thread) for thread in self._ids.tolist() if thread]
        return run
