"""The operations of a stage in one run, once its unrolled copies share what they have in common."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile
from math import prod

from ....engine.ir import build
from ....engine.ir.expr import Expr, postorder
from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import expressions
from ..nests import Nest, trips
from .estimates import cost_of
from .run import Launched, loops_of, serial_in_kernel

_MOST_NODES = 40_000  # to look at
_COPIED = (LoopKind.UNROLLED, LoopKind.VECTORIZED)

Operations = dict[Expr, float]  # how often each is done


def operations_in(nest: Nest, launched: Launched) -> Operations:
    roots, copies = list(expressions(nest.store)), 1
    nodes, inside = sum(1 for _ in postorder(roots)), serial_in_kernel(nest)
    own = [loop for loop in inside if loop in nest.own_loops]
    unrolled = [(loop.var, loop.min, trips(loop)) for loop in own if loop.kind in _COPIED]
    rows = loops_of(nest, LoopKind.GPU_THREAD)[-2:-1]
    if launched.kernel and launched.kernel.merged > 1 and rows:
        unrolled.insert(0, (rows[0].var, build.index(rows[0].var), launched.kernel.merged))
    for var, first, count in reversed(unrolled):
        if nodes * copies * count <= _MOST_NODES:
            values = [{var: build.add(first, n)} for n in range(count)]
            roots = [build.substitute(root, value) for value in values for root in roots]
            copies *= count
    written = {write.storage for write in nest.store.writes}
    serial = [loop for loop in reversed(own) if loop.kind not in _COPIED]

    def times(e: Expr) -> float:
        hoisted = takewhile(lambda loop: loop.var not in e.free and not e.reads & written, serial)
        return nest.count / copies / prod(map(trips, hoisted))

    return {e: times(e) for e in {e.plain: e for e in postorder(roots)}.values()}


def weight(operations: Operations, among: Iterable[Expr] | None = None) -> float:
    """In simple operations."""
    chosen = None if among is None else {e.plain for e in among}
    counted = (e for e in operations if chosen is None or e.plain in chosen)
    return sum(cost_of(e) * operations[e] for e in counted)
