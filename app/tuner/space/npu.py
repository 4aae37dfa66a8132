"""Loops for an NPU: tiles that fit its buffer, in tasks for its cores, with copies in flight."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from ...engine.ir.pipeline import LoopKind
from ...schedule.directive import Directive, EnumArg
from ..outline import FuncOutline
from .choices import ALL, STYLE, Chooser, Gene, Genes
from .cutting import Cutter
from .nests import LoopBody, PlannedNest, Shaper, StageJob, balanced, tile_sizes


class NpuShaper(Shaper):
    levels = ("tile", "root")

    def fits(self, func: FuncOutline, points: int, site: LoopBody) -> bool:
        return points * sum(func.sizes) <= self.hardware.local_bytes

    def keeps_copies(self, chooser: Chooser) -> bool:
        return chooser(f"{STYLE}/copies", ("kept", "inlined"), "kept") == "kept"

    def storage(
        self, func: FuncOutline, path: Sequence[LoopBody], chooser: Chooser
    ) -> list[Directive]:
        if not path:
            return []
        directives = [Directive("store_in", func.key, 0, (EnumArg("MemoryType", "VTCM"),))]
        if len(path) > 1 and path[-1].loop.kind is LoopKind.SERIAL and len(func.stages) == 1:
            usual = chooser(f"{STYLE}/buffers", (1, 2, 3), 2) if _is_copy(func) else 1
            if (buffers := chooser(f"{func.name}/buffers", (1, 2, 3), usual)) > 1:
                directives += [
                    Directive("hoist_storage", func.key, 0, path[-2].level),
                    Directive("ring_buffer", func.key, 0, (buffers,)),
                    Directive("async_", func.key),
                ]
        return directives

    def guesses(self, funcs: Sequence[FuncOutline]) -> list[Genes]:
        shapes = [
            (ALL, 4),
            (4096, 1),
            (128, 64),
            (ALL, 1),
            (128, 128),
            (1024, 8),
            (64, 64),
            (256, 16),
        ]
        styles: list[dict[str, Gene]] = [{"width": w, "rows": rows} for w, rows in shapes]
        styles += [{**style, "buffers": 1, "stored above": 1} for style in styles]
        return [{f"{STYLE}/{knob}": value for knob, value in style.items()} for style in styles]

    def shape(self, task: StageJob) -> PlannedNest:
        cutter, extents, stage = Cutter(task), task.extents, task.stage
        reducible = task.ordered if stage.is_associative and not stage.scatters else []
        costs = {
            var: task.walk_cost(var) * max(1, 16 / extents[var]) * (2 if var in reducible else 1)
            for var in (*task.free, *reducible)
            if extents[var] > 1
        }
        costs["none"] = ALL
        vector = task.choose("vector", costs, min(costs, key=costs.__getitem__))
        lanes = min(self.hardware.vector_bytes // max(task.func.sizes), extents.get(vector, 1))
        free = sorted(task.free, key=lambda var: var != vector)
        for var in free:
            unit = lanes if var == vector else 1
            sizes = [] if task.path else self._tiles(task, var, free, unit)
            cutter.cut(var, [*sizes, ("inner", unit), ("vector", 1)])
        for var in task.ordered:
            unit = lanes if var == vector else 1
            is_chunked = var == task.ordered[-1] and var != vector
            chunks = tile_sizes(extents[var], 16) if is_chunked else [ALL]
            chunk = min(task.choose("chunk", chunks, 128), extents[var])
            cutter.cut(var, [("middle", chunk), ("inner", unit), ("vector", 1)])
        rows = cutter.at("inner", free)
        along = [loop for loop in rows if loop.var == vector]
        tiles, chunked = cutter.at("middle", free), cutter.at("middle", task.ordered)
        order = cutter.at("vector", [vector]) + along + cutter.at("inner", task.ordered)
        order += [loop for loop in rows if loop not in along] + chunked
        order += cutter.at("rest", [*task.ordered, *free]) + tiles
        tasks = cutter.at("outer", free)
        for loop in tasks:
            loop.kind = LoopKind.PARALLEL
        directives = [task.directive("atomic")] * (vector in reducible)
        directives += cutter.directives(*[order + tasks] * 2)
        named = {"step": chunked, "tile": tiles + tasks}
        return PlannedNest(
            order + tasks, directives, {role: e[0] for role, e in named.items() if e}
        )

    def _tiles(self, task: StageJob, var: str, free: list[str], unit: int) -> list[tuple[str, int]]:
        extent = task.extents[var]
        if var == free[0]:
            usual = task.style("width", (64, 128, 256, 1024, 4096, ALL), 4096)
            usual = min(usual, 4096) if extent > 4096 else usual
        else:
            usual = task.style("rows", (1, 4, 8, 16, 64, 128), 4) if var == free[1] else 1
        tile = balanced(task.choose(f"tile {var}", tile_sizes(extent, unit), usual), extent, unit)
        if var != free[-1] or prod(task.extents.values()) < 1024:
            return [("middle", tile)]
        cores = self.hardware.cores
        tasks = task.choose("tasks", (1, max(1, cores // 2), cores, 2 * cores), cores)
        share = -(-extent // (tasks * tile)) * tile
        return [("outer", min(share, extent)), ("middle", tile)]


def _is_copy(func: FuncOutline) -> bool:
    return not func.stages[0].operations
