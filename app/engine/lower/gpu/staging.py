"""Copies the operands of a long sum into local memory, where the threads of a group share them.

    for k: c[j][i] += a[8 * ty + j][k] * b[k][8 * tx + i]

Each `a` is loaded by a whole row of threads, and each `b` by a column. So for every 16 values of k,
the group copies both tiles once, and reads them from local memory. A tile has an element for each
value of the counters in its index, so it can be laid out for wide loads with no bank conflicts.

It gives up under a condition, such as a guarded tail, and on an index that is not linear.
"""

from __future__ import annotations

from dataclasses import replace
from math import gcd, prod
from typing import NamedTuple

from ...ir import build
from ...ir.expr import Expr, Op, const, rewrite
from ...ir.linear import combine, terms_of
from ...ir.pipeline import LoopKind
from ...ir.program import Remark
from ...ir.specialize import specialize
from ...ir.stmt import (
    Block,
    For,
    Invoke,
    Stmt,
    Storage,
    Store,
    Variable,
    Write,
    block,
    map_children,
    map_expressions,
    written_in,
)
from ...ir.types import I32
from ..loops.unroll import check_size
from .kernel import LOCAL_BARRIER, WORD_BYTES, Kernel, guarded, loads, part_of
from .limits import DeviceLimits

_DEPTH_BYTES = 64  # of each operand along the sum, in one tile
_FEWEST_TILES, _FEWEST_SHARERS, _FEWEST_THREADS = 2, 4, 32
_MOST_NODES = 50_000  # in the unrolled sum over one tile


class _Digit(NamedTuple):
    """`var // unit % extent`, which moves the index by `stride`."""

    var: Variable
    unit: int
    extent: int
    stride: int

    @property
    def value(self) -> Expr:
        return build.mod(build.div(build.index(self.var), self.unit), self.extent)


def stage_shared_operands(kernel: Kernel, limits: DeviceLimits) -> None:
    constant = set(kernel.buffers()) - written_in(kernel.body)

    def visit(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Block):
            return map_children(stmt, visit)
        if isinstance(stmt, For) and stmt.kind is LoopKind.SERIAL and stmt.extent.op is Op.CONST:
            return _staged(stmt, kernel, constant, limits) or map_children(stmt, visit)
        return stmt

    if kernel.work_items >= _FEWEST_THREADS:
        kernel.body = visit(kernel.body)


