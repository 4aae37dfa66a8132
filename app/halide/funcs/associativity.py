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
from ...engine.ir.expr import Op, const, postorder
from ...engine.ir.types import Type
from ..expressions import nodes
from ..expressions.fixed_point import saturating_add_node
from .function import Function, StageState

Combine = Callable[[Sequence[Node], Sequence[Node]], Node]  # (old values, new values)
_CHAINS = (Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR)
_MIRRORED = {Op.LT: Op.GT, Op.GT: Op.LT, Op.LE: Op.GE, Op.GE: Op.LE}
_NEGATED = {Op.LT: Op.GE, Op.GT: Op.LE, Op.LE: Op.GT, Op.GE: Op.LT}


@dataclass(frozen=True)
class Monoid:
    """How one value of the Func merges two partial results."""

    identity: Node
    combine: Combine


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


def identity_of(op: Op, type: Type) -> Node:
    if op is Op.MIN:
        return const(type, math.inf if type.is_float else type.highest)
    if op is Op.MAX:
        return const(type, -math.inf if type.is_float else type.lowest)
    return const(type, {Op.MUL: 1, Op.AND: -1}.get(op, 0))


class _Matcher:
    def __init__(self, function: Function, stage: StageState) -> None:
        self.stage = stage
        self.values = [value.plain for value in stage.values]
        args = tuple(arg.plain for arg in stage.args)
        self.old = [function.call(args, i).plain for i in range(len(self.values))]
        self.dependent: set[Node] = set()
        self.reads: list[Node] = []
        for part in postorder(root.plain for root in stage.computed()):
            if part.op is Op.CALL and part.callee.func is function:
                self.reads.append(part)
                self.dependent.add(part)
            elif any(arg in self.dependent for arg in part.args):
                self.dependent.add(part)

    def reads_only_its_own_point(self) -> bool:
        guards = (*self.stage.args, *filter(None, [self.stage.predicate]))
        return all(read in self.old for read in self.reads) and not any(
            guard.plain in self.dependent for guard in guards
        )

    def fold(self, index: int) -> Monoid | None:
        value = self.values[index]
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
        found: set[Op] = set()
        pending, seen = [value], {old}
        while pending:
            value = pending.pop()
            if value in seen:
                continue
            seen.add(value)
            below = [arg for arg in value.args if arg in self.dependent]
            if (comparison := self._keeps_best(value, old)) is not None:
                found.add(Op.MIN if comparison[0] in (Op.LT, Op.LE) else Op.MAX)
                continue
            if value.op in _CHAINS and len(below) == 1:
                found.add(value.op)
            elif value.op is Op.SUB and below == [value.args[0]]:
                found.add(Op.ADD)
            elif value.op is not Op.SELECT or below != list(value.args[1:]):
                return None
            pending += below
        return found.pop() if len(found) == 1 else None

    def _is_saturating_sum(self, value: Node, old: Node) -> bool:
        if value.type.kind != "uint":
            return False
        candidates = (part for part in postorder((value,)) if part not in self.dependent)
        for term in candidates:
            if term.type is value.type and value in (
                saturating_add_node(old, term).plain,
                saturating_add_node(term, old).plain,
            ):
                return True
        return False

    def _choice(self, value: Node, old: Node) -> tuple[Op, Node, Node, Node] | None:
        """Reads a select as "`new` if `challenger OP holder`, else `old`"."""
        if value.op is not Op.SELECT or value.args[0].op not in _MIRRORED:
            return None
        condition, new, otherwise = value.args
        op, (challenger, holder) = condition.op, condition.args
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
        if self._operator(best, holder) is not wanted or challenger not in best.args:
            return None

        def combine(a: Sequence[Node], b: Sequence[Node]) -> Node:
            return nodes.select(nodes.binary(op, b[leader], a[leader]), b[index], a[index])

        return Monoid(const(self.values[index].type, 0), combine)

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
