"""Skips a Func whose values only feed arms of selects that are not taken.

    produce f: ...                            produce f: if p > 0: ...
    g[x] = select(p > 0, f[x], 7)      =>     g[x] = select(p > 0, f[x], 7)

The consumer still loads from `f`, and discards what it gets. A condition counts if it can be
evaluated where the Func is computed, and cannot change while the Func's storage lives: a sliding
window may skip all of its iterations, or none.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import reduce

from ...ir.build import FALSE, TRUE, add, all_of, make, not_, operands, or_, sub
from ...ir.expr import Expr, Op, postorder
from ...ir.intervals import Interval, IntervalScope
from ...ir.linear import highest, lowest
from ...ir.pipeline import LoopKind
from ...ir.ranges import may_wrap
from ...ir.stmt import (
    NOTHING,
    Allocate,
    Block,
    For,
    If,
    Invoke,
    Produce,
    Stmt,
    Storage,
    Variable,
    block,
    expressions,
    walk,
    written_in,
)
from ...ir.types import I32

# A value is used if all the conditions of any one case hold.
Cases = frozenset[frozenset[Expr]]
Uses = dict[Storage, Cases]
_NEVER: Cases = frozenset()
_ALWAYS: Cases = frozenset({frozenset()})
_MOST_CASES = 8  # beyond that, only the conditions that they share are kept
_MOST_CONDITIONS = 16  # in one case
_WHOLE_ITERATIONS = (LoopKind.SERIAL, LoopKind.UNROLLED, LoopKind.PARALLEL, LoopKind.GPU_BLOCK)


def skip_unused(body: Stmt, promised: Collection[Storage]) -> Stmt:
    """The `promised` storages supply indices that nothing clamps, so they are always computed."""
    return _Skipper(body, promised).visit(body, {})[0]


class _Skipper:
    def __init__(self, body: Stmt, promised: Collection[Storage]) -> None:
        self._body, self._promised = body, promised
        self._loops: list[For] = []  # around the statement being visited
        self._depths: dict[Storage, int] = {}  # how many of them lie around each live storage
        self._counters: frozenset[Variable] = frozenset()  # that the innermost of those can test

    def visit(self, stmt: Stmt, later: Uses) -> tuple[Stmt, Uses]:
        """The statement with its guards, and what it uses. `later` is what follows it uses."""
        if isinstance(stmt, Block):
            return self._block(stmt, later)
        if isinstance(stmt, Produce):
            return self._produce(stmt, later)
        if isinstance(stmt, Allocate):
            outer, self._counters = self._counters, self._testable(len(self._loops))
            self._depths[stmt.storage] = len(self._loops)
            body, uses = self.visit(stmt.body, later)
            del self._depths[stmt.storage]
            self._counters = outer
            uses.pop(stmt.storage, None)
            return replace(stmt, body=body), uses
        if isinstance(stmt, For):
            self._loops.append(stmt)
            body, uses = self.visit(stmt.body, later)
            self._loops.pop()
            uses = {storage: _in_some_iteration(cases, stmt) for storage, cases in uses.items()}
            return replace(stmt, body=body), uses
        own = self._uses_in(expressions(stmt))
        if isinstance(stmt, If):
            (body, first), (otherwise, second) = (
                self.visit(each, later) for each in (stmt.body, stmt.otherwise)
            )
            holds = self._conditions(stmt.condition, True)
            first = {storage: _given(cases, holds) for storage, cases in first.items()}
            return If(stmt.condition, body, otherwise, stmt.site), _merged(own, first, second)
        return stmt, own

    def _block(self, stmt: Block, later: Uses) -> tuple[Stmt, Uses]:
        stmts: list[Stmt] = []
        uses: Uses = {}
        for child in reversed(stmt.stmts):
            if any(_tests_memory(cases) for cases in (*uses.values(), *later.values())):
                written = written_in(child)
                uses, later = _before(uses, written), _before(later, written)
            child, own = self.visit(child, _merged(later, uses))
            stmts.append(child)
            uses = _merged(uses, own)
        return block(reversed(stmts)), uses

    def _produce(self, stmt: Produce, later: Uses) -> tuple[Stmt, Uses]:
        body, uses = self.visit(stmt.body, later)
        cases = self._when_needed(stmt, later)
        if cases == _ALWAYS:
            return replace(stmt, body=body), uses
        if not cases:
            return NOTHING, {}
        ordered = sorted((sorted(case, key=_age) for case in cases), key=lambda c: [*map(_age, c)])
        guarded = If(reduce(or_, map(all_of, ordered), FALSE), body, NOTHING, stmt.site)
        uses = {
            storage: _either(*(_given(own, case) for case in cases))
            for storage, own in uses.items()
        }
        return replace(stmt, body=guarded), _merged(uses, self._uses_in((guarded.condition,)))

    def _when_needed(self, stmt: Produce, later: Uses) -> Cases:
        inside = {each.storage for each in walk(stmt) if isinstance(each, Allocate)}
        written = written_in(stmt) - inside
        if not written or any(s.image or s in self._promised for s in written):
            return _ALWAYS
        # The condition's Params would join its key. One that can fail is never kept anyway.
        if stmt.is_memoized and not any(isinstance(each, Invoke) for each in walk(self._body)):
            return _ALWAYS
        depth = min(self._depths[storage] for storage in written)
        counters = self._testable(depth)
        may_load = depth == len(self._loops) and not stmt.lead

        def can_test(condition: Expr) -> bool:
            if condition.reads and not (may_load and written.isdisjoint(condition.reads)):
                return False
            return _needs_only(condition, counters) and _loads_are_inside(condition)

        return _kept(_either(*(later.get(storage, _NEVER) for storage in written)), can_test)

    def _testable(self, depth: int) -> frozenset[Variable]:
        """A branch on a vector lane or a GPU thread would save nothing."""
        return frozenset(each.var for each in self._loops[:depth] if each.kind in _WHOLE_ITERATIONS)

    def _conditions(self, test: Expr, outcome: bool) -> frozenset[Expr]:
        """What is known to hold, and could be tested around some producer."""
        parts = operands(Op.AND if outcome else Op.OR, test.plain)
        usable = (part for part in parts if _is_bound(part) or _needs_only(part, self._counters))
        return frozenset(part if outcome else not_(part) for part in usable)

    def _uses_in(self, roots: Iterable[Expr]) -> Uses:
        needed = dict.fromkeys(roots, _ALWAYS)
        uses: Uses = {}
        order = postorder(needed, enter=lambda e: not e.reads.isdisjoint(self._depths))
        for e in reversed(list(order)):
            cases = needed[e]
            if e.op is Op.LOAD and e.storage in self._depths:
                uses[e.storage] = _either(uses.get(e.storage, _NEVER), cases)
            for position, arg in enumerate(e.args):
                own = cases
                if e.op is Op.SELECT and position and arg.reads:
                    own = _given(cases, self._conditions(e.args[0], position == 1))
                needed[arg] = _either(needed[arg], own) if arg in needed else own
        return uses


def _age(condition: Expr) -> int:
    return condition.serial


def _needs_only(condition: Expr, counters: frozenset[Variable]) -> bool:
    return all(each in counters for each in condition.free if isinstance(each, Variable))


def _is_bound(condition: Expr) -> bool:
    is_order = condition.op is Op.LT or condition.op is Op.LE
    return is_order and condition.args[0].type is I32 and not condition.reads


def _in_some_iteration(cases: Cases, loop: For) -> Cases:
    """Over a tile, `x < 100` becomes a test of the tile's first x."""
    if cases == _ALWAYS:
        return cases
    scope = IntervalScope({loop.var: Interval(loop.min, add(loop.min, sub(loop.extent, 1)))})

    def relaxed(condition: Expr) -> Expr:
        if loop.var not in condition.free:
            return condition
        if not _is_bound(condition):
            return TRUE
        low, high = scope.interval(condition.args[0]).low, scope.interval(condition.args[1]).high
        if low is None or high is None or may_wrap(low) or may_wrap(high):
            return TRUE
        return make(condition.op, condition.type, (low, high))

    widened = (frozenset(map(relaxed, case)) - {TRUE} for case in cases)
    return _simplest({case for case in widened if FALSE not in case})


