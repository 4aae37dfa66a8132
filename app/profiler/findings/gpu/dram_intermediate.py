"""One kernel writes a large Func to global memory, only for the next to read it back."""

from __future__ import annotations

from collections.abc import Iterator

from ....base.source import Site
from ....engine.ir.pipeline import FuncDef, LoopKind
from ...formats.units import format_bytes
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import fix, steps
from ..nests import Nest
from .directives import GRID_KINDS, in_local_memory, tiling_of
from .estimates import least_bytes
from .run import UNKNOWN, GpuRun, Launched, loops_of

RULE = "dram-intermediate"

_CACHED_BYTES = 16 << 20  # less may stay in a GPU's L2


def find(run: GpuRun) -> Iterator[FindingDraft]:
    users: dict[FuncDef, list[Launched]] = {}
    sizes: dict[FuncDef, int] = {}
    for launched, kernel in run.lowered:
        if (nest := launched.main) and not nest.func.outputs:
            stored = {write.storage for write in nest.store.writes}
            sizes[nest.func] = sum(storage.bytes for storage in stored & set(kernel.buffers()))
            users[nest.func] = [e for e, other in run.lowered if stored & set(other.buffers())]
    for func, launches in users.items():
        writers = [each for each in launches if each.site.func == func.name]
        readers = [each for each in launches if each not in writers]
        # With several readers, or at places that data decides, it may well be best where it is.
        if sizes[func] < _CACHED_BYTES or len(readers) != 1 or _is_gathered(func, readers[0]):
            continue
        trips = 2 * len(writers)  # an update both reads and writes
        cost = sum(_streaming(each, func, sizes[func]) for each in launches)
        span = (func.compute_at and func.compute_at.span) or func.span
        yield FindingDraft(
            Site(span, func.name, func.name),
            cost,
            f"`{func.name}` goes through DRAM, {format_bytes(sizes[func])} of it",
            f"It is written by {', '.join(each.name for each in writers)} and read by"
            f" {readers[0].name}, which moves {format_bytes(trips * sizes[func])}.",
            "Compute it inside its consumer's kernel: inline it, or compute it at the block loop."
            " Compute a scan at the thread loop of a consumer that runs along it.",
            list(_fused(run, func, writers, readers[0])),
        )


def _is_gathered(func: FuncDef, reader: Launched) -> bool:
    reads = (each for nest in reader.nests for each in nest.accesses if each.buffer == func.name)
    return any(access.is_indirect for access in reads)


def _streaming(launched: Launched, func: FuncDef, size: int) -> float:
    """The share of the run that this kernel spends on the Func's bytes."""
    assert launched.kernel is not None
    is_update = any(nest.func is func and nest.store.stage for nest in launched.nests)
    part = min(1.0, size * (1 + is_update) / max(least_bytes(launched.kernel), 1))
    return launched.share * part * (UNKNOWN if launched.streaming is None else launched.streaming)


def _fused(run: GpuRun, func: FuncDef, writers: list[Launched], reader: Launched) -> Iterator[Fix]:
    tilings = [tiling for each in writers if (tiling := tiling_of(run, each.main))]
    is_alone = all(len(each.nests) == 1 for each in writers)
    if len(tilings) < len(writers) or not is_alone or (host := reader.main) is None:
        return
    if not all(_is_only_tiled(tiling.nest) for tiling in tilings):
        return
    drops = [loop for tiling in tilings for loop in tiling.drops]
    if len(func.stages) == 1:
        yield fix("Inline it", steps(func).compute_inline(), drops=drops)
    if placed := in_local_memory(run, func, host):
        yield fix("Stage it in local memory", placed, drops=drops)


def _is_only_tiled(nest: Nest) -> bool:
    marked = loops_of(nest, LoopKind.VECTORIZED, LoopKind.UNROLLED)
    return not marked and 2 * len(nest.definition.splits) == len(loops_of(nest, *GRID_KINDS))
