"""Parts of fixes that several CPU rules share."""

from __future__ import annotations

from collections.abc import Iterable

from ....base.source import Span
from ....engine.ir.expr import Op
from ....engine.ir.pipeline import FuncDef, LoopKind
from ....engine.ir.stmt import For
from ...recording import Fix
from .. import fixes
from ..nests import Nest, name_of, trips
from .run import CpuRun

STRIP = 32  # rows
_ASSOCIATIVE = (Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR)


def free_loops(nest: Nest) -> list[For]:
    """Its own plain loops that a script can name, outermost first."""
    plain = (loop for loop in nest.own_loops if loop.kind is LoopKind.SERIAL)
    return [loop for loop in plain if fixes.can_name(name_of(loop))]


def usable_loops(loops: Iterable[For]) -> list[For]:
    """Those at which a script can compute or store another Func."""
    plain = (loop for loop in loops if loop.kind in (LoopKind.SERIAL, LoopKind.PARALLEL))
    return [loop for loop in plain if fixes.can_name(name_of(loop))]


def window_in_strips(run: CpuRun, loop: For, producer: str, lanes: str = "") -> Fix:
    """Splits a consumer's loop into strips, along each of which the producer slides."""
    host = next(nest for nest in run.nests if loop in nest.own_loops)
    var, strip, owner = host.blank(loop), fixes.new_var("strip"), fixes.func(host.name)
    line = f"{host.subject}.split({var}, {strip}, {var}, {STRIP}, {fixes.GUARD})"
    if loop.kind is LoopKind.PARALLEL:
        line += f".serial({var})"
    places = f".store_at({owner}, {strip}).compute_at({owner}, {var}){lanes}"
    return Fix("Keep a sliding window of it", [line, producer + places])


def dense_loop(nest: Nest) -> For | None:
    """The free loop of independent iterations along which it writes neighbouring elements."""
    write = nest.accesses[-1]
    pure = (loop for loop in reversed(free_loops(nest)) if not loop.is_reduction)
    return next((loop for loop in pure if nest.stride(write, loop) == 1), None)


def is_plain_reduction(nest: Nest) -> bool:
    """A sum, a minimum or the like, whose terms may come in any order."""
    return nest.store.stage > 0 and all(
        write.value.op in _ASSOCIATIVE or write.value.op is Op.LINEAR for write in nest.store.writes
    )


def innermost(nest: Nest, loop: For) -> str:
    """The `reorder` that puts a loop inside the others; empty where it is there already."""
    inside = nest.own_loops[nest.own_loops.index(loop) + 1 :]
    others = [nest.blank(each) for each in reversed(inside) if fixes.can_name(name_of(each))]
    return f".reorder({', '.join([nest.blank(loop), *others])})" if others else ""


def vectorized(run: CpuRun, nest: Nest, loop: For) -> str:
    narrowest = min((access.storage.type for access in nest.accesses), key=lambda t: t.bytes)
    lanes = min(run.lanes_for(narrowest), 1 << trips(loop).bit_length() - 1)
    tail = f", {fixes.GUARD}" if nest.store.stage and trips(loop) % lanes else ""
    return f".vectorize({nest.blank(loop)}, {lanes}{tail})"


def vectorized_anew(run: CpuRun, func: FuncDef) -> str:
    """For a Func that was inlined, and so has its plain loops."""
    if not func.args:
        return ""
    lanes = run.lanes_for(min(func.types, key=lambda type: type.bytes))
    return f".vectorize({fixes.loop(func.name, 0, func.args[0])}, {lanes}, {fixes.GUARD})"


def directive_spans(loops: Iterable[For]) -> list[Span]:
    return list(dict.fromkeys(loop.site.span for loop in loops if loop.site.span))
