"""Loops for a CPU. From the inside out: a block of vectors, rows, tiles, and parallel tasks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...engine.ir.pipeline import LoopKind
from ...profiler.executable import Hardware
from ...schedule.directive import ExprArg, LoopArg
from ..outline import FuncOutline, Window
from .choices import ALL, Genes
from .cpu_defaults import MOST_COPIES, Defaults, vector_costs
from .cpu_guesses import cpu_guesses
from .cutting import Cutter
from .nests import (
    SMALL,
    PlannedLoop,
    PlannedNest,
    Shaper,
    StageJob,
    balanced,
    packs_windows,
    tile_sizes,
    unroll_factors,
)
from .walks import Reuse

_WIDTHS = (2, 4, 8, 16, 32, 64, 128)
_TILE = ("inner", "middle")  # the levels inside a tile, and outside a block


class CpuShaper(Shaper):
    specializes = True
    levels = ("row", "task", "root", "block", "near row", "tile")

    def shape(self, task: StageJob) -> PlannedNest:
        if not _fuses_channels(task):
            return _Shaping(task, self.hardware).nest()
        channel, x = task.func.args[:2]
        nest = _Shaping(_as_one_row(task), self.hardware, channel).nest()
        nest.directives.insert(0, task.directive("fuse", *map(LoopArg, (channel, x, channel))))
        nest.has_fused_channels = True
        return nest

    def guesses(self, funcs: Sequence[FuncOutline]) -> list[Genes]:
        return cpu_guesses(funcs, self.hardware)


def _fuses_channels(task: StageJob) -> bool:
    """Whether interleaved pixels are taken as one long row, which needs no shuffles."""
    func = task.func
    if len(func.args) < 2 or task.stage.pure[:2] != func.args[:2] or task.is_rewritten:
        return False
    channel, x = func.args[:2]
    count = func.extents[0]
    is_interleaved = task.extents[channel] == count and task.strides[:2] == (1, count)
    if not (is_interleaved and 1 < count <= SMALL < task.extents[x]):
        return False
    is_alike = Reuse.SAME not in task.walks.reuse(func.name, channel)
    usual = "apart"
    if is_alike and task.walks.cost(task.stage, {channel: 1}) <= 1:
        usual = task.style("channels", ("fused", "apart"), "fused")
    return task.choose("channels", ("fused", "apart"), usual) == "fused"


def _as_one_row(task: StageJob) -> StageJob:
    """With the second argument folded into the first."""
    func, extents = task.func, dict(task.extents)
    channel, x = func.args[:2]
    extents[channel] *= extents.pop(x)
    stages = list(func.stages)
    free = task.stage.may_overrun - {channel}
    if x in free:  # the tail of the row runs on into further pixels
        free |= {channel}
    pure = channel, *task.stage.pure[2:]
    stages[task.index] = replace(task.stage, pure=pure, may_overrun=free, periods={})
    func = replace(func, stages=tuple(stages), bounded=func.bounded - {channel})
    measures = dict(task.output_extents)
    if measures:
        measures[channel] = ExprArg("mul", (measures[channel], measures.pop(x)))
    return replace(task, func=func, extents=extents, output_extents=measures)


def _window(task: StageJob, hardware: Hardware) -> Window | None:
    window = task.stage.window or task.walks.window(task.stage)
    if window is None or task.extents[window.along] < 2:
        return None
    return window if task.stage.window or packs_windows(task.chooser, hardware) else None


class _Shaping:
    def __init__(self, task: StageJob, hardware: Hardware, vector: str = "") -> None:
        self._task, self._extents, self._hardware = task, task.extents, hardware
        self._cutter = Cutter(task, drops_blocks=True)
        self._copies = self._lanes = 1
        self._columns = 1  # of tiles
        self._aligned: dict[str, int] = {}
        window = None if vector else _window(task, hardware)
        self._short, vector = window or ("", vector)  # which lies whole inside each vector
        if not vector:
            costs = vector_costs(task, hardware)
            vector = task.choose("vector", costs, min(costs, key=costs.__getitem__))
        self._vector, self._usual = vector, Defaults(task, hardware, vector, self._short)
        self._free = sorted(task.free, key=lambda v: (v != vector, v not in self._usual.inside))

    def nest(self) -> PlannedNest:
        task, cutter = self._task, self._cutter
        blocks = {var: self._block(var) for var in self._free}
        for var in self._free:
            cutter.cut(var, self._tiles(var, blocks[var]) + blocks[var])
        rvars = task.ordered
        if task.stage.is_associative:
            rvars = task.order("reduction order", rvars)
        for var in rvars:
            cutter.cut(var, self._reduction(var, var == rvars[-1]))

        block = cutter.at("phase", self._free) + cutter.at("vector", [self._short, self._vector])
        block += cutter.at("unroll", self._free)
        if self._usual.in_registers:
            block = self._with_rests(block)
        rows, tiles, outers = (self._ordered(level) for level in ("inner", "middle", "outer"))
        order = block + self._with_reductions(rows, rvars) + cutter.at("middle", rvars) + tiles
        order += [loop for loop in cutter.at("rest", self._free) if loop not in block]
        loops = order + self._parallel(outers)
        directives = [task.directive("atomic")] * (self._vector in rvars or self._short in rvars)
        serial = [loop for loop in loops if loop.level in ("inner", "middle", "outer")]
        whole = self._unpartitioned(serial)
        directives += cutter.directives(order + outers, loops, whole)
        roles = roles_of(serial, rvars, self._usual.inside)
        nest = PlannedNest(loops, directives, roles, self._aligned, is_large=cutter.is_large)
        nest.guards_tiles = any(e.level in _TILE for v in self._free for e in cutter.guards(v))
        return nest

    def _unpartitioned(self, serial: list[PlannedLoop]) -> list[PlannedLoop]:
        """Halide copies the body of each loop for its edges, and leaves every test in the copies.

        In an outer loop that triples the code, and makes the first and last strips slow.
        """
        if self._hardware.knows_sizes:
            return []
        kept = {self._vector}
        kept |= {v for v in self._free if any(e.level not in _TILE for e in self._cutter.guards(v))}
        if not self._usual.in_registers:
            kept.update([loop.var for loop in serial if loop.var in self._free][:1])
        innermost = {loop.var: loop for loop in reversed(serial) if loop.var in kept}
        return [loop for loop in serial if innermost.get(loop.var) is not loop]

    def _with_rests(self, block: list[PlannedLoop]) -> list[PlannedLoop]:
        """A loop of one iteration may stand anywhere, and beside its own it needs no `reorder`."""
        lasts = {loop.var: loop for loop in block if loop.var in self._free}
        rests = {last: self._cutter.at("rest", [var]) for var, last in lasts.items()}
        return [each for loop in block for each in (loop, *rests.get(loop, ()))]

    def _width(self, extent: int, wanted: int) -> int:
        most = _WIDTHS[-1] // self._extents.get(self._short, 1)
        widths = [width for width in _WIDTHS if width <= min(extent, most)]
        self._lanes = self._task.choose("lanes", widths or [1], wanted)
        return self._lanes

    def _unroll(self, var: str, extent: int, wanted: int, divides: bool = False) -> int:
        factors = unroll_factors(extent, MOST_COPIES // self._copies, divides)
        factor = self._task.choose(f"unroll {var}", factors, wanted)
        self._copies *= factor
        return factor

    def _block(self, var: str) -> list[tuple[str, int]]:
        """The levels from one iteration of the innermost serial loop down."""
        task, extent = self._task, self._extents[var]
        if var == self._short:
            return [("inner", extent), ("vector", 1)]
        period = task.stage.periods.get(var, 1)
        period = period if period <= SMALL and extent >= 2 * period else 1
        if var == self._vector:
            phase = 1
            if extent // period >= 8 and period > 1:
                phase = task.choose("phase", (1, period), self._usual.phase(period))
            self._copies *= phase
            lanes, vectors = self._usual.vectors(extent // phase)
            lanes = self._width(extent // phase, lanes)
            vectors = self._unroll(var, extent // (lanes * phase), vectors)
            sizes = [vectors * lanes * phase, lanes * phase, phase, 1]
        else:
            usual = self._usual.unroll(var, period, self._lanes, self._copies)
            sizes = [self._unroll(var, extent, usual), 1]
        if period > 1 and sizes[0] % period == 0:
            self._aligned[var] = period
        return list(zip(("inner", "unroll", "vector", "phase"), sizes, strict=False))

    def _tiles(self, var: str, block: list[tuple[str, int]]) -> list[tuple[str, int]]:
        task, extent, unit = self._task, self._extents[var], block[0][1]
        tile = extent
        if not task.path:
            usual = self._usual.tile(var, self._columns)
            size = task.choose(f"tile {var}", tile_sizes(extent, unit), usual)
            tile = balanced(size, extent, unit)
            if var == self._vector:
                self._columns = -(-extent // tile)
        smaller = [s for s in tile_sizes(tile, unit)[:-1] if tile == extent or tile % s == 0]
        middle = task.choose(f"subtile {var}", [*smaller, ALL], ALL) if tile >= 8 * unit else ALL
        return [("outer", tile), ("middle", min(tile, middle))]

    def _reduction(self, var: str, is_last: bool) -> list[tuple[str, int]]:
        task, extent = self._task, self._extents[var]
        if var == self._short:
            return [("vector", 1)]
        lanes = 1
        if var == self._vector:
            lanes = self._width(extent, self._usual.reduction_lanes(self._copies))
        wanted = self._usual.steps(var, extent // lanes, self._copies)
        unit = lanes * self._unroll(var, extent // lanes, wanted, divides=extent < 64)
        chunks = [size for size in tile_sizes(extent, unit)[:-1] if size >= 32]
        chunk = ALL
        if is_last and self._free and not self._usual.in_registers:
            chunk = task.choose("chunk", [*chunks, ALL], self._usual.chunk(extent))
        return [("middle", min(chunk, extent)), ("inner", unit), ("unroll", lanes), ("vector", 1)]

    def _ordered(self, level: str) -> list[PlannedLoop]:
        loops = {loop.var: loop for loop in self._cutter.at(level, self._free)}
        usual = self._usual.inner_order(list(loops)) if level == "inner" else list(loops)
        return [loops[var] for var in self._task.order(f"{level} order", usual)]

    def _with_reductions(self, rows: list[PlannedLoop], rvars: list[str]) -> list[PlannedLoop]:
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
            where = self._task.choose("reduction", options, self._usual.reduction_place(rows[0]))
        count = {"inside": len(groups), "between": 1}.get(where, 0)
        inside, outside = (
            [e for g in part for e in g] for part in (groups[:count], groups[count:])
        )
        depth = len(rows) if where == "around tile" else 1
        return inside + rows[:depth] + outside + rows[depth:]

    def _parallel(self, outers: list[PlannedLoop]) -> list[PlannedLoop]:
        if not outers:
            return []
        task = self._task
        can_fuse = len(outers) > 1 and not any(loop.var in task.stage.rvars for loop in outers)
        options = ["outermost", "none"] + ["fused"] * can_fuse
        how = task.choose("parallel", options, self._usual.parallel(outers[-1], can_fuse))
        while how == "fused" and len(outers) > 1:
            outers = [self._cutter.fuse(outers[0], outers[1]), *outers[2:]]
        if how != "none":
            outers[-1].kind = LoopKind.PARALLEL
        return outers


def roles_of(
    loops: list[PlannedLoop], reductions: Sequence[str], short: Sequence[str] = ()
) -> dict[str, PlannedLoop]:
    """Names the loops that other Funcs may be computed at. They come innermost first."""
    roles: dict[str, PlannedLoop] = {}
    for loop in loops:
        if loop.var in reductions and "block" not in roles:
            roles["steps" if "step" in roles else "step"] = loop
        elif "block" not in roles:
            roles["block"] = loop
        elif loop.var in short and loop.level == "inner":
            roles.setdefault("channel", loop)
        elif "row" not in roles:
            roles["row"] = loop
        elif loop.level == "inner":
            roles.setdefault("plane", loop)
        if loop.level != "inner":
            roles.setdefault("tile", loop)
        if loop.level == "outer":
            roles["task"] = loop
    return roles
