"""Loops for a CPU. From the inside out: a block of vectors, rows, tiles, and parallel tasks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from ...engine.ir.pipeline import LoopKind
from ..outline import Func, Hardware
from .choices import ALL, Genes
from .cpu_guesses import cpu_guesses
from .footprints import GATHER
from .nests import SMALL, Cutter, Loop, Nest, Shaper, Task, balanced, tile_sizes, unroll_factors
from .walks import Reuse

_WIDTHS = (2, 4, 8, 16, 32, 64, 128)
_ROWS = (1, 2, 3, 4, 6, 8)
_MOST_COPIES = 64  # of a stage's body, from unrolling
_WORTH_THREADS = 20_000  # operations
_FEW_PLANES = 16
_TASKS_PER_CORE = 4
_SCANS_AT_ONCE = 4  # along rows, where each hides the latency of the others
_TURNED_SIDE = 8  # of a block that is transposed in registers


class CpuShaper(Shaper):
    levels = ("row", "task", "root", "block", "near row", "tile")

    def shape(self, task: Task) -> Nest:
        if not _fuses_channels(task):
            return _Shaping(task, self.hardware).nest()
        channel, x = task.func.args[:2]
        nest = _Shaping(_as_one_row(task), self.hardware, channel).nest()
        nest.calls.insert(0, f"fuse({channel}, {x}, {channel})")
        nest.has_fused_channels = True
        return nest

    def guesses(self, funcs: Sequence[Func]) -> list[Genes]:
        return cpu_guesses(funcs, self.hardware)


def _fuses_channels(task: Task) -> bool:
    """Whether interleaved pixels are taken as one long row, which needs no shuffles."""
    func = task.func
    if len(func.args) < 2 or task.stage.pure[:2] != func.args[:2] or task.is_rewritten:
        return False
    channel, x = func.args[:2]
    count = task.extents[channel]
    if not (1 < count <= SMALL < task.extents[x] and task.strides[:2] == (1, count)):
        return False
    is_alike = Reuse.SAME not in task.walks.reuse(func.name, channel)
    usual = "apart"
    if is_alike and task.walks.cost(task.stage, {channel: 1}) <= 1:
        usual = task.style("channels", ("fused", "apart"), "fused")
    return task.choose("channels", ("fused", "apart"), usual) == "fused"


def _as_one_row(task: Task) -> Task:
    """With the second argument folded into the first."""
    func, extents = task.func, dict(task.extents)
    channel, x = func.args[:2]
    extents[channel] *= extents.pop(x)
    stages = list(func.stages)
    stages[task.index] = replace(task.stage, pure=(channel, *task.stage.pure[2:]), periods={})
    func = replace(func, stages=tuple(stages), bounded=func.bounded - {channel}, is_total=False)
    return replace(task, func=func, extents=extents)


class _Shaping:
    """Every choice has a default, which is what an expert would try first in the chosen style."""

    def __init__(self, task: Task, hardware: Hardware, vector: str = "") -> None:
        self._task, self._hardware = task, hardware
        self._extents, self._cutter = task.extents, Cutter(task)
        self._copies = self._lanes = 1
        self._aligned: dict[str, int] = {}
        self._in_registers = bool(task.path) and "block" in task.path[-1].roles
        self._vector = vector or self._choose_vector()
        others = [var for var in task.free if var != self._vector]
        large = [var for var in others if self._extents[var] > SMALL]
        self._row = large[0] if large else ""  # the dimension that tasks are usually strips of
        self._inside = [var for var in others if var != self._row and self._is_inside(var)]
        self._outside = [var for var in others if var not in (self._row, *self._inside)]
        self._free = sorted(task.free, key=lambda v: (v != self._vector, v not in self._inside))

        # A product's block fills the registers with accumulators: vectors, times its partner.
        self._product = task.walks.product(task.func.name)
        is_last = task.index == len(task.func.stages) - 1
        self._partner = ""
        if self._product and is_last and not self._in_registers:
            sharing = (var for var in large if self._product.shares_across(self._vector, var))
            self._partner = next(sharing, "")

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
        if self._in_registers:
            block = self._with_rests(block)
        rows, tiles, outers = (self._ordered(level) for level in ("inner", "middle", "outer"))
        order = block + self._with_reductions(rows, rvars) + cutter.at("middle", rvars) + tiles
        order += [loop for loop in cutter.at("rest", self._free) if loop not in block]
        loops = order + self._parallel(outers)
        calls = ["atomic()"] * (self._vector in rvars)
        calls += cutter.directives(order + outers, loops)
        return Nest(loops, calls, self._roles(loops), self._aligned)

    def _with_rests(self, block: list[Loop]) -> list[Loop]:
        """A loop of one iteration may stand anywhere, and beside its own it needs no `reorder`."""
        lasts = {loop.var: loop for loop in block if loop.var in self._free}
        rests = {last: self._cutter.at("rest", [var]) for var, last in lasts.items()}
        return [each for loop in block for each in (loop, *rests.get(loop, ()))]

    def _reuse(self, var: str) -> Reuse:
        return self._task.walks.reuse(self._task.func.name, var)

    def _is_inside(self, var: str) -> bool:
        """Whether all of a short dimension, such as the colours, is done before the next row."""
        if not 1 < self._extents[var] <= _FEW_PLANES:
            return self._extents[var] == 1
        if self._in_registers or self._task.store_cost(var) <= 1:
            return True
        planes = self._task.style("planes", ("as shared", "inside", "outside"), "as shared")
        return bool(self._reuse(var)) if planes == "as shared" else planes == "inside"

    @property
    def _is_turned(self) -> bool:
        """Its vectors are stored along one dimension, and their values lie along another."""
        task = self._task
        if self._vector not in task.free or not self._row or task.stage.rvars:
            return False
        along, across = (task.walks.cost(task.stage, {v: 1}) for v in (self._vector, self._row))
        return along == GATHER and across <= 1

    def _natural_lanes(self) -> int:
        """Two registers of the Func's narrowest value, which hides latency, but at most one of
        bytes, as arithmetic on those is usually wider."""
        width = self._hardware.vector_bytes
        return min(2 * width // min(self._task.func.sizes), width)

    def _choose_vector(self) -> str:
        task, stage = self._task, self._task.stage
        reducible = task.ordered if stage.is_associative and not stage.scatters else []
        costs = {"none": GATHER if stage.scatters else 4 * GATHER}
        for var in (*task.free, *reducible):
            extent = self._extents[var]
            if extent >= SMALL:
                unused_lanes = max(1, self._natural_lanes() / 2 / extent)
                costs[var] = task.walk_cost(var) * unused_lanes * (2 if var in reducible else 1)
                costs[var] += GATHER * (stage.scatters and stage.is_associative)
                if stage.scatters and not stage.is_associative:  # a scan chiefly reads itself
                    costs[var] = task.store_cost(var) * min(unused_lanes, 2)
        return task.choose("vector", costs, min(costs, key=costs.__getitem__))

    def _width(self, extent: int, wanted: int) -> int:
        widths = [width for width in _WIDTHS if width <= extent]
        self._lanes = self._task.choose("lanes", widths or [1], wanted)
        return self._lanes

    def _styled_lanes(self) -> int:
        return int(self._natural_lanes() * self._task.style("lanes", (0.25, 0.5, 1, 2), 1))

    def _usual_vectors(self, extent: int) -> tuple[int, int]:
        """The lanes of a vector, and how many vectors lie side by side."""
        task, hardware = self._task, self._hardware
        if self._partner and self._product:
            register = hardware.vector_bytes // self._product.size or 1
            usual = SMALL / register if self._product.is_dot else hardware.vector_registers // 8
            count = task.style("sum vectors", (0.25, 0.5, 1, 2, 3, 4), usual)
            return (register, 3) if count == 3 else (int(register * count), 1)
        if self._is_turned and not self._in_registers:
            return _TURNED_SIDE, 1
        lanes = self._styled_lanes()
        if not self._in_registers:
            return lanes, 1 if task.path else task.style("vectors", (1, 2, 3, 4), 1)
        lanes = next(
            (n for n in (lanes, lanes // 2, lanes // 4) if n > 2 and not extent % n), lanes
        )
        return lanes, extent // lanes if extent <= 8 * lanes else 1

    def _usual_unroll(self, var: str, period: int) -> int:
        """Along a variable that is not the vector's."""
        task, extent = self._task, self._extents[var]
        if var == self._partner:
            return self._partner_rows(extent)
        if self._vector in task.ordered:  # each copy keeps a vector of partial sums
            room = (
                self._hardware.vector_registers * 3 // 4 if self._product else 4
            ) // self._copies
            return max(n for n in range(1, max(room, 1) + 1) if extent % n == 0)
        if var in self._inside and extent <= SMALL:
            return extent
        if self._in_registers and extent <= 16:
            return extent
        if task.stage.scatters and not task.stage.is_associative:
            return _SCANS_AT_ONCE if self._vector == "none" and self._copies == 1 else period
        if var != self._row or self._partner or task.stage.scatters:
            return period
        if self._is_turned:
            return _TURNED_SIDE
        if Reuse.WHOLE in self._reuse(self._vector) & ~self._reuse(var):
            return max(period, task.style("unrolled rows", _ROWS, _SCANS_AT_ONCE))
        return period if task.path else max(period, task.style("unrolled rows", _ROWS, 1))

    def _partner_rows(self, extent: int) -> int:
        hardware, product = self._hardware, self._product
        assert product is not None
        if product.is_dot and self._lanes <= SMALL:
            vectors = self._lanes * self._copies
            most = hardware.vector_registers * 3 // 4 // vectors
        else:
            vectors = max(1, self._lanes * self._copies * product.size // hardware.vector_bytes)
            most = (hardware.vector_registers - vectors - 1) // vectors  # the rest hold operands
        most = int(most * self._task.style("sum registers", (0.5, 0.7, 0.85, 1), 1))
        rows = unroll_factors(extent, min(most, 12))
        return min(rows, key=lambda count: -(-extent // count) * (count + 1))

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
            lanes, vectors = self._usual_vectors(extent // phase)
            lanes = self._width(extent // phase, lanes)
            vectors = self._unroll(var, extent // (lanes * phase), vectors)
            sizes = [vectors * lanes * phase, lanes * phase, phase, 1]
        else:
            sizes = [self._unroll(var, extent, self._usual_unroll(var, period)), 1]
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
        if self._work() < _WORTH_THREADS or (var in self._inside and len(self._free) > 1):
            return ALL
        wanted = _TASKS_PER_CORE * self._hardware.cores
        rows = task.style("rows", (4, 8, 16, 32, 64, 128, 256, ALL), 32)
        if var in self._outside:
            is_stencil = Reuse.OVERLAP in self._reuse(var) and extent > _FEW_PLANES
            return min(rows, max(1, extent // wanted)) if is_stencil else 1
        planes = prod(self._extents[each] for each in self._outside)
        share = max(1, extent * planes // wanted)
        # A scan down the columns is needed whole, so then the tasks are strips of columns.
        in_columns = Reuse.WHOLE in self._reuse(self._row) & ~self._reuse(self._vector)
        if var == self._vector:
            if in_columns or (task.stage.scatters and not self._row):
                return min(share, task.style("columns", (16, 32, 64, 128, 256, 1024), 64))
            width = task.style("width", (1, 32, 64, 128, 256, 512, 1024, ALL), ALL)
            if not self._row or (rows == ALL and width == ALL):
                return min(width, share) if share < extent else width
            return ALL if width >= extent else width
        if in_columns or rows == ALL or planes >= wanted:
            return ALL
        return min(rows, share)

    def _work(self) -> float:
        task = self._task
        own = prod(self._extents.values()) * (task.stage.operations + 2)
        is_whole = not task.path and len(task.func.stages) == 1
        return max(own, task.walks.work(task.func.name) * is_whole)

    def _reduction(self, var: str, is_last: bool) -> list[tuple[str, int]]:
        task, extent = self._task, self._extents[var]
        lanes = 1
        if var == self._vector:
            lanes = self._width(extent, self._styled_lanes() // (2 if self._copies > 4 else 1))
        wanted = self._usual_steps(var, extent // lanes)
        unit = lanes * self._unroll(var, extent // lanes, wanted, divides=extent < 64)
        chunks = [size for size in tile_sizes(extent, unit)[:-1] if size >= 32]
        chunk = ALL
        if is_last and self._free and not self._in_registers:
            is_long = self._product and extent > 384
            chunk = task.choose("chunk", [*chunks, ALL], 256 if is_long else ALL)
        return [("middle", min(chunk, extent)), ("inner", unit), ("unroll", lanes), ("vector", 1)]

    def _usual_steps(self, var: str, extent: int) -> int:
        """How far a reduction is unrolled."""
        task = self._task
        is_blocked = self._product is not None and self._vector != var and extent >= 32
        steps = task.style("steps", (1, 2, 4, ALL), 4 if is_blocked else 1)
        if steps == ALL:
            return extent if self._copies * extent <= _MOST_COPIES else 1
        if var != task.ordered[0]:
            return 1
        is_short = extent <= 8 and self._copies * extent <= 16 and not task.stage.scatters
        return extent if is_short else steps

    def _ordered(self, level: str) -> list[Loop]:
        task = self._task
        loops = {loop.var: loop for loop in self._cutter.at(level, self._free)}
        usual = list(loops)
        has_choice = level == "inner" and self._partner in loops and self._vector in loops
        if has_choice and task.style("sum walk", ("down", "across"), "down") == "down":
            usual.sort(key=lambda var: var != self._partner)
        return [loops[var] for var in task.order(f"{level} order", usual)]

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
            task = self._task
            if task.stage.scatters:
                usual = "around row" if rows[0].var == self._vector else "inside"
            elif self._in_registers or self._vector in rvars:
                usual = "inside"
            else:
                usual = task.style("reduction", options[:3], "inside")
            where = task.choose("reduction", options, usual)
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
        is_enough = outers[-1].extent >= 2 * _TASKS_PER_CORE * self._hardware.cores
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
        elif "row" not in roles:
            roles["row"] = loop
        elif loop.level == "inner":
            roles.setdefault("plane", loop)
        if loop.level != "inner":
            roles.setdefault("tile", loop)
        if loop.level == "outer":
            roles["task"] = loop
    return roles
