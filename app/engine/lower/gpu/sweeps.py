"""Joins a scan with the loop that fills its array and the loop that reads it.

    for y: s[y] = in[y]                     s[0] = last = in[0]
    for r: s[r + 1] += s[r]                 for r: last = in[r + 1] + last
    for y: out[y] = f(s[y])                        out[r + 1] = f(last)
                                            out[0] = f(s[0])

Each sweep over a long array is a trip through DRAM. The scan keeps the values that it comes back to
in registers, and writes its array only if something later reads that. It gives up on a Tuple.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...ir import build
from ...ir.expr import Expr, Op, const, rewrite
from ...ir.linear import terms_of
from ...ir.pipeline import LoopKind
from ...ir.stmt import (
    For,
    Stmt,
    Storage,
    Store,
    Write,
    block,
    map_children,
    read_in,
    sequence,
    written_in,
)
from ...ir.types import I32
from .kernel import Kernel, accesses, loads, part_of

_SHORTEST = 16  # iterations
_MOST_CARRIED = 8  # values


class _Sweep(NamedTuple):
    """A loop whose one store touches element `first + step * n` in iteration n."""

    loop: For
    store: Store
    first: Expr
    step: int

    @property
    def trips(self) -> int:
        return self.loop.extent.integer

    @property
    def write(self) -> Write:
        return self.store.writes[0]

    def iteration_at(self, element: Expr) -> int | None:
        """It may lie outside the loop."""
        distance = build.as_int(build.sub(element.plain, self.first))
        return None if distance is None or distance % self.step else distance // self.step

    def lead(self, load: Expr) -> int | None:
        """By how many iterations a load is ahead of the sweep."""
        moved = build.mul(build.index(self.loop.var), self.step)
        return self.iteration_at(build.sub(load.args[0].plain, moved))


def fuse_sweeps(kernel: Kernel) -> None:
    uses = Counter(access.storage for access in accesses(kernel.body))

    def visit(stmt: Stmt, is_once: bool) -> Stmt:
        parts = [
            map_children(part, partial(visit, is_once=is_once and not isinstance(part, For)))
            for part in sequence(stmt)
        ]
        if not any(map(_scan, parts)):
            return block(parts)
        here = Counter(access.storage for access in accesses(stmt))
        own = kernel.private.keys() | kernel.scratch.keys()
        return block(_fused(parts, kernel, {s for s in own if is_once and here[s] == uses[s]}))

    kernel.body = visit(kernel.body, True)


def _fused(parts: list[Stmt], kernel: Kernel, unseen: set[Storage]) -> list[Stmt]:
    """Nothing but `parts` reads the `unseen` arrays, and `parts` run once."""
    done: list[Stmt] = []
    while parts:
        part, *parts = parts
        if (scan := _scan(part)) is None:
            done.append(part)
            continue
        if done and (joined := _with_producer(done[-1], scan)):
            done[-1], scan = joined
        storage, is_read = scan.write.storage, True
        extra: tuple[Write, ...] = ()
        if parts and (taken := _with_consumer(scan, parts[0])):
            parts[0], extra = taken
            is_read = storage not in unseen or storage in read_in(block(parts[1:]))
        done += _carried(scan, extra, is_read, kernel)
    return done


def _sweep(stmt: Stmt, index_of: Callable[[Store], Expr | None]) -> _Sweep | None:
    if not isinstance(stmt, For) or stmt.kind is not LoopKind.SERIAL:
        return None
    store = stmt.body
    if not isinstance(store, Store) or store.atomic or len(store.writes) > 1:
        return None
    if (build.as_int(stmt.extent) or 0) < _SHORTEST or (index := index_of(store)) is None:
        return None
    counter = build.index(stmt.var)
    step = terms_of(index.plain)[1].get(counter, 0)
    first = build.sub(index.plain, build.mul(counter, step))
    is_steady = step and stmt.var not in first.free and not first.reads
    return _Sweep(stmt, store, first, step) if is_steady else None


def _written(store: Store) -> Expr:
    return store.writes[0].index[0]


def _loads_of(storage: Storage, e: Expr) -> list[Expr]:
    return [load for load in loads([e]) if load.storage is storage]


def _scan(stmt: Stmt) -> _Sweep | None:
    if (sweep := _sweep(stmt, _written)) is None:
        return None
    leads = [sweep.lead(load) for load in _loads_of(sweep.write.storage, sweep.write.value)]
    known = [lead for lead in leads if lead is not None]
    return sweep if known == leads and -_MOST_CARRIED <= min(known, default=0) < 0 else None


def _iterations(other: _Sweep, scan: _Sweep) -> tuple[Expr, Stmt] | None:
    """The iteration of `other` at the scan's element, and its loops over all other elements."""
    start = other.iteration_at(scan.first)
    if start is None or abs(other.step) != abs(scan.step):
        return None
    sign, counter = scan.step // other.step, build.index(scan.loop.var)
    low, high = sorted((start, start + sign * (scan.trips - 1)))
    if low < 0 or high >= other.trips:
        return None
    rest = block([part_of(other.loop, 0, low), part_of(other.loop, high + 1, other.trips)])
    return build.add(build.mul(counter, sign), start), rest


