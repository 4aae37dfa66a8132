"""Where a Func can be computed among the loops of its consumers, and where it usually is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import prod

from ...engine.ir.pipeline import LoopKind
from ..outline import Box, FuncOutline, Read, StageOutline
from .choices import ALL, STYLE, Chooser
from .footprints import box_read, computed_for, union
from .nests import SMALL, LoopBody, Shaper
from .walks import LONG_SUM

LoopPath = tuple[LoopBody, ...]  # outermost first; empty for the root
INLINE, ROOT = "inline", "root"
MOST_REDUNDANCY = 40
_MOST_REPEATED = 400  # operations for a point, that inlining may add in any style
_CACHE_BYTES = 1 << 20  # more is too expensive to store and load again
_DEAREST_LOAD = 4
_SUM_LEVELS = ("block", "task", ROOT)
_SLIDING_ROLES = {"row", "plane"}
_USUAL_ROLES = {"block", "channel", "tile", "task", *_SLIDING_ROLES}


class Places:
    def __init__(self, funcs: Mapping[str, FuncOutline], shaper: Shaper, chooser: Chooser) -> None:
        self._funcs, self._shaper, self._choose = funcs, shaper, chooser
        self._boxes: dict[tuple[str, LoopBody], Box] = {}
        self.readers: dict[str, list[tuple[FuncOutline, int, Read]]] = defaultdict(list)
        for func in funcs.values():
            for index, stage in enumerate(func.stages):
                for read in stage.reads:
                    self.readers[read.producer].append((func, index, read))

    def box(self, func: FuncOutline, path: LoopPath) -> Box:
        """What is computed of the Func in one iteration of the path's innermost loop."""
        if not path:
            return func.extents
        site = path[-1]
        if (func.name, site) not in self._boxes:
            boxes = []
            for consumer, index, read in self.readers[func.name]:
                extents = site.cover
                if (consumer.name, index) not in site.stages:
                    extents = dict(zip(consumer.args, self.box(consumer, path), strict=True))
                    extents |= consumer.stages[index].rvars
                boxes.append(box_read(read, extents, func))
            self._boxes[func.name, site] = computed_for(func, union(boxes))
        return self._boxes[func.name, site]

    def legal(self, func: FuncOutline, uses: Iterable[LoopPath]) -> dict[str, LoopPath]:
        """By name, from the outside in. "near" ones belong to the closest consumer."""
        if func.is_computed_first:
            return {ROOT: ()}
        common, *others = uses
        for path in others:
            shared = [a is b for a, b in zip(common, path, strict=False)]
            common = common[: (*shared, False).index(False)]
        places: dict[str, LoopPath] = {ROOT: ()}
        for depth, site in enumerate(common, 1):
            is_far = site.stages & common[0].stages
            if site.roles and (is_far or site.func is common[-1].func):
                path = common[:depth]
                is_sane = self._redundancy(func, self.storage(func, path)) <= MOST_REDUNDANCY
                if is_sane and self._shaper.fits(func, prod(self.box(func, path)), site):
                    places |= {role if is_far else f"near {role}": path for role in site.roles}
        return places

    def storage(self, func: FuncOutline, path: LoopPath) -> LoopPath:
        """Where the Func is stored if it is to slide along the path's innermost loop."""
        if not path or len(func.stages) > 1 or _SLIDING_ROLES.isdisjoint(path[-1].roles):
            return path
        outer = path[:-1]
        while outer and (not outer[-1].loop.name or outer[-1].loop.level in ("rest", "unroll")):
            outer = outer[:-1]
        is_serial = all(site.loop.kind is LoopKind.SERIAL for site in path[len(outer) :])
        saves = self._redundancy(func, outer) < 0.95 * self._redundancy(func, path)
        return outer if is_serial and saves else path

    def is_usually_inlined(
        self, func: FuncOutline, repeats: float, load: float, otherwise: LoopPath
    ) -> bool:
        """`repeats` is how often each point would then be evaluated, and `load` what each of its
        loads would cost."""
        if len(func.stages) > 1:
            return False
        stage = func.stages[0]
        is_edge = stage.clamps and not stage.operations and repeats > 2
        if is_edge and self._style("edges", ("inlined", "stored")) == "stored":
            return False
        cost = stage.operations + min(load, _DEAREST_LOAD) * (
            sum(read.calls for read in stage.reads) - 1
        )
        for read in stage.reads:  # an inline reduction is part of the Func that holds it
            if len(self.readers[read.producer]) == 1 and read.calls == 1:
                updates = self._funcs[read.producer].stages[1:]
                cost += sum(each.domain * (each.operations + 1) for each in updates if _folds(each))
        limit = self._choose(f"{STYLE}/stored above", (1, 4, 12, 40, ALL), 4)
        if prod(self.box(func, otherwise)) * sum(func.sizes) > _CACHE_BYTES:
            limit *= 3
        return (repeats - 1) * cost <= min(limit, _MOST_REPEATED)

    def usual(self, func: FuncOutline, places: Mapping[str, LoopPath], sinks: int) -> LoopPath:
        """The style's level, or the next one out that wastes little."""
        level = self._style("level", self._shaper.levels)
        most = self._choose(f"{STYLE}/redundancy", (1.1, 1.25, 1.5, 3), 1.25)
        if len(func.stages) > 1:
            is_long = func.stages[-1].domain >= LONG_SUM and self._shaper.hardware.kind == "cpu"
            level = "near " + (self._style("sums", _SUM_LEVELS) if is_long else "block")
            step = places.get("near step")
            if level == "near block" and level not in places and step and self._is_wide(func, step):
                level = "near step"
        start = places.get(level, places.get(level.removeprefix("near ")))
        if level == "near row" and level not in places and sinks > 1:
            start = ()
        for path in sorted(places.values(), key=len, reverse=True):
            is_inside = start is not None and len(path) > len(start)
            is_usual = not path or path is start or _USUAL_ROLES.intersection(path[-1].roles)
            if (
                is_usual
                and not is_inside
                and self._redundancy(func, self.storage(func, path)) <= most
            ):
                return path
        return ()

    def _is_wide(self, func: FuncOutline, path: LoopPath) -> bool:
        """Whether there is room for vectors there."""
        return bool(func.args) and self.box(func, path)[0] > SMALL

    def _redundancy(self, func: FuncOutline, path: LoopPath) -> float:
        return prod(self.box(func, path)) * (path[-1].runs if path else 1) / func.points

    def _style(self, knob: str, options: tuple[str, ...]) -> str:
        return self._choose(f"{STYLE}/{knob}", options, options[0])


def _folds(stage: StageOutline) -> bool:
    return bool(stage.rvars) and not stage.scatters
