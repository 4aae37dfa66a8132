"""Finds the iterations of a loop in which its clamps, tails and conditions all go the usual way.

Each min, max and comparison is taken to go the way that it goes in the middle of all its loops. The
steady state is where that holds for every inner iteration.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import median_low

from ...ir import build
from ...ir.build import add, as_int, mul, sub, substitute
from ...ir.expr import Expr, Op, const, postorder
from ...ir.intervals import EVERYTHING, Interval, IntervalScope, intersection
from ...ir.linear import combine, from_terms, highest, terms_of
from ...ir.pipeline import LoopKind
from ...ir.ranges import may_wrap
from ...ir.stmt import For, If, Stmt, Variable, children, expressions, usual_values, variables_in
from ...ir.types import I32
from .unroll import check_size

LOOPING = (LoopKind.SERIAL, LoopKind.PARALLEL)
_DECISIONS = (Op.MIN, Op.MAX, Op.LT, Op.LE, Op.EQ, Op.NE)
_SHORT_LOOP = 8  # iterations: the loop around one this short is the better one to partition
_SMALL_BODY = 40  # nodes: only here is a scalar min in each iteration worth a copy of the body
_SMALL_LOOP = 128  # operations: likewise for a condition that all lanes share
_MANY_SELECTS = 9  # as many as the taps of a small stencil
# Steps of the golden ratio, which no tile count divides.
_SAMPLES = tuple((0.5 + n * 0.6180339887) % 1 for n in range(11))


@dataclass
class SteadyState:
    interval: Interval = EVERYTHING
    conditions: list[Expr] = field(default_factory=list)  # that are no interval, as in fused tiles
    choices: dict[Expr, Expr] = field(default_factory=dict)  # what each decision gives there


@dataclass
class _Decision:
    inner: tuple[For, ...]  # the loops around it that the steady state must hold for in full
    is_costly: bool


class _Survey:
    """The decisions in a loop's body that depend on its variable."""

    def __init__(self, loop: For, vectors: tuple[For, ...]) -> None:
        self.var = loop.var
        self.decisions: dict[Expr, _Decision] = {}
        self.selecting: list[Expr] = []  # the conditions of selects between loaded values
        self.size = 0
        self._seen: dict[tuple[For, ...], set[Expr]] = {}
        self.is_innermost = not self._visit(loop.body, vectors)

    def _visit(self, stmt: Stmt, inner: tuple[For, ...]) -> bool:
        """Returns whether the statement holds a loop that stays one."""
        around = (*inner, stmt) if isinstance(stmt, For) else inner
        holds_loop = any([self._visit(child, around) for child in children(stmt)])
        steers = isinstance(stmt, If) or (isinstance(stmt, For) and not holds_loop)
        if isinstance(stmt, If) and holds_loop:
            steers = False
        if isinstance(stmt, For) and stmt.kind not in LOOPING:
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
        return holds_loop or (isinstance(stmt, For) and stmt.kind in LOOPING)

    def _moves(self, e: Expr) -> bool:
        return self.var in e.free


def find_steady_state(loop: For, vectors: tuple[For, ...]) -> SteadyState | None:
    """The same for all lanes of the `vectors` around the loop. None unless it repays the copies."""
    survey, var = _Survey(loop, vectors), loop.var
    if survey.selecting and _is_long(loop):
        is_small = check_size(loop) <= _SMALL_LOOP
        for e in postorder(survey.selecting):
            if e.type.is_bool and (decision := survey.decisions.get(e)):
                # As in a convolution with a border of zeros.
                is_per_tap = any(
                    each.is_reduction and each.var in e.free for each in decision.inner
                )
                decision.is_costly |= (
                    is_small or is_per_tap or len(survey.selecting) >= _MANY_SELECTS
                )
    always = loop.partition == "always"
    is_cheap = survey.is_innermost and survey.size <= _SMALL_BODY
    is_worth_it = always or (is_cheap and var.high - var.low >= _SHORT_LOOP)
    if not is_worth_it and not any(decision.is_costly for decision in survey.decisions.values()):
        return None
    steady, samples = SteadyState(), list(_SAMPLES)
    for e, decision in survey.decisions.items():
        # A long inner loop can cut closer to the edge, so this one must cover nearly everything.
        inner = [each for each in decision.inner if each.var in e.free and not each.is_reduction]
        least = 0.01 if always else 0.85 if any(map(_is_long, inner)) else 0.5  # of the iterations
        choice, excess = _usual_way(e)
        worst = excess and _greatest(excess, decision.inner)
        if worst is None:
            continue
        if solved := _solve(worst, var):
            solved = intersection(steady.interval, solved)
            if _share(solved, var) < least:
                continue
            steady.interval = solved
        elif survey.is_innermost or may_wrap(worst):
            continue
        else:
            holds = build.le(worst, 0)
            passed = [fraction for fraction in samples if _sample(holds, fraction)]
            if len(passed) < least * len(_SAMPLES):
                continue
            samples = passed
            steady.conditions += [holds] * (holds not in steady.conditions)
        steady.choices[e] = choice
        is_worth_it |= decision.is_costly
    return steady if is_worth_it and steady.choices else None


def _is_long(loop: For) -> bool:
    return loop.kind in LOOPING and highest(loop.extent) > _SHORT_LOOP and loop.partition != "never"


def _greatest(e: Expr, loops: tuple[For, ...]) -> Expr | None:
    for loop in reversed(loops):
        if loop.var in e.free:
            last = sub(add(loop.min, loop.extent), 1)
            high = IntervalScope({loop.var: Interval(loop.min, last)}).interval(e).high
            if high is None:
                return None
            e = high
    return e


def _sample(e: Expr, fraction: float) -> int | None:
    """The value with each loop that far along."""
    at = usual_values(e)
    at |= {v: const(I32, v.low + int((v.high - v.low) * fraction)) for v in variables_in(e)}
    return as_int(substitute(e, at))


def _typical(e: Expr) -> int | None:
    """A remainder can put the middle of a loop at the edge of a tile, so it takes more samples."""
    wraps = any(each.op is Op.MOD for each in postorder((e,)))
    values = [_sample(e, fraction) for fraction in _SAMPLES[: 7 if wraps else 1]]
    return None if None in values else median_low(value or 0 for value in values)


def _share(steady: Interval, var: Variable) -> float:
    low = _typical(steady.low) if steady.low else var.low
    high = _typical(steady.high) if steady.high else var.high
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
            if any(v.high - v.low > 1 for v in variables_in(e)):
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
        if highest(e) <= 0:
            return EVERYTHING
        if not usual_values(e) or may_wrap(e):
            return None
        # Where a Shift decides it, each call finds out whether it has a steady state at all.
        ends = const(I32, var.high), const(I32, var.low - 1)
        return Interval(None, build.select(build.le(e, 0), *ends))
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
