"""Keeps a reduction across lanes in a vector until its loops end, and folds the lanes once."""

from __future__ import annotations

import math
from dataclasses import replace

from ..ir.build import ZERO
from ..ir.expr import Expr, Op, const, node
from ..ir.program import Program
from ..ir.ranges import bounds
from ..ir.stmt import (
    Allocate,
    For,
    Stmt,
    Storage,
    Store,
    Write,
    block,
    map_children,
    sequence,
    serial_nest,
    within_loops,
)
from ..ir.types import I16, I32, Type
from ..ir.vectors import ramp


def hoist_reductions(program: Program) -> Program:
    return replace(program, body=_visit(program.body))


def _visit(stmt: Stmt) -> Stmt:
    loops, body = serial_nest(stmt)
    stores = sequence(body)
    writes = [s.writes[0] for s in stores if isinstance(s, Store) and _is_movable(s, loops)]
    if not loops or len(writes) < len(stores) or len({w.value.op for w in writes}) != 1:
        return map_children(stmt, _visit)
    before, during, after, partials = [], [], [], []
    for store in stores:
        assert isinstance(store, Store)
        storage, at, value = store.writes[0]
        own, reduced = value.args
        lanes = _in_pairs(reduced.args[0]) if value.op is Op.ADD else reduced.args[0]
        type = lanes.type
        partial = Storage(f"{storage.name}.lanes", storage.type, storage.func, size=type.lanes)
        every = (ramp(ZERO, 1, type.lanes),)
        so_far = node(Op.LOAD, type, every, partial, own.site)
        start = node(Op.BROADCAST, type, (_identity(value.op, storage.type),))
        step = node(value.op, type, (so_far, lanes), None, value.site)
        total = node(Op.REDUCE, storage.type, (so_far,), value.op, reduced.site)
        result = node(value.op, storage.type, (own, total), None, value.site)
        before.append(replace(store, writes=(Write(partial, every, start),), atomic=False))
        during.append(replace(store, writes=(Write(partial, every, step),), atomic=False))
        after.append(replace(store, writes=(Write(storage, at, result),)))
        partials.append(partial)
    body = block([*before, within_loops(loops, block(during)), *after])
    for partial in partials:
        body = Allocate(partial, body, loops[0].site)
    return body


def _is_movable(store: Store, loops: list[For]) -> bool:
    """The vectorizer has made sure that the lanes do not read the Func being reduced."""
    _, (at,), value = store.writes[0]
    is_reduction = len(store.writes) == 1 and len(value.args) == 2 and value.args[1].op is Op.REDUCE
    return is_reduction and not at.reads and all(loop.var not in at.free for loop in loops)


def _in_pairs(e: Expr) -> Expr:
    """Adjacent products of 16-bit numbers are summed by the instruction that multiplies them."""
    is_short = all(I16.lowest <= low and high <= I16.highest for low, high in map(bounds, e.args))
    if e.op is Op.MUL and e.type.scalar is I32 and is_short and e.type.lanes % 8 == 0:
        return node(Op.REDUCE, I32.with_lanes(e.type.lanes // 2), (e,), Op.ADD, e.site)
    return e


def _identity(op: Op, type: Type) -> Expr:
    low, high = (-math.inf, math.inf) if type.is_float else (type.lowest, type.highest)
    return const(type, {Op.MUL: 1, Op.AND: -1, Op.MIN: high, Op.MAX: low}.get(op, 0))
