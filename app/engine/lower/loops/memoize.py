"""Keeps a `memoize` Func at the root from one run to the next.

Its key is a copy of every Param and buffer that it depends on, so a result is never stale. The
producers that serve only kept Funcs are skipped with them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from math import prod

from ....base.source import Site
from ...ir.build import TRUE, ZERO, and_, eq, index, load, make, not_
from ...ir.expr import Expr, Op, const, node
from ...ir.linear import combine
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram, Remark
from ...ir.stmt import (
    KEPT,
    NOTHING,
    Allocate,
    For,
    If,
    Produce,
    Stmt,
    Storage,
    Store,
    Variable,
    Write,
    block,
    expressions,
    read_in,
    sequence,
    walk,
    written_in,
)
from ...ir.types import BOOL, I32
from .flatten import relocate

LARGEST_KEY = 1 << 16  # elements of one buffer; comparing more could cost as much as the Func


def keep_memoized(program: LoweredProgram) -> LoweredProgram:
    """For flattened code."""
    asked = {s.func: s for s in walk(program.body) if isinstance(s, Produce) and s.is_memoized}
    if not asked:
        return program
    allocations, body = [], program.body
    while isinstance(body, Allocate):
        allocations.append(body)
        body = body.body
    stmts, remarks = sequence(body), list(program.remarks)
    flags: dict[Produce, Storage] = {}  # each says whether its production is up to date
    checks: list[Stmt] = []
    for name, production in asked.items():
        sources = _with_producers(production, stmts)
        if reason := _obstacle(production, sources, stmts, program):
            message = f"`{name}` is computed again on every run: {reason}"
            remarks.append(Remark("memoize", message, production.site))
            continue
        flag = flags[production] = Storage(f"{name}.is_current", BOOL, size=1, memory=KEPT)
        checks += _compare_keys(flag, sources, program, production.site)
        message = f"`{name}` is memoized, so the timed runs reuse it rather than compute it"
        remarks.append(Remark("memoized", message, production.site))
    done = [Store((Write(flag, (ZERO,), TRUE),), each.site) for each, flag in flags.items()]
    body = block([*checks, *_skipping(stmts, flags), *done])

    results = {storage for production in flags for storage in written_in(production)}
    kept = {a.storage: replace(a.storage, memory=KEPT) for a in allocations if a.storage in results}
    for each in reversed(allocations):
        body = replace(each, body=body)
    body = relocate(body, kept, lambda _, at: at)
    for check in (s for each in checks for s in walk(each) if isinstance(s, Store)):
        body = Allocate(check.writes[1].storage, body, check.site)
    for production, flag in flags.items():
        body = Allocate(flag, body, production.site)
    return replace(program, body=body, remarks=remarks)


def _with_producers(production: Stmt, stmts: Sequence[Stmt]) -> Stmt:
    found, needed = [production], read_in(production)
    for stmt in reversed(stmts):
        if stmt is not production and needed & written_in(stmt):
            found.append(stmt)
            needed |= read_in(stmt)
    return block(found)


def _obstacle(
    production: Produce, sources: Stmt, stmts: Sequence[Stmt], program: LoweredProgram
) -> str | None:
    if production not in stmts:
        return "only a Func that is computed at the root can be kept"
    if any(message.kind != "print" for message in program.messages):
        return "the pipeline is traced, or can fail midway"
    results = written_in(production)
    if any(stmt is not production and results & written_in(stmt) for stmt in stmts):
        return "it shares its loops with another Func"
    for storage in program.buffers:
        if storage in written_in(sources):
            return f"it depends on the output `{storage.name}`"
        if storage in read_in(sources) and prod(storage.extents) > LARGEST_KEY:
            return f"it depends on `{storage.name}`, which has over {LARGEST_KEY:,} elements"
    return None


def _compare_keys(
    flag: Storage, sources: Stmt, program: LoweredProgram, site: Site
) -> Iterator[Stmt]:
    """Clears the flag where anything differs from its copy, and renews the copies."""

    def compare(name: str, value: Expr, at: Expr, size: int) -> Stmt:
        if value.type.is_float:
            value = make(Op.REINTERPRET, value.type.with_kind("uint"), (value,))
        copy = Storage(f"{name}.key", value.type, size=size, memory=KEPT)
        is_same = and_(load(flag, (ZERO,)), eq(load(copy, (at,)), value))
        return Store((Write(flag, (ZERO,), is_same), Write(copy, (at,), value)), site)

    used = {var for stmt in walk(sources) for e in expressions(stmt) for var in e.free}
    for param in (each for each in program.params if each in used):
        yield compare(param.name, node(Op.PARAM, param.type, (), param), ZERO, 1)
    for storage in (each for each in program.buffers if each in read_in(sources)):
        extents = storage.extents
        counters = [Variable(f"{storage.name}.{d}", 0, n - 1) for d, n in enumerate(extents)]
        there = combine(*zip(map(index, counters), storage.strides, strict=True))
        here = combine(*((index(var), prod(extents[:d])) for d, var in enumerate(counters)))
        nest = compare(storage.name, load(storage, (there,)), here, prod(extents))
        for var, extent in zip(counters, extents, strict=True):
            nest = For(var, ZERO, const(I32, extent), LoopKind.SERIAL, nest, site)
        yield nest


def _skipping(stmts: Sequence[Stmt], flags: dict[Produce, Storage]) -> list[Stmt]:
    """Guards each production that is idle while certain flags are set."""
    idle_when: dict[Stmt, list[Storage]] = {stmt: [flag] for stmt, flag in flags.items()}
    result = list(stmts)
    for position, stmt in reversed(list(enumerate(stmts))):
        results = written_in(stmt)
        readers = [later for later in stmts[position + 1 :] if results & read_in(later)]
        is_internal = all(storage.image is None for storage in results)
        if stmt not in flags and readers and is_internal and all(r in idle_when for r in readers):
            idle_when[stmt] = [flag for reader in readers for flag in idle_when[reader]]
        if isinstance(stmt, Produce) and stmt in idle_when:
            is_idle = reduce(and_, [load(flag, (ZERO,)) for flag in dict.fromkeys(idle_when[stmt])])
            result[position] = replace(stmt, body=If(not_(is_idle), stmt.body, NOTHING, stmt.site))
    return result
