"""Loads whose lanes lie a constant stride apart, as dense loads that their neighbours share.

`in[8x + 0]` to `in[8x + 7]` are the eight phases of one window. `in[8x - 1]` is phase 7 of that
same window, moved up a lane, and one scalar. With a large stride, as in a transpose, the window is
made of one short load for each lane.
"""

from __future__ import annotations

from collections import Counter

from ....base.source import Site
from ...ir.build import add
from ...ir.expr import Expr
from ...ir.linear import from_terms, terms_of
from ...ir.stmt import Storage
from ...ir.vectors import ANY_LANE, concatenate, dense_load, is_inside, overlapping_loads, shuffle

WIDEST_STRIDE = 16  # bytes from one lane to the next, up to which one load repays a whole window


class StridedLoads:
    def __init__(self) -> None:
        # The offset and the number of lanes of each load, by buffer, base and stride.
        self._loads: dict[tuple[Storage, Expr, int], set[tuple[int, int]]] = {}

    def note(self, storage: Storage, start: Expr, stride: int, count: int) -> None:
        offset, terms = terms_of(start.plain)
        self._loads.setdefault((storage, from_terms(0, terms), stride), set()).add((offset, count))

    def load(
        self, storage: Storage, start: Expr, stride: int, count: int, site: Site | None
    ) -> Expr | None:
        offset, terms = terms_of(start.plain)
        noted = self._loads.get((storage, from_terms(0, terms), stride), set())
        neighbours = {n for n, lanes in noted if lanes >= count}  # fewer may stop at an edge
        if stride * storage.type.bytes > WIDEST_STRIDE:
            return _from_rows(storage, start, stride, count, {n - offset for n in neighbours}, site)
        phase = offset % stride
        lanes = 1 << (count - 1).bit_length()
        sharers = Counter(n // stride - offset // stride for n in neighbours)
        # A move costs a scalar load, which only a long network of shuffles repays.
        moves = sorted(
            {0, count - lanes, *((-1, 1) * (stride >= 4))}, key=lambda n: (-sharers[n], abs(n))
        )
        for move in moves:
            first = add(start, move * stride - phase)
            has_all_phases = (
                move == 0
                and lanes == count
                and neighbours >= {*range(offset - phase, offset - phase + stride)}
            )
            if (move <= 0 or sharers[move]) and (
                has_all_phases or is_inside(storage, first, stride * lanes)
            ):
                window = dense_load(storage, first, stride * lanes, site)
                parts = [_phase(window, phase, stride, site)]
                taken = [n - move for n in range(count)]
                for n, lane in enumerate(taken):
                    if not 0 <= lane < lanes:
                        taken[n] = lanes + len(parts) - 1
                        parts.append(dense_load(storage, add(start, n * stride), 1, site))
                return shuffle(parts, taken, site)
        span = (count - 1) * stride + 1
        exact = [n if n < span else ANY_LANE for n in range(count * stride)]
        width = max(count, WIDEST_STRIDE // storage.type.bytes)
        return _phase(overlapping_loads(storage, start, exact, width, site), 0, stride, site)


def _phase(window: Expr, phase: int, stride: int, site: Site | None) -> Expr:
    return shuffle([window], range(phase, window.type.lanes, stride), site)


def _from_rows(
    storage: Storage, start: Expr, stride: int, count: int, neighbours: set[int], site: Site | None
) -> Expr | None:
    """None unless the same code also loads the elements beside these."""
    low = high = 0
    while low - 1 in neighbours:
        low -= 1
    while high + 1 in neighbours:
        high += 1
    width = min(1 << (high - low + 1).bit_length() - 1, WIDEST_STRIDE // storage.type.bytes)
    if width < 2:
        return None
    first = min(low + -low // width * width, high - width + 1)
    rows = [dense_load(storage, add(start, first + n * stride), width, site) for n in range(count)]
    return _phase(concatenate(rows, site), -first, width, site)
