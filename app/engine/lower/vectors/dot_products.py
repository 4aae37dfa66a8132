"""Multiplies and adds 16-bit numbers two at a time, as x86 does in one instruction.

It serves integer filters and quantised layers. A reduction loop that adds one such product is
unrolled by two for it. Integer sums wrap, so their order changes nothing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import NamedTuple

from ...ir.build import ZERO, Args, add, as_int, cast, index, mul, operands, or_, shl
from ...ir.expr import Expr, Op, const, node, postorder, rewrite
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.ranges import bounds
from ...ir.specialize import specialize
from ...ir.stmt import (
    NOTHING,
    Block,
    For,
    Stmt,
    Store,
    Variable,
    block,
    expressions,
    map_children,
    map_expressions,
    sequence,
    written_in,
)
from ...ir.types import I16, I32, U16, U32
from ...ir.vectors import converted, interleaved, narrowest
from ...machines.cpu import CpuFeatures

_SHORTEST_LOOP = 4  # iterations
_MODULAR = (Op.ADD, Op.SUB, Op.MUL, Op.CAST)


class _Accumulation(NamedTuple):
    store: Store
    own: Expr  # the load of the accumulator
    terms: list[Expr]  # what is added to it


def pair_products(program: LoweredProgram, machine: CpuFeatures) -> LoweredProgram:
    return replace(program, body=_visit(program.body)) if "sse2" in machine.features else program


def is_short_product(e: Expr) -> bool:
    if e.op is not Op.MUL or e.type.is_float or e.type.bits != 32 or e.type.lanes % 4:
        return False
    return all(I16.lowest <= low and high <= I16.highest for low, high in map(bounds, e.args))


def dot_product(a: Expr, b: Expr, like: Expr) -> Expr:
    """The sums of adjacent products, in the scalar type of `like`."""
    type = I32.with_lanes(a.type.lanes // 2)
    shorts = tuple(converted(I16, each) for each in (a, b))
    return converted(like.type.scalar, node(Op.FIXED, type, shorts, "dot_product", like.site))


def _visit(stmt: Stmt) -> Stmt:
    if isinstance(stmt, For) and _has_a_product_to_spare(stmt):
        return _in_twos(stmt)
    if isinstance(stmt, Block):
        runs = groupby(stmt.stmts, lambda each: bool(_accumulations(each)))
        return block(_visit(each) for _, run in runs for each in _merged(list(run)))
    return _with_pairs(stmt) if isinstance(stmt, Store) else map_children(stmt, _visit)


def _accumulations(stmt: Stmt) -> list[_Accumulation]:
    """One for each accumulator; none unless the statement only adds to vectors of integers."""
    found: dict[Expr, _Accumulation] = {}
    stores = [each for each in sequence(stmt) if isinstance(each, Store)]
    if len(stores) < len(sequence(stmt)):
        return []
    written = written_in(stmt)
    for store in stores:
        storage, (at,), value = store.writes[0]
        if (
            len(store.writes) > 1
            or value.type.is_float
            or at.op is not Op.RAMP
            or at.reads
            or not at.stride
        ):
            return []
        terms = operands(Op.ADD, value)
        own = [term for term in terms if term.reads & written]
        if len(own) != 1 or own[0].plain is not node(Op.LOAD, value.type, (at.plain,), storage):
            return []
        entry = found.setdefault(own[0].plain, _Accumulation(store, own[0], []))
        entry.terms.extend(term for term in terms if term is not own[0])
    return list(found.values())


def _merged(stmts: list[Stmt]) -> list[Stmt]:
    """One store for each accumulator, where that brings products together."""
    found = _accumulations(block(stmts))
    if not any(sum(map(_repays, terms)) > 1 for _, _, terms in found):
        return stmts
    return [
        replace(store, writes=(store.writes[0]._replace(value=_sum([own, *terms], store)),))
        for store, own, terms in found
    ]


def _sum(terms: list[Expr], like: Expr | Store) -> Expr:
    return reduce(lambda a, b: node(Op.ADD, a.type, (a, b), None, like.site), terms)


def _has_a_product_to_spare(loop: For) -> bool:
    if loop.kind is not LoopKind.SERIAL or (as_int(loop.extent) or 0) < _SHORTEST_LOOP:
        return False
    found = _accumulations(loop.body)
    return bool(found) and all(
        loop.var not in own.free and sum(map(_repays, terms)) == 1 for _, own, terms in found
    )


def _in_twos(loop: For) -> Stmt:
    pairs, odd = divmod(loop.extent.integer, 2)
    var = Variable(loop.var.name, 0, pairs - 1)
    first = add(loop.min, mul(index(var), 2))
    both = block(specialize(loop.body, {loop.var: add(first, n)}) for n in (0, 1))
    last = specialize(loop.body, {loop.var: add(loop.min, 2 * pairs)}) if odd else NOTHING
    return block(
        [replace(loop, var=var, min=ZERO, extent=const(I32, pairs), body=_visit(both)), last]
    )


def _repays(e: Expr) -> bool:
    """A shift is cheaper than the shuffles that pairing needs."""
    spans = map(bounds, e.args)
    return is_short_product(e) and not any(a == b and abs(a).bit_count() < 2 for a, b in spans)


def _with_pairs(store: Store) -> Stmt:
    nodes = list(postorder(expressions(store), enter=lambda e: e.type.lanes > 1))
    if sum(map(_repays, nodes)) < 2:
        return store
    # A sum that fits 16 bits, or is cut to them, is better off narrowed.
    wide: set[Expr] = {write.value for write in store.writes}
    for e in nodes[::-1]:
        is_cut = e.op in _MODULAR and not e.type.is_float and (e.type.bits < 32 or e not in wide)
        if not is_cut:
            wide.update(e.args)
    uses = Counter(arg for e in nodes for arg in e.args)
    partial = {arg for e in nodes if e.op is Op.ADD for arg in e.args if uses[arg] == 1}
    done: dict[Expr, Expr] = {}

    def terms(e: Expr) -> Iterator[Expr]:
        for arg in e.args:
            yield from terms(arg) if arg.op is Op.ADD and arg in partial else [done.get(arg, arg)]

    def visit(e: Expr, args: Args) -> Expr:
        same = e if args == e.args else node(e.op, e.type, args, e.payload, e.site)
        low, high = bounds(e)
        is_total = e.op is Op.ADD and e in wide and e not in partial and high - low > U16.highest
        return (_paired(list(terms(e)), e) if is_total else None) or same

    return map_expressions(store, lambda e: rewrite(e, visit, done, lambda e: e.type.lanes > 1))


def _paired(terms: list[Expr], total: Expr) -> Expr | None:
    products = [term for term in terms if _repays(term)]
    if len(products) < 2:
        return None
    rest = [term for term in terms if not _repays(term)] + products[len(products) // 2 * 2 :]
    for pair in zip(products[::2], products[1::2], strict=False):
        (a, b), (c, d) = (sorted(e.args, key=lambda arg: arg.op is Op.BROADCAST) for e in pair)
        rest.append(dot_product(_woven(a, c), _woven(b, d), pair[0]))
    return _sum(rest, total)


def _woven(a: Expr, b: Expr) -> Expr:
    if a.op is b.op is Op.BROADCAST:
        low, high = (cast(U32, cast(U16, each.args[0]), a.site) for each in (a, b))
        word = or_(low, shl(high, 16, a.site), a.site)
        words = node(Op.BROADCAST, U32.with_lanes(a.type.lanes), (word,), None, a.site)
        return node(Op.REINTERPRET, I16.with_lanes(2 * a.type.lanes), (words,), None, a.site)
    a, b = map(narrowest, (a, b))
    if a.type is not b.type or a.type.bits > 16:
        a, b = (converted(I16, each) for each in (a, b))
    return interleaved([a, b], a.site)
