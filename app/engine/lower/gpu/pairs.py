"""Computes two terms of an unrolled reduction at once, in the halves of one 32-bit word.

    sum += absd(a[0], b[0])          both = absd4(pair(a[0], a[1]), pair(b[0], b[1]))
    sum += absd(a[1], b[1])          sum += low(both) + high(both)

Arithmetic on pixels is bound by the integer unit long before DRAM. Every value on the way must be
known to fit 16 bits with no sign, so that nothing is carried from one half into the other.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import replace
from functools import reduce

from ...ir import build
from ...ir.expr import Expr, Op, const, node, rewrite
from ...ir.ranges import bounds, may_wrap
from ...ir.stmt import Stmt, Storage, Store, Write, block, map_children, map_expressions, sequence
from ...ir.types import U32
from .atomics import as_reduction
from .kernel import Kernel
from .limits import DeviceLimits

# The names of Op.FIXED in a kernel. The last picks bytes of two words by the nibbles of a third.
MIN_OF_HALVES, MAX_OF_HALVES, ABSD_OF_BYTES, PICK_BYTES = "min2", "max2", "absd4", "pick"

_HALF, _BYTE, _BOTH = 0xFFFF, 0xFF, 0x10001
_EXTREMES = {Op.MIN: MIN_OF_HALVES, Op.MAX: MAX_OF_HALVES}
_FEWEST_TERMS = 4
_NONE = const(U32, 0)


def order_selects(kernel: Kernel) -> None:
    """`select(a < b, f(a, b), f(b, a))` is `f(min(a, b), max(a, b))`, which computes f once."""

    def visit(e: Expr, args: tuple[Expr, ...]) -> Expr:
        if e.op is Op.SELECT and args[0].op in (Op.LT, Op.LE):
            (a, b), chosen, other = args[0].args, args[1], args[2]
            is_data = a.reads and b.reads and not a.type.is_float and not a.type.is_bool
            if is_data and _with(chosen.plain, a, b, b.plain, a.plain) is other.plain:
                return _with(chosen, a, b, build.minimum(a, b, e.site), build.maximum(a, b, e.site))
        return build.rebuild(e, args)

    done: dict[Expr, Expr] = {}

    def in_statement(stmt: Stmt) -> Stmt:
        stmt = map_expressions(stmt, lambda e: rewrite(e, visit, done, lambda e: e.reads))
        return map_children(stmt, in_statement)

    kernel.body = in_statement(kernel.body)


def _with(root: Expr, a: Expr, b: Expr, for_a: Expr, for_b: Expr) -> Expr:
    values = {a.plain: for_a, b.plain: for_b}
    return rewrite(
        root, lambda e, args: values.get(e.plain) or build.rebuild(e, args), enter=lambda e: e.reads
    )


def reduce_in_pairs(kernel: Kernel, limits: DeviceLimits) -> None:
    def is_reduction(stmt: Stmt) -> bool:
        return isinstance(stmt, Store) and all(
            write.storage in kernel.private
            and write.index[0].op is Op.CONST
            and not (write.storage.type.is_float or write.storage.type.is_bool)
            and as_reduction(write)
            for write in stmt.writes
        )

    def visit(stmt: Stmt) -> Stmt:
        parts: list[Stmt] = []
        for is_run, run in itertools.groupby(sequence(stmt), is_reduction):
            if is_run:
                parts += _paired([store for store in run if isinstance(store, Store)])
            else:
                parts += [map_children(other, visit) for other in run]
        return block(parts)

    if limits.has_packed_halves:
        kernel.body = visit(kernel.body)


def _paired(run: list[Store]) -> list[Store]:
    terms: dict[tuple[Storage, Expr], list[Expr]] = defaultdict(list)
    ops: dict[tuple[Storage, Expr], Op] = {}
    lasts: dict[tuple[Storage, Expr], Store] = {}
    targets = {write.storage for store in run for write in store.writes}
    for store in run:
        for write in store.writes:
            place, reduction = (write.storage, write.index[0]), as_reduction(write)
            assert reduction is not None
            op, term = reduction
            if ops.setdefault(place, op) is not op or not term.reads.isdisjoint(targets):
                return run
            terms[place].append(term)
            lasts[place] = store
    packer, stores, is_packed = _Packer(), [], False
    for (storage, index), plain in terms.items():
        op = ops[storage, index]
        fewer = packer.reduced(op, plain)
        is_packed |= fewer is not None
        total = build.load(storage, (index,))
        for term in fewer or plain:
            total = build.make(op, storage.type, (total, build.cast(storage.type, term)))
        stores.append(replace(lasts[storage, index], writes=(Write(storage, (index,), total),)))
    return stores if is_packed else run


class _Unpackable(Exception):
    pass


def _fixed(name: str, like: Expr, *args: Expr) -> Expr:
    return node(Op.FIXED, U32, args, name, like.site)


class _Packer:
    def __init__(self) -> None:
        self._known: dict[tuple[Expr, Expr], Expr] = {}

    def reduced(self, op: Op, terms: list[Expr]) -> list[Expr] | None:
        """Fewer terms that reduce to the same, if they can be had."""
        if len(terms) < _FEWEST_TERMS or op not in (Op.ADD, *_EXTREMES):
            return None
        paired = len(terms) // 2 * 2
        try:
            words = [self._pair(a, b) for a, b in zip(terms[::2], terms[1::2], strict=False)]
        except (_Unpackable, RecursionError):
            return None
        if op is Op.ADD:
            room = _HALF // max(1, *(bounds(term)[1] for term in terms[:paired]))
            words = [reduce(build.add, words[n : n + room]) for n in range(0, len(words), room)]
        else:
            words = [reduce(lambda a, b: _fixed(_EXTREMES[op], terms[0], a, b), words)]
        halves = [half for word in words for half in (build.and_(word, _HALF), build.shr(word, 16))]
        return halves + terms[paired:]

    def _pair(self, a: Expr, b: Expr) -> Expr:
        """A word with `a` in its low half, and `b` in its high one."""
        if (a.plain, b.plain) not in self._known:
            for e in (a, b):
                is_integer = not e.type.is_float and not e.type.is_bool
                if not is_integer or bounds(e)[0] < 0 or bounds(e)[1] > _HALF or may_wrap(e):
                    raise _Unpackable
            self._known[a.plain, b.plain] = self._computed(a, b)
        return self._known[a.plain, b.plain]

    def _computed(self, a: Expr, b: Expr) -> Expr:
        if a.op in (Op.LOAD, Op.SHUFFLE) and b.op in (Op.LOAD, Op.SHUFFLE):
            return _picked(a, b)
        if a.op is not b.op:
            raise _Unpackable
        op, site = a.op, a.site
        if op is Op.CONST:
            return const(U32, a.integer | b.integer << 16)
        if op is Op.CAST:
            return self._pair(a.args[0], b.args[0])
        if op is Op.ABS and all(e.args[0].op is Op.SUB and not may_wrap(e.args[0]) for e in (a, b)):
            op, a, b = Op.ABSD, a.args[0], b.args[0]
        if op in (Op.ADD, Op.SUB, Op.MIN, Op.MAX, Op.ABSD):
            x, y = map(self._pair, a.args, b.args)
            if op in _EXTREMES:
                return _fixed(_EXTREMES[op], a, x, y)
            if op is not Op.ABSD:
                return build.make(op, U32, (x, y), None, site)
            if max(bounds(e)[1] for e in (*a.args, *b.args)) <= _BYTE:
                return _fixed(ABSD_OF_BYTES, a, x, y)
            return build.sub(_fixed(MAX_OF_HALVES, a, x, y), _fixed(MIN_OF_HALVES, a, x, y), site)
        if op not in (Op.MUL, Op.DIV, Op.SHR) or a.args[1].op is not Op.CONST:
            raise _Unpackable
        k, x = a.args[1].integer, self._pair(a.args[0], b.args[0])
        if b.args[1] is not a.args[1] or k <= 0 or (op is Op.DIV and k & k - 1):
            raise _Unpackable
        if op is Op.MUL:
            return build.mul(x, k, site)
        shift = min(k if op is Op.SHR else k.bit_length() - 1, 16)
        # The shift comes last, where it joins an addition in one instruction.
        return build.shr(build.and_(x, (_HALF >> shift << shift) * _BOTH, site), shift, site)


def _picked(a: Expr, b: Expr) -> Expr:
    """Two loaded values, straight from the words that they came in."""
    (first, low), (second, high) = _word_of(a), _word_of(b)
    if first.plain is second.plain:
        second, zero = _NONE, 4
    else:
        high = [byte + 4 for byte in high]
        zero = 3 if a.op is Op.LOAD else 7 if b.op is Op.LOAD else -1
    picks = [*(*low, zero)[:2], *(*high, zero)[:2]]
    choice = sum(max(pick, 0) << 4 * n for n, pick in enumerate(picks))
    mask = sum(_BYTE << 8 * n for n, pick in enumerate(picks) if pick >= 0)
    return build.and_(_fixed(PICK_BYTES, a, first, second, const(U32, choice)), mask)


def _word_of(e: Expr) -> tuple[Expr, list[int]]:
    """The word that holds a loaded value, and which of its bytes do."""
    size = e.type.bytes
    if e.op is Op.LOAD:
        return build.cast(U32, e), list(range(size))
    vector, (word, byte) = e.args[0], divmod(e.picks[0] * size, 4)
    if (words := vector.type.lanes * size // 4) == 0:
        half = node(Op.REINTERPRET, U32.with_bits(16), (vector,), None, vector.site)
        return node(Op.CAST, U32, (half,), None, vector.site), [byte]
    whole = node(Op.REINTERPRET, U32.with_lanes(words), (vector,), None, vector.site)
    held = node(Op.SHUFFLE, U32, (whole,), (word,), vector.site) if words > 1 else whole
    return held, list(range(byte, byte + size))
