"""Finds the integers that NVIDIA's assembler must not see into.

It merges an integer minimum or maximum with its neighbours, and gets some of that wrong:

    min(min(a, -b), c)       becomes  min(a, b, c)
    min(y / 3 - 1, 3)        becomes  min(1 - 4, 3) for y = 12, in a loop that it unrolls
    clamp(a, 0, 2) == 2      becomes  another test, of the minimum's operands

A difference or a product may turn into a negation once constants are known, and a select into a
minimum. So a possible negation passes through a fence on its way to a choice, or to a signed
division or shift, which have lost signs too. A possible clamp does so on its way to a comparison.
A fence costs an instruction. Loads, unsigned sums and chains of extremes need none.
"""

from __future__ import annotations

from collections.abc import Callable

from ...ir.expr import Expr, Op, postorder
from ...ir.ranges import bounds, may_wrap
from ...ir.stmt import If, Storage, Store, walk, written_in
from ...ir.types import I32
from ...lower.gpu.kernel import Kernel, roots_of

_CHOICES = (Op.MIN, Op.MAX, Op.SELECT)
_COMPARISONS = (Op.LT, Op.LE, Op.EQ, Op.NE)
_NEGATING = (Op.SUB, Op.MUL, Op.DIV, Op.MOD, Op.LINEAR, Op.NOT, Op.XOR, Op.MATH)


class Fences:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        stmts = list(walk(kernel.body))
        self._writes = [w for stmt in stmts if isinstance(stmt, Store) for w in stmt.writes]
        self._integers = [e for e in postorder(roots_of(kernel.body)) if _is_integer(e)]
        self._negations = self._followed(self._may_negate)
        self._clamps = self._followed(_may_clamp)
        # A branch around a register may become a select.
        registers = {storage for storage in kernel.private if not storage.type.is_float}
        branches = [s for s in stmts if isinstance(s, If) and registers & written_in(s)]
        conditions = (branch.condition.plain for branch in branches)
        self._choosing = set(postorder(conditions, enter=lambda e: e.type.is_bool))

    def between(self, operand: Expr, user: Expr) -> bool:
        if user.op in _COMPARISONS:
            is_chosen = user.plain in self._choosing and operand.plain in self._negations
            return is_chosen or self.before_comparing(operand)
        return operand.plain in self._negations and _is_fragile(user)

    def before_comparing(self, e: Expr) -> bool:
        return e.plain in self._clamps

    def _followed(self, is_one: Callable[[Expr, set[Expr]], bool]) -> set[Expr]:
        """The integers of one sort. A driver may hand a stored value straight on to a load."""
        holders: set[Storage] = set()
        while True:
            found: set[Expr] = set()
            for e in self._integers:
                if e.storage in holders if e.op is Op.LOAD else is_one(e, found):
                    found.add(e)
            written = {write.storage for write in self._writes if write.value.plain in found}
            if written == holders:
                return found
            holders = written

    def _may_negate(self, e: Expr, negations: set[Expr]) -> bool:
        if e.op is Op.INDEX:  # a loop may be turned round
            return e.var not in self._kernel.coordinates
        if e.op in _CHOICES:  # its operands have been fenced
            return False
        if e.op in (Op.ABS, Op.ABSD):  # below 64 bits, it is one instruction
            return e.type.bits == 64
        if e.op is Op.DIV and e.args[1].op is Op.CONST and not _is_fragile(e):  # it ends in a shift
            return e.args[0] in negations
        if e.op is Op.ADD and (may_wrap(e) or any(map(_may_look_negative, e.args))):
            return True
        return e.op in _NEGATING or not negations.isdisjoint(e.args)


def _is_integer(e: Expr) -> bool:
    return not e.type.is_float and not e.type.is_bool


def _may_look_negative(e: Expr) -> bool:
    low, high = bounds(e)
    return low < 0 or high > I32.highest


def _may_clamp(e: Expr, clamps: set[Expr]) -> bool:
    return e.op in (Op.MAX, Op.SELECT) or not clamps.isdisjoint(e.args)


def _is_fragile(e: Expr) -> bool:
    if not _is_integer(e):
        return False
    if e.op in (Op.DIV, Op.MOD):
        return bounds(e.args[0])[0] < 0
    if e.op in (Op.SHL, Op.SHR):  # a count that may be out of range is clamped
        low, high = bounds(e.args[1])
        return low < 0 or high >= e.type.bits or (e.op is Op.SHR and bounds(e.args[0])[0] < 0)
    return e.op in _CHOICES