def _loads_are_inside(condition: Expr) -> bool:
    """The consumer may load only under some guard, which the producer's test would lack."""
    for e in postorder((condition,), enter=lambda e: e.reads):
        if e.op is Op.LOAD:
            storage = e.storage
            if len(storage.mins) != len(e.args):
                return False
            for d, at in enumerate(e.args):
                offset = sub(at, storage.mins[d])
                is_inside = lowest(offset) >= 0 and highest(offset) < storage.extents[d]
                if not is_inside and d not in storage.folded:
                    return False
    return True


def _tests_memory(cases: Cases) -> bool:
    return any(condition.reads for case in cases for condition in case)


def _given(cases: Cases, conditions: frozenset[Expr]) -> Cases:
    if not conditions:
        return cases
    return _simplest(
        {case | conditions if len(case) < _MOST_CONDITIONS else case for case in cases}
    )


def _either(*alternatives: Cases) -> Cases:
    return _ALWAYS if _ALWAYS in alternatives else _simplest(set().union(*alternatives))


def _kept(cases: Cases, keep: Callable[[Expr], bool]) -> Cases:
    """Takes the other conditions to hold."""
    return _simplest({frozenset(filter(keep, case)) for case in cases})


def _simplest(cases: set[frozenset[Expr]]) -> Cases:
    if len(cases) < 2:
        return frozenset(cases)
    # Both arms of one select make one case.
    cases |= {case - {c} for case in cases for c in case if case - {c} | {not_(c)} in cases}
    cases = {case for case in cases if not any(other < case for other in cases)}
    return frozenset(cases if len(cases) <= _MOST_CASES else {frozenset.intersection(*cases)})


def _before(uses: Uses, written: set[Storage]) -> Uses:
    """What a statement writes cannot be tested before it."""
    return {s: _kept(cases, lambda c: written.isdisjoint(c.reads)) for s, cases in uses.items()}


def _merged(*all_uses: Uses) -> Uses:
    merged = dict(all_uses[0])
    for uses in all_uses[1:]:
        for storage, cases in uses.items():
            merged[storage] = _either(merged.get(storage, _NEVER), cases)
    return merged
