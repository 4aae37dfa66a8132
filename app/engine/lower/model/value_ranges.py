"""Bounds data-dependent indices by the range of the Func that supplies them.

In `g[h[x]]`, `g` is computed over the values that `h` can take. An iteration that was rounded up
reads an `h` that nobody wrote, so the loaded value is clamped to that range again.
"""

from __future__ import annotations

from ...ir.build import Args, maximum, minimum, rebuild
from ...ir.expr import Expr, Op, rewrite
from ...ir.intervals import EVERYTHING, Interval, IntervalScope
from ...ir.stmt import Storage, Variable, Write


class ValueRanges:
    def __init__(self) -> None:
        self._values: dict[Storage, Expr] = {}  # producers first
        self._ranges: dict[Storage, Interval] = {}
        self._protected: dict[Expr, Expr] = {}

    def define(self, writes: list[Write]) -> None:
        """Takes note of a Func that has no updates."""
        self._values.update({write.storage: write.value for write in writes})

    def protect(self, coordinate: Expr) -> Expr:
        needed = set(coordinate.reads) - self._ranges.keys()
        for storage in reversed(self._values):
            if storage in needed:
                needed |= self._values[storage].reads - self._ranges.keys()
        for storage, value in self._values.items():
            if storage in needed:
                self._ranges[storage] = _range_of(self._clamp_loads(value))
        return self._clamp_loads(coordinate)

    def _clamp_loads(self, root: Expr) -> Expr:
        return rewrite(root, self._visit, self._protected, self._enter)

    def _enter(self, e: Expr) -> bool:
        if e.op is Op.LOAD:  # its own coordinates were protected when it was made
            self._protected[e] = _clamp(e, self._ranges.get(e.storage, EVERYTHING))
            return False
        return bool(e.reads)

    @staticmethod
    def _visit(e: Expr, args: Args) -> Expr:
        e = rebuild(e, args)
        if e.op is Op.CAST and e.args[0].type.is_float and not e.type.is_float:
            return _clamp(e, _range_of(e))  # a NaN, or a fused rounding, could escape the range
        return e


def _range_of(e: Expr) -> Interval:
    symbols = [var for var in e.free if isinstance(var, Variable)]
    return IntervalScope(dict.fromkeys(symbols, EVERYTHING)).interval(e)


def _clamp(e: Expr, range: Interval) -> Expr:
    if e.type.is_bool:
        return e
    site = e.site
    if range.high is not None:
        e = minimum(e, range.high, site)
    return e if range.low is None else maximum(e, range.low, site)
