"""Constructors for vector loads and shuffles."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from ...base.source import Site
from .build import ZERO, add, as_int
from .expr import Expr, Op, const, node
from .linear import highest, lowest
from .ranges import bounds, may_wrap
from .stmt import Storage, usual_values
from .types import I32, Type

ANY_LANE = -1  # in a shuffle: nobody reads this lane of the result


def ramp(base: Expr, stride: int, lanes: int) -> Expr:
    return node(Op.RAMP, I32.with_lanes(lanes), (base,), stride)


def splat(type: Type, value: float) -> Expr:
    return node(Op.BROADCAST, type, (const(type.scalar, value),))


def shuffle(vectors: Sequence[Expr], lanes: Sequence[int], site: Site | None) -> Expr:
    first = vectors[0]
    if list(lanes) == list(range(first.type.lanes)):
        return first
    return node(Op.SHUFFLE, first.type.with_lanes(len(lanes)), tuple(vectors), tuple(lanes), site)


def dense_load(storage: Storage, start: Expr, lanes: int, site: Site | None) -> Expr:
    at = ramp(start, 1, lanes) if lanes > 1 else start
    return node(Op.LOAD, storage.type.with_lanes(lanes), (at,), storage, site)


def concatenate(vectors: Sequence[Expr], site: Site | None) -> Expr:
    return shuffle(vectors, range(sum(vector.type.lanes for vector in vectors)), site)


def interleaved(vectors: Sequence[Expr], site: Site | None) -> Expr:
    count, lanes = len(vectors), vectors[0].type.lanes
    return shuffle(vectors, [n * lanes + lane for lane in range(lanes) for n in range(count)], site)


def converted(scalar: Type, e: Expr) -> Expr:
    """Each lane cast to another type."""
    type = scalar.with_lanes(e.type.lanes)
    return e if e.type is type else node(Op.CAST, type, (e,), None, e.site)


def constant_of(e: Expr) -> int | None:
    """The integer that is in every lane."""
    return as_int(e.args[0]) if e.op is Op.BROADCAST else None


def narrowest(e: Expr) -> Expr:
    """The same integers, before they were widened."""
    while e.op is Op.CAST and not may_wrap(e) and e.args[0].type.kind in ("int", "uint"):
        if not 1 < e.args[0].type.bits <= e.type.bits:
            break
        e = e.args[0]
    return e


def is_vector_of_data(e: Expr) -> bool:
    return e.type.lanes > 1 and bool(e.reads)


def is_dense_load(e: Expr) -> bool:
    return e.op is Op.LOAD and e.args[0].op is Op.RAMP and e.args[0].stride == 1


def split_index(at: Expr) -> tuple[Expr, Expr]:
    """A gather's index as the scalar that all lanes share, and the rest."""
    if at.op is Op.ADD and at.args[0].op is Op.BROADCAST and not may_wrap(at):
        return at.args[0].args[0], at.args[1]
    return ZERO, at


def paired_index(at: Expr) -> Expr:
    """Each lane's element, and then the one after it."""
    return interleaved([at, node(Op.ADD, at.type, (at, splat(at.type, 1)))], None)


def is_paired(at: Expr) -> bool:
    return at.op is Op.SHUFFLE and at is paired_index(at.args[0])


def is_inside(storage: Storage, start: Expr, span: int) -> bool:
    # A clamp at a buffer's moving edge cancels against its min, which `bounds` cannot see.
    low, high = (lowest(start), highest(start)) if usual_values(start) else bounds(start)
    return low >= 0 and high + span <= storage.size


def overlapping_loads(
    storage: Storage, start: Expr, offsets: Sequence[int], lanes: int, site: Site | None
) -> Expr:
    """Reads nothing past the last offset: the final vector overlaps its neighbour instead."""
    span = max(offsets) + 1
    width = 1 << (min(span, lanes).bit_length() - 1)
    firsts = [min(first, span - width) for first in range(0, span, width)]
    windows = [dense_load(storage, add(start, first), width, site) for first in firsts]
    taken = [n if n == ANY_LANE else n // width * width + n - firsts[n // width] for n in offsets]
    return shuffle(windows, taken, site)


def slice_of(e: Expr, first: int, count: int, site: Site | None) -> Expr:
    """Adjacent lanes, taken from as near their source as possible."""
    if is_dense_load(e):
        return dense_load(e.storage, add(e.args[0].args[0], first), count, e.site)
    if e.op is not Op.SHUFFLE:
        return shuffle([e], range(first, first + count), site)
    wanted = e.picks[first : first + count]
    read = [lane for lane in wanted if lane != ANY_LANE]
    ends = accumulate(arg.type.lanes for arg in e.args)
    for arg, end in zip(e.args, ends, strict=True):
        start = end - arg.type.lanes
        if read and start <= min(read) and max(read) < end and max(read) - min(read) < count:
            width = min(count, arg.type.lanes)
            start, skipped = min(min(read), end - width), start
            part = slice_of(arg, start - skipped, width, site)
            return shuffle([part], [n if n == ANY_LANE else n - start for n in wanted], site)
    return shuffle(e.args, wanted, site)
