"""An intermediate Func is too large for a core's caches, so it goes out and comes back."""

from __future__ import annotations

from collections.abc import Iterator

from ....base.source import Site
from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import Storage
from ...formats.units import format_bytes
from ...recording import Fix
from .. import fixes
from ..leads import WORTH_A_LOOK, Lead
from ..nests import Access, Nest, name_of, trips
from ..roofline import outer_traffic
from ..work import Traffic
from .directives import STRIP
from .run import CpuRun

RULE = "cache-overflow"

_THINNEST = 8  # rows


def find(run: CpuRun) -> Iterator[Lead]:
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
        moved, cost = round_trip(run, name, size)
        func = run.funcs[name]
        level = func.store_at or func.compute_at
        yield Lead(
            Site((level and level.span) or func.span, name, name),
            cost,
            f"`{name}` takes {format_bytes(size)}, and a core's L2 holds {format_bytes(room)}",
            f"{format_bytes(moved)} of it are written, and have left the core when"
            f" {', '.join(dict.fromkeys(f'`{nest.name}`' for nest in readers))} reads them back.",
            "Compute it in strips or tiles of its consumer, so that it is used while still near.",
            list(_in_strips(name, own, readers, size / room)),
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


def round_trip(run: CpuRun, name: str, size: int) -> tuple[float, float]:
    """The bytes that a Func writes, and the share of the run to write them and read them back."""
    own, readers = users(run, name)
    moved = (run.rows[name].points_computed or 0) * sum(t.bytes for t in run.funcs[name].types)
    share = run.share_of(own + readers)
    if share < WORTH_A_LOOK:
        return moved, 0.0
    in_use = size + outer_traffic(run.nests, run.rows).total
    sizes = in_use, run.limits.caches[1] * run.limits.threads / 2
    far, near = (run.limits.bandwidth(n).seconds_for(Traffic(moved, moved)) for n in sizes)
    # Arithmetic hides some of the wait: the more, the further the Funcs are from their memory time.
    exposed = min(1.0, 2 * far / (share * run.seconds))
    return moved, min((far - near) * exposed / run.seconds, share * 0.75)


def _of(nest: Nest, name: str) -> list[Access]:
    return [access for access in nest.accesses if access.storage.func == name]


def _in_strips(name: str, own: list[Nest], readers: list[Nest], excess: float) -> Iterator[Fix]:
    """`excess` is how many times the buffer would fill L2."""
    tops = {nest.loops[0] if nest.loops else None for nest in readers}
    loop = tops.pop() if len(tops) == 1 else None
    if loop is None or loop.is_reduction or not fixes.can_name(name_of(loop)):
        return
    host = next((nest for nest in readers if loop in nest.own_loops), None)
    owner, lines = fixes.func(loop.site.func or ""), []
    level = fixes.loop(loop.site.func or "", host.store.stage if host else 0, name_of(loop))
    if host and name_of(loop) in host.func.args and trips(loop) > STRIP:
        rows = max(_THINNEST, min(STRIP, int(trips(loop) / excess / 4)))
        var, level = level, fixes.new_var("strip")
        lines.append(f"{host.subject}.split({var}, {level}, {var}, {rows}, {fixes.GUARD})")
        lines[0] += f".serial({var})" * (loop.kind is LoopKind.PARALLEL)
    lines.append(f"{fixes.func(name)}.compute_at({owner}, {level}).store_at({owner}, {level})")
    for nest in own:
        parallel = (each for each in nest.own_loops if each.kind is LoopKind.PARALLEL)
        lines += [f"{nest.subject}.serial({nest.blank(each)})" for each in parallel]
    yield Fix("Compute it in strips of its consumer", lines)