def _staged(loop: For, kernel: Kernel, constant: set[Storage], limits: DeviceLimits) -> Stmt | None:
    inner, store = _unrolled_nest(loop.body)
    if not isinstance(store, Store) or store.atomic:
        return None
    target = frozenset().union(*(write.index[0].free for write in store.writes))
    shared = [e for e in loads(w.value for w in store.writes) if e.storage in constant]
    if loop.var in target or not shared:
        return None
    depth = prod(each.var.high + 1 for each in inner if each.var not in target)
    steps = max(1, _DEPTH_BYTES // max(load.type.bytes for load in shared) // depth)
    steps = min(steps, _MOST_NODES // check_size(loop.body))
    if not steps or (rounds := loop.extent.integer // steps) < _FEWEST_TILES:
        return None

    outer, step = Variable(loop.var.name, 0, rounds - 1), Variable("step", 0, steps - 1)
    counter = combine((build.index(outer), steps), (build.index(step), 1))
    body = specialize(loop.body, {loop.var: counter})
    inner, store = _unrolled_nest(body)
    assert isinstance(store, Store)
    counters = {step, *(each.var for each in inner)}
    summed = counters.difference(*(write.index[0].free for write in store.writes))
    tiles = {
        load.plain: tile
        for load in loads(write.value for write in store.writes)
        if load.storage in constant and outer in load.free
        if (tile := _Tile.of(load, counters, summed, kernel))
    }
    size = sum(tile.storage.bytes for tile in tiles.values())
    is_product = len({tile.dimensions for tile in tiles.values()}) > 1
    if not is_product or kernel.local_bytes + size > limits.local_bytes * 2 // 3:
        return None

    def from_tile(e: Expr, args: tuple[Expr, ...]) -> Expr:
        return tiles[e.plain].load(e) if e.plain in tiles else build.rebuild(e, args)

    def reading_tiles(stmt: Stmt) -> Stmt:
        stmt = map_expressions(stmt, lambda e: rewrite(e, from_tile, enter=lambda e: e.reads))
        return map_children(stmt, reading_tiles)

    kernel.local |= {tile.storage: loop.site for tile in tiles.values()}
    names = " and ".join(dict.fromkeys(load.storage.name for load in tiles))
    message = f"{kernel.name} shares tiles of {names} through local memory"
    kernel.remarks.append(Remark("gpu-staged", message, loop.site))
    barrier = Invoke(LOCAL_BARRIER, (), loop.site)
    over_tile = For(step, build.ZERO, const(I32, steps), LoopKind.UNROLLED, body, loop.site)
    copies = [tile.copy(store, kernel) for tile in tiles.values()]
    body = block([*copies, barrier, reading_tiles(over_tile), barrier])
    main = replace(loop, var=outer, extent=const(I32, rounds), body=body)
    return block([main, part_of(loop, rounds * steps, loop.extent.integer)])


def _unrolled_nest(stmt: Stmt) -> tuple[list[For], Stmt]:
    loops = []
    while isinstance(stmt, For) and stmt.kind is LoopKind.UNROLLED and stmt.extent.op is Op.CONST:
        loops.append(stmt)
        stmt = stmt.body
    return loops, stmt


class _Tile:
    @classmethod
    def of(
        cls, load: Expr, counters: set[Variable], summed: set[Variable], kernel: Kernel
    ) -> _Tile | None:
        """None unless several threads load each element."""
        threads = {v: at.dimension for v, at in kernel.coordinates.items() if at.level == "local"}
        index, varying = load.args[0].plain, counters | threads.keys()
        digits = [
            _Digit(atom.var, 1, atom.var.high + 1, stride)
            for atom, stride in terms_of(index)[1].items()
            if atom.op is Op.INDEX and atom.var in varying
        ]
        origin = combine((index, 1), *((build.index(d.var), -d.stride) for d in digits))
        used = {threads[digit.var] for digit in digits if digit.var in threads}
        sharers = prod(size for d, size in enumerate(kernel.group) if d not in used)
        if origin.reads or origin.free & varying or sharers < _FEWEST_SHARERS or not used:
            return None
        return None if load.type.is_bool else cls(load, origin, digits, summed, threads)

    def __init__(
        self,
        load: Expr,
        origin: Expr,
        digits: list[_Digit],
        summed: set[Variable],
        threads: dict[Variable, int],
    ) -> None:
        self._source, self._origin = load, origin
        self._word = WORD_BYTES // load.type.bytes
        self.dimensions = frozenset(threads[d.var] for d in digits if d.var in threads)
        digits.sort(key=lambda digit: abs(digit.stride))
        own = [d for d in digits if d.var not in threads and d.var not in summed]
        lanes = next(iter(own or [d for d in digits if d.var in summed and d.stride == 1]), None)
        # A thread's one word comes first, and then the threads that load side by side.
        order = sorted(digits, key=lambda digit: (digit != lanes, digit.var in summed))
        if lanes and 0 in self.dimensions:
            count = gcd(lanes.extent, self._word)
            rest = _Digit(lanes.var, count, lanes.extent // count, lanes.stride * count)
            low = lanes._replace(extent=count)
            digits[digits.index(lanes) : digits.index(lanes) + 1] = low, rest
            others = [*order[1:], rest]
            order = [low, *sorted(others, key=lambda d: (d.var in summed, threads.get(d.var, 3)))]
        self._digits, self._strides, size = digits, {}, 1
        is_turned = order[0] != digits[0]
        for digit in order:
            if digit == digits[0] and is_turned:  # or the copy's stores would all share a bank
                size += self._word
            self._strides[digit], size = size, size * digit.extent
        source = load.storage
        self.storage = Storage(f"{source.name}_tile", source.type, source.func, size=size)

    def load(self, old: Expr) -> Expr:
        index = combine(*((digit.value, stride) for digit, stride in self._strides.items()))
        return build.load(self.storage, (build.rejoined(index),), old.site)

    def copy(self, user: Store, kernel: Kernel) -> Stmt:
        """Neighbouring threads take neighbouring words of the source."""
        axes: list[list[_Digit]] = []  # runs of digits that are dense in the source
        for digit in self._digits:
            if axes and axes[-1][-1].stride * axes[-1][-1].extent == digit.stride:
                axes[-1].append(digit)
            else:
                axes.append([digit])
        lengths = [prod(digit.extent for digit in axis) for axis in axes]
        width = gcd(lengths[0], self._word) if axes[0][0].stride == 1 else 1
        while width > 1 and prod(lengths) // width < kernel.work_items:
            width //= 2
        words, thread = prod(lengths) // width, kernel.thread_number()

        def writes(word: Expr) -> list[Write]:
            places, rest = [], word
            for length in (lengths[0] // width, *lengths[1:]):
                places.append(build.mod(rest, length))
                rest = build.div(rest, length)
            first = build.mul(places[0], width)
            return [self._write(axes, [build.add(first, n), *places[1:]]) for n in range(width)]

        whole, left = divmod(words, kernel.work_items)
        numbers = [build.add(thread, n * kernel.work_items) for n in range(whole + 1)]
        by_all = replace(user, writes=tuple(w for n in numbers[:-1] for w in writes(n)))
        parts: list[Stmt] = [by_all] * bool(whole)
        if left:
            by_some = replace(user, writes=tuple(writes(numbers[-1])))
            parts.append(guarded(build.lt(thread, left), by_some, user.site))
        return block(parts)

    def _write(self, axes: list[list[_Digit]], places: list[Expr]) -> Write:
        there, here = [(self._origin, 1)], []
        for axis, place in zip(axes, places, strict=True):
            there.append((place, axis[0].stride))
            for digit in axis:
                here.append((build.mod(place, digit.extent), self._strides[digit]))
                place = build.div(place, digit.extent)
        value = build.load(self._source.storage, (combine(*there),), self._source.site)
        return Write(self.storage, (build.rejoined(combine(*here)),), value)
