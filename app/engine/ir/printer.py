"""Readable text for expressions, lowered programs and loop nests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from ...base.source import Site
from .expr import Expr, Op, postorder
from .linear import highest
from .program import LoweredProgram, Text
from .stmt import (
    NOTHING,
    Allocate,
    Block,
    Fetch,
    For,
    If,
    Invoke,
    Produce,
    Stmt,
    Store,
    expressions,
)
from .types import F32, I32

_INFIX = {
    Op.ADD: "+", Op.SUB: "-", Op.MUL: "*", Op.DIV: "/", Op.MOD: "%", Op.EQ: "==", Op.NE: "!=",
    Op.LT: "<", Op.LE: "<=", Op.GT: ">", Op.GE: ">=", Op.AND: "&", Op.OR: "|", Op.XOR: "^",
    Op.SHL: "<<", Op.SHR: ">>",
}  # fmt: skip
_NAMED_FROM = 48  # characters: a shared node this long gets a name, which keeps a DAG's text small
Line = tuple[int, str, Site | None]


def format_expr(e: Expr) -> str:
    lets, (text,) = _format_shared([e])
    return "".join(f"let {let} in " for let in lets) + text


def format_program(program: LoweredProgram) -> Text:
    return _text(_lines(program.body, 0, True, {}))


def format_loop_nest(program: LoweredProgram, notes: Mapping[Stmt, str] | None = None) -> Text:
    """Loops, allocations and stores, without the values. A note ends its statement's line."""
    return _text(_lines(program.body, 0, False, notes or {}))


def _text(lines: Iterable[Line]) -> Text:
    text = Text([], [])
    for depth, line, site in lines:
        text.lines.append("  " * depth + line.replace("\n", " "))
        text.sites.append(site)
    return text


def _format_shared(roots: Iterable[Expr]) -> tuple[list[str], list[str]]:
    roots = [root.plain for root in roots]
    order = list(postorder(roots))
    uses = Counter(arg for e in order for arg in e.args)
    texts: dict[Expr, str] = {}
    lets: list[str] = []
    for e in order:
        texts[e] = _format_node(e, [texts[arg] for arg in e.args])
        if uses[e] > 1 and len(texts[e]) >= _NAMED_FROM:
            lets.append(f"t{len(lets)} = {texts[e]}")
            texts[e] = f"t{len(lets) - 1}"
    return lets, [texts[root] for root in roots]


def _format_node(e: Expr, args: list[str]) -> str:
    op, listed = e.op, ", ".join(args)
    if op is Op.CONST:
        if e.type is I32:
            return str(e.value)
        return f"{e.value:.8g}f" if e.type is F32 else f"{e.type}({e.value})"
    if op is Op.VAR:
        return e.name
    if op is Op.INDEX or op is Op.PARAM:
        return e.symbol.name
    if op in _INFIX:
        return f"({args[0]} {_INFIX[op]} {args[1]})"
    if op is Op.LINEAR:
        factors = zip(args, e.linear.factors, strict=True)
        terms = [f"{atom}*{factor}" if factor != 1 else atom for atom, factor in factors]
        terms += [str(e.linear.constant)] * bool(e.linear.constant)
        return f"({' + '.join(terms)})".replace("+ -", "- ")
    if op is Op.LOAD or op is Op.IMAGE:
        return f"{(e.storage if op is Op.LOAD else e.image).name}[{listed}]"
    if op is Op.CALL:
        func, element = e.callee
        return f"{func.name}[{listed}]" + f"[{element}]" * (len(func.types) > 1)
    if op is Op.SHAPE:
        return f"{e.shape.image.name}.{e.shape.field}.{e.shape.dimension}"
    if op is Op.CAST:
        return f"{e.type}({listed})"
    if op is Op.MATH or op is Op.FIXED:
        return f"{e.name}({listed})"
    if op is Op.RAMP:
        return f"ramp({listed}, {e.stride}, {e.type.lanes})"
    if op is Op.BROADCAST:
        return f"x{e.type.lanes}({listed})"
    if op is Op.SHUFFLE:
        return f"{op.name.lower()}({', '.join([*args, str(list(e.picks))])})"
    if op is Op.REDUCE:
        return f"reduce_{e.reducer.name.lower()}({listed})"
    if op is Op.SATURATE or op is Op.REINTERPRET:
        return f"{op.name.lower()}<{e.type}>({listed})"
    return f"{op.name.lower()}({listed})"


def _lines(stmt: Stmt, depth: int, in_full: bool, notes: Mapping[Stmt, str]) -> Iterator[Line]:
    note = f"  # {notes[stmt]}" if stmt in notes else ""
    if isinstance(stmt, Block):
        for child in stmt.stmts:
            yield from _lines(child, depth, in_full, notes)
    elif isinstance(stmt, Store):
        yield from (
            (depth, line, stmt.site) for line in _store_lines(stmt, in_full, notes.get(stmt))
        )
    elif isinstance(stmt, Invoke):
        yield depth, f"{stmt.function}({', '.join(map(format_expr, stmt.args))})", stmt.site
    elif isinstance(stmt, Fetch):
        yield depth, f"prefetch {stmt.load if in_full else stmt.load.storage.name}", stmt.site
    elif isinstance(stmt, Allocate):
        storage = stmt.storage
        extents = [
            f"{n} folded" if d in storage.folded else str(n) for d, n in enumerate(storage.extents)
        ]
        size = f"{storage.bytes:,} byte{'s' * (storage.bytes != 1)}"
        shape = f"{storage.type}[{', '.join(extents)}]"
        yield depth, f"store {storage.name}: {shape}, {size}{note}", stmt.site
        yield from _lines(stmt.body, depth, in_full, notes)
    else:
        yield depth, f"{_heading(stmt, in_full)}:{note}", stmt.site
        yield from _lines(stmt.body, depth + 1, in_full, notes)
        if isinstance(stmt, If) and stmt.otherwise is not NOTHING:
            yield depth, "else:", stmt.site
            yield from _lines(stmt.otherwise, depth + 1, in_full, notes)


def _heading(stmt: For | If | Produce, in_full: bool) -> str:
    if isinstance(stmt, Produce):
        return f"produce {stmt.func}"
    if isinstance(stmt, If):
        return f"if {stmt.condition}"
    start = f"{stmt.kind.value} {stmt.var.name}"
    if in_full:
        return f"{start} from {stmt.min}, {stmt.extent} times"
    count = highest(stmt.extent)
    return (
        f"{start}: {'' if stmt.extent.op is Op.CONST else 'up to '}{count} time{'s' * (count != 1)}"
    )


def _store_lines(store: Store, in_full: bool, note: str | None) -> Iterator[str]:
    prefix = "atomic " * store.atomic
    if not in_full:
        remark = ", ".join(filter(None, [f"update {store.stage - 1}" * bool(store.stage), note]))
        yield f"{prefix}{store.writes[0].storage.func}[...] = ...{remark and '  # '}{remark}"
        return
    lets, texts = _format_shared(expressions(store))
    yield from (f"let {let}" for let in lets)
    remaining, where = iter(texts), f" where {texts[-1]}" if store.mask else ""
    for write in store.writes:
        index = ", ".join(next(remaining) for _ in write.index)
        yield f"{prefix}{write.storage.name}[{index}] = {next(remaining)}{where}"
