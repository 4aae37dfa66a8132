"""The device's counters show one unit at its limit, while the kernel is above its floor."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from ....engine.ir.expr import Expr, Op
from ....engine.ir.pipeline import LoopKind
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import fix
from .directives import tiling_of
from .estimates import cost_of
from .operations import operations_in
from .run import GpuRun, Launched, loops_of

RULE = "saturated-unit"

_POINTS = {1: (4,), 2: (4, 4), 3: (4, 4, 1)}  # for one thread
_SEVERAL = (
    "Give each thread several neighbouring points, unrolled, so that they share loads and indices.",
    "Let each work-item compute several neighbouring points, and load them with vload4.",
)
_ADVICE = {
    "DRAM": (
        "Move fewer bytes: use narrower types, and compute Funcs inside their consumers' blocks.",
        "Move fewer bytes: use narrower types, and join kernels that hand whole buffers on.",
    ),
    "L2": (
        "Use larger tiles, and let neighbouring threads touch neighbouring elements.",
        "Let neighbouring work-items touch neighbouring elements, and share a tile in __local.",
    ),
    "FMA": (
        "Do less arithmetic: store what is computed more than once, or separate a filter.",
        "Do less arithmetic: compute shared terms once, or separate a filter.",
    ),
    "Special functions": (
        "Use fewer divisions, roots, conversions and calls such as exp: store them in a table.",
        "Use fewer divisions, roots, conversions and calls such as exp: keep them in a table.",
    ),
    "FP64": ("Use Float(32) where it is enough.", "Use float, and constants such as 0.5f."),
}
_USES: dict[str, Callable[[Expr], object]] = {
    "Integer": lambda e: not e.type.is_float and e.op is not Op.LOAD,
    "FMA": lambda e: e.type.is_float and e.op is not Op.LOAD,
    "FP64": lambda e: e.type.is_float and e.type.bits == 64,
    "Special functions": lambda e: e.type.is_float and e.op in (Op.MATH, Op.DIV, Op.CAST),
    "Issue": lambda e: True,
}
_MEMORY = {"DRAM reads", "DRAM writes", "Resident warps"}
# These rise and fall with the unit that limits, so they do not say how much could be gained.
_FOLLOWERS = {"Issue", "Load and store", "L2"}


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched in run.kernels:
        units, limit = launched.stats.units, launched.stats.limit
        if limit is None:
            continue
        others = {
            name: n for name, n in units.items() if name not in {limit, *_MEMORY, *_FOLLOWERS}
        }
        second = max(others, key=others.__getitem__, default=None)
        room = 1 - (others[second] if second else 0) / units[limit]
        after = f" The next is {second}, at {others[second]:.0f}%." if second else ""
        yield FindingDraft(
            launched.site,
            launched.share * min(room, launched.slack if launched.kernel else 1),
            f"{launched.name} is {launched.stats.verdict}",
            f"In {launched.name}, the counters show {limit} at {units[limit]:.0f}% of peak.{after}"
            + _main_user(launched, limit),
            launched.advice(*_ADVICE.get(limit, _SEVERAL)),
            [] if limit == "DRAM" else list(_several_points(run, launched)),
        )


def _main_user(launched: Launched, unit: str) -> str:
    uses, counts = _USES.get(unit, lambda e: e.op is Op.LOAD), Counter[str]()
    for nest in launched.nests if unit not in ("DRAM", "L2") else ():
        for e, times in operations_in(nest, launched).items():
            if uses(e):
                counts[(e.site and e.site.func) or nest.name] += round(times * cost_of(e))
    if len(counts := +counts) < 2:
        return ""
    ((func, count),) = counts.most_common(1)
    return f" `{func}` has {count / counts.total():.0%} of the operations that use {unit}."


def _several_points(run: GpuRun, launched: Launched) -> Iterator[Fix]:
    if (tiling := tiling_of(run, launched.main)) is None:
        return
    nest, olds = tiling.nest, tiling.olds
    if loops_of(nest, LoopKind.VECTORIZED) or len(nest.definition.splits) > len(olds):
        return
    inner = [nest.new_loop(f"{old.name}_point") for old in olds]
    tiled = nest.steps
    for old, new, count in zip(olds, inner, _POINTS[len(olds)], strict=True):
        tiled = tiled.split(old, old, new, count).unroll(new)
    sums = [loop for loop in reversed(nest.own_loops) if loop.is_reduction]
    tiled = tiling.resized(tiling.sizes, tiled.reorder(*inner, *sums, *olds))
    yield fix("Give each thread several points", tiled, drops=tiling.drops)
