"""The wait of a scan that loads what it has just stored, where the code alone does not show it."""

from __future__ import annotations

from ....engine.ir.expr import Expr, Op, postorder
from ....engine.ir.pipeline import LoopKind
from ..nests import Nest, at_middles, trips

_LONG = 48  # iterations: the core overlaps shorter chains with each other
_FLOAT_CYCLES, _FORWARD_CYCLES = 3, 9


def hidden_wait(nest: Nest, issuing: float) -> float:
    """Cycles, for a nest whose instructions take `issuing` and seem to wait for nothing.

    Had the value stayed in a register, a chain longer than the issuing would have been seen.
    """
    loop, write = nest.loops[-1] if nest.loops else None, nest.accesses[-1]
    if not (loop and loop.is_reduction and loop.kind is LoopKind.SERIAL) or write.is_indirect:
        return 0.0
    if trips(loop) < _LONG:
        return 0.0
    middle = (loop.var.low + loop.var.high) // 2
    last = [at_middles(at, {loop.var: middle - 1}).plain for at in write.coordinates]
    value, cycles = nest.store.writes[-1].value.plain, dict[Expr, int]()
    for e in postorder([value], enter=lambda e: write.storage in e.reads):
        if e.op is Op.LOAD and e.storage is write.storage:
            if [at_middles(at, {loop.var: middle}).plain for at in e.args] == last:
                cycles[e] = 0
        elif waits := [cycles[arg] for arg in e.args if arg in cycles]:
            cycles[e] = max(waits) + (_FLOAT_CYCLES if e.type.is_float else 1)
    chain = cycles.get(value, 0) * nest.count
    return chain + _FORWARD_CYCLES * nest.count - issuing if chain > 1.5 * issuing else 0.0
