"""Merges k vector stores of stride k into one dense store, and transposes wider strides."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby

from ....base.source import Site
from ...ir.build import add
from ...ir.expr import Expr, Op
from ...ir.linear import from_terms, terms_of
from ...ir.program import LoweredProgram
from ...ir.stmt import Stmt, Storage, Store, Write, block, map_children, sequence
from ...ir.vectors import interleaved, ramp, shuffle

_WIDEST_ROW = 16  # bytes


def interleave_stores(program: LoweredProgram) -> LoweredProgram:
    return replace(program, body=_interleave(program.body))


def _interleave(stmt: Stmt) -> Stmt:
    stmt = map_children(stmt, _interleave)
    merged: list[Stmt] = []
    for site, run in groupby(sequence(stmt), _strided_site):
        stmts = list(run)
        stores = [each for each in stmts if isinstance(each, Store)]
        merged += _merge(stores, site) if site else stmts
    return block(merged)


def _strided_site(stmt: Stmt) -> Site | None:
    """Only a pure definition's stores may be reordered: they read nothing that they write."""
    if isinstance(stmt, Store) and stmt.stage == 0 and stmt.mask is None:
        at = stmt.writes[0].index[0]
        if (
            at.op is Op.RAMP
            and at.stride != 1
            and all(w.index[0].op is Op.RAMP for w in stmt.writes)
        ):
            return stmt.site
    return None


def _merge(stores: list[Store], site: Site) -> list[Stmt]:
    rows: dict[tuple[Storage, Expr, int, int], dict[int, Write]] = {}
    for store in stores:
        for write in store.writes:
            at = write.index[0]
            offset, terms = terms_of(at.args[0].plain)
            key = write.storage, from_terms(0, terms), at.stride, at.type.lanes
            rows.setdefault(key, {})[offset] = write
    merged: list[Stmt] = []
    for (storage, _, stride, lanes), by_offset in rows.items():
        for offset in sorted(by_offset):
            if offset not in by_offset:
                continue
            count = next(n for n in range(1, len(by_offset) + 1) if offset + n not in by_offset)
            if count >= stride > 1:
                count = stride
            else:
                most = min(count, abs(stride), _WIDEST_ROW // storage.type.bytes)
                count = 1 << most.bit_length() - 1
            writes = [by_offset.pop(offset + n) for n in range(count)]
            merged += [Store((write,), site) for write in _denser(writes, stride, lanes, site)]
    return merged


def _denser(writes: list[Write], stride: int, lanes: int, site: Site) -> list[Write]:
    """For vectors that go to adjacent elements."""
    (storage, (at,), value), count = writes[0], len(writes)
    start = at.args[0]
    if stride == -1:
        backwards = shuffle([value], range(lanes - 1, -1, -1), site)
        return [Write(storage, (ramp(add(start, 1 - lanes), 1, lanes),), backwards)]
    if count == 1:
        return writes
    woven = interleaved([write.value for write in writes], site)
    if count == stride:
        return [Write(storage, (ramp(start, 1, lanes * count),), woven)]
    rows = [shuffle([woven], range(n * count, (n + 1) * count), site) for n in range(lanes)]
    return [
        Write(storage, (ramp(add(start, n * stride), 1, count),), row) for n, row in enumerate(rows)
    ]
