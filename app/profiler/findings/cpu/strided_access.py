"""The innermost loop steps over memory: lanes must be picked out, or lines go mostly unused."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For
from ....engine.machines.cpu import CACHE_LINE, PAGE
from ....schedule.directive import LoopArg
from ...formats.units import format_bytes
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import can_name, fix, steps
from ..nests import Access, Nest, level, line_of, shown, trips
from . import directives
from .instructions import census, lane_work
from .run import CpuRun

RULE = "strided-access"

_LONGEST_UNROLL = 16


def find(run: CpuRun) -> Iterator[FindingDraft]:
    for nest in run.hot_nests:
        if lanes := nest.innermost(LoopKind.VECTORIZED):
            yield from _across_lanes(run, nest, lanes)
        elif nest.loops:
            yield from _across_lines(run, nest, nest.loops[-1])


def _strided(nest: Nest, loop: For, least_bytes: int) -> dict[object, list[Access]]:
    """By their place in the source."""
    found: dict[object, list[Access]] = {}
    for access in nest.accesses:
        stride = 0 if access.is_indirect else abs(nest.stride(access, loop) or 0)
        if stride > 1 and stride * access.storage.type.bytes >= least_bytes:
            found.setdefault(access.site.span, []).append(access)
    return found


def _across_lanes(run: CpuRun, nest: Nest, lanes: For) -> Iterator[FindingDraft]:
    for accesses in _strided(nest, lanes, 0).values():
        access = accesses[0]
        work = lane_work(run, nest.name, accesses)
        if not work:
            continue
        stride, verb = abs(nest.stride(access, lanes) or 0), "store" if access.is_store else "load"
        dense, claims = _dense_loop(nest, access), run.claim_lines(work)
        is_sparse = stride * access.storage.type.bytes >= CACHE_LINE
        waits = run.claim_buffer(access.buffer, [nest]) if is_sparse else {}
        yield FindingDraft(
            access.site,
            {**claims, **waits},
            f"Neighbouring vector lanes {verb} elements of `{access.storage.name}` that are"
            f" {stride:,} apart",
            f"In {nest.title}, the {trips(lanes)} vector lanes run along {shown(lanes)}"
            f" ({line_of(lanes.site)}), and {census(work)} move them into place:"
            f" {run.part_of_issuing(work):.0%} of its instructions' time.",
            f"Let the vectors run along {shown(dense)}, where the elements are neighbours."
            if dense
            else "Vectorize along the dimension that is dense in memory, or change the layout.",
            [*_other_lanes(run, nest, lanes, dense), *_other_layout(run, access, lanes)],
        )


def _across_lines(run: CpuRun, nest: Nest, loop: For) -> Iterator[FindingDraft]:
    found = _strided(nest, loop, CACHE_LINE)
    for accesses in found.values():
        access, caches = accesses[0], run.limits.caches
        step = abs(nest.stride(access, loop) or 0) * access.storage.type.bytes
        # Rows a power of two apart fall in the same few sets of the cache.
        if trips(loop) * max(CACHE_LINE, min(step & -step, PAGE)) <= caches[0]:
            continue
        dense = _dense_loop(nest, access)
        used = access.storage.type.bytes / CACHE_LINE
        swap = directives.innermost(nest, dense) if dense else nest.steps
        yield FindingDraft(
            access.site,
            run.claim_buffer(access.buffer, [nest]),
            f"The innermost loop walks `{access.storage.name}` in steps of {format_bytes(step)}",
            f"In {nest.title}, each of the {trips(loop):,} iterations of {shown(loop)} touches"
            f" another cache line and uses {used:.0%} of it. L1 cannot keep them all.",
            f"Make {shown(dense)} the innermost loop, or tile." if dense else "Tile the loops.",
            [fix("Make the dense loop of {reorder} innermost", swap)] if swap.directives else [],
        )


def _dense_loop(nest: Nest, access: Access) -> For | None:
    loops = reversed(directives.free_loops(nest))
    return next((loop for loop in loops if nest.stride(access, loop) in (1, -1)), None)


def _other_lanes(run: CpuRun, nest: Nest, lanes: For, dense: For | None) -> Iterator[Fix]:
    if dense is None:
        return
    is_own, width = lanes in nest.own_loops, directives.lanes_along(run, nest, dense)
    if not dense.is_reduction:
        if is_own:
            swapped = directives.innermost(nest, dense).vectorize(dense, width)
            yield fix("Vectorize the dense loop of {vectorize} instead", swapped, drops=[lanes])
        return
    if directives.is_plain_reduction(nest):
        if is_own:
            across = nest.steps.atomic().vectorize(dense, width)
            yield fix("Reduce across the vector lanes", across, drops=[lanes])
        else:
            yield from _factored(run, nest, lanes, dense)
    if trips(dense) <= _LONGEST_UNROLL:
        title = "Unroll the reduction, so that its loads share whole vectors"
        yield fix(title, nest.steps.unroll(dense))


def _factored(run: CpuRun, nest: Nest, lanes: For, dense: For) -> Iterator[Fix]:
    """For a reduction inside its consumer's lanes: keep a partial result for each column."""
    position = nest.loops.index(lanes)
    outside = [each for each in nest.around[: nest.around.index(lanes)] if isinstance(each, For)]
    moving = [d for d, at in enumerate(nest.store.writes[0].index) if lanes.var in at.free]
    if not (outside and len(moving) == 1 and can_name(outside[-1])):
        return
    if nest.definition.splits or nest.loops[position + 1 :] != nest.own_loops:
        return
    place, x = level(outside[-1], run.nests), nest.arg(moving[0])
    column, moved = nest.new_loop("col"), steps(nest.func).compute_at(*place)
    width = min(run.lanes_for(min(nest.func.types, key=lambda t: t.bytes)) * 2, 64)
    if trips(dense) > _LONGEST_UNROLL:
        across = nest.steps.atomic().vectorize(dense, directives.lanes_along(run, nest, dense))
        yield fix("Reduce across the vector lanes", moved, across)
        return
    width = min(width, trips(dense) * trips(lanes))
    others = [nest.arg(d) for d in range(len(nest.func.args)) if d != moving[0]]
    rows = [loop for loop in reversed(nest.own_loops) if loop is not dense]
    partial = nest.steps.rfactor(dense, column, f"{nest.name}_columns")
    partial = partial.compute_at(*place).reorder_storage(column, x, *others)
    partial = partial.reorder(column, x).fuse(column, x, column).vectorize(column, width)
    partial = partial.update(0).reorder(column, x, *rows).fuse(column, x, column)
    yield fix(
        "Reduce each column first, with rfactor",
        partial.vectorize(column, width),
        moved.vectorize(x, trips(lanes)),
        nest.steps.vectorize(x, trips(lanes)).unroll(dense),
    )


def _other_layout(run: CpuRun, access: Access, lanes: For) -> Iterator[Fix]:
    moving = [d for d, at in enumerate(access.coordinates) if lanes.var in at.free]
    func = run.funcs.get(access.storage.func or "")
    if func and not func.outputs and len(moving) == 1:
        first = func.args[moving[0]]
        order = [first, *(dim.var for dim in func.storage if dim.var != first)]
        if first != func.storage[0].var:
            dense = steps(func).reorder_storage(*map(LoopArg, order))
            yield fix("Store {reorder_storage} densely along the vector lanes", dense)
