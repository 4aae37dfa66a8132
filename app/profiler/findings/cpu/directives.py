"""Parts of fixes that several CPU rules share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ....engine.ir.expr import Op
from ....engine.ir.pipeline import FuncDef, LoopKind
from ....engine.ir.stmt import For
from ....schedule.directive import LoopArg
from ...recording import Fix
from ..fixes import Steps, can_name, fix, steps
from ..nests import Nest, level, shown, trips
from .reach import Reach, reach_along
from .run import CpuRun

STRIP = 32  # rows
_ASSOCIATIVE = (Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR)


def free_loops(nest: Nest) -> list[For]:
    """Its own plain loops that a script can name, outermost first."""
    plain = (loop for loop in nest.own_loops if loop.kind is LoopKind.SERIAL)
    return [loop for loop in plain if can_name(loop)]


def usable_loops(loops: Iterable[For]) -> list[For]:
    """Those at which a script can compute or store another Func."""
    plain = (loop for loop in loops if loop.kind in (LoopKind.SERIAL, LoopKind.PARALLEL))
    return [loop for loop in plain if can_name(loop)]


def window_in_strips(run: CpuRun, loop: For, producer: Steps) -> Fix:
    """Splits a consumer's loop into strips, along each of which the producer slides."""
    host = next(nest for nest in run.nests if loop in nest.own_loops)
    strip = host.new_loop("strip", loop.is_reduction)
    split = host.steps.split(loop, strip, loop, STRIP)
    return fix(
        "Keep a sliding window of {store}",
        split.serial(loop) if loop.kind is LoopKind.PARALLEL else split,
        producer.store_at(host.func, strip).compute_at(host.func, loop),
    )


def dense_loop(nest: Nest) -> For | None:
    """The free loop of independent iterations along which it writes neighbouring elements."""
    write = nest.accesses[-1]
    pure = (loop for loop in reversed(free_loops(nest)) if not loop.is_reduction)
    return next((loop for loop in pure if nest.stride(write, loop) == 1), None)


def is_plain_reduction(nest: Nest) -> bool:
    """A sum, a minimum or the like, whose terms may come in any order."""
    return nest.store.stage > 0 and all(
        write.value.op in _ASSOCIATIVE or write.value.op is Op.LINEAR for write in nest.store.writes
    )


def innermost(nest: Nest, loop: For) -> Steps:
    """The `reorder` that puts a loop inside the others; none where it is there already."""
    inside = nest.own_loops[nest.own_loops.index(loop) + 1 :]
    others = [each for each in reversed(inside) if can_name(each)]
    return nest.steps.reorder(loop, *others) if others else nest.steps


def lanes_along(run: CpuRun, nest: Nest, loop: For) -> int:
    narrowest = min((access.storage.type for access in nest.accesses), key=lambda t: t.bytes)
    return min(run.lanes_for(narrowest), 1 << trips(loop).bit_length() - 1)


def vectorized_anew(run: CpuRun, func: FuncDef) -> Steps:
    """For a Func that was inlined, and so has its plain loops."""
    if not func.args:
        return steps(func)
    lanes = run.lanes_for(min(func.types, key=lambda type: type.bytes))
    return steps(func).vectorize(LoopArg(func.args[0]), lanes)


def ways_to_store(run: CpuRun, func: FuncDef, hosts: list[Nest]) -> Iterator[Fix]:
    """For a Func that is inlined in the `hosts`."""
    subject = vectorized_anew(run, func)
    shared = (
        [loop for loop in hosts[0].loops if all(loop in h.loops for h in hosts)] if hosts else []
    )
    if usable := usable_loops(shared):
        outer, inner = usable[0], usable[min(1, len(usable) - 1)]
        inwards, outwards = reach_along(run, func, inner), reach_along(run, func, outer)
        is_inner = inner is not usable[-1] and inner.kind is LoopKind.SERIAL and len(usable) > 2
        can_cut = not outer.is_reduction and trips(outer) > STRIP and len(usable) > 1
        if is_inner and inwards is Reach.WINDOW:
            stored = subject.store_at(*level(outer, run.nests))
            yield fix(
                "Keep a sliding window of {store}", stored.compute_at(*level(inner, run.nests))
            )
        elif is_inner and inwards is Reach.POINT:
            title = f"Compute {{compute_at}} in each iteration of {shown(inner)}"
            yield fix(title, subject.compute_at(*level(inner, run.nests)))
        elif can_cut and outwards is Reach.WINDOW:
            yield window_in_strips(run, outer, subject)
        if outwards is not Reach.WHOLE:
            place = level(outer, run.nests)
            yield fix(
                "Compute {compute_at} at its consumer's outer loop", subject.compute_at(*place)
            )
    root = subject.compute_root()
    yield fix(
        "Compute {compute_root} at the root",
        root.parallel(LoopArg(func.args[-1])) if func.args[1:] else root,
    )
