"""Recognises updates whose points can be regrouped, for `rfactor`, `atomic` and `reorder`.

An update is associative here if each value folds terms that do not read the Func into its old
value with one operator; or keeps the best of several values, as argmin does; or multiplies
complex numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, const, postorder, rewrite
from ...engine.ir.types import Type
from ..expressions import nodes
from ..expressions.fixed_point import saturating_add_node
from .function import Function, StageState

Combine = Callable[[Sequence[Node], Sequence[Node]], Node]  # (old values, new values)
_CHAINS = (Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR)
_UNCHANGED = Op.CALL  # a chain that so far is only the old value
_HINTS = (Op.INTRINSIC, Op.LIKELY, Op.STRICT)
_MIRRORED = {Op.LT: Op.GT, Op.GT: Op.LT, Op.LE: Op.GE, Op.GE: Op.LE}
_NEGATED = {Op.LT: Op.GE, Op.GT: Op.LE, Op.LE: Op.GT, Op.GE: Op.LT}


@dataclass(frozen=True)
class Monoid:
    """How one value of the Func merges two partial results."""

    identity: Node
    combine: Combine
    # Where ties go to the newer value, even a partial result that saw no point would win one.
    identity_can_win: bool = False


def find_monoids(function: Function, stage: StageState) -> list[Monoid] | None:
    """One for each value, or None where associativity cannot be shown."""
    matcher = _Matcher(function, stage)
    if stage.scattered or not matcher.reads_only_its_own_point():
        return None
    monoids = matcher.complex_product()
    if monoids is not None:
        return monoids
    found = [matcher.fold(i) or matcher.follower(i) for i in range(len(stage.values))]
    return None if None in found else [monoid for monoid in found if monoid]


def is_order_free(function: Function, stage: StageState) -> bool:
    """Whether the update's points may be visited in any order."""
    matcher = _Matcher(function, stage)
    rvars = {rvar.name for rvar in stage.rvars}
    if not (matcher.reads or stage.scattered) and rvars.isdisjoint(
        nodes.variables_in(stage.values)
    ):
        return True  # every point stores the same value
    return find_monoids(function, stage) is not None


def _bare(root: Node) -> Node:
    """Without locations, and without hints that change no value."""

    def visit(part: Node, args: tuple[Node, ...]) -> Node:
        is_hint = part.op in _HINTS and not (part.op is Op.STRICT and part.type.is_float)
        return args[0] if is_hint else nodes.with_args(part, args)

    return rewrite(root.plain, visit)


def identity_of(op: Op, type: Type) -> Node:
    if op is Op.MIN:
        return const(type, math.inf if type.is_float else type.highest)
    if op is Op.MAX:
        return const(type, -math.inf if type.is_float else type.lowest)
    return const(type, {Op.MUL: 1, Op.AND: -1}.get(op, 0))


def _comparison(condition: Node) -> tuple[Op, Node, Node] | None:
    """An order and its two sides. `a == min(a, b)` is `a <= b`."""
    if condition.op in _MIRRORED:
        return condition.op, condition.args[0], condition.args[1]
    for a, best in (condition.args, condition.args[::-1]) if condition.op is Op.EQ else ():
        if best.op in (Op.MIN, Op.MAX) and a in best.args:
            return Op.LE if best.op is Op.MIN else Op.GE, a, best.args[best.args[0] is a]
    return None


