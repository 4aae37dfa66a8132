"""Each iteration of the innermost loop waits for a result: in a register, or through memory."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import fix
from ..nests import Nest, shown, trips
from . import directives
from .run import CpuRun

RULE = "dependence-chain"

_CHAINS = 4


def find(run: CpuRun) -> Iterator[FindingDraft]:
    stored = run.by_nest(lambda line: line.waiting * line.is_through_memory)
    waiting = run.by_nest(lambda line: line.waiting)
    for nest in run.hot_nests:
        costs, loop = run.costs[nest], nest.innermost(LoopKind.SERIAL)
        own = [each for each in run.loops or () if each.func == nest.name]
        is_stored = stored[nest] > waiting[nest] / 2 or (run.loops is None and not waiting[nest])
        is_stored |= any(each.limit_name == "store forwarding" for each in own[:1])
        is_sum = bool(loop and loop.is_reduction) and not nest.accesses[-1].is_indirect
        is_carried = loop in nest.own_loops and nest.store.stage > 0 and (is_stored or is_sum)
        if not (loop and costs.dependences > 0 and (is_carried or run.is_far)):
            continue
        advice = (
            "Keep several results in flight: put a pure loop inside this one and unroll it, or"
            " use wider vectors."
        )
        if not is_carried:
            message = f"The instructions of `{nest.name}` wait for each other's results"
            advice = "The chain in one iteration is too long for the core to overlap with the next."
            advice += " Use wider vectors, or unroll, so that there is other work meanwhile."
        elif nest.accesses[-1].is_indirect:
            message = f"Updates of the same element of `{nest.name}` wait for each other, in memory"
            advice = (
                "Spread neighbouring updates over several copies with rfactor, and add those up."
            )
        else:
            message = f"Each iteration of {shown(loop)} waits for the last value of `{nest.name}`"
            message += ", which is stored and loaded again" * is_stored
        working = costs.issuing + costs.dependences
        points = nest.count / run.model.hertz() / run.model.threads
        evidence = (
            f"{nest.title} {run.taking([nest])}. A point takes about {working / points:.2g} cycles,"
            f" where its instructions could issue in {costs.issuing / points:.2g}."
        )
        yield FindingDraft(
            nest.store.site,
            run.claim("dependences", [nest]),
            message,
            " ".join([evidence, *run.verdicts(nest, "dependences")]),
            advice,
            list(_more_chains(run, nest, loop)) if is_carried and loop.is_reduction else [],
        )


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
