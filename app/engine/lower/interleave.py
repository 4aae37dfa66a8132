"""Merges k vector stores of stride k into one dense store."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby

from ..ir.build import sub
from ..ir.expr import Expr, Op
from ..ir.linear import from_terms, terms_of
from ..ir.program import Program
from ..ir.stmt import Block, Stmt, Storage, Store, Write, block, map_children
from ..source import Site
from .vector_loads import ramp, shuffle


def interleave_stores(program: Program) -> Program:
    return replace(program, body=_interleave(program.body))


def _interleave(stmt: Stmt) -> Stmt:
    stmt = map_children(stmt, _interleave)
    merged: list[Stmt] = []
    for site, run in groupby(stmt.stmts if isinstance(stmt, Block) else (stmt,), _strided_site):
        stmts = list(run)
        stores = [each for each in stmts if isinstance(each, Store)]
        merged += _merge(stores, site) if site else stmts
    return block(merged)


def _strided_site(stmt: Stmt) -> Site | None:
    """Only a pure definition's stores may be reordered: they read nothing that they write."""
    if isinstance(stmt, Store) and stmt.stage == 0:
        at = stmt.writes[0].index[0]
        if at.op is Op.RAMP and at.attr != 1 and all(w.index[0].op is Op.RAMP for w in stmt.writes):
            return stmt.site
    return None


def _merge(stores: list[Store], site: Site) -> list[Stmt]:
    rows: dict[tuple[Storage, Expr, int, int], dict[int, Write]] = {}
    for store in stores:
        for write in store.writes:
            at = write.index[0]
            offset, terms = terms_of(at.args[0].plain)
            key = write.storage, from_terms(0, terms), at.attr, at.type.lanes
            rows.setdefault(key, {})[offset] = write
    merged: list[Stmt] = []
    for (storage, _, stride, lanes), by_offset in rows.items():
        for offset in sorted(by_offset):
            if offset not in by_offset:
                continue
            write = by_offset[offset]
            start = write.index[0].args[0]
            if stride == -1:
                backwards = shuffle([write.value], range(lanes - 1, -1, -1), site)
                write = Write(storage, (ramp(sub(start, lanes - 1), 1, lanes),), backwards)
            elif 1 < stride <= len(by_offset) and all(
                offset + n in by_offset for n in range(stride)
            ):
                values = [by_offset.pop(offset + n).value for n in range(stride)]
                write = Write(
                    storage, (ramp(start, 1, lanes * stride),), _interleaved(values, site)
                )
            merged.append(Store((write,), site))
    return merged


def _interleaved(values: list[Expr], site: Site) -> Expr:
    count, lanes = len(values), values[0].type.lanes
    return shuffle(values, [n * lanes + lane for lane in range(lanes) for n in range(count)], site)
