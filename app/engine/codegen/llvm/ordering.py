"""Finds the loops that are better off without LLVM's instruction scheduler.

A vector of several registers gives independent chains, which we write step by step. LLVM takes a
long polynomial's constants for a shortage of registers, and then runs one chain after the other, so
that each instruction waits for the last. Where registers are really short, its order is the better.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...ir.expr import Expr, Op, postorder
from ...ir.stmt import For, expressions, walk
from ...machines.cpu import CpuFeatures

LONG_CHAIN = 16  # operations; the CPU overlaps shorter ones by itself
_SPARE_REGISTERS = 3
_ARITHMETIC = (Op.ADD, Op.SUB, Op.MUL)


def is_best_in_order(loops: Sequence[For], machine: CpuFeatures) -> bool:
    """For all of a function's loops."""
    innermost = (each for each in loops if not any(isinstance(s, For) for s in walk(each.body)))
    bodies = [_vectors(loop) for loop in innermost]
    room = machine.vector_registers - _SPARE_REGISTERS
    return any(_longest_chain(body, machine) >= LONG_CHAIN for body in bodies) and all(
        _most_live(body, machine) <= room for body in bodies
    )


def _vectors(loop: For) -> list[Expr]:
    """Those that each iteration computes, in the order of their instructions."""
    roots = (e.plain for stmt in walk(loop.body) for e in expressions(stmt))
    skipped = (Op.RAMP, Op.BROADCAST)
    return list(postorder(roots, enter=lambda e: e.type.lanes > 1 and e.op not in skipped))


def _longest_chain(body: Sequence[Expr], machine: CpuFeatures) -> int:
    depths: dict[Expr, int] = {}
    for e in body:
        is_link = e.type.is_float and e.op in _ARITHMETIC and machine.registers_for(e.type) > 1
        depths[e] = is_link + max((depths.get(arg, 0) for arg in e.args), default=0)
    return max(depths.values(), default=0)


def _most_live(body: Sequence[Expr], machine: CpuFeatures) -> int:
    uses, live, most = Counter(arg for e in body for arg in e.args), dict[Expr, int](), 0
    for e in body:
        for arg in e.args:
            uses[arg] -= 1
            if not uses[arg]:
                live.pop(arg, 0)
        if uses[e]:
            live[e] = machine.registers_for(e.type)
        # A function such as `exp` is a polynomial with values of its own.
        most = max(most, sum(live.values()) + 3 * machine.registers_for(e.type) * (e.op is Op.MATH))
    return most
