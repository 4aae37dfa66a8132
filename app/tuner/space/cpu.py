"""Loops for a CPU. From the inside out: a block of vectors, rows, tiles, and parallel tasks."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from ...engine.ir.pipeline import LoopKind
from ..outline import Func, Stage
from .choices import ALL, STYLE, Genes, Value
from .footprints import GATHER
from .nests import SMALL, Cutter, Loop, Nest, Shaper, Task, balanced, tile_sizes, unroll_factors

_WIDTHS = (2, 4, 8, 16, 32, 64, 128)
_MOST_COPIES = 64  # of a stage's body, from unrolling
_WORTH_THREADS = 20_000  # operations


class CpuShaper(Shaper):
    levels = ("row", "task", "root", "block", "near row", "tile")

    def shape(self, task: Task) -> Nest:
        return _Shaping(task, self.hardware.cores, self.hardware.vector_bytes).nest()

    def guesses(self, funcs: Sequence[Func]) -> list[Genes]:
        stages = [stage for func in funcs for stage in func.stages]
        styles: list[dict[str, Value]] = [
            {},
            {"level": "root", "stored above": 12},
            {"level": "task", "width": 256},
            {"level": "block", "unrolled rows": 4, "lanes": 0.5, "redundancy": 3},
            {"stored above": ALL},
            {"stored above": ALL, "unrolled rows": 2, "lanes": 0.5},
            {"level": "near row", "stored above": 12, "rows": 8},
            {"level": "near row", "stored above": 40, "rows": 16},
            {"level": "near row"},
            {
                "level": "block",
                "unrolled rows": 8,
                "lanes": 0.5,
                "redundancy": 3,
                "stored above": 1,
            },
            {"rows": 8},
            {"stored above": 1},
            {"stored above": 12, "rows": 64},
            {"stored above": 12, "rows": 128, "redundancy": 1.5, "unrolled rows": 2},
            {"stored above": 40, "lanes": 0.5},
            {"lanes": 0.5, "rows": 128},
            {"lanes": 2},
            {"level": "task", "rows": 16},
            {"level": "task", "width": 512, "rows": 64, "stored above": 12},
            {"level": "root", "stored above": 40, "unrolled rows": 2},
            {"stored above": ALL, "unrolled rows": 4},
            {"stored above": ALL, "unrolled rows": 8, "lanes": 0.25, "width": 64},
        ]
        early: list[dict[str, Value]] = []
        if any(map(_reuses_operands, stages)):
            for vectors, rows in ((1, 6), (3, 4), (1, 4), (4, 3), (2, 2)):
                block: dict[str, Value] = {"vectors": vectors, "unrolled rows": rows}
                block["lanes"] = 1 if vectors == 1 else 0.5
                early += [block, {**block, "width": 1, "rows": ALL}]
        if any(stage.is_associative and not stage.scatters for stage in stages):
            early += [
                {"partial lanes": "yes"},
                {"lanes": 0.5},
                {"partial lanes": "yes", "lanes": 0.5},
            ]
        if any(stage.scatters and stage.ordered for stage in stages):
            early += [{"partial lanes": "yes"}]
            early += [{"width": width, "rows": ALL} for width in (64, 256, 32, 1024)]
        styles[1:1] = early
        if sum(func.is_output for func in funcs) > 1:
            styles = [each for style in styles for each in ({**style, "together": "block"}, style)]
        return [{f"{STYLE}/{knob}": value for knob, value in style.items()} for style in styles]


def _reuses_operands(stage: Stage) -> bool:
    """As in a matrix product, where neighbouring sums share what they load."""
    used = [{var for index in read.indices for var, _ in index.terms} for read in stage.reads]
    is_sum = bool(stage.rvars) and not stage.scatters
    return is_sum and any(not each.issuperset(stage.pure) for each in used)


class _Shaping:
    def __init__(self, task: Task, cores: int, vector_bytes: int) -> None:
        self._task, self._cores, self._vector_bytes = task, cores, vector_bytes
        self._extents, self._cutter = task.extents, Cutter(task)
        self._copies = 1
        self._aligned: dict[str, int] = {}
        self._vector = self._choose_vector()
        self._free = sorted(task.free, key=lambda var: var != self._vector)
        large = [var for var in self._free if self._extents[var] > SMALL and var != self._vector]
        self._row = large[0] if large else ""  # the dimension that tasks are usually strips of
        self._in_registers = bool(task.path) and "block" in task.path[-1].roles

    def nest(self) -> Nest:
        task, cutter = self._task, self._cutter
        blocks = {var: self._block(var) for var in self._free}
        for var in self._free:
            cutter.cut(var, self._tiles(var, blocks[var]) + blocks[var])
        rvars = task.ordered
        if task.stage.is_associative:
            rvars = task.order("reduction order", rvars)
        for var in rvars:
            cutter.cut(var, self._reduction(var, var == rvars[-1]))

        block = cutter.at("phase", self._free) + cutter.at("vector", [self._vector])
        block += cutter.at("unroll", self._free)
        rows, tiles, outers = (self._ordered(level) for level in ("inner", "middle", "outer"))
        order = block + self._with_reductions(rows, rvars) + cutter.at("middle", rvars) + tiles
        order += cutter.at("rest", self._free)
        loops = order + self._parallel(outers)
        calls = ["atomic()"] * (self._vector in rvars)
        calls += cutter.directives(order + outers, loops)
        return Nest(loops, calls, self._roles(loops), self._aligned)

    def _natural_lanes(self) -> int:
        """Two registers of the Func's narrowest value, which hides latency, but at most one of
        bytes, as arithmetic on those is usually wider."""
        return min(2 * self._vector_bytes // min(self._task.func.sizes), self._vector_bytes)

    def _choose_vector(self) -> str:
        task, stage = self._task, self._task.stage
        reducible = task.ordered if stage.is_associative and not stage.scatters else []
        costs = {"none": GATHER if stage.scatters and stage.is_associative else 4 * GATHER}
        for var in (*task.free, *reducible):
            extent = self._extents[var]
            if extent >= SMALL:
                unused_lanes = max(1, self._natural_lanes() / 2 / extent)
                costs[var] = task.walk_cost(var) * unused_lanes * (2 if var in reducible else 1)
                costs[var] += GATHER * (stage.scatters and stage.is_associative)
        return task.choose("vector", costs, min(costs, key=costs.__getitem__))

    def _width(self, extent: int) -> int:
        task = self._task
        scale = task.style("lanes", (0.25, 0.5, 1, 2), 1)
        widths = [width for width in _WIDTHS if width <= extent]
        wanted = int(self._natural_lanes() * scale)
        while self._in_registers and extent % wanted and wanted > 8 and extent % 8 == 0:
            wanted //= 2
        return task.choose("lanes", widths or [1], wanted)

    def _unroll(self, var: str, extent: int, wanted: int, divides: bool = False) -> int:
        factors = unroll_factors(extent, _MOST_COPIES // self._copies, divides)
        factor = self._task.choose(f"unroll {var}", factors, wanted)
        self._copies *= factor
        return factor

    def _block(self, var: str) -> list[tuple[str, int]]:
        """The levels from one iteration of the innermost serial loop down."""
        task, extent = self._task, self._extents[var]
        period = task.stage.periods.get(var, 1)
        period = period if period <= SMALL and extent >= 2 * period else 1
        if var == self._vector:
            phase = task.choose("phase", (1, period), period) if extent >= 8 * period else 1
            self._copies *= phase
            lanes = self._width(extent // phase)
            count = extent // (lanes * phase)
            if self._in_registers and count <= 8:
                wanted = count
            else:
                wanted = 1 if task.path else task.style("vectors", (1, 2, 3, 4), 1)
            vectors = self._unroll(var, count, wanted)
            sizes = [vectors * lanes * phase, lanes * phase, phase, 1]
        else:
            if extent <= SMALL or (self._in_registers and extent <= 16):
                wanted = extent
            elif var == self._row and not task.path and not task.stage.scatters:
                wanted = max(period, task.style("unrolled rows", (1, 2, 3, 4, 6, 8), 1))
            else:
                wanted = period
            sizes = [self._unroll(var, extent, wanted), 1]
        if period > 1 and sizes[0] % period == 0:
            self._aligned[var] = period
        return list(zip(("inner", "unroll", "vector", "phase"), sizes, strict=False))

    def _tiles(self, var: str, block: list[tuple[str, int]]) -> list[tuple[str, int]]:
        task, extent, unit = self._task, self._extents[var], block[0][1]
        tile = extent
        if not task.path:
            size = task.choose(f"tile {var}", tile_sizes(extent, unit), self._usual_tile(var))
            tile = balanced(size, extent, unit)
        smaller = [s for s in tile_sizes(tile, unit)[:-1] if tile == extent or tile % s == 0]
        middle = task.choose(f"subtile {var}", [*smaller, ALL], ALL) if tile >= 8 * unit else ALL
        return [("outer", tile), ("middle", min(tile, middle))]

    def _usual_tile(self, var: str) -> int:
        task, extent = self._task, self._extents[var]
        if extent <= SMALL or self._work() < _WORTH_THREADS:
            return ALL if len(self._free) > 1 or self._work() < _WORTH_THREADS else 1
        share = max(1, extent // (4 * self._cores))
        rows = task.style("rows", (4, 8, 16, 32, 64, 128, 256, ALL), 32)
        if var == self._vector:
            width = task.style("width", (1, 32, 64, 128, 256, 512, 1024, ALL), ALL)
            if not self._row or (rows == ALL and width == ALL):
                return min(width, share)
            return ALL if width >= extent else width
        if var != self._row:
            return 1
        is_last = var == [each for each in self._free if self._extents[each] > SMALL][-1]
        if task.stage.scatters and self._vector == "none":
            return 1
        return min(rows, share) if is_last and rows != ALL else ALL

    def _work(self) -> float:
        return prod(self._extents.values()) * (self._task.stage.operations + 2)

    def _reduction(self, var: str, is_last: bool) -> list[tuple[str, int]]:
        task, extent = self._task, self._extents[var]
        lanes = self._width(extent) if var == self._vector else 1
        is_first = var == task.ordered[0] and not task.stage.scatters
        wanted = extent if is_first and extent <= 8 and self._copies * extent <= 16 else 1
        unit = lanes * self._unroll(var, extent // lanes, wanted, divides=extent < 64)
        chunks = [size for size in tile_sizes(extent, unit)[:-1] if size >= 32]
        has_chunks = is_last and self._free and not self._in_registers
        chunk = task.choose("chunk", [*chunks, ALL], ALL) if has_chunks else ALL
        return [("middle", min(chunk, extent)), ("inner", unit), ("unroll", lanes), ("vector", 1)]

    def _ordered(self, level: str) -> list[Loop]:
        loops = {loop.var: loop for loop in self._cutter.at(level, self._free)}
        return [loops[var] for var in self._task.order(f"{level} order", list(loops))]

    def _with_reductions(self, rows: list[Loop], rvars: list[str]) -> list[Loop]:
        groups = [
            [
                loop
                for level in ("unroll", "inner", "rest")
                for loop in self._cutter.at(level, [var])
            ]
            for var in rvars
        ]
        where = "inside"
        if rows and groups:
            options = ["inside", "around row", "around tile"] + ["between"] * (len(groups) > 1)
            scans = self._task.stage.scatters and rows[0].var == self._vector
            where = self._task.choose("reduction", options, "around row" if scans else "inside")
        count = {"inside": len(groups), "between": 1}.get(where, 0)
        inside, outside = (
            [e for g in part for e in g] for part in (groups[:count], groups[count:])
        )
        depth = len(rows) if where == "around tile" else 1
        return inside + rows[:depth] + outside + rows[depth:]

    def _parallel(self, outers: list[Loop]) -> list[Loop]:
        if not outers:
            return []
        task = self._task
        can_fuse = len(outers) > 1 and not any(loop.var in task.stage.rvars for loop in outers)
        options = ["outermost", "none"] + ["fused"] * can_fuse
        is_enough = outers[-1].extent >= 8 * self._cores
        usual = "outermost" if is_enough or not can_fuse else "fused"
        how = task.choose("parallel", options, usual if self._work() >= _WORTH_THREADS else "none")
        while how == "fused" and len(outers) > 1:
            outers = [self._cutter.fuse(outers[0], outers[1]), *outers[2:]]
        if how != "none":
            outers[-1].kind = LoopKind.PARALLEL
        return outers

    def _roles(self, loops: list[Loop]) -> dict[str, Loop]:
        return roles_of(
            [loop for loop in loops if loop.level in ("inner", "middle", "outer")],
            self._task.ordered,
        )


def roles_of(loops: list[Loop], reductions: Sequence[str]) -> dict[str, Loop]:
    """Names the loops that other Funcs may be computed at. They come innermost first."""
    roles: dict[str, Loop] = {}
    for loop in loops:
        if loop.var in reductions and "block" not in roles:
            roles["steps" if "step" in roles else "step"] = loop
        elif "block" not in roles:
            roles["block"] = loop
        else:
            roles.setdefault("row", loop)
        if loop.level != "inner":
            roles.setdefault("tile", loop)
        if loop.level == "outer":
            roles["task"] = loop
    return roles
