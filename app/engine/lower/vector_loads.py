"""Turns a load whose index varies by lane into dense loads and shuffles, wherever that can be."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from math import gcd

from ..ir.build import add, clamp, index, maximum, minimum, operands, sub, substitute
from ..ir.expr import Expr, Op, const, node
from ..ir.linear import from_terms, greatest_difference, terms_of
from ..ir.ranges import bounds
from ..ir.stmt import Storage, Variable
from ..ir.types import I32
from ..source import Site

_WIDEST_STRIDE = 16  # bytes from one lane to the next; beyond it a gather is as good
_MOST_RUNS = 4
Runs = dict[Expr, dict[int, int]]  # for each scalar base, the constant offset of its lanes


def ramp(base: Expr, stride: int, lanes: int) -> Expr:
    return node(Op.RAMP, I32.with_lanes(lanes), (base,), stride)


def shuffle(vectors: Sequence[Expr], lanes: Sequence[int], site: Site | None) -> Expr:
    first = vectors[0]
    if list(lanes) == list(range(first.type.lanes)):
        return first
    return node(Op.SHUFFLE, first.type.with_lanes(len(lanes)), tuple(vectors), tuple(lanes), site)


def dense_load(storage: Storage, start: Expr, lanes: int, site: Site | None) -> Expr:
    at = ramp(start, 1, lanes) if lanes > 1 else start
    return node(Op.LOAD, storage.type.with_lanes(lanes), (at,), storage, site)


class LaneIndices:
    """Indices inside one vector loop, whose variable counts the lanes from zero."""

    def __init__(self, var: Variable) -> None:
        self.var, self.lanes = var, var.high + 1
        self._at_lane: list[dict[Expr, Expr]] = [{} for _ in range(self.lanes)]

    def split(self, at: Expr) -> tuple[Expr, dict[Expr, int]]:
        """The part that all lanes share, and the terms that vary."""
        constant, terms = terms_of(at)
        varying = {atom: terms.pop(atom) for atom in list(terms) if self.var in atom.free}
        return from_terms(constant, terms, at.site), varying

    def runs(self, at: Expr) -> Runs | None:
        """Groups the lanes into a few runs at constant offsets from each other."""
        shared, varying = self.split(at)
        if list(varying) == [index(self.var)]:
            stride = varying[index(self.var)]
            return {shared: {lane: lane * stride for lane in range(self.lanes)}}
        if any(atom.reads for atom in varying):
            return None
        moving = from_terms(0, varying).plain
        runs: Runs = {}
        for lane, done in enumerate(self._at_lane):
            offset, terms = terms_of(substitute(moving, {self.var: const(I32, lane)}, done))
            runs.setdefault(add(shared, from_terms(0, terms)), {})[lane] = offset
            if len(runs) > min(_MOST_RUNS, self.lanes // 2):
                return None
        return runs

    def load(self, storage: Storage, at: Expr, site: Site | None) -> Expr | None:
        """None where only a gather will do."""
        runs = self.runs(at)
        if runs is None:
            return self._clamped(storage, at, site)
        parts = [_load_run(storage, base, list(run.values()), site) for base, run in runs.items()]
        if None in parts:
            return None
        order = [lane for run in runs.values() for lane in run]
        return shuffle(
            [p for p in parts if p], sorted(range(self.lanes), key=order.__getitem__), site
        )

    def _clamped(self, storage: Storage, at: Expr, site: Site | None) -> Expr | None:
        """An edge vector: loads the nearest window inside the clamp, and slides it into place."""
        shared, varying = self.split(at)
        if list(varying.values()) != [1]:
            return None
        inner = next(iter(varying))
        limits: dict[Op, Expr] = {}
        while inner.op in (Op.MIN, Op.MAX) and inner.op not in limits:
            moving = [arg for arg in operands(inner.op, inner) if self.var in arg.free]
            fixed = [arg for arg in operands(inner.op, inner) if self.var not in arg.free]
            if len(moving) != 1:
                return None
            limits[inner.op] = reduce(minimum if inner.op is Op.MIN else maximum, fixed)
            inner = moving[0]
        runs = self.runs(inner) if limits else None
        if runs is None or len(runs) > 1:
            return None
        ((base, run),) = runs.items()
        least = min(run.values())
        span = max(run.values()) - least + 1
        low, high = limits.get(Op.MAX), limits.get(Op.MIN)
        start = wanted = add(base, least)
        if high is not None:
            start = minimum(start, sub(high, span - 1))
        if low is not None:
            start = maximum(start, low)
        fits = low is None or high is None or greatest_difference(low, high) <= 1 - span
        is_near = span * storage.type.bytes <= self.lanes * _WIDEST_STRIDE
        if not (span > 1 and fits and is_near and _is_inside(storage, add(shared, start), span)):
            return None
        window = dense_load(storage, add(shared, start), span, site)
        slid = node(
            Op.SLIDE, window.type, (window, clamp(sub(wanted, start), -span, span)), None, site
        )
        return shuffle([slid], [offset - least for offset in run.values()], site)


def _is_inside(storage: Storage, start: Expr, span: int) -> bool:
    low, high = bounds(start)
    return low >= 0 and high + span <= storage.size


def _load_run(storage: Storage, base: Expr, offsets: list[int], site: Site | None) -> Expr | None:
    least = min(offsets)
    start, offsets = add(base, least), [offset - least for offset in offsets]
    span, stride = max(offsets) + 1, gcd(*offsets)
    if span <= len(offsets):
        return (
            shuffle([dense_load(storage, start, span, site)], offsets, site)
            if span & span - 1 == 0 or span == len(offsets)
            else _overlapping(storage, start, offsets, site)
        )
    if span * storage.type.bytes > len(offsets) * _WIDEST_STRIDE:
        return None
    if all(b - a == stride for a, b in pairwise(offsets)):
        # Neighbouring strided loads share a window that starts at a multiple of the stride.
        phase = terms_of(start)[0] % stride
        whole = stride * len(offsets)
        if _is_inside(storage, sub(start, phase), whole):
            window = dense_load(storage, sub(start, phase), whole, site)
            return shuffle([window], [offset + phase for offset in offsets], site)
    return _overlapping(storage, start, offsets, site)


def _overlapping(storage: Storage, start: Expr, offsets: list[int], site: Site | None) -> Expr:
    """Whole vectors from the first element to the last; the final one overlaps its neighbour."""
    span = max(offsets) + 1
    width = 1 << (min(span, len(offsets)).bit_length() - 1)
    firsts = [min(first, span - width) for first in range(0, span, width)]
    windows = [dense_load(storage, add(start, first), width, site) for first in firsts]
    lanes = [offset // width * width + offset - firsts[offset // width] for offset in offsets]
    return shuffle(windows, lanes, site)