class _Matcher:
    def __init__(self, function: Function, stage: StageState) -> None:
        self.stage = stage
        self.values = [_bare(value) for value in stage.values]
        args = tuple(map(_bare, stage.args))
        self.old = [function.call(args, i).plain for i in range(len(self.values))]
        self.dependent: set[Node] = set()
        self.reads: list[Node] = []
        for part in postorder(map(_bare, stage.computed())):
            if part.op is Op.CALL and part.callee.func is function:
                self.reads.append(part)
                self.dependent.add(part)
            elif any(arg in self.dependent for arg in part.args):
                self.dependent.add(part)

    def reads_only_its_own_point(self) -> bool:
        guards = (*self.stage.args, *filter(None, [self.stage.predicate]))
        return all(read in self.old for read in self.reads) and not any(
            _bare(guard) in self.dependent for guard in guards
        )

    def fold(self, index: int) -> Monoid | None:
        value = self.values[index]
        if value is self.old[index]:
            return Monoid(const(value.type, 0), lambda a, b: a[index])
        op = self._operator(value, self.old[index])
        if op is not None:
            return Monoid(
                identity_of(op, value.type), lambda a, b: nodes.binary(op, a[index], b[index])
            )
        if self._is_saturating_sum(value, self.old[index]):
            return Monoid(
                const(value.type, 0), lambda a, b: saturating_add_node(a[index], b[index])
            )
        return None

    def _operator(self, value: Node, old: Node) -> Op | None:
        """The operator of a chain such as `old + a - b`, or `select(c, old + a, old)`."""
        found: dict[Node, Op | None] = {old: _UNCHANGED}
        for part in postorder((value,), (old,), self.dependent.__contains__):
            found[part] = self._link(part, old, [found[a] for a in part.args if a in found])
        return found[value] if found.get(value) in _CHAINS else None

    def _link(self, part: Node, old: Node, below: list[Op | None]) -> Op | None:
        """The chain's operator after one more operation. SUB: a sum in which `old` is negated."""
        if (comparison := self._keeps_best(part, old)) is not None:
            return Op.MIN if comparison[0] in (Op.LT, Op.LE) else Op.MAX
        op, operators = part.op, set(below) - {_UNCHANGED}
        if op is Op.SELECT and part.args[0] not in self.dependent:
            if len(below) == 1:  # `select(c, True, old)` is `old | c`
                arm = next(arg for arg in part.args[1:] if arg not in self.dependent)
                if not (arm.type.is_bool and arm.op is Op.CONST):
                    return None
                operators.add(Op.OR if arm.value else Op.AND)
            elif Op.SUB in operators:
                return None
        elif op in (Op.ADD, Op.SUB) and len(below) == 2:  # `old - a * old` is `old * (1 - a)`
            operators.add(Op.MUL)
        elif op in (Op.ADD, Op.SUB) and operators <= {Op.ADD, Op.SUB}:
            negates = op is Op.SUB and part.args[1] in self.dependent
            return Op.SUB if (Op.SUB in operators) != negates else Op.ADD
        elif op in _CHAINS and len(below) == 1:
            operators.add(op)
        else:
            return None
        return operators.pop() if len(operators) == 1 else None

    def _is_saturating_sum(self, value: Node, old: Node) -> bool:
        if value.type.kind != "uint":
            return False
        return self._is_narrowed_sum(value, old) or any(
            value in (_bare(saturating_add_node(old, term)), _bare(saturating_add_node(term, old)))
            for term in postorder((value,))
            if term.type is value.type and term not in self.dependent
        )

    def _is_narrowed_sum(self, value: Node, old: Node) -> bool:
        """`old` plus a term that is never negative, in a wider type, cut to its own type."""
        if value.op not in (Op.CAST, Op.SATURATE):
            return False
        total, is_cut = value.args[0], value.op is Op.SATURATE
        limits = {Op.MIN: const(total.type, value.type.highest), Op.MAX: const(total.type, 0)}
        while total.op in limits and (limit := limits[total.op]) in total.args:
            is_cut, total = is_cut or total.op is Op.MIN, total.args[total.args[0] is limit]
        if not is_cut:
            return False
        wide = nodes.cast(total.type, old).plain
        if total.op is not Op.ADD or total.type.is_float or wide not in total.args:
            return False
        term = total.args[total.args[0] is wide]
        low, high = nodes.value_range(term)
        fits = high + value.type.highest <= total.type.highest
        return term not in self.dependent and low >= 0 and fits

    def _choice(self, value: Node, old: Node) -> tuple[Op, Node, Node, Node] | None:
        """Reads a select as "`new` if `challenger OP holder`, else `old`"."""
        if value.op is not Op.SELECT or not (comparison := _comparison(value.args[0])):
            return None
        (op, challenger, holder), (_, new, otherwise) = comparison, value.args
        if new is old:
            op, new, otherwise = _NEGATED[op], otherwise, new
        if challenger in self.old:
            op, challenger, holder = _MIRRORED[op], holder, challenger
        if otherwise is not old or holder not in self.old or {new, challenger} & self.dependent:
            return None
        return op, challenger, holder, new

    def _keeps_best(self, value: Node, old: Node) -> tuple[Op, Node] | None:
        choice = self._choice(value, old)
        if choice is None or choice[2] is not old or choice[1] is not choice[3]:
            return None
        return choice[0], choice[1]

    def follower(self, index: int) -> Monoid | None:
        """A value that is replaced whenever another finds a new best, as argmin's index is."""
        choice = self._choice(self.values[index], self.old[index])
        if choice is None:
            return None
        op, challenger, holder, _ = choice
        leader = self.old.index(holder)
        best = self.values[leader]
        wanted = Op.MIN if op in (Op.LT, Op.LE) else Op.MAX
        if self._operator(best, holder) is not wanted or not {challenger, holder} <= {*best.args}:
            return None

        def combine(a: Sequence[Node], b: Sequence[Node]) -> Node:
            return nodes.select(nodes.binary(op, b[leader], a[leader]), b[index], a[index])

        return Monoid(const(self.values[index].type, 0), combine, op in (Op.LE, Op.GE))

    def complex_product(self) -> list[Monoid] | None:
        if [value.op for value in self.values] != [Op.SUB, Op.ADD]:
            return None
        real, imaginary = ([self._scaled(arg) for arg in value.args] for value in self.values)
        if real[0] is None or real[1] is None or (real[0][0], real[1][0]) != (0, 1):
            return None
        if set(imaginary) != {(0, real[1][1]), (1, real[0][1])}:
            return None

        def part(op: Op, first: int, second: int) -> Combine:
            return lambda a, b: nodes.binary(
                op, nodes.binary(Op.MUL, a[0], b[first]), nodes.binary(Op.MUL, a[1], b[second])
            )

        type = self.values[0].type
        return [
            Monoid(const(type, 1), part(Op.SUB, 0, 1)),
            Monoid(const(type, 0), part(Op.ADD, 1, 0)),
        ]

    def _scaled(self, product: Node) -> tuple[int, Node] | None:
        """Which old value is multiplied, and by what."""
        if product.op is Op.MUL:
            for old, factor in (product.args, product.args[::-1]):
                if old in self.old and factor not in self.dependent:
                    return self.old.index(old), factor
        return None
