"""Keeps a reduction across lanes in a vector until its loops end, and folds the lanes once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from ...ir.build import ZERO
from ...ir.expr import Expr, Op, const, node
from ...ir.program import LoweredProgram
from ...ir.ranges import may_wrap
from ...ir.stmt import (
    Allocate,
    Block,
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
    written_in,
)
from ...ir.types import U8, U64, Type
from ...ir.vectors import narrowest, ramp, splat
from ...machines.cpu import CpuFeatures
from .dot_products import byte_dot_product, byte_factors, dot_product, is_short_product

ASSOCIATIVE = (Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR)


def hoist_reductions(program: LoweredProgram, machine: CpuFeatures) -> LoweredProgram:
    return replace(program, body=_visit(program.body, machine))


def _visit(stmt: Stmt, machine: CpuFeatures) -> Stmt:
    loops, body = serial_nest(stmt)
    if hoisted := _hoisted(loops, sequence(body), machine):
        return hoisted
    if not isinstance(stmt, Block):
        return map_children(stmt, lambda child: _visit(child, machine))
    parts: list[Stmt] = []
    for _, group in groupby(stmt.stmts, lambda each: each.site if isinstance(each, Store) else 0):
        run = list(group)  # such as the copies of an unrolled loop
        hoisted = _hoisted([], run, machine)
        parts += [hoisted] if hoisted else [_visit(each, machine) for each in run]
    return block(parts)


def _hoisted(loops: list[For], stmts: Sequence[Stmt], machine: CpuFeatures) -> Stmt | None:
    stores = [s for s in stmts if isinstance(s, Store) and _is_movable(s, loops)]
    values = [store.writes[0].value for store in stores]
    if len(stores) < len(stmts) or len({value.op for value in values}) != 1:
        return None
    written = written_in(block(stores))
    if any(value.args[1].reads & written for value in values):
        return None
    before, during, after = [], [], []
    partials: dict[tuple[Expr, Type], Storage] = {}
    for store in stores:
        storage, at, value = store.writes[0]
        own, reduced = value.args
        lanes = _partly_summed(reduced.args[0], machine) if value.op is Op.ADD else reduced.args[0]
        type = lanes.type
        fresh = Storage(f"{storage.name}.lanes", storage.type, storage.func, size=type.lanes)
        partial = partials.setdefault((own.plain, type), fresh)
        every = (ramp(ZERO, 1, type.lanes),)
        so_far = node(Op.LOAD, type, every, partial, own.site)
        step = node(value.op, type, (so_far, lanes), None, value.site)
        during.append(replace(store, writes=(Write(partial, every, step),), atomic=False))
        if partial is fresh:
            start = node(Op.BROADCAST, type, (identity(value.op, storage.type),))
            total = node(Op.REDUCE, storage.type, (so_far,), value.op, reduced.site)
            result = node(value.op, storage.type, (own, total), None, value.site)
            before.append(replace(store, writes=(Write(partial, every, start),), atomic=False))
            after.append(replace(store, writes=(Write(storage, at, result),)))
    body = block([*before, within_loops(loops, block(during)), *after])
    for partial in partials.values():
        body = Allocate(partial, body, (loops or stores)[0].site)
    return body


def _is_movable(store: Store, loops: list[For]) -> bool:
    _, (at,), value = store.writes[0]
    is_reduction = len(store.writes) == 1 and len(value.args) == 2 and value.args[1].op is Op.REDUCE
    return is_reduction and not at.reads and all(loop.var not in at.free for loop in loops)


def _partly_summed(e: Expr, machine: CpuFeatures) -> Expr:
    """A vector with the same total, where an instruction sums neighbours as it computes them."""
    if is_short_product(e) and e.type.lanes % 16 == 0 and (factors := byte_factors(e, machine)):
        return byte_dot_product(
            factors[0], factors[1], splat(e.type.with_lanes(e.type.lanes // 4), 0), e
        )
    if is_short_product(e) and e.type.lanes % 8 == 0:
        return dot_product(e.args[0], e.args[1], e)
    if e.type.is_float or e.type.bits < 16 or e.type.lanes % 16:
        return e
    inner, type = narrowest(e), U8.with_lanes(e.type.lanes)
    ends: tuple[Expr, ...] = inner, splat(type, 0)
    if inner.op is Op.ABSD:
        ends = inner.args
    elif inner.op is Op.ABS and inner.args[0].op is Op.SUB and not may_wrap(inner.args[0]):
        ends = inner.args[0].args
    ends = tuple(map(narrowest, ends))
    if any(end.type is not type for end in ends):
        return e
    sums = node(Op.FIXED, U64.with_lanes(type.lanes // 8), ends, "sum_of_distances", inner.site)
    return node(
        Op.REINTERPRET, e.type.with_lanes(type.lanes // e.type.bytes), (sums,), None, e.site
    )


def identity(op: Op, type: Type) -> Expr:
    low, high = (-math.inf, math.inf) if type.is_float else (type.lowest, type.highest)
    return const(type, {Op.MUL: 1, Op.AND: -1, Op.MIN: high, Op.MAX: low}.get(op, 0))
