"""A Func is computed several times over, by neighbouring threads or by one."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ....base.source import Site
from ....engine.ir.expr import Expr, Op, postorder
from ....engine.ir.pipeline import FuncDef, LoopKind
from ....engine.ir.program import FuncSummary
from ....engine.ir.stmt import expressions
from ....schedule.directive import LoopArg
from ...recording import Fix
from ..drafts import WORTH_A_LOOK, FindingDraft
from ..fixes import can_name, fix, steps
from ..nests import Nest, trips
from .directives import MOST_THREADS, in_local_memory, own_kernel, tiling_of
from .estimates import LOAD_COST, cost_of
from .operations import Operations, operations_in, weight
from .run import GpuRun, Launched, loops_of, serial_in_kernel

RULE = "recompute"

_NOTABLE = 2  # a tile's border alone often gives 1.5
_MOST_IN_THREAD = 256  # evaluations, for their results to fit its registers


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched in (each for each in run.kernels if each.share >= WORTH_A_LOOK):
        done = {nest: operations_in(nest, launched) for nest in launched.nests}
        total = sum(weight(each) + LOAD_COST * nest.count for nest, each in done.items())
        for summary in (each for each in run.funcs if each.points_needed):
            points, work = (_inlined if summary.inlined else _stored)(summary, done)
            if (ratio := points / summary.points_needed) < _NOTABLE:
                continue
            # An inlined Func would leave a load in its place.
            saved = work * (1 - 1 / ratio) - LOAD_COST * points * summary.inlined
            if saved <= 0:
                continue
            func, name = run.definitions[summary.name], summary.name
            span = None if summary.inlined else func.compute_at and func.compute_at.span
            cause, advice = _cause(launched, summary)
            yield FindingDraft(
                Site(span or func.span, name, name),
                launched.share * min(saved / total, 1 - (launched.streaming or 0)),
                f"`{name}` is computed {ratio:.1f} times over",
                f"{cause}: {launched.name} computes {round(points):,} points for"
                f" {summary.points_needed:,} needed, in {work / total:.0%} of its operations.",
                advice,
                list(_stagings(run, launched, func, summary)),
            )


def _cause(launched: Launched, summary: FuncSummary) -> tuple[str, str]:
    """And the advice for it."""
    advice = "Compute it at the block loop, so that the threads share it in local memory."
    if summary.inlined:
        hosts = [n.name for n in launched.nests if (n.name, n.store.stage) in summary.evaluations]
        advice += " If one thread repeats it, unroll it at the thread loop, in registers."
        return f"It is inlined in {', '.join(f'`{n}`' for n in dict.fromkeys(hosts))}", advice
    if any(loops_of(n, LoopKind.GPU_THREAD) for n in launched.nests if n.name == summary.name):
        advice = "Use larger tiles, whose borders count for less, or compute it at the root."
    return "Its consumer needs regions of it that overlap", advice


def _is_work_of(name: str, e: Expr) -> bool:
    """Arithmetic on values. A boundary condition's, on coordinates, is not worth storing."""
    is_value = (e.reads or e.type.is_float) and e.op is not Op.LOAD and cost_of(e)
    return bool(is_value and e.site and e.site.func == name)


def _inlined(summary: FuncSummary, done: dict[Nest, Operations]) -> tuple[float, float]:
    """The points computed, and their work with all that is inlined in the Func."""
    points = work = 0.0
    for nest, operations in done.items():
        evaluations = summary.evaluations.get((nest.name, nest.store.stage), 0)
        if evaluations and (own := [e for e in operations if _is_work_of(summary.name, e)]):
            nodes = postorder(expressions(nest.store))
            written = {e.plain for e in nodes if _is_work_of(summary.name, e)}
            unshared = max(len(written), 1) * nest.count
            points += evaluations * nest.count * min(1, sum(operations[e] for e in own) / unshared)
            work += weight(operations, postorder(own))
    return points, work


def _stored(summary: FuncSummary, done: dict[Nest, Operations]) -> tuple[float, float]:
    own = [nest for nest in done if nest.name == summary.name]
    points = sum(nest.count for nest in own if not nest.store.stage)
    return points, sum(weight(done[nest]) + LOAD_COST * nest.count for nest in own)


def _stagings(
    run: GpuRun, launched: Launched, func: FuncDef, summary: FuncSummary
) -> Iterator[Fix]:
    host = launched.main
    is_plain = not any(stage.splits for stage in func.stages)
    loops = (loop for stage in func.stages for loop in stage.loops)
    if any(loop.kind is LoopKind.GPU_THREAD for loop in loops):
        yield from _larger_tiles(run, launched)
        return
    if host is None or not is_plain:
        return
    users = {name for name, _ in summary.evaluations}
    if users <= {nest.name for nest in launched.nests}:
        if placed := in_local_memory(run, func, host):
            yield fix("Stage it in local memory", placed)
        if summary.inlined:
            yield from _in_registers(func, summary, host)
    if summary.inlined and (placed := own_kernel(run, func)):
        yield fix("Give it a kernel of its own", placed)


def _larger_tiles(run: GpuRun, launched: Launched) -> Iterator[Fix]:
    """Twice as long on the shorter side, where the border counts most."""
    if launched.kernel is None or (tiling := tiling_of(run, launched.main)) is None:
        return
    sizes, group = tiling.sizes, list(launched.kernel.group)
    side = min(range(min(len(sizes), 2)), key=lambda d: (sizes[d], -d))
    group[side] += sizes[side]
    sizes[side] *= 2
    if prod(group) <= MOST_THREADS:
        yield fix("Use larger tiles", tiling.resized(sizes), drops=tiling.drops)


def _in_registers(func: FuncDef, summary: FuncSummary, host: Nest) -> Iterator[Fix]:
    """Where the host's own loops inside a thread repeat it."""
    threads, inside = loops_of(host, LoopKind.GPU_THREAD), serial_in_kernel(host)
    evaluations = summary.evaluations.get((host.name, host.store.stage), 0)
    serial = [loop for loop in inside if loop.kind is LoopKind.SERIAL]
    if not threads or not serial or not all(map(can_name, [threads[-1], *serial])):
        return
    is_inside = all(host.around.index(loop) > host.around.index(threads[-1]) for loop in serial)
    if is_inside and 0 < evaluations * prod(map(trips, inside)) <= _MOST_IN_THREAD:
        placed, unrolled = steps(func).compute_at(host.func, threads[-1]), host.steps
        for arg in func.args:
            placed = placed.unroll(LoopArg(arg))
        for loop in serial:
            unrolled = unrolled.unroll(loop)
        yield fix("Keep it in registers", placed, unrolled)
