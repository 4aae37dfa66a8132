"""Makes a program report its loads, stores and realizations, in the words that Halide uses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ....base.source import Site
from ...ir.build import TRUE, add, all_of, as_int, cast, substitute
from ...ir.expr import Expr, Op, const, postorder
from ...ir.pipeline import FuncDef, Image, LoopKind, PipelineDef
from ...ir.program import FuncSummary, LoweredProgram, Message
from ...ir.specialize import specialize
from ...ir.stmt import (
    NOTHING,
    Allocate,
    Block,
    For,
    If,
    Produce,
    Stmt,
    Storage,
    Store,
    block,
    expressions,
    map_children,
)
from ...ir.types import I32, U8, Type
from ..nests.effects import say

_TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "handle": 3}
_MOST_LANES = 128
Region = Iterable[tuple[Expr, Expr]]


def trace(program: LoweredProgram, pipeline: PipelineDef) -> LoweredProgram:
    tracer = _Tracer(program, pipeline)
    if not tracer.traced():
        return program
    return replace(program, body=tracer.whole(), messages=tracer.messages)


def _image_read_by(func: FuncDef) -> Image | None:
    """Tracing an input's loads is asked of the Func that stands for it."""
    value = func.stages[0].values[0]
    is_reader = value.op is Op.IMAGE and len(func.stages) == 1 and func.compute_at is None
    return value.image if is_reader and all(arg.op is Op.VAR for arg in value.args) else None


def _constants(pairs: Iterable[tuple[int, int]]) -> Region:
    return [(const(I32, low), const(I32, extent)) for low, extent in pairs]


def _lanes(e: Expr, loop: For) -> list[Expr]:
    return [substitute(e, {loop.var: add(loop.min, i)}) for i in range(as_int(loop.extent) or 0)]


def _joined(fields: Iterable[Sequence[str | Expr]]) -> list[str | Expr]:
    return [word for field in fields for word in (", ", *field)][1:]


