"""Replaces coordinates by one element index."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from ...ir.build import Args, mod, rebuild, rejoined
from ...ir.expr import Expr, Op, node, rewrite
from ...ir.linear import combine
from ...ir.program import LoweredProgram
from ...ir.stmt import Allocate, Stmt, Storage, Store, Write, map_children, map_expressions


def flatten(program: LoweredProgram) -> LoweredProgram:
    done: dict[Expr, Expr] = {}

    def visit(e: Expr, args: Args) -> Expr:
        if e.op is Op.LOAD:
            return node(Op.LOAD, e.type, (element_index(e.storage, args),), e.storage, e.site)
        return rebuild(e, args)

    def flat(stmt: Stmt) -> Stmt:
        stmt = map_expressions(stmt, lambda e: rewrite(e, visit, done, lambda e: e.reads))
        if isinstance(stmt, Store):
            writes = [w._replace(index=(element_index(w.storage, w.index),)) for w in stmt.writes]
            return replace(stmt, writes=tuple(writes))
        return map_children(stmt, flat)

    return replace(program, body=flat(program.body))


def element_index(storage: Storage, coordinates: Args) -> Expr:
    parts = []
    for d, (at, extent, stride) in enumerate(
        zip(coordinates, storage.extents, storage.strides, strict=True)
    ):
        if d in storage.folded:
            parts.append((mod(at, extent), stride))
        elif extent != 1:
            parts += [(at, stride), (storage.mins[d], -stride)]
    return rejoined(combine(*parts))


def relocate(
    stmt: Stmt, homes: Mapping[Storage, Storage], new_index: Callable[[Storage, Expr], Expr]
) -> Stmt:
    """Moves flattened storage to other storage, where each element may have another index."""
    done: dict[Expr, Expr] = {}

    def visit(e: Expr, args: Args) -> Expr:
        if e.op is Op.LOAD and e.storage in homes:
            return node(Op.LOAD, e.type, (new_index(e.storage, args[0]),), homes[e.storage], e.site)
        return rebuild(e, args)

    def moved_write(write: Write) -> Write:
        storage, (at,), value = write
        return (
            Write(homes[storage], (new_index(storage, at),), value) if storage in homes else write
        )

    def moved(stmt: Stmt) -> Stmt:
        stmt = map_expressions(stmt, lambda e: rewrite(e, visit, done, lambda e: e.reads))
        if isinstance(stmt, Store):
            return replace(stmt, writes=tuple(map(moved_write, stmt.writes)))
        if isinstance(stmt, Allocate) and stmt.storage in homes:
            stmt = replace(stmt, storage=homes[stmt.storage])
        return map_children(stmt, moved)

    return moved(stmt) if homes else stmt
