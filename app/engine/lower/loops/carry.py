"""Keeps a scan's latest values in registers, so that no step waits for a store to be loaded again.

for y: f[y] = f[y] + f[y - 1]    =>    last = f[first - 1]; for y: f[y] = last = f[y] + last
"""

from __future__ import annotations

from dataclasses import replace

from ...ir.build import ZERO, index, sub, substitute
from ...ir.expr import Expr, Op, node, postorder, rewrite, with_args
from ...ir.linear import lowest, terms_of
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.stmt import (
    Allocate,
    For,
    Stmt,
    Storage,
    Store,
    Write,
    block,
    expressions,
    map_children,
    map_expressions,
)
from ...ir.vectors import ramp
from ...machines.cpu import CpuFeatures

_MOST_STEPS_BACK = 4


def carry_scans(program: LoweredProgram, machine: CpuFeatures) -> LoweredProgram:
    def visit(stmt: Stmt) -> Stmt:
        if isinstance(stmt, For) and stmt.is_reduction and isinstance(stmt.body, Store):
            return _carried(stmt, stmt.body, machine) or stmt
        return map_children(stmt, visit)

    return replace(program, body=visit(program.body))


def _carried(loop: For, store: Store, machine: CpuFeatures) -> Stmt | None:
    if loop.kind is not LoopKind.SERIAL or not store.is_plain or lowest(loop.extent) < 1:
        return None
    if len({write.storage for write in store.writes}) < len(store.writes):
        return None
    roots = (e.plain for e in expressions(store))
    loads = {e for e in postorder(roots, enter=lambda e: e.reads) if e.op is Op.LOAD}
    histories = {write: _history(loop, write, loads) for write in store.writes}
    earlier = [load for history in histories.values() for load in history]
    registers = sum(machine.registers_for(load.type) for load in earlier)
    if not earlier or registers > machine.vector_registers // 2:
        return None

    held = {load: _register(load) for load in earlier}
    done: dict[Expr, Expr] = {}

    def from_registers(e: Expr, args: tuple[Expr, ...]) -> Expr:
        return held.get(e.plain) or with_args(e, args)

    step = map_expressions(store, lambda e: rewrite(e, from_registers, done, lambda e: e.reads))
    assert isinstance(step, Store)
    shifts: list[Write] = []
    for write, history in zip(step.writes, histories.values(), strict=True):
        registers_of = [held[load] for load in history]
        shifts += map(_write, registers_of, [write.value, *registers_of])
    first = {loop.var: loop.min}
    starts = [_write(held[load], substitute(load, first)) for load in earlier]
    steps = replace(loop, body=replace(step, writes=(*step.writes, *shifts)))
    result = block([replace(store, writes=tuple(starts)), steps])
    for register in held.values():
        result = Allocate(register.storage, result, loop.site)
    return result


def _history(loop: For, write: Write, loads: set[Expr]) -> list[Expr]:
    """Loads of what the last iterations wrote, the latest first, as far back as `loads` reach."""
    storage, (at,), value = write
    start, stride = (at.args[0], at.stride) if at.op is Op.RAMP else (at, 1)
    counter, lanes = index(loop.var), at.type.lanes
    if at.reads or start.type.lanes > 1 or not stride:
        return []
    moving = {atom: n for atom, n in terms_of(start.plain)[1].items() if loop.var in atom.free}
    if list(moving) != [counter]:
        return []
    history = []
    for back in range(1, _MOST_STEPS_BACK + 1):
        distance = back * moving[counter]
        if distance % stride == 0 and abs(distance) < abs(stride) * lanes:
            break  # the vectors overlap
        there = sub(start.plain, distance)
        there = ramp(there, stride, lanes) if lanes > 1 else there
        history.append(node(Op.LOAD, value.type, (there,), storage))
    while history and history[-1] not in loads:
        history.pop()
    return history


def _register(load: Expr) -> Expr:
    source, lanes = load.storage, load.type.lanes
    storage = Storage(f"{source.name}.last", source.type, source.func, size=lanes)
    return node(Op.LOAD, load.type, (ramp(ZERO, 1, lanes) if lanes > 1 else ZERO,), storage)


def _write(register: Expr, value: Expr) -> Write:
    return Write(register.storage, register.args, value)
