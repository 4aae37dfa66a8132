"""Prefetches the rows of large buffers that the next iteration of an outer loop will touch.

A sliding window alternates between a loop that waits for its input and loops that only compute.
With the next rows requested from whichever loops have the time, memory works throughout. A loop
that walks down a column of vectors gets its lines a few iterations early, since hardware
prefetchers stop at each page. A short column gets the lines beside it instead.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ...ir.build import add, index, load, mul, sub, substitute
from ...ir.expr import Expr, Op, postorder
from ...ir.linear import terms_of
from ...ir.program import LoweredProgram
from ...ir.stmt import (
    Fetch,
    For,
    If,
    Stmt,
    Storage,
    Store,
    Variable,
    block,
    children,
    expressions,
    map_children,
    walk,
)
from ...ir.typical import typical
from ...machines.cpu import CACHE_LINE

LARGE_BUFFER = 1 << 20  # bytes: a smaller one stays in the second-level cache
_LONGEST_ROW = 1 << 15  # bytes: more would push out what is in use
_SHORTEST_LEAD = 1024  # bytes: short rows are requested several iterations early
_COLUMN_LEAD = 24  # iterations
_MOST_ROWS = 4  # a loop over more rows than this counts as the outer loop
_MANY_STREAMS = 32
_MOST_FETCHES = 16  # in one iteration


class _Row(NamedTuple):
    storage: Storage
    start: Expr
    bytes: int


class _Inner(NamedTuple):
    """An innermost loop, and the values that the short loops around it give their variables."""

    loop: For
    trips: int
    copies: list[dict[Variable, Expr]]


def prefetch_streams(program: LoweredProgram) -> LoweredProgram:
    large = {
        storage
        for stmt in walk(program.body)
        if isinstance(stmt, Store)
        for storage in (stmt.writes[0].storage, *stmt.writes[0].value.reads)
        if storage.bytes >= LARGE_BUFFER
    }
    is_by_hand = any(isinstance(stmt, Fetch) for stmt in walk(program.body))
    if is_by_hand or not large:
        return program
    fetches: dict[Stmt, list[Stmt]] = {}

    def plan(stmt: Stmt) -> None:
        if isinstance(stmt, For) and _is_innermost(stmt):
            fetches.setdefault(stmt, []).extend(_down_columns(stmt))
        elif isinstance(stmt, For) and not stmt.is_fork and typical(stmt.extent) > _MOST_ROWS:
            inners = list(_inner_loops(stmt.body, [{}]))
            _spread(stmt, inners, fetches)
            for inner in inners:
                fetches.setdefault(inner.loop, []).extend(_beside_columns(stmt, inner))
        for child in children(stmt):
            plan(child)

    def insert(stmt: Stmt) -> Stmt:
        if isinstance(stmt, For) and (found := fetches.get(stmt)):
            return replace(stmt, body=block([*found[:_MOST_FETCHES], stmt.body]))
        return map_children(stmt, insert)

    plan(program.body)
    return replace(program, body=insert(program.body))


def _is_innermost(loop: For) -> bool:
    return not any(isinstance(stmt, For) for stmt in walk(loop.body))


def _inner_loops(stmt: Stmt, copies: list[dict[Variable, Expr]]) -> Iterator[_Inner]:
    """Those that a typical iteration runs."""
    if isinstance(stmt, If):
        yield from _inner_loops(stmt.body if typical(stmt.condition) else stmt.otherwise, copies)
    elif not isinstance(stmt, For):
        for child in children(stmt):
            yield from _inner_loops(child, copies)
    elif _is_innermost(stmt):
        if (trips := typical(stmt.extent)) > 1:
            yield _Inner(stmt, trips, copies)
    elif 0 < (trips := typical(stmt.extent)) * len(copies) <= _MOST_ROWS:
        more = [
            {**copy, stmt.var: _placed(add(stmt.min, n), copy)}
            for copy in copies
            for n in range(trips)
        ]
        yield from _inner_loops(stmt.body, more)


def _placed(e: Expr, values: Mapping[Variable, Expr]) -> Expr:
    return substitute(e.plain, values)


def _accesses(loop: For) -> Iterator[tuple[Storage, Expr, int, int]]:
    """Its dense vectors in large buffers: the first element, bytes covered, and bytes moved."""
    stores = [stmt for stmt in walk(loop.body) if isinstance(stmt, Store)]
    roots = [e.plain for store in stores for e in expressions(store)]
    loads = (e for e in postorder(roots, enter=lambda e: e.reads) if e.op is Op.LOAD)
    places = [(e.storage, e.args[0]) for e in loads]
    places += [(write.storage, write.index[0].plain) for store in stores for write in store.writes]
    for storage, at in dict.fromkeys(places):
        if storage.bytes >= LARGE_BUFFER and at.op is Op.RAMP and at.stride == 1 and not at.reads:
            first, size = at.args[0], storage.type.bytes
            moving = {atom: n for atom, n in terms_of(first)[1].items() if loop.var in atom.free}
            step = sum(
                n * (typical(atom) - typical(atom, loop.var, -1)) for atom, n in moving.items()
            )
            yield storage, first, at.type.lanes * size, step * size


def _is_column(width: int, step: int) -> bool:
    return abs(step) >= max(8 * CACHE_LINE, 4 * width)


def _down_columns(loop: For) -> Iterator[Stmt]:
    if typical(loop.extent) < 2 * _COLUMN_LEAD:
        return
    seen = set()
    for storage, first, width, step in _accesses(loop):
        for offset in range(0, width, CACHE_LINE) if _is_column(width, step) else ():
            line = storage, (typical(first) * storage.type.bytes + offset) // CACHE_LINE
            if line not in seen:
                seen.add(line)
                ahead = (_COLUMN_LEAD * step + offset) // storage.type.bytes
                yield Fetch(load(storage, (add(first, ahead),)), loop.site, is_distant=True)


def _beside_columns(outer: For, inner: _Inner) -> Iterator[Stmt]:
    """A short column that moves sideways has more streams than a hardware prefetcher follows."""
    columns = [each for each in _accesses(inner.loop) if _is_column(*each[2:])]
    if inner.trips >= 2 * _COLUMN_LEAD or inner.trips * len(columns) < _MANY_STREAMS:
        return
    for storage, first, width, _ in columns:
        size = storage.type.bytes
        moves = (typical(first) - typical(first, outer.var, -1)) * size
        if moves == width and width % CACHE_LINE == 0:
            for offset in range(2 * width, 3 * width, CACHE_LINE):
                yield Fetch(load(storage, (add(first, offset // size),)), inner.loop.site, True)


def _next_rows(outer: For, inners: list[_Inner]) -> list[_Row]:
    """The rows that a later iteration of `outer` is the first to touch."""
    rows = [
        _Row(storage, _placed(_placed(first, {loop.var: loop.min}), copy), step * trips)
        for loop, trips, copies in inners
        for storage, first, width, step in _accesses(loop)
        if 0 < step * trips <= _LONGEST_ROW and step > 0 and not _is_column(width, step)
        for copy in copies
    ]
    rows.sort(key=lambda row: -row.bytes)
    held = [(row, typical(row.start, outer.var, -1)) for row in rows]
    new = []
    for row in rows:
        start = typical(row.start, outer.var)
        reach = row.bytes // row.storage.type.bytes // 2
        if all(other.storage is not row.storage or abs(start - at) > reach for other, at in held):
            held.append((row, start))
            lead = min(_MOST_ROWS, -(-_SHORTEST_LEAD // row.bytes))
            later = _placed(row.start, {outer.var: add(index(outer.var), lead)})
            new.append(row._replace(start=later))
    return new


def _spread(outer: For, inners: list[_Inner], fetches: dict[Stmt, list[Stmt]]) -> None:
    """Gives each row to the loop that has the most work for the bytes that it already requests."""
    rows = _next_rows(outer, inners)
    hosts = {each.loop: each.trips for each in inners if len(each.copies) == 1}
    hosts = hosts or {each.loop: each.trips for each in inners}
    work = {loop: trips * _work(loop) for loop, trips in hosts.items()} if rows else {}
    requested = dict.fromkeys(hosts, 0)
    for storage, start, size in rows:
        host = max(hosts, key=lambda loop: work[loop] / (requested[loop] + size))
        requested[host] += size
        step = -(-size // hosts[host] // storage.type.bytes)
        at = add(start, mul(sub(index(host.var), host.min.plain), step))
        for offset in range(0, step, CACHE_LINE // storage.type.bytes):
            fetches.setdefault(host, []).append(
                Fetch(load(storage, (add(at, offset),)), host.site, True)
            )


def _work(loop: For) -> int:
    roots = [e for stmt in walk(loop.body) for e in expressions(stmt)]
    vectors = postorder(roots, enter=lambda e: e.type.lanes > 1 and e.op is not Op.RAMP)
    return 1 + sum(-(-e.type.lanes * e.type.bytes // CACHE_LINE) for e in vectors)