class _Tracer:
    def __init__(self, program: LoweredProgram, pipeline: PipelineDef) -> None:
        self.program, self.pipeline = program, pipeline
        self.messages = list(program.messages)
        self.funcs = {func.name: func for func in pipeline.funcs}
        self.inputs = {
            image: func
            for func in pipeline.funcs
            if "loads" in func.trace and (image := _image_read_by(func))
        }

    def whole(self) -> Stmt:
        site, name = Site(None), self.pipeline.name
        body = self._visit(self.program.body)
        regions = {each.name: each.region or () for each in self.program.funcs}
        for output in self.pipeline.outputs:
            region = _constants(regions[output.name])
            body = self._between("Begin realization", "End realization", output, region, body)
        tags = [self._say([f'Tag {who}.0() tag = "{tag}"'], site) for who, tag in self._tags()]
        begin, end = (self._say([f"{word} pipeline {name}.0()"], site) for word in ("Begin", "End"))
        return block([begin, *tags, body, end])

    def traced(self) -> list[FuncSummary]:
        readers = {func.name for func in self.inputs.values()}
        return [
            each
            for each in self.program.funcs
            if self.funcs[each.name].trace and (not each.inlined or each.name in readers)
        ]

    def _tags(self) -> Iterator[tuple[str, str]]:
        names = {func.name: image.name for image, func in self.inputs.items()}
        shown = [each for each in self.traced() if self.funcs[each.name].trace != {"pipeline"}]
        for each in shown:
            types, region = self.funcs[each.name].types, each.region or ()
            words = [len(types), *(f"{_TYPE_CODES[type.kind]} {type.bits} 1" for type in types)]
            words += [len(region), *(f"{low} {extent}" for low, extent in region)]
            yield names.get(each.name, each.name), f"func_type_and_dim: {' '.join(map(str, words))}"
        for each in shown:
            yield from ((each.name, tag) for tag in self.funcs[each.name].trace_tags)

    def _say(self, words: Sequence[str | Expr], site: Site) -> Stmt:
        parts: list[str | Type] = [word if isinstance(word, str) else word.type for word in words]
        values = [word for word in words if not isinstance(word, str)]
        return say(self.messages, Message("trace", tuple(parts), site.span), values, site)

    def _event(
        self,
        what: str,
        args: Sequence[Expr],
        value: Expr | None,
        site: Site,
        loop: For | None = None,
    ) -> Stmt:
        """Of all the lanes of a vectorized `loop`, unless they do the same."""
        shown = (
            [*args] if value is None else [*args, cast(U8, value) if value.type.is_bool else value]
        )
        fields: list[list[str | Expr]] = [[each] for each in shown]
        if loop is not None and any(loop.var in each.free for each in shown):
            fields = [["<", *_joined([e] for e in _lanes(each, loop)), ">"] for each in shown]
        ending: list[str | Expr] = [")"] if value is None else [") = ", *fields[-1]]
        return self._say([f"{what}(", *_joined(fields[: len(args)]), *ending], site)

    def _between(self, start: str, end: str, func: FuncDef, region: Region, body: Stmt) -> Stmt:
        if "realizations" not in func.trace:
            return body
        args = [each for pair in region for each in pair]
        site = Site(func.directive_spans.get("trace_realizations", func.span), func.name)
        first, last = (self._event(f"{w} {func.name}.0", args, None, site) for w in (start, end))
        return block([first, body, last])

    def _traced_name(self, storage: Storage, what: str) -> str | None:
        if storage.func is None:
            return f"{storage.name}.0" if storage.image in self.inputs else None
        func = self.funcs[storage.func]
        if what not in func.trace:
            return None
        return f"{func.name}.{storage.name.rpartition('.')[2] if len(func.types) > 1 else 0}"

    def _visit(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, Block):
            return self._sequence(stmt.stmts)
        if isinstance(stmt, Store | If):
            return block([*self._accesses(stmt), map_children(stmt, self._visit)])
        inside = map_children(stmt, self._visit)
        if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED and not stmt.is_reduction:
            return self._vector(stmt, inside)
        if isinstance(stmt, Produce) and stmt.region:
            return self._between(
                "Produce", "End produce", self.funcs[stmt.func], stmt.region, inside
            )
        if isinstance(stmt, Allocate) and isinstance(inside, Allocate):
            storage = stmt.storage
            func = self.funcs[storage.func or ""]
            if storage.name in (func.name, f"{func.name}.0"):
                region = zip(storage.mins, (const(I32, n) for n in storage.extents), strict=True)
                return self._between("Begin realization", "End realization", func, region, inside)
        return inside

    def _vector(self, loop: For, by_lane: Stmt) -> Stmt:
        """A whole vector is one event. A guarded tail, or a longer body, reports lane by lane."""
        store, guards = loop.body, []
        while isinstance(store, If) and store.otherwise is NOTHING and not store.condition.reads:
            guards += _lanes(store.condition, loop)
            store = store.body
        if not isinstance(store, Store) or not 1 < (as_int(loop.extent) or 0) <= _MOST_LANES:
            return by_lane
        events = list(self._accesses(store, loop))
        if not events:
            return loop
        whole, is_whole = block([*events, loop]), all_of(guards)
        return (
            whole if is_whole is TRUE else If(is_whole, whole, specialize(by_lane, {}), loop.site)
        )

    def _sequence(self, stmts: Sequence[Stmt]) -> Stmt:
        """What follows a Func's production consumes it."""
        done: list[Stmt] = []
        for stmt in reversed(stmts):
            if isinstance(stmt, Produce) and done and not self.funcs[stmt.func].outputs:
                func = self.funcs[stmt.func]
                done = [self._between("Consume", "End consume", func, stmt.region, block(done))]
            done.insert(0, self._visit(stmt))
        return block(done)

    def _accesses(self, stmt: Store | If, loop: For | None = None) -> Iterator[Stmt]:
        """These go before the statement, whose store could change the values."""
        for load in postorder(root.plain for root in expressions(stmt)):
            if load.op is Op.LOAD and (name := self._traced_name(load.storage, "loads")):
                yield self._event(f"Load {name}", load.args, load, stmt.site, loop)
        for write in stmt.writes if isinstance(stmt, Store) else ():
            if name := self._traced_name(write.storage, "stores"):
                yield self._event(f"Store {name}", write.index, write.value, stmt.site, loop)
