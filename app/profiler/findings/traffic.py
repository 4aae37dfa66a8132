"""The bytes that each nest brings into a cache of a given size, from its loops and indices.

Going inwards, the first loop of which one iteration fits the cache reuses all that it touches. So
each pass of that loop brings its footprint in once, and the first nest to touch a buffer pays.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from math import ceil, prod
from typing import NamedTuple

from ...engine.ir.build import as_int, substitute
from ...engine.ir.expr import Expr, const
from ...engine.ir.linear import highest, lowest
from ...engine.ir.stmt import For, Storage, Variable, usual_values
from ...engine.ir.types import I32
from ...engine.machines.cpu import CACHE_LINE, PAGE
from .nests import Nest, at_middles, trips
from .work import Traffic

Misses = dict[Nest, dict[Storage, Traffic]]


class _Footprint(NamedTuple):
    size: float  # in whole lines
    room: float  # of a cache: lines a power of two apart crowd into the same few sets
    first: Nest
    is_written: bool


class Footprints:
    def __init__(self, nests: Sequence[Nest]) -> None:
        self._nests = tuple(nests)
        self._known: dict[tuple[tuple[Nest, ...], int], dict[Storage, _Footprint]] = {}
        self._ranges: dict[tuple[Expr, frozenset[Variable]], tuple[int, int]] = {}
        self._usual_trips: dict[For, int] = {}

    @property
    def whole(self) -> float:
        """The bytes that one run touches."""
        return sum(each.size for each in self._of(self._nests, 0).values())

    def misses(self, capacity: float, copies: int = 1) -> Misses:
        """`copies` of the cache share the data that stays from one run to the next."""
        found: Misses = defaultdict(dict)
        if self.whole > capacity * copies:
            self._visit(self._nests, 0, 1, capacity, found)
        return found

    def _visit(
        self, nests: tuple[Nest, ...], depth: int, times: float, capacity: float, found: Misses
    ) -> None:
        for loops, members in groupby(nests, lambda nest: nest.loops[depth : depth + 1]):
            group = tuple(members)
            if loops and sum(each.room for each in self._of(group, depth + 1).values()) > capacity:
                self._visit(group, depth + 1, times * self._trips(loops[0]), capacity, found)
                continue
            for storage, (size, _, nest, is_written) in self._of(group, depth).items():
                touches = sum(each.count * len(each.accesses) for each in group)
                moved = min(size * times, touches * CACHE_LINE)
                before = found[nest].get(storage, Traffic())
                found[nest][storage] = Traffic(
                    before.read + moved * (not is_written), before.written + moved * is_written
                )

    def _of(self, nests: tuple[Nest, ...], depth: int) -> dict[Storage, _Footprint]:
        """While the outermost `depth` loops stand still."""
        if (nests, depth) not in self._known:
            by_storage: dict[Storage, list[tuple[Nest, tuple[Expr, ...]]]] = defaultdict(list)
            for nest in nests:
                for access in nest.accesses:
                    by_storage[access.storage].append((nest, access.coordinates))
            written = {write.storage for nest in nests for write in nest.store.writes}
            self._known[nests, depth] = {
                storage: _Footprint(
                    *self._lines(storage, uses, depth), uses[0][0], storage in written
                )
                for storage, uses in by_storage.items()
            }
        return self._known[nests, depth]

    def _lines(
        self, storage: Storage, uses: Sequence[tuple[Nest, tuple[Expr, ...]]], depth: int
    ) -> tuple[float, float]:
        still = frozenset(loop.var for loop in uses[0][0].loops[:depth])
        run, pieces, apart = float(storage.type.bytes), 1.0, 0
        for d in sorted(range(len(storage.extents)), key=lambda d: abs(storage.strides[d])):
            coordinates = {at[d].plain: nest for nest, at in uses}
            ends = [end for at in coordinates for end in self._range(at, still)]
            extent = min(max(ends) - min(ends) + 1, storage.extents[d])
            values = sum(
                prod(self._trips(loop) for loop in nest.loops[depth:] if loop.var in at.free)
                for at, nest in coordinates.items()
            )
            count, step = min(extent, values), abs(storage.strides[d]) * storage.type.bytes
            if count > 1 and step * (extent - 1) / (count - 1) <= max(run, CACHE_LINE):
                run += step * (extent - 1)
            elif count > 1:
                pieces, apart = pieces * count, apart or step
        size = ceil(run / CACHE_LINE) * CACHE_LINE
        return pieces * size, pieces * max(size, min(apart & -apart, PAGE))

    def _trips(self, loop: For) -> int:
        """Away from the edges: a sliding window's loop is longest only as it starts."""
        if loop not in self._usual_trips:
            self._usual_trips[loop] = max(1, as_int(at_middles(loop.extent, {})) or trips(loop))
        return self._usual_trips[loop]

    def _range(self, at: Expr, still: frozenset[Variable]) -> tuple[int, int]:
        key = at, frozenset(var for var in still if var in at.free)
        if key not in self._ranges:
            self._ranges[key] = span_of(at, still)
        return self._ranges[key]


def span_of(at: Expr, still: frozenset[Variable]) -> tuple[int, int]:
    """The least and greatest value, while some loops stand still at their middles."""
    middles = {var: const(I32, (var.low + var.high) // 2) for var in still if var in at.free}
    moving = substitute(at, usual_values(at) | middles)
    return lowest(moving), highest(moving)
