"""Each iteration of the innermost loop waits for the result of the one before."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ....engine.ir.expr import Expr, Op, postorder
from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import fix
from ..nests import Nest, shown, trips
from . import directives
from .run import CpuRun

RULE = "dependence-chain"

_LONG_LOOP = 48  # iterations: the core overlaps shorter chains with each other
_STEPS_A_CYCLE = 4  # loads and operations together
_FLOAT_CYCLES = {Op.DIV: 11, Op.MATH: 15, Op.MIN: 2, Op.MAX: 2, Op.SELECT: 2}
_INT_CYCLES = {Op.MUL: 3, Op.DIV: 6, Op.MOD: 9, Op.CAST: 0, Op.REINTERPRET: 0}
_FLOAT_ARITHMETIC = 3.5
_CHAINS = 4


def find(run: CpuRun) -> Iterator[FindingDraft]:
    for nest in run.hot_nests:
        loop = nest.innermost(LoopKind.SERIAL)
        if not (loop and loop.is_reduction and loop in nest.own_loops):
            continue
        inside = nest.loops[nest.loops.index(loop) + 1 :]
        carried = [each for each in nest.own_loops if each.is_reduction and each not in inside]
        run_of = [each for each in nest.loops[-len(inside) - len(carried) :] if each in carried]
        if prod(map(trips, run_of)) < _LONG_LOOP or nest.accesses[-1].is_indirect:
            continue
        latency, steps = _chain(nest, loop)
        chains = prod(_registers(run, nest, each) for each in inside if _is_apart(each))
        needed = max(1.0, chains * steps / _STEPS_A_CYCLE)
        idle = 1 - needed / latency if latency else 0
        if idle < 1 / 3:
            continue
        if run.loops is not None:
            own = [each for each in run.loops if each.func == nest.name]
            chained = [each for each in own if each.limit == "dependences"]
            if not chained:
                continue
            saved = sum(each.share * each.gain("dependences") for each in chained)
            idle = saved / sum(each.share for each in own)
        yield FindingDraft(
            nest.store.site,
            run.shares[nest] * idle,
            f"Each iteration of {shown(loop)} waits for the last value of `{nest.name}`",
            f"In {nest.title}, the chain takes about {latency:.0f} cycles an iteration, and the"
            f" {chains} independent {'one has' if chains == 1 else 'ones have'} work for"
            f" {needed:.1f}. The core waits for {idle:.0%} of the time there.",
            "Keep several results in flight: put a pure loop inside this one and unroll it, or"
            " use wider vectors.",
            list(_more_chains(run, nest, loop)),
        )


def _chain(nest: Nest, loop: For) -> tuple[float, int]:
    """Cycles from the old value to the new one, and all the steps of an iteration."""
    writes = {write.storage: write for write in nest.store.writes}
    step = nest.stride(nest.accesses[-1], loop)
    cycles: dict[Expr, float] = {}
    steps = 0
    roots = [write.value.plain for write in writes.values()]
    for e in postorder(roots, enter=lambda e: e.reads):
        steps += e.op not in (Op.CAST, Op.REINTERPRET)
        if e.op is Op.LOAD:
            # Where the loop moves on and reads only the element that it writes, nothing is carried.
            is_same = e.storage in writes and e.args == tuple(
                at.plain for at in writes[e.storage].index
            )
            if e.storage in writes and (step == 0) == is_same:
                cycles[e] = 0
            steps -= e.storage in writes
        elif waits := [cycles[arg] for arg in e.args if arg in cycles]:
            if e.type.is_float:
                is_fused = e.op is Op.ADD and any(a.op is Op.MUL and a in cycles for a in e.args)
                own = 0.5 if is_fused else _FLOAT_CYCLES.get(e.op, _FLOAT_ARITHMETIC)
            else:
                own = _INT_CYCLES.get(e.op, 1)
            cycles[e] = max(waits) + own
    return max((cycles.get(root, 0) for root in roots), default=0), steps


def _is_apart(loop: For) -> bool:
    return loop.kind is LoopKind.VECTORIZED or not loop.is_reduction


def _registers(run: CpuRun, nest: Nest, loop: For) -> int:
    if loop.kind is not LoopKind.VECTORIZED:
        return trips(loop)
    return run.limits.vectors.registers_for(nest.func.types[0].with_lanes(trips(loop)))


def _more_chains(run: CpuRun, nest: Nest, loop: For) -> Iterator[Fix]:
    free = directives.free_loops(nest)
    pure = [each for each in free if not each.is_reduction and trips(each) >= _CHAINS]
    if pure and loop in free:
        outer, chain = pure[-1], nest.new_loop("chain")
        split, between = (
            nest.steps.split(outer, outer, chain, _CHAINS),
            free[free.index(outer) + 1 :],
        )
        yield fix(
            "Interleave several chains", split.reorder(chain, *reversed(between)).unroll(chain)
        )
    lanes = nest.innermost(LoopKind.VECTORIZED)
    is_sum = directives.is_plain_reduction(nest) and nest.stride(nest.accesses[-1], loop) == 0
    if is_sum and loop in free and (lanes is None or lanes.is_reduction):
        width = _CHAINS * run.lanes_for(nest.func.types[0])
        yield fix(
            "Keep a partial result in each vector lane",
            nest.steps.atomic().vectorize(loop, width),
            drops=[lanes] if lanes else [],
        )
