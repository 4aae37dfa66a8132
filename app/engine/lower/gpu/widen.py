"""Joins accesses to neighbouring elements into vector loads and stores of up to 16 bytes.

With 4 * t known to be aligned, in[4t - 1] ... in[4t + 4] are three loads: one, four and one wide.
It looks at addresses alone, so lanes of a vector, unrolled loops and a stencil's taps all join.
A load may take in elements that nobody asked for, but only from a buffer that is never written.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import gcd

from ...ir import build
from ...ir.expr import Expr, Op, node, rewrite
from ...ir.ranges import alignment
from ...ir.stmt import (
    Stmt,
    Storage,
    Store,
    Write,
    block,
    expressions,
    map_children,
    map_expressions,
    sequence,
    written_in,
)
from ...ir.types import I32
from .kernel import WORD_BYTES, Kernel, loads, origin
from .straighten import split_index

_Piece = tuple[int, int]  # the offset of its first element, and their number


def widen_accesses(kernel: Kernel) -> None:
    constant = set(kernel.buffers()) - written_in(kernel.body)
    # Words are counted from index 0, so in a flipped buffer the first and the last may stick out.
    constant = {each for each in constant if origin(each) * each.type.bytes % WORD_BYTES == 0}

    def visit(stmt: Stmt) -> Stmt:
        parts: list[Stmt] = []
        for is_plain, run in itertools.groupby(sequence(stmt), _is_plain_store):
            if is_plain:
                parts += _widened(list(run), kernel, constant)
            else:
                parts += [map_children(other, visit) for other in run]
        return block(parts)

    kernel.body = visit(kernel.body)


def _is_plain_store(stmt: Stmt) -> bool:
    return isinstance(stmt, Store) and not stmt.atomic


def _can_widen(storage: Storage, kernel: Kernel) -> bool:
    type = storage.type
    is_half = type.is_float and type.bits == 16
    return storage not in kernel.private and not type.is_bool and not is_half


def _widened(run: list[Stmt], kernel: Kernel, constant: set[Storage]) -> Iterator[Stmt]:
    offsets: dict[tuple[Storage, Expr], set[int]] = defaultdict(set)
    for load in loads(e.plain for store in run for e in expressions(store)):
        if _can_widen(load.storage, kernel) and not load.args[0].reads:
            base, offset = split_index(load.args[0])
            offsets[load.storage, base].add(offset)
    pieces = {
        (storage, base, offset): (first, count)
        for (storage, base), wanted in offsets.items()
        for first, count in _cover(storage, base, sorted(wanted), storage in constant)
        for offset in range(first, first + count)
        if count > 1
    }

    def widen(e: Expr, args: tuple[Expr, ...]) -> Expr:
        if e.op is Op.LOAD and not e.args[0].reads:
            base, offset = split_index(args[0])
            if (e.storage, base, offset) in pieces:
                first, count = pieces[e.storage, base, offset]
                ramp = _ramp(build.add(args[0], first - offset), count)
                vector = node(Op.LOAD, e.type.with_lanes(count), (ramp,), e.storage, e.site)
                return node(Op.SHUFFLE, e.type, (vector,), (offset - first,), e.site)
        return node(e.op, e.type, args, e.payload, e.site)

    done: dict[Expr, Expr] = {}
    for store in run:
        assert isinstance(store, Store)
        store = replace(store, writes=tuple(_joined(store.writes, kernel)))
        yield map_expressions(store, lambda root: rewrite(root, widen, done, lambda e: e.reads))


def _joined(writes: Sequence[Write], kernel: Kernel) -> Iterator[Write]:
    by_storage: dict[Storage, list[Write]] = defaultdict(list)
    for write in writes:
        by_storage[write.storage].append(write)
    for storage, same in by_storage.items():
        places = [split_index(write.index[0]) for write in same]
        if not _can_widen(storage, kernel) or len({base for base, _ in places}) > 1:
            yield from same
            continue
        at = {offset: write for (_, offset), write in zip(places, same, strict=True)}
        for first, count in _cover(storage, places[0][0], sorted(at), may_exceed=False):
            if count == 1:
                yield at[first]
                continue
            values = tuple(at[first + lane].value for lane in range(count))
            vector = node(Op.SHUFFLE, storage.type.with_lanes(count), values, tuple(range(count)))
            yield Write(storage, (_ramp(at[first].index[0], count),), vector)


def _ramp(first: Expr, count: int) -> Expr:
    return node(Op.RAMP, I32.with_lanes(count), (first,), 1)


def _cover(storage: Storage, base: Expr, offsets: list[int], may_exceed: bool) -> Iterator[_Piece]:
    """Pieces that hold all the offsets, each aligned to its own size if that can be known."""
    modulus, remainder = alignment(base)
    widest = WORD_BYTES // storage.type.bytes
    width = gcd(modulus, widest)
    if width == 1:
        yield from _unaligned(offsets, min(widest, 4))
        return
    for word, held in itertools.groupby(offsets, lambda offset: (offset + remainder) // width):
        yield from _within(word * width - remainder, width, list(held), may_exceed)


def _within(first: int, width: int, offsets: list[int], may_exceed: bool) -> Iterator[_Piece]:
    middle = first + width // 2
    if len(offsets) == width or (may_exceed and offsets[0] < middle <= offsets[-1]):
        yield first, width
        return
    for start in (first, middle):
        if held := [offset for offset in offsets if start <= offset < start + width // 2]:
            yield from _within(start, width // 2, held, may_exceed)


def _unaligned(offsets: list[int], width: int) -> Iterator[_Piece]:
    position = 0
    while position < len(offsets):
        ahead = offsets[position : position + width]
        count = width if len(ahead) == width and ahead[-1] - ahead[0] == width - 1 else 1
        yield ahead[0], count
        position += count
