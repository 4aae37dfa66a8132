"""Splits a loop into its edges and a steady state where clamps and tails have gone.

For `in[clamp(16 * x + lane - 1, 0, 99)]`, both ends of the clamp are idle for x in [1, 5], so the
middle loop loads plain vectors. Each min, max and comparison is taken to go the way that it goes
in the middle of all its loops, and the steady state is where that holds for every inner iteration.
Edges are partitioned further only where they are small, which keeps the code short.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..ir import build
from ..ir.build import add, as_int, index, maximum, minimum, mul, sub, substitute
from ..ir.expr import Expr, Op, const, postorder
from ..ir.intervals import EVERYTHING, Interval, Scope, intersection
from ..ir.linear import combine, from_terms, highest, terms_of
from ..ir.pipeline import LoopKind
from ..ir.program import Program
from ..ir.ranges import may_wrap
from ..ir.specialize import specialize
from ..ir.stmt import NOTHING, For, If, Stmt, Variable, block, children, expressions, map_children
from ..ir.types import I32
from .unroll import check_size

_LOOPING = (LoopKind.SERIAL, LoopKind.PARALLEL)
_DECISIONS = (Op.MIN, Op.MAX, Op.LT, Op.LE, Op.EQ, Op.NE)
_SHORT_LOOP = 8  # iterations: the loop around one this short is the better one to partition
_SMALL_BODY = 40  # nodes: only here is a scalar min in each iteration worth a copy of the body
_SMALL_EDGE = 64  # operations: an edge this small has its own inner loops partitioned


def partition_loops(program: Program) -> Program:
    return replace(program, body=_partition(program.body))


def _partition(stmt: Stmt) -> Stmt:
    if isinstance(stmt, For) and stmt.kind in _LOOPING and stmt.partition != "never":
        steady, choices = _find_steady_state(stmt)
        if choices:
            return _split(stmt, steady, choices)
    return map_children(stmt, _partition)


@dataclass
class _Decision:
    inner: tuple[For, ...]  # the loops around it, inside the one being partitioned
    is_costly: bool


class _Survey:
    """The decisions in a loop's body that depend on its variable."""

    def __init__(self, loop: For) -> None:
        self.var = loop.var
        self.decisions: dict[Expr, _Decision] = {}
        self.selecting: list[Expr] = []  # the conditions of selects between loaded values
        self.size = 0
        self._seen: dict[tuple[For, ...], set[Expr]] = {}
        self.is_innermost = not self._visit(loop.body, ())

    def _visit(self, stmt: Stmt, inner: tuple[For, ...]) -> bool:
        """Returns whether the statement holds a loop that stays one."""
        around = (*inner, stmt) if isinstance(stmt, For) else inner
        holds_loop = any([self._visit(child, around) for child in children(stmt)])
        steers = isinstance(stmt, If) or (isinstance(stmt, For) and not holds_loop)
        if isinstance(stmt, If) and holds_loop:
            steers = False
        if isinstance(stmt, For) and stmt.kind not in _LOOPING:
            steers = True
        vectors = {loop.var for loop in inner if loop.kind is LoopKind.VECTORIZED}
        seen = set() if steers else self._seen.setdefault(inner, set())
        for e in postorder([e.plain for e in expressions(stmt)], seen, self._moves):
            seen.add(e)
            self.size += 1
            if e.op is Op.SELECT and e.reads:
                self.selecting.append(e.args[0])
            if e.op in _DECISIONS and e.args[0].type is I32 and not e.reads:
                decision = self.decisions.setdefault(e, _Decision(inner, False))
                if len(inner) < len(decision.inner):
                    decision.inner = inner
                decision.is_costly |= steers or not e.free.isdisjoint(vectors)
        return holds_loop or (isinstance(stmt, For) and stmt.kind in _LOOPING)

    def _moves(self, e: Expr) -> bool:
        return self.var in e.free


def _find_steady_state(loop: For) -> tuple[Interval, dict[Expr, Expr]]:
    survey = _Survey(loop)
    # A condition that all lanes share still costs a branch or a blend at each of its selects.
    if survey.selecting and _is_long(loop) and check_size(loop) <= _SMALL_EDGE * 2:
        for e in postorder(survey.selecting):
            if e.type.is_bool and e in survey.decisions:
                survey.decisions[e].is_costly = True
    var = loop.var
    always = loop.partition == "always"
    is_cheap_to_copy = survey.is_innermost and survey.size <= _SMALL_BODY
    steady, choices, is_worth_it = (
        EVERYTHING,
        {},
        always or (is_cheap_to_copy and var.high - var.low >= _SHORT_LOOP),
    )
    if not is_worth_it and not any(decision.is_costly for decision in survey.decisions.values()):
        return steady, {}
    for e, decision in survey.decisions.items():
        if not always and any(_is_long(each) and each.var in e.free for each in decision.inner):
            continue
        choice, never_positive = _usual_way(e)
        if never_positive is None:
            continue
        worst: Expr | None = never_positive
        for each in reversed(decision.inner):
            if worst is not None and each.var in worst.free:
                last = sub(add(each.min, each.extent), 1)
                worst = Scope({each.var: Interval(each.min, last)}).interval(worst).high
        solved = worst and _solve(worst, var)
        if solved and _share(intersection(steady, solved), var) >= (0.01 if always else 0.5):
            steady, choices[e] = intersection(steady, solved), choice
            is_worth_it |= decision.is_costly
    return steady, choices if is_worth_it else {}


