"""Finds the integers that NVIDIA's assembler must not see into.

It merges a negation into the instruction that uses it, and for some of them then loses it:

    min(min(a, -b), c)      becomes  min(a, b, c)
    min(y / 3 - 1, 3)       becomes  min(1 - 4, 3) for y = 12, in a loop that it unrolls

A difference or a product may turn into a negation once constants are known, and a choice may turn
into a minimum. So a value that could be one passes through a fence on its way to a minimum, a
maximum, a choice, or a signed division or shift. That costs an instruction, which loads and sums
are spared.
"""

from __future__ import annotations

from ...ir.expr import Expr, Op, postorder
from ...ir.ranges import bounds
from ...ir.stmt import If, Storage, Store, walk, written_in
from ...lower.gpu.kernel import Kernel, roots_of

_CHOICES = (Op.MIN, Op.MAX, Op.SELECT)
_NEGATING = (Op.SUB, Op.MUL, Op.DIV, Op.MOD, Op.LINEAR, Op.NOT, Op.XOR, Op.MATH)


def find_fences(kernel: Kernel) -> set[tuple[Expr, Expr]]:
    """Pairs of a plain node and an operand of it that needs a fence."""
    integers = [e for e in postorder(roots_of(kernel.body)) if _is_integer(e)]
    negations = _possible_negations(kernel, integers)
    users = [*filter(_is_fragile, integers), *_tests_around_registers(kernel)]
    return {(e, arg) for e in users for arg in e.args if arg in negations}


def _is_integer(e: Expr) -> bool:
    return not e.type.is_float and not e.type.is_bool


def _is_fragile(e: Expr) -> bool:
    if e.op in (Op.DIV, Op.MOD):
        return bounds(e.args[0])[0] < 0
    if e.op in (Op.SHL, Op.SHR):  # a count that may be out of range is clamped
        low, high = bounds(e.args[1])
        return low < 0 or high >= e.type.bits or (e.op is Op.SHR and bounds(e.args[0])[0] < 0)
    return e.op in _CHOICES


def _tests_around_registers(kernel: Kernel) -> list[Expr]:
    """Such a branch may become a choice."""
    registers = {storage for storage in kernel.private if not storage.type.is_float}
    conditions = [
        stmt.condition.plain
        for stmt in walk(kernel.body)
        if isinstance(stmt, If) and not registers.isdisjoint(written_in(stmt))
    ]
    tests = postorder(conditions, enter=lambda e: e.type.is_bool)
    return [e for e in tests if e.op in (Op.LT, Op.LE)]


def _possible_negations(kernel: Kernel, integers: list[Expr]) -> set[Expr]:
    """A driver may pass a stored value straight on to a load, so they travel through memory."""
    writes = [w for stmt in walk(kernel.body) if isinstance(stmt, Store) for w in stmt.writes]
    holders: set[Storage] = set()
    while True:
        negations: set[Expr] = set()
        for e in integers:
            if e.op is Op.LOAD:
                negates = e.attr in holders
            elif e.op is Op.INDEX:  # a loop may be turned round
                negates = e.attr not in kernel.coordinates
            else:
                negates = _may_negate(e, negations)
            if negates:
                negations.add(e)
        found = {write.storage for write in writes if write.value.plain in negations}
        if found == holders:
            return negations
        holders = found


def _may_negate(e: Expr, negations: set[Expr]) -> bool:
    if e.op in _CHOICES:  # its operands have been fenced
        return False
    if e.op in (Op.ABS, Op.ABSD):  # below 64 bits, it is one instruction
        return e.type.bits == 64
    if e.op is Op.DIV and e.args[1].op is Op.CONST and not _is_fragile(e):  # it ends in a shift
        return e.args[0] in negations
    if e.op is Op.ADD and any(arg.op is Op.CONST for arg in e.args):  # it may be negative, or wrap
        return True
    return e.op in _NEGATING or not negations.isdisjoint(e.args)
