"""Hands a small producer's vectors to its consumer in registers, where that reads them shifted.

    f[0:16] = a; f[16:32] = b; g[...] = f[1:17]    =>    ...; g[...] = (a, b)[1:17]

A load that spans two recent stores waits until both have reached the cache. The stores stay, and
LLVM drops them if nothing else reads the buffer.
"""

from __future__ import annotations

from dataclasses import replace

from ...ir.build import Args, as_int
from ...ir.expr import Expr, Op, rewrite, with_args
from ...ir.program import LoweredProgram
from ...ir.stmt import Block, Produce, Stmt, Storage, Store, map_children, map_expressions
from ...ir.vectors import converted, is_vector_of_data, shuffle
from ...machines.cpu import CpuFeatures


def forward_stores(program: LoweredProgram, machine: CpuFeatures) -> LoweredProgram:
    most_bytes = machine.vector_bytes * machine.vector_registers // 2
    return replace(program, body=_Forwarder(most_bytes).stmt(program.body))


def _span(at: Expr) -> range | None:
    first = as_int(at.args[0]) if at.op is Op.RAMP and at.stride == 1 else None
    return None if first is None else range(first, first + at.type.lanes)


class _Forwarder:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        # In straight code so far: the vector and the lane that each element was stored from.
        self._held: dict[Storage, dict[int, tuple[Expr, int]]] = {}

    def stmt(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, Store):
            return self._store(stmt)
        if isinstance(stmt, Block | Produce):
            return map_children(stmt, self.stmt)
        self._held = {}
        return map_children(stmt, self._apart)

    def _apart(self, body: Stmt) -> Stmt:
        body = self.stmt(body)
        self._held = {}
        return body

    def _store(self, store: Store) -> Stmt:
        done: dict[Expr, Expr] = {}
        result: Stmt = store
        if self._held:
            result = map_expressions(store, lambda e: rewrite(e, self._visit, done, self._enter))
        assert isinstance(result, Store)
        for storage, (at,), value in result.writes:
            span = _span(at)
            is_held = store.is_plain and not storage.image and storage.bytes <= self._most_bytes
            if span is None or not is_held:
                self._held.pop(storage, None)
            else:
                lanes = {n: (value, lane) for lane, n in enumerate(span)}
                self._held.setdefault(storage, {}).update(lanes)
        # A value is named again, not kept, so what it loads must be unchanged.
        written = {write.storage for write in store.writes}
        for storage, held in list(self._held.items()):
            read = {each for value in {value for value, _ in held.values()} for each in value.reads}
            # An output may share its memory with an input.
            if read & written or all(any(s.image for s in each) for each in (read, written)):
                del self._held[storage]
        return result

    def _enter(self, e: Expr) -> bool:
        return is_vector_of_data(e) and not e.reads.isdisjoint(self._held)

    def _visit(self, e: Expr, args: Args) -> Expr:
        widens = e.op is Op.CAST and e.type.bits > args[0].type.bits
        if widens and e.args[0].op is Op.LOAD and args[0].op is Op.SHUFFLE:
            # Each stored vector is widened once, rather than each shifted one.
            wide = [converted(e.type.scalar, each) for each in args[0].args]
            return shuffle(wide, args[0].picks, e.site)
        span = _span(e.args[0]) if e.op is Op.LOAD else None
        held = self._held.get(e.storage, {}) if span else {}
        if span and all(n in held for n in span):
            starts: dict[Expr, int] = {}
            picks = []
            for value, lane in map(held.__getitem__, span):
                picks.append(starts.setdefault(value, sum(v.type.lanes for v in starts)) + lane)
            is_whole = picks == list(range(next(iter(starts)).type.lanes))
            if span.start % len(span) or not is_whole:
                return shuffle(list(starts), picks, e.site)
        return with_args(e, args)
