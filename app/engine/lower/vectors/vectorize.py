"""Replaces each vector loop by one pass over vector values.

A loop that cannot be vectorized runs serially, and a remark says why.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from ....base.source import Site
from ...ir.build import ZERO, Args, add, as_int, index, make, operands
from ...ir.expr import Expr, Op, const, node, postorder, rewrite
from ...ir.linear import combine
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram, Remark
from ...ir.specialize import specialize
from ...ir.stmt import (
    Allocate,
    Block,
    Fetch,
    For,
    If,
    Invoke,
    Stmt,
    Storage,
    Store,
    Variable,
    Write,
    block,
    expressions,
    map_children,
    sequence,
    walk,
    written_in,
)
from ...ir.types import I32
from ...ir.vectors import ramp
from ..loops.flatten import relocate
from .predicate import predicated
from .reductions import ASSOCIATIVE
from .strided_loads import WIDEST_STRIDE
from .vector_loads import LaneIndices


class _StaysSerial(Exception):
    pass


def vectorize_loops(program: LoweredProgram) -> LoweredProgram:
    remarks = list(program.remarks)

    def visit(stmt: Stmt, around: tuple[Stmt, ...] = ()) -> Stmt:
        if not isinstance(stmt, For) or stmt.kind is not LoopKind.VECTORIZED:
            return map_children(stmt, lambda child: visit(child, (*around, stmt)))
        try:
            vectorizer = _Vectorizer(stmt, around)
            body = vectorizer.stmt(vectorizer.body)
            remarks.extend(vectorizer.remarks)
            return body
        except _StaysSerial as reason:
            message = f"`{stmt.var.name}` runs one lane at a time: {reason}"
            remarks.append(Remark("not-vectorized", message, stmt.site))
            return replace(stmt, kind=LoopKind.SERIAL)

    body = visit(program.body)
    return replace(program, body=body, remarks=list(dict.fromkeys(remarks)))


class _Vectorizer:
    def __init__(self, loop: For, around: tuple[Stmt, ...]) -> None:
        self.lanes = as_int(loop.extent) or 0
        self.is_reduction = loop.is_reduction
        self.var, self.body = loop.var, loop.body
        if loop.min is not ZERO or (self.var.low, self.var.high) != (0, self.lanes - 1):
            self.var = Variable(loop.var.name, 0, self.lanes - 1)
            self.body = specialize(loop.body, {loop.var: add(loop.min, index(self.var))})
        self.body = self._with_private_storage(self.body)
        self.around = around
        outer = next((each for each in reversed(around) if isinstance(each, For)), None)
        self._scanned = written_in(self.body) if outer and outer.is_reduction else set()
        self.indices = LaneIndices(self.var)
        self.remarks: list[Remark] = []
        self._done: dict[Expr, Expr] = {}

    def _with_private_storage(self, body: Stmt) -> Stmt:
        """Storage inside the loop gets a copy for each lane, as its innermost dimension."""
        wider = {
            s.storage: replace(s.storage, size=s.storage.size * self.lanes)
            for s in walk(body)
            if isinstance(s, Allocate)
        }
        self.private: set[Storage] = set(wider.values())
        return relocate(body, wider, lambda _, at: combine((at, self.lanes), (index(self.var), 1)))

    def stmt(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, Store | Block):
            stmts = sequence(stmt)
            straight = [each for each in stmts if isinstance(each, Store)]
            self._done.clear()  # a window is safe only beside the loads that vouch for it
            self.indices.survey(e for store in straight for e in expressions(store))
            stores: dict[Stmt, Stmt] = {store: self._store(store) for store in straight}
            return block([stores.get(each) or self.stmt(each) for each in stmts])
        if isinstance(stmt, Invoke):
            raise _StaysSerial("it prints, traces or checks a requirement")
        if isinstance(stmt, Fetch):
            return specialize(stmt, {self.var: ZERO})
        if isinstance(stmt, For) and stmt.kind is not LoopKind.SERIAL:
            raise _StaysSerial(f"it holds a {stmt.kind.value} loop")
        if any(self.var in e.free for e in expressions(stmt)):
            allocations = [each for each in walk(self.body) if isinstance(each, Allocate)]
            around = (*self.around, *allocations)
            if isinstance(stmt, If) and (inner := predicated(stmt, self.var, around)):
                return self.stmt(inner)
            what = "a condition" if isinstance(stmt, If) else "the length of an inner loop"
            raise _StaysSerial(f"{what} differs from lane to lane")
        return map_children(stmt, self.stmt)

    def _store(self, store: Store) -> Stmt:
        if store.writes[0].storage not in self.private:
            if all(self.var not in write.index[0].free for write in store.writes):
                return replace(store, writes=tuple(map(self._reduced, store.writes)))
            if store.atomic or (self.is_reduction and not self._lanes_are_apart(store)):
                raise _StaysSerial("its lanes may update the same element")
        writes = [
            Write(s, (self._vector(at[0]),), self._vector(value)) for s, at, value in store.writes
        ]
        return replace(store, writes=tuple(writes), mask=store.mask and self._vector(store.mask))

    def _lanes_are_apart(self, store: Store) -> bool:
        """Each lane writes an element of its own, and reads no other of that Func."""
        at = store.writes[0].index[0]
        written = {write.storage for write in store.writes}
        roots = [e.plain for e in expressions(store)]
        reads = [e for e in postorder(roots) if e.op is Op.LOAD and e.storage in written]
        if not reads:
            return len(store.writes) == len(written)
        is_ramp = list(self.indices.split(at)[1]) == [index(self.var)]
        return (
            is_ramp
            and all(e.args[0] is at.plain for e in reads)
            and len(store.writes) == len(written)
        )

    def _reduced(self, write: Write) -> Write:
        """`f[i] = f[i] + g[r]` over the lanes of r."""
        storage, at, value = write
        if self.var not in value.free and not self.is_reduction:
            return write
        parts = operands(value.op, value) if value.op in ASSOCIATIVE else []
        own = [
            p
            for p in parts
            if p.op is Op.LOAD and p.storage is storage and p.args[0].plain is at[0].plain
        ]
        rest = [p for p in parts if p not in own]
        if (
            len(own) != 1
            or value.strict
            or any(s.func == storage.func for p in rest for s in p.reads)
        ):
            raise _StaysSerial(
                "its lanes update one element, and not by a plain sum, product, minimum or maximum"
            )
        lanes = reduce(lambda a, b: make(value.op, value.type, (a, b), None, value.site), rest)
        total = node(Op.REDUCE, value.type, (self._vector(lanes),), value.op, value.site)
        return Write(storage, at, node(value.op, value.type, (own[0], total), None, value.site))

    def _vector(self, e: Expr) -> Expr:
        return self._broadcast(rewrite(e, self._visit, self._done, self._enter))

    def _broadcast(self, e: Expr) -> Expr:
        if e.type.lanes > 1:
            return e
        return node(Op.BROADCAST, e.type.with_lanes(self.lanes), (e,), None, e.site)

    def _enter(self, e: Expr) -> bool:
        if self.var not in e.free:
            return False
        if e.op is Op.LOAD:
            is_lone = e.storage in self._scanned and self._crosses_rows(e)
            loaded = None if is_lone else self.indices.load(e.storage, e.args[0], e.site)
            if loaded is not None:
                self._done[e] = loaded
                if loaded.op is Op.SHUFFLE:
                    self._note_stride(e)
                return False
            if not self._note_stride(e):
                message = f"each lane loads `{e.storage.name}` from an address of its own"
                self.remarks.append(Remark("gather", message, e.site or Site(None)))
        return True

    def _stride(self, load: Expr) -> int:
        varying = self.indices.split(load.args[0])[1]
        return varying.get(index(self.var), 0) if len(varying) == 1 else 0

    def _crosses_rows(self, load: Expr) -> bool:
        """In a scan, a window of each row would wait for the element that was just stored in it."""
        return abs(self._stride(load)) * load.type.bytes > WIDEST_STRIDE

    def _note_stride(self, load: Expr) -> bool:
        stride = self._stride(load)
        if abs(stride) > 1:
            message = f"neighbouring lanes load `{load.storage.name}` {stride} elements apart"
            self.remarks.append(Remark("strided-access", message, load.site or Site(None)))
        return abs(stride) > 1

    def _visit(self, e: Expr, args: Args) -> Expr:
        if e.op is Op.INDEX:
            return ramp(ZERO, 1, self.lanes)
        if e.op is Op.LINEAR:
            return self._linear(e)
        keeps_scalar = e.op is Op.SELECT  # a uniform condition picks whole vectors
        wide = [
            arg if keeps_scalar and not n else self._broadcast(arg) for n, arg in enumerate(args)
        ]
        return node(e.op, e.type.with_lanes(self.lanes), tuple(wide), e.payload, e.site)

    def _linear(self, e: Expr) -> Expr:
        shared, varying = self.indices.split(e)
        type = I32.with_lanes(self.lanes)
        stride = varying.pop(index(self.var), 0)
        parts = [ramp(shared, stride, self.lanes)] if stride else []
        for atom, factor in varying.items():
            scale = self._broadcast(const(I32, factor))
            wide = self._done[atom]
            parts.append(wide if factor == 1 else node(Op.MUL, type, (wide, scale), None, e.site))
        total = reduce(lambda a, b: node(Op.ADD, type, (a, b), None, e.site), parts)
        if stride or shared is ZERO:
            return total
        return node(Op.ADD, type, (self._broadcast(shared), total), None, e.site)  # see split_index
