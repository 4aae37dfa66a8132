"""The styles that are tried first on a CPU. Each sets the defaults of every Func at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...profiler.executable import Hardware
from ..outline import FuncOutline
from .choices import ALL, STYLE, Gene, Genes
from .walks import LONG_SUM, Walks

Style = dict[str, Gene]

# Operations. So many hide each other's latency, and narrower vectors compile twice as fast.
_MUCH_CODE = 150
# The likeliest first, and unlike ones early, as a large pipeline has time for only a few.
_FOR_ANY: tuple[Style, ...] = (
    {"level": "root", "stored above": 12},
    {"stored above": 12, "rows": 128, "lanes": 0.5},
    {"level": "near row", "stored above": 12, "rows": 8},
    {"level": "block", "unrolled rows": 4, "lanes": 0.5, "redundancy": 3},
    {"level": "task", "width": 256},
    {"stored above": ALL},
    {"edges": "stored", "rows": 64},
    {"stored above": 40, "unrolled rows": 2, "lanes": 0.5},
    {"level": "near row", "stored above": 40, "rows": 16},
    {"level": "near row"},
    {"stored above": 1},
    {"channels": "apart", "edges": "stored"},
    {"planes": "inside"},
    {"planes": "outside"},
    {"level": "block", "unrolled rows": 8, "lanes": 0.5, "redundancy": 3, "stored above": 1},
    {"stored above": 12, "rows": 128, "redundancy": 1.5, "unrolled rows": 2},
    {"stored above": ALL, "unrolled rows": 4, "lanes": 0.5},
    {"lanes": 2},
    {"lanes": 0.25},
    {"level": "task", "rows": 16},
    {"level": "task", "width": 512, "rows": 64, "stored above": 12},
)
# Halide keeps one stream of loads and stores for each unrolled row, and gains most from those.
_ROWS: Style = {"lanes": 0.5, "unrolled rows": 4, "producer rows": "together", "rows": 64}
_FOR_HALIDE: tuple[Style, ...] = (
    {**_ROWS, "siblings": "fused"},
    {**_ROWS, "level": "near row", "stored above": 40, "rows": 16, "unrolled rows": 2},
    {**_ROWS, "stored above": ALL},
    {**_ROWS, "siblings": "fused", "unrolled rows": 2},
    {**_ROWS, "stored above": 12},
    {**_ROWS, "stored above": ALL, "lanes": 0.25, "unrolled rows": 6},
    {**_ROWS, "phases": "masked"},
    {**_ROWS, "siblings": "fused", "edges": "stored", "unrolled rows": 3},
    {"lanes": 0.5, "siblings": "fused"},
)


def cpu_guesses(funcs: Sequence[FuncOutline], hardware: Hardware) -> list[Genes]:
    styles = [{}, *_for_updates(funcs, hardware), *_FOR_ANY]
    if not hardware.knows_sizes:
        styles[-len(_FOR_ANY) : -len(_FOR_ANY)] = _FOR_HALIDE
    if sum(stage.operations for func in funcs for stage in func.stages) > _MUCH_CODE:
        styles = [{"lanes": 0.5, **style} for style in styles]
    if sum(func.is_output for func in funcs) > 1:
        order = -1 if hardware.knows_sizes else 1  # shared loops cannot have an exact branch
        styles = [
            each for style in styles for each in (style, {**style, "together": "block"})[::order]
        ]
    return [{f"{STYLE}/{knob}": value for knob, value in style.items()} for style in styles]


def _for_updates(funcs: Sequence[FuncOutline], hardware: Hardware) -> Iterator[Style]:
    walks = Walks({func.name: func for func in funcs})
    stages = [stage for func in funcs for stage in func.stages if stage.rvars]
    sums = [stage for stage in stages if not stage.scatters]
    if any(walks.product(func.name) for func in funcs):
        yield from _for_products(hardware)
    if any(map(walks.window, stages)):
        yield {"windows": "packed" if hardware.knows_sizes else "unrolled"}
    if any(stage.scatters and stage.is_associative for stage in stages):
        yield {"partial lanes": "yes"}
    if any(stage.is_scan and stage.ordered for stage in stages):
        yield {"sums": "task"}
        for width in (192, 128, 32, 384):
            yield {"columns": width}
        yield {"scans": "turned", "rows": 16, "unrolled rows": 8, "lanes": 0.5}
        yield {"level": "root", "columns": 1024}
    if sums:
        yield {"lanes": 0.5}
        yield {"steps": ALL, "edges": "stored"}
        yield {"unrolled rows": 2, "edges": "stored"}
    if any(stage.domain >= LONG_SUM for stage in sums):
        yield {"sums": "task", "reduction": "around tile", "width": 256}
        yield {"sums": "task", "reduction": "around row"}
    if any(stage.is_associative for stage in sums):
        yield {"partial lanes": "yes"}


def _for_products(hardware: Hardware) -> Iterator[Style]:
    """The number of vectors settles that of the rows, so that the registers are full."""
    usual = hardware.vector_registers // 8
    panels: Style = {"width": 1, "rows": ALL}
    yield {"sum walk": "across"}
    yield panels
    yield {**panels, "steps": 1}
    yield {**panels, "packed": "yes", "sum vectors": usual}
    yield {"steps": 1, "rows": 32, "width": ALL}
    yield {"sum registers": 0.85}
    yield {"sums": "root"}
    for vectors in (3, 4, 2, 1):
        yield {"sum vectors": vectors}
        yield {"sum vectors": vectors, **panels}
    yield {"sums": "task", "packed": "yes", "sum vectors": usual, "width": 256, "rows": 128}
