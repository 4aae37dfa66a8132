"""Turns a load whose index varies by lane into dense loads and shuffles, wherever that can be."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from itertools import pairwise

from ....base.source import Site
from ...ir.build import add, clamp, index, maximum, minimum, operands, sub, substitute
from ...ir.expr import Expr, Op, const, node, postorder
from ...ir.linear import from_terms, greatest_difference, terms_of
from ...ir.stmt import Storage, Variable
from ...ir.types import I32
from ...ir.vectors import dense_load, is_inside, overlapping_loads, shuffle
from .strided_loads import WIDEST_STRIDE, StridedLoads

_MOST_RUNS = 4
Runs = dict[Expr, dict[int, int]]  # for each scalar base, the constant offset of its lanes


class LaneIndices:
    """Indices inside one vector loop, whose variable counts the lanes from zero."""

    def __init__(self, var: Variable) -> None:
        self.var, self.lanes = var, var.high + 1
        self._at_lane: list[dict[Expr, Expr]] = [{} for _ in range(self.lanes)]
        self._runs: dict[Expr, Runs | None] = {}
        self._strided = StridedLoads()

    def split(self, at: Expr) -> tuple[Expr, dict[Expr, int]]:
        """The part that all lanes share, and the terms that vary."""
        constant, terms = terms_of(at)
        varying = {atom: terms.pop(atom) for atom in list(terms) if self.var in atom.free}
        return from_terms(constant, terms, at.site), varying

    def _dense_start(self, at: Expr) -> Expr | None:
        """For the commonest index, which needs no look at each lane."""
        shared, varying = self.split(at)
        return shared if varying == {index(self.var): 1} else None

    def runs(self, at: Expr) -> Runs | None:
        """Groups the lanes into a few runs at constant offsets from each other."""
        if at.plain not in self._runs:
            self._runs[at.plain] = self._find_runs(at)
        return self._runs[at.plain]

    def _find_runs(self, at: Expr) -> Runs | None:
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

    def survey(self, roots: Iterable[Expr]) -> None:
        """Takes note of the strided loads of one straight run of code, so that they can share."""
        self._strided = StridedLoads()
        for e in postorder([root.plain for root in roots], enter=lambda e: e.reads):
            if e.op is Op.LOAD and self.var in e.free and not self._dense_start(e.args[0]):
                for base, run in (self.runs(e.args[0]) or {}).items():
                    offsets = list(run.values())
                    if stride := _stride(offsets):
                        self._strided.note(
                            e.storage, add(base, min(offsets)), abs(stride), len(run)
                        )

    def load(self, storage: Storage, at: Expr, site: Site | None) -> Expr | None:
        """None where it needs a gather."""
        if start := self._dense_start(at):
            return dense_load(storage, start, self.lanes, site)
        runs = self.runs(at)
        if runs is None:
            return self._clamped(storage, at, site)
        parts: list[Expr] = []
        order: list[int] = []
        for base, run in runs.items():
            for piece in _regular_pieces(run):
                part = self._load_run(storage, base, list(piece.values()), site)
                if part is None:
                    return None
                parts.append(part)
                order += piece
        return shuffle(parts, sorted(range(self.lanes), key=order.__getitem__), site)

    def _load_run(
        self, storage: Storage, base: Expr, offsets: list[int], site: Site | None
    ) -> Expr | None:
        least, count = min(offsets), len(offsets)
        start, offsets = add(base, least), [offset - least for offset in offsets]
        span, stride = max(offsets) + 1, abs(_stride(offsets))
        if stride:
            loaded = self._strided.load(storage, start, stride, count, site)
            return loaded and shuffle([loaded], [offset // stride for offset in offsets], site)
        if span * storage.type.bytes > count * WIDEST_STRIDE:
            return None
        width = span if span == count else 1 << (span - 1).bit_length()
        early = terms_of(start)[0] % width  # an aligned window may be one that is loaded anyway
        for before in (early, 0) if early + span <= width else (0,):
            if width == span or is_inside(storage, sub(start, before), width):
                window = dense_load(storage, sub(start, before), width, site)
                return shuffle([window], [offset + before for offset in offsets], site)
        return overlapping_loads(storage, start, offsets, count, site)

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
        is_near = span * storage.type.bytes <= self.lanes * WIDEST_STRIDE
        if not (span > 1 and fits and is_near and is_inside(storage, add(shared, start), span)):
            return None
        window = dense_load(storage, add(shared, start), span, site)
        slid = node(
            Op.SLIDE, window.type, (window, clamp(sub(wanted, start), -span, span)), None, site
        )
        return shuffle([slid], [offset - least for offset in run.values()], site)


def _stride(offsets: list[int]) -> int:
    """The step between all neighbours, or 0 unless there is one and it skips elements."""
    steps = {b - a for a, b in pairwise(offsets)}
    return steps.pop() if len(steps) == 1 and abs(min(steps)) > 1 else 0


def _regular_pieces(run: dict[int, int]) -> list[dict[int, int]]:
    """At an edge, a clamp moves the end lanes of a strided load: those are loaded alone."""
    lanes = list(run.items())
    if len(lanes) >= 4 and not _stride(list(run.values())):
        for middle in (lanes[1:], lanes[:-1], lanes[1:-1]):
            if len(middle) > 2 and _stride([offset for _, offset in middle]):
                return [dict(middle), *(dict([lane]) for lane in lanes if lane not in middle)]
    return [run]
