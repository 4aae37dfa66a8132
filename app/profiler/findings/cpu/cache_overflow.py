"""An intermediate Func is too large for a core's caches, so it goes out and comes back."""

from __future__ import annotations

from collections.abc import Iterator

from ....base.source import Site
from ....engine.ir.pipeline import FuncDef, LoopKind
from ....engine.ir.stmt import For, Storage
from ....schedule.directive import LoopArg
from ...formats.units import format_bytes
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import Steps, can_name, fix, name_of, steps
from ..nests import Access, Nest, trips
from .directives import STRIP, free_loops, vectorized_anew, window_in_strips
from .edges import boundary_of
from .memory import describe_paging, is_mapped_anew
from .reach import Reach, reach_along
from .run import Claims, CpuRun

RULE = "cache-overflow"
IS_OF_THE_SCHEDULE = True

_THINNEST = 8  # rows
_NARROWEST = 1024  # bytes: shorter rows are not fetched ahead


def find(run: CpuRun) -> Iterator[FindingDraft]:
    explained = {remark.site.func for remark in run.remarks("no-folding")}
    for name, storages in buffers(run).items():
        size, room = sum(storage.bytes for storage in storages), run.limits.caches[1]
        own, readers = users(run, name)
        is_shared = not any(nest.root != name for nest in own)
        if name in explained or size <= room * (run.limits.threads if is_shared else 1):
            continue
        # A scan or a scatter needs all of itself at once, so no schedule makes it smaller.
        if any(access.is_indirect for nest in own + readers for access in _of(nest, name)):
            continue
        moved, claims = round_trip(run, name)
        func = run.funcs[name]
        level = func.store_at or func.compute_at
        advice = (
            "Compute it in strips or tiles of its consumer, so that it is used while still near."
        )
        if is_mapped_anew(run, name):
            advice += " Or give Halide a custom allocator that keeps the block between runs."
        evidence = (
            f"{format_bytes(moved)} of it are written, and have left the core when"
            f" {', '.join(dict.fromkeys(f'`{nest.name}`' for nest in readers))} reads them back."
        )
        yield FindingDraft(
            Site((level and level.span) or func.span, name, name),
            claims,
            f"`{name}` takes {format_bytes(size)}, and a core's L2 holds {format_bytes(room)}",
            "\n".join([evidence, *describe_paging(run, name)]),
            advice,
            list(_in_strips(run, func, own, readers, size / room)),
        )


def buffers(run: CpuRun) -> dict[str, list[Storage]]:
    """Of the intermediate Funcs."""
    found: dict[str, dict[str, Storage]] = {}
    for nest in run.nests:
        for write in nest.store.writes:
            if write.storage.image is None:
                found.setdefault(nest.name, {})[write.storage.name] = write.storage
    return {name: list(parts.values()) for name, parts in found.items()}


def users(run: CpuRun, name: str) -> tuple[list[Nest], list[Nest]]:
    """The nests that write a Func, and the others that read it."""
    own = [nest for nest in run.nests if nest.name == name]
    return own, [nest for nest in run.nests if nest.name != name and _of(nest, name)]


def round_trip(run: CpuRun, name: str) -> tuple[float, Claims]:
    """The bytes that a Func writes, and the wait to write them and to read them back."""
    own, readers = users(run, name)
    moved = (run.rows[name].points_computed or 0) * sum(t.bytes for t in run.funcs[name].types)
    return moved, run.claim_buffer(name, own + readers)


def _of(nest: Nest, name: str) -> list[Access]:
    return [access for access in nest.accesses if access.storage.func == name]


def _in_strips(
    run: CpuRun, func: FuncDef, own: list[Nest], readers: list[Nest], excess: float
) -> Iterator[Fix]:
    """`excess` is how many times the buffer would fill L2."""
    tops = {nest.loops[0] if nest.loops else None for nest in readers}
    loop = tops.pop() if len(tops) == 1 else None
    if loop is None or loop.is_reduction or not can_name(loop):
        return
    if reach_along(run, func, loop) not in (Reach.POINT, Reach.WINDOW):
        edges = {boundary_of(run, nest, read) for nest in readers for read in _of(nest, func.name)}
        edge = edges.pop() if len(edges) == 1 else None
        if edge and run.bounds_single_points:
            yield from _in_its_boundary(run, func, own, edge, loop)
        yield from _in_columns(run, edge or func, own, loop, excess)
        return
    host = next((nest for nest in readers if loop in nest.own_loops), None)
    owner, parts = run.funcs[loop.site.func or ""], []
    place: For | LoopArg = loop
    if host and name_of(loop) in host.func.args and trips(loop) > STRIP:
        rows = max(_THINNEST, min(STRIP, int(trips(loop) / excess / 4)))
        place = host.new_loop("strip")
        split = host.steps.split(loop, place, loop, rows)
        parts.append(split.serial(loop) if loop.kind is LoopKind.PARALLEL else split)
    yield fix("Compute {compute_at} in strips of its consumer", *parts, *_inside(own, owner, place))


def _inside(own: list[Nest], consumer: FuncDef, loop: For | LoopArg) -> Iterator[Steps]:
    yield steps(own[0].func).compute_at(consumer, loop).store_at(consumer, loop)
    for nest in own:
        yield from (nest.steps.serial(e) for e in nest.own_loops if e.kind is LoopKind.PARALLEL)


def _in_columns(
    run: CpuRun, read: FuncDef, own: list[Nest], outer: For, excess: float
) -> Iterator[Fix]:
    """Where any row may be needed, a few columns of each may still do. `read` leads to the Func."""
    host = next((nest for nest in run.nests if outer in nest.own_loops), None)
    inner = [e for e in free_loops(host) if e is not outer and not e.is_reduction] if host else []
    if not (host and inner) or reach_along(run, read, inner[-1]) is not Reach.POINT:
        return
    loop = inner[-1]
    step = abs(host.stride(host.accesses[-1], loop) or 1) * own[0].func.types[0].bytes
    size = max(int(trips(loop) / excess), -(-_NARROWEST // step))
    if 2 * size <= trips(loop):
        strip = host.new_loop("strip")
        around = reversed(host.own_loops[: host.own_loops.index(loop)])
        split = host.steps.split(loop, strip, loop, size).reorder(*filter(can_name, around), strip)
        if outer.kind is LoopKind.PARALLEL:
            split = split.serial(outer).parallel(strip)
        title = "Compute {compute_at} in strips of its consumer's columns"
        yield fix(title, split, *_inside(own, host.func, strip))


def _in_its_boundary(
    run: CpuRun, func: FuncDef, own: list[Nest], edge: FuncDef, loop: For
) -> Iterator[Fix]:
    """Behind a mirror, each strip would need all of the Func. The mirrored one can slide."""
    if len(func.stages) > 1 or reach_along(run, edge, loop) is not Reach.WINDOW:
        return
    marked = [each for each in own[0].own_loops if each.kind is not LoopKind.SERIAL]
    title = f"Inline `{func.name}` in `{edge.name}`, and keep a sliding window of that"
    inlined = fix(title, steps(func).compute_inline(), drops=marked)
    inlined.directives += window_in_strips(run, loop, vectorized_anew(run, edge)).directives
    yield inlined
