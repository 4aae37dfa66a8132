"""Multiplies and adds 16-bit numbers two at a time, as x86 does in one instruction.

With VNNI, unsigned bytes times signed ones go four at a time. It serves integer filters and
quantised layers. A reduction loop that adds one such product is unrolled for it. Integer sums wrap,
so their order changes nothing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import NamedTuple

from ...ir.build import ZERO, Args, add, as_int, cast, index, mul, operands, or_, shl
from ...ir.expr import Expr, Op, const, node, postorder, rewrite, with_args
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.ranges import bounds
from ...ir.specialize import specialize
from ...ir.stmt import (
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
from ...ir.types import I8, I16, I32, U8, U16, U32, Type
from ...ir.vectors import converted, dense_load, interleaved, narrowest, shuffle, splat
from ...machines.cpu import CpuFeatures

_SHORTEST_LOOP = 4  # iterations
_MODULAR = (Op.ADD, Op.SUB, Op.MUL, Op.CAST)


class _Accumulation(NamedTuple):
    store: Store
    own: Expr  # the load of the accumulator
    terms: list[Expr]  # what is added to it


def pair_products(program: LoweredProgram, machine: CpuFeatures) -> LoweredProgram:
    return (
        replace(program, body=_visit(program.body, machine))
        if "sse2" in machine.features
        else program
    )


def is_short_product(e: Expr) -> bool:
    if e.op is not Op.MUL or e.type.is_float or e.type.bits != 32 or e.type.lanes % 4:
        return False
    return all(I16.lowest <= low and high <= I16.highest for low, high in map(bounds, e.args))


def dot_product(a: Expr, b: Expr, like: Expr) -> Expr:
    """The sums of adjacent products, in the scalar type of `like`."""
    type = I32.with_lanes(a.type.lanes // 2)
    shorts = tuple(converted(I16, each) for each in (a, b))
    return converted(like.type.scalar, node(Op.FIXED, type, shorts, "dot_product", like.site))


def byte_dot_product(unsigned: Expr, signed: Expr, total: Expr, like: Expr) -> Expr:
    """`total` plus the sums of each four adjacent products."""
    args = converted(U8, narrowest(unsigned)), converted(U8, narrowest(signed)), total
    return node(Op.FIXED, total.type, args, "byte_dot_product", like.site)


def _visit(stmt: Stmt, machine: CpuFeatures) -> Stmt:
    if isinstance(stmt, For) and _has_a_product_to_spare(stmt):
        return _unrolled(stmt, machine)
    if isinstance(stmt, Block):
        runs = groupby(stmt.stmts, lambda each: bool(_accumulations(each)))
        return block(_visit(each, machine) for _, run in runs for each in _merged(list(run)))
    if isinstance(stmt, Store):
        return _with_pairs(stmt, machine)
    return map_children(stmt, lambda child: _visit(child, machine))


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
            or store.mask is not None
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


def _unrolled(loop: For, machine: CpuFeatures) -> Stmt:
    products = [e for each in _accumulations(loop.body) for e in each.terms if _repays(e)]
    count = 4 if all(byte_factors(e, machine) for e in products) else 2
    groups, rest = divmod(loop.extent.integer, count)
    var = Variable(loop.var.name, 0, groups - 1)

    def copies(first: Expr, count: int) -> Stmt:
        steps = (specialize(loop.body, {loop.var: add(first, n)}) for n in range(count))
        return _visit(block(steps), machine)

    body = copies(add(loop.min, mul(index(var), count)), count)
    main = replace(loop, var=var, min=ZERO, extent=const(I32, groups), body=body)
    return block([main, copies(add(loop.min, count * groups), rest)])


def byte_factors(product: Expr, machine: CpuFeatures) -> Args | None:
    """The unsigned byte, then the signed one."""
    for factors in (product.args, product.args[::-1]) if machine.has_byte_dot_products else ():
        ranges = zip((U8, I8), map(bounds, factors), strict=True)
        if all(type.lowest <= low and high <= type.highest for type, (low, high) in ranges):
            return factors
    return None


def _repays(e: Expr) -> bool:
    """A shift is cheaper than the shuffles that pairing needs."""
    spans = map(bounds, e.args)
    return is_short_product(e) and not any(a == b and abs(a).bit_count() < 2 for a, b in spans)


def _with_pairs(store: Store, machine: CpuFeatures) -> Stmt:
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
        same = with_args(e, args)
        low, high = bounds(e)
        is_total = e.op is Op.ADD and e in wide and e not in partial and high - low > U16.highest
        return (_paired(list(terms(e)), e, machine) if is_total else None) or same

    return map_expressions(store, lambda e: rewrite(e, visit, done, lambda e: e.type.lanes > 1))


def _paired(terms: list[Expr], total: Expr, machine: CpuFeatures) -> Expr | None:
    products = [term for term in terms if _repays(term)]
    if len(products) < 2:
        return None
    factors = [(e, found) for e in products if (found := byte_factors(e, machine))]
    fours = [factors[n : n + 4] for n in range(0, len(factors) - 3, 4)]
    for product, _ in factors[: 4 * len(fours)]:
        products.remove(product)
    rest = [term for term in terms if not _repays(term)] + products[len(products) // 2 * 2 :]
    for pair in zip(products[::2], products[1::2], strict=False):
        (a, b), (c, d) = (sorted(e.args, key=lambda arg: arg.op is Op.BROADCAST) for e in pair)
        rest.append(dot_product(_woven([a, c], I16), _woven([b, d], I16), pair[0]))
    result = _sum(rest or [splat(total.type, 0)], total)
    for four in fours:
        unsigned, signed = (_woven([both[n] for _, both in four], U8) for n in (0, 1))
        result = byte_dot_product(unsigned, signed, result, four[0][0])
    return result


def _woven(vectors: Sequence[Expr], type: Type) -> Expr:
    """Their lanes in turn, in a type that is at most as wide as `type`."""
    count, lanes, site = len(vectors), vectors[0].type.lanes, vectors[0].site
    if all(each.op is Op.BROADCAST for each in vectors):
        word, element = _word([each.args[0] for each in vectors], type)
        words = node(Op.BROADCAST, word.type.with_lanes(lanes), (word,), None, site)
        return node(Op.REINTERPRET, element.with_lanes(count * lanes), (words,), None, site)
    vectors = [narrowest(each) for each in vectors]
    first = vectors[0]
    if any(each.type is not first.type for each in vectors) or first.type.bits > type.bits:
        return interleaved([converted(type, each) for each in vectors], site)
    sources = [arg.plain for arg in first.args]
    if all(each.op is Op.SHUFFLE and list(each.plain.args) == sources for each in vectors):
        picks = [each.picks[lane] for lane in range(lanes) for each in vectors]
        return shuffle(first.args, picks, site)  # such as the phases of one window
    return interleaved(vectors, site)


def _word(scalars: Sequence[Expr], type: Type) -> tuple[Expr, Type]:
    """One number that holds them all, and the type of each. Neighbours take one load."""
    loads = [narrowest(each) for each in scalars]
    first, site = loads[0], loads[0].site
    if first.type.bits in (8, type.bits) and all(
        each.op is Op.LOAD
        and each.storage is first.storage
        and each.args[0].plain is add(first.args[0].plain, n)
        for n, each in enumerate(loads)
    ):
        together = dense_load(first.storage, first.args[0], len(loads), site)
        whole = U32.with_bits(first.type.bits * len(loads))
        return node(Op.REINTERPRET, whole, (together,), None, site), first.type
    parts = [cast(U32, cast(type.with_kind("uint"), each), site) for each in scalars]
    shifted = [shl(part, n * type.bits, site) for n, part in enumerate(parts)]
    return reduce(lambda a, b: or_(a, b, site), shifted), type
