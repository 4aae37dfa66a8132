"""Counts the arithmetic and the bytes of one run. In doubt it counts low, as they set a floor."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ...engine.ir.expr import Expr, Op, postorder
from ...engine.ir.linear import highest, lowest
from ...engine.ir.stmt import Storage, expressions
from ..recording import FuncStats
from .nests import Nest, trips

_FREE = frozenset(
    {Op.CONST, Op.PARAM, Op.INDEX, Op.LOAD, Op.CAST, Op.SATURATE, Op.REINTERPRET, Op.PROMISE}
)
_WORD = 4  # bytes: an operation on narrower values counts as part of one
_ONE_INSTRUCTION = frozenset({"sqrt", "floor", "ceil", "round", "trunc", "fast_inverse"})
_POLYNOMIAL = 8  # operations, for exp, sin and the like, at the least
_USUAL_POLYNOMIAL = 24


class Traffic(NamedTuple):
    read: float = 0
    written: float = 0

    @property
    def total(self) -> float:
        return self.read + self.written


_operations: WeakKeyDictionary[Nest, dict[str, float]] = WeakKeyDictionary()


def operations_of(nest: Nest) -> Mapping[str, float]:
    """In one run, by the Func whose definition holds them. Index arithmetic is left out."""
    if nest not in _operations:
        _operations[nest] = dict(_count_operations(nest, lambda name: _POLYNOMIAL))
    return _operations[nest]


def usual_operations_of(nest: Nest) -> Mapping[str, float]:
    """The same, with the likely length of each function rather than the least."""
    return _count_operations(
        nest,
        lambda name: _USUAL_POLYNOMIAL * (2 if name == "pow" else 1),  # a log and an exp
    )


def _count_operations(nest: Nest, length_of: Callable[[str], int]) -> dict[str, float]:
    own = {write.storage for write in nest.store.writes}
    widths: dict[Expr, int] = {}
    found: dict[str, float] = defaultdict(float)
    for e in postorder(expressions(nest.store), enter=lambda e: e.reads or e.type.is_float):
        if e.plain in widths:
            continue
        width = widths[e.plain] = _width(e, widths)
        if e.op not in _FREE:
            is_long = e.op is Op.MATH and e.type.is_float and e.name not in _ONE_INSTRUCTION
            each = len(e.args) - 1 if e.op is Op.LINEAR else length_of(e.name) if is_long else 1
            invariant = (loop for loop in nest.own_loops if loop.var not in e.free)
            times = nest.count / (1 if e.reads & own else prod(map(trips, invariant)))
            found[(e.site and e.site.func) or nest.name] += each * times * width / _WORD
    return found


def _width(e: Expr, widths: Mapping[Expr, int]) -> int:
    """Widened integers count at their first width, as a compiler may narrow the arithmetic."""
    if e.op is Op.LOAD or e.type.is_float:
        return e.type.bytes
    widest = max((widths.get(arg.plain, 1) for arg in e.args), default=1)
    return widest if e.type.is_bool else min(widest, e.type.bytes)


def redundancy(row: FuncStats | None) -> float:
    """Points computed for each one needed."""
    if row is None or not row.points_computed or not row.points_needed:
        return 1.0
    return max(1.0, row.points_computed / row.points_needed)


def needed_operations(nests: Iterable[Nest], rows: Mapping[str, FuncStats]) -> float:
    """With no point of any Func computed twice."""
    return sum(
        operations / redundancy(rows.get(func) or rows.get(nest.name))
        for nest in nests
        for func, operations in operations_of(nest).items()
    )


def traffic_of(nests: Sequence[Nest], counts: Mapping[str, float]) -> dict[Storage, Traffic]:
    """The distinct bytes that the nests read and write. `counts`: each Func's points computed."""
    touches: Counter[tuple[Storage, bool]] = Counter()
    boxes: dict[tuple[Storage, bool], list[tuple[int, int]]] = {}
    written = {write.storage for nest in nests for write in nest.store.writes}
    for nest in nests:
        for access in nest.accesses:
            if not access.is_store and access.storage in written:
                continue
            key = access.storage, access.is_store
            touches[key] += round(nest.count)
            box = [(lowest(at), highest(at)) for at in access.coordinates]
            pairs = zip(box, boxes.get(key, box), strict=True)
            boxes[key] = [(min(a[0], b[0]), max(a[1], b[1])) for a, b in pairs]
    found = {}
    for (storage, is_store), box in boxes.items():
        if storage.image is None:
            distinct = counts.get(storage.func or "", 0)
        else:
            sides = zip(box, storage.extents, storage.strides, strict=True)
            distinct = prod(min(high - low + 1, n) for (low, high), n, step in sides if step)
        size = min(touches[storage, is_store], distinct) * storage.type.bytes
        found[storage] = Traffic(0, size) if is_store else Traffic(size, 0)
    return found


def total(parts: Iterable[Traffic]) -> Traffic:
    return Traffic(*map(sum, zip(Traffic(), *parts, strict=True)))
