"""Replaces coordinates by one element index."""

from __future__ import annotations

from dataclasses import replace

from ..ir.build import Args, mod, rebuild, rejoined
from ..ir.expr import Expr, Op, node, rewrite
from ..ir.linear import combine
from ..ir.program import Program
from ..ir.stmt import Stmt, Storage, Store, map_children, map_expressions


def flatten(program: Program) -> Program:
    done: dict[Expr, Expr] = {}

    def visit(e: Expr, args: Args) -> Expr:
        if e.op is Op.LOAD:
            return node(Op.LOAD, e.type, (element_index(e.attr, args),), e.attr, e.site)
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
