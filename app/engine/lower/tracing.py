"""Makes a program report its loads, stores and realizations, in the words that Halide uses.

It runs on scalar loop nests, so a vectorized loop reports each of its lanes by itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..ir.expr import Expr, Op, const, postorder
from ..ir.pipeline import FuncDef, Image, PipelineDef
from ..ir.program import Message, Program
from ..ir.stmt import (
    Allocate,
    Block,
    If,
    Produce,
    Stmt,
    Storage,
    Store,
    block,
    expressions,
    map_children,
)
from ..ir.types import I32, Type
from ..source import Site
from .effects import say

_TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "handle": 3}
Region = Iterable[tuple[Expr, Expr]]


def trace(program: Program, pipeline: PipelineDef) -> Program:
    if not any(func.trace for func in pipeline.funcs):
        return program
    tracer = _Tracer(program, pipeline)
    return replace(program, body=tracer.whole(), messages=tracer.messages)


def _image_read_by(func: FuncDef) -> Image | None:
    """Tracing an input's loads is asked of the Func that stands for it."""
    value = func.stages[0].values[0]
    is_reader = value.op is Op.IMAGE and len(func.stages) == 1 and func.compute_at is None
    return value.attr if is_reader and all(arg.op is Op.VAR for arg in value.args) else None


def _constants(pairs: Iterable[tuple[int, int]]) -> Region:
    return [(const(I32, low), const(I32, extent)) for low, extent in pairs]


class _Tracer:
    def __init__(self, program: Program, pipeline: PipelineDef) -> None:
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

    def _tags(self) -> Iterator[tuple[str, str]]:
        names = {func.name: image.name for image, func in self.inputs.items()}
        shown = [
            each
            for each in self.program.funcs
            if self.funcs[each.name].trace and (not each.inlined or each.name in names)
        ]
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

    def _event(self, what: str, args: Iterable[Expr], value: Expr | None, site: Site) -> Stmt:
        words: list[str | Expr] = [word for arg in args for word in (", ", arg)]
        ending: list[str | Expr] = [")"] if value is None else [") = ", value]
        return self._say([f"{what}(", *words[1:], *ending], site)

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

    def _sequence(self, stmts: Sequence[Stmt]) -> Stmt:
        """What follows a Func's production consumes it."""
        done: list[Stmt] = []
        for stmt in reversed(stmts):
            if isinstance(stmt, Produce) and done and not self.funcs[stmt.func].outputs:
                func = self.funcs[stmt.func]
                done = [self._between("Consume", "End consume", func, stmt.region, block(done))]
            done.insert(0, self._visit(stmt))
        return block(done)

    def _accesses(self, stmt: Store | If) -> Iterator[Stmt]:
        """These go before the statement, whose store could change the values."""
        for load in postorder(root.plain for root in expressions(stmt)):
            if load.op is Op.LOAD and (name := self._traced_name(load.attr, "loads")):
                yield self._event(f"Load {name}", load.args, load, stmt.site)
        for write in stmt.writes if isinstance(stmt, Store) else ():
            if name := self._traced_name(write.storage, "stores"):
                yield self._event(f"Store {name}", write.index, write.value, stmt.site)