def _replaced(e: Expr, storage: Storage, value_of: Callable[[Expr], Expr]) -> Expr:
    def visit(old: Expr, args: tuple[Expr, ...]) -> Expr:
        is_own = old.op is Op.LOAD and old.storage is storage
        return value_of(old) if is_own else build.rebuild(old, args)

    return rewrite(e, visit, enter=lambda old: storage in old.reads)


def _with_producer(before: Stmt, scan: _Sweep) -> tuple[Stmt, _Sweep] | None:
    """The scan computes each element's first value itself. Also gives what is left of `before`."""
    storage, filler = scan.write.storage, _sweep(before, _written)
    if filler is None or filler.write.storage is not storage or storage in filler.write.value.reads:
        return None
    is_ahead = any((scan.lead(load) or 0) > 0 for load in _loads_of(storage, scan.write.value))
    if is_ahead or (found := _iterations(filler, scan)) is None:
        return None
    at, rest = found
    first = build.substitute(filler.write.value, {filler.loop.var: at})
    value = _replaced(scan.write.value, storage, lambda load: load if scan.lead(load) else first)
    store = replace(scan.store, writes=(scan.write._replace(value=value),))
    return rest, scan._replace(store=store)


def _with_consumer(scan: _Sweep, after: Stmt) -> tuple[Stmt, tuple[Write, ...]] | None:
    """What is left of `after`, and its write for the element that the scan has just written."""
    storage = scan.write.storage

    def only_load(store: Store) -> Expr | None:
        indices = {load.args[0].plain for load in _loads_of(storage, store.writes[0].value)}
        return indices.pop() if len(indices) == 1 else None

    reader = _sweep(after, only_load)
    # Its iterations change order, so each must have an element of its own.
    if reader is None or _sweep(after, _written) is None:
        return None
    if not written_in(after).isdisjoint({storage, *scan.write.value.reads, *read_in(after)}):
        return None
    if (found := _iterations(reader, scan)) is None:
        return None
    at, rest = found
    target, (index,), value = reader.write
    index, value = (build.substitute(e, {reader.loop.var: at}) for e in (index, value))
    return rest, (Write(target, (index,), _replaced(value, storage, lambda _: scan.write.value)),)


def _carried(
    scan: _Sweep, extra: tuple[Write, ...], is_read: bool, kernel: Kernel
) -> Iterator[Stmt]:
    storage, site = scan.write.storage, scan.store.site
    depth = -min((scan.lead(load) or 0 for load in _loads_of(storage, scan.write.value)), default=0)
    last = Storage(f"last_{storage.name}", storage.type, storage.func, size=max(depth, 1))
    kernel.private[last] = site
    slots = [(const(I32, back),) for back in range(depth)]

    def recalled(load: Expr) -> Expr:
        lead = scan.lead(load) or 0
        return build.load(last, slots[-lead - 1], load.site) if lead < 0 else load

    for back, slot in enumerate(slots, 1):
        behind = build.load(storage, (build.sub(scan.first, back * scan.step),), site)
        yield replace(scan.store, writes=(Write(last, slot, behind),))
    kept = [scan.write.value, *(build.load(last, slot) for slot in slots)]
    writes = [*[scan.write] * is_read, *extra, *map(Write, [last] * depth, slots, kept)]
    writes = [w._replace(value=_replaced(w.value, storage, recalled)) for w in writes]
    yield replace(scan.loop, body=replace(scan.store, writes=tuple(writes)))