def _is_long(loop: For) -> bool:
    return (
        loop.kind in _LOOPING and highest(loop.extent) > _SHORT_LOOP and loop.partition != "never"
    )


def _typical(e: Expr) -> int | None:
    """The value with each loop at its middle."""
    middles = {v: const(I32, (v.low + v.high) // 2) for v in e.free if isinstance(v, Variable)}
    return as_int(substitute(e, middles))


def _share(steady: Interval, var: Variable) -> float:
    low, high = (
        _typical(end) if end else limit
        for end, limit in zip(steady, (var.low, var.high), strict=True)
    )
    if low is None or high is None:
        return 0
    return (min(high, var.high) - max(low, var.low) + 1) / (var.high - var.low + 1)


def _usual_way(e: Expr) -> tuple[Expr, Expr | None]:
    """What the decision usually gives, and an expression that is at most 0 only where it does."""
    a, b = e.args
    gap = combine((a, 1), (b, -1))
    typical = None if any(map(may_wrap, (a, b, gap))) else _typical(gap)
    if typical is None:
        return e, None
    if e.op is Op.MIN or e.op is Op.MAX:
        lower, upper = (a, b) if typical <= 0 else (b, a)
        return lower if e.op is Op.MIN else upper, sub(lower, upper)
    if e.op is Op.EQ or e.op is Op.NE:
        if typical == 0:
            if e.free and max(v.high - v.low for v in e.free) > 1:
                return e, None
            typical = 1
        return const(e.type, e.op is Op.NE), add(mul(gap, 1 if typical < 0 else -1), 1)
    excess = add(gap, int(e.op is Op.LT))
    if typical + (e.op is Op.LT) <= 0:
        return build.TRUE, excess
    return build.FALSE, sub(1, excess)


def _solve(e: Expr, var: Variable) -> Interval | None:
    """An interval of `var` where `e` is at most zero. It need not be the largest one."""
    constant, terms = terms_of(e)
    moving = [atom for atom in terms if var in atom.free]
    if not moving:
        return EVERYTHING if highest(e) <= 0 else None
    atom = max(moving, key=lambda each: (each.op is not Op.INDEX, each.serial))
    factor = terms.pop(atom)
    rest = from_terms(constant, terms)
    if may_wrap(rest) or any(map(may_wrap, atom.args)):
        return None
    if atom.op is Op.INDEX:
        reach = build.div(mul(rest, -1), abs(factor))
        return Interval(None, reach) if factor > 0 else Interval(mul(reach, -1), None)
    if atom.op is Op.DIV and (k := as_int(atom.args[1]) or 0) > 0:
        if len(moving) > 1:
            return _solve(
                combine((rest, k), (atom.args[0], factor), constant=max(-factor, 0) * (k - 1)), var
            )
        reach = build.div(mul(rest, -1), abs(factor))
        return _solve(
            combine(
                (atom.args[0], 1 if factor > 0 else -1),
                (reach, -k),
                constant=(1 - k) * (factor > 0),
            ),
            var,
        )
    if atom.op is Op.MOD and (k := as_int(atom.args[1]) or 0) > 0:
        return _solve(add(rest, max(factor, 0) * (k - 1)), var)
    if atom.op not in (Op.MIN, Op.MAX, Op.SELECT) or len(moving) > 4:
        return None
    cases = [_solve(combine((rest, 1), (arm, factor)), var) for arm in atom.args[-2:]]
    if atom.op is Op.SELECT or (atom.op is Op.MAX) == (factor > 0):
        return cases[0] and cases[1] and intersection(cases[0], cases[1])
    return max(filter(None, cases), key=lambda case: _share(case, var), default=None)


def _split(loop: For, steady: Interval, choices: dict[Expr, Expr]) -> Stmt:
    end = add(loop.min, loop.extent)
    first = loop.min if steady.low is None else minimum(maximum(steady.low, loop.min), end)
    last = end if steady.high is None else maximum(minimum(add(steady.high, 1), end), first)
    if loop.kind is LoopKind.PARALLEL:
        at = index(loop.var)
        is_steady = build.and_(build.le(first, at), build.lt(at, last))
        middle = _partition(specialize(loop.body, {loop.var: at}, choices))
        edges = map_children(loop, _partition)
        assert isinstance(edges, For)
        return replace(loop, body=If(is_steady, middle, edges.body, loop.site))

    def part(start: Expr, stop: Expr, settled: dict[Expr, Expr]) -> Stmt:
        if start is stop:
            return NOTHING
        narrowed = replace(loop, min=start, extent=sub(stop, start), partition="never")
        copy = specialize(narrowed, {}, settled)
        return _partition(copy) if settled or check_size(loop) <= _SMALL_EDGE else copy

    return block([part(loop.min, first, {}), part(first, last, choices), part(last, end, {})])
