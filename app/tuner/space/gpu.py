"""Loops for a GPU. From the inside out: one thread's work, the threads of a block, the blocks."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from ...engine.ir.pipeline import LoopKind
from ...profiler.executable import Hardware
from ..outline import FuncOutline
from .choices import ALL, STYLE, Gene, Genes
from .cutting import Cutter
from .footprints import load_cost
from .nests import SMALL, LoopBody, PlannedNest, Shaper, StageJob, unroll_factors
from .places import INLINE
from .walks import Reuse, Walks

_THREADS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_MOST_COPIES = 256  # of a stage's body in one thread
_MOST_REGISTER_BYTES = 1024
_STRIDES = {load_cost((stride,), (1,)): stride for stride in (2, 3, 4, 8)}  # by a load's cost
_LARGE_BYTES = 32 << 20  # more than stays in L2
_FIRST_GUESSES = 5
_FEW_POINTS = 4096  # a reduction into fewer than these cannot fill a GPU without atomics


def _tile(lanes: int, rows: int, across: int = 32, down: int = 4) -> dict[str, Gene]:
    """The points of one thread, and the threads of one block."""
    return {"lanes": lanes, "unrolled rows": rows, "threads across": across, "threads down": down}


# What a newcomer would write: a thread for each point, and a kernel for each Func that is reused.
SIMPLE: Genes = {
    f"{STYLE}/{knob}": value
    for knob, value in (_tile(1, 1, 32, 8) | {"level": "root", "tails": "guarded"}).items()
}
_STENCILS: list[dict[str, Gene]] = [
    {},
    _tile(1, 1) | {"stored above": ALL},
    _tile(4, 2),
    _tile(4, 2, 32, 8) | {"redundancy": 3},
    _tile(4, 4) | {"level": "root", "stored above": 40},
    _tile(4, 4, 32, 8) | {"level": "task", "redundancy": 1.5},
    _tile(2, 1, 32, 2) | {"stored above": ALL},
    _tile(2, 1) | {"stored above": ALL},
    _tile(1, 2, 32, 2) | {"stored above": ALL},
    _tile(2, 4) | {"level": "root", "stored above": 40},
    _tile(4, 4) | {"redundancy": 3},
    _tile(4, 1) | {"level": "root", "stored above": 12},
    _tile(4, 2) | {"stored above": ALL},
    _tile(4, 8, 32, 2) | {"stored above": ALL},
    _tile(4, 8) | {"redundancy": 3, "stored above": 1},
    _tile(16, 1) | {"stored above": ALL},
    _tile(1, 1, 32, 8) | {"level": "task", "redundancy": 3},
    _tile(1, 1, 128, 1),
]
_PRODUCTS = [_tile(8, 8, 16, 8), _tile(8, 8, 16, 16), _tile(4, 8, 16, 8), _tile(4, 4, 16, 16)]
_SCANS = [_tile(1, 1, across, 1) | {"lines": "whole"} for across in (32, 64)]


class GpuShaper(Shaper):
    specializes = True
    levels = ("block", "task", "root")  # registers, local memory, global memory

    def shape(self, task: StageJob) -> PlannedNest:
        return _Shaping(task, self.hardware).nest()

    def fits(self, func: FuncOutline, points: int, site: LoopBody) -> bool:
        if func.scanned and site.loop.kind is LoopKind.GPU_THREAD:
            return True  # one thread's line of a scan, which may lie in global memory
        most = self.hardware.local_bytes // 2 if site.threads else _MOST_REGISTER_BYTES
        return points * sum(func.sizes) <= most

    def guesses(self, funcs: Sequence[FuncOutline]) -> list[Genes]:
        walks = Walks({func.name: func for func in funcs})
        styles = _STENCILS
        if any(walks.product(func.name) for func in funcs):
            styles = _PRODUCTS + styles
        if any(stage.is_scan for func in funcs for stage in func.stages):
            styles = _SCANS + styles
        if sum(func.is_output for func in funcs) > 1:
            styles = [each for style in styles for each in ({**style, "together": "block"}, style)]
        guesses = [{f"{STYLE}/{knob}": value for knob, value in each.items()} for each in styles]
        # To compute a Func again may cost less than its way to DRAM and back.
        large = {
            f"{func.name}/place": INLINE
            for func in funcs
            if len(func.stages) == 1 and func.points * sum(func.sizes) >= _LARGE_BYTES
        }
        at_root = [each for each in guesses if each.get(f"{STYLE}/level") == "root"]
        again = [each | large for each in at_root if large]
        # The likeliest of these goes early: with large buffers, time runs out before the list does.
        return [*guesses[:_FIRST_GUESSES], *again[:1], *guesses[_FIRST_GUESSES:], *again[1:]]


class _Shaping:
    def __init__(self, task: StageJob, hardware: Hardware) -> None:
        self._task, self._extents = task, task.extents
        # Halide's OpenCL cannot compile a guarded vector, and ours joins unrolled accesses anyway.
        self._cutter = Cutter(task, guards_vectors=False)
        self._room = min(hardware.group_size, 1024)  # for further threads
        self._copies, self._fewest_threads = 1, hardware.cores
        self._aligned: dict[str, int] = {}
        self._host_threads = task.path[-1].threads if task.path else ()
        self._has_threads = not task.path or bool(self._host_threads)
        self._is_atomic = self._choose_atomic()
        free = task.free + task.ordered * self._is_atomic
        self._rvars = [] if self._is_atomic else task.ordered
        self._whole = self._choose_whole(free)
        spread = [var for var in free if var not in self._whole]
        large = [var for var in spread if self._extents[var] > SMALL] or spread
        across = ""
        if large:
            across = task.choose("vector", large, min(large, key=task.walk_cost))
        self._free = sorted(free, key=lambda var: (var != across, var not in large))
        self._spread = [var for var in self._free if var in large][:3]

    def nest(self) -> PlannedNest:
        task, cutter, free = self._task, self._cutter, self._free
        for var in free:
            cutter.cut(var, self._sizes(var))
        for var in self._rvars:
            cutter.cut(var, self._reduction(var))
        order = cutter.at("vector", free) + cutter.at("unroll", free)
        for var in self._rvars:
            order += [e for level in ("unroll", "inner", "rest") for e in cutter.at(level, [var])]
        walks, threads = cutter.at("inner", free), cutter.at("thread", free)
        order += walks + threads + cutter.at("middle", free)
        outers = {loop.var: loop for loop in cutter.at("outer", free)}
        blocks = [outers[var] for var in task.order("outer order", list(outers))]
        rests = cutter.at("rest", free)
        if not task.path and not blocks and rests:
            blocks = [rests.pop()]
        order += rests
        unfused = order + blocks
        while len(blocks) > 3:
            blocks[2:4] = [cutter.fuse(blocks[2], blocks[3])]
        for loop in blocks:
            loop.kind = LoopKind.GPU_BLOCK
        directives = [task.directive("atomic")] * self._is_atomic
        directives += cutter.directives(unfused, order + blocks)
        if not task.path and not blocks:
            directives.append(task.directive("gpu_single_thread"))
        roles = {
            "step": cutter.at("inner", self._rvars),
            "block": threads if self._whole else walks + threads,
            "task": blocks if threads else [],
        }
        named = {role: loops[0] for role, loops in roles.items() if loops}
        if self._has_threads and not threads:
            named = {}
        return PlannedNest(order + blocks, directives, named, self._aligned)

    def _choose_whole(self, free: list[str]) -> list[str]:
        """The variables that one thread runs through, since a scan that it reads does so."""
        task = self._task
        along = [var for var in free if Reuse.WHOLE in task.walks.reuse(task.func.name, var)]
        if task.path or not 0 < len(along) < len(free):
            return []
        return along if task.style("lines", ("tiled", "whole"), "tiled") == "whole" else []

    def _choose_atomic(self) -> bool:
        task, func = self._task, self._task.func
        if task.path or not task.stage.is_associative or len(func.sizes) > 1 or func.sizes[0] != 4:
            return False
        points, domain = (
            prod(self._extents[v] for v in each) for each in (task.free, task.ordered)
        )
        is_usual = points < _FEW_POINTS <= domain
        options = ["no"] + ["yes"] * (domain >= 64)
        return task.choose("atomic", options, "yes" if is_usual else "no") == "yes"

    def _unroll(self, var: str, extent: int, wanted: int, divides: bool = False) -> int:
        factors = unroll_factors(extent, _MOST_COPIES // self._copies, divides)
        factor = self._task.choose(f"unroll {var}", factors, wanted)
        self._copies *= factor
        return factor

    def _sizes(self, var: str) -> list[tuple[str, int]]:
        task, extent = self._task, self._extents[var]
        if var in self._whole:
            return [("inner", 1)]
        if not self._has_threads:
            # A long loop is left whole, for the back end to join with a scan.
            wanted = extent if extent <= _MOST_COPIES else 1
            return [("inner", self._unroll(var, extent, wanted)), ("unroll", 1)]
        axis = self._spread.index(var) if var in self._spread else None
        work = self._work(var, axis)
        if (period := task.stage.periods.get(var, 1)) > 1 and work % period == 0:
            self._aligned[var] = period
        is_vector = axis == 0 and work in (2, 4, 8, 16) and var not in task.stage.rvars
        inside = [("vector" if is_vector else "unroll", 1)]
        if axis is None:
            return [("inner" if task.path else "outer", work), *inside]
        if task.path:
            # Its threads are its consumer's, which take turns if there is more to do.
            hosts = self._host_threads
            threads = min(hosts[axis] if axis < len(hosts) else 1, -(-extent // work))
            return [("middle", threads * work), ("thread", work), *inside]
        threads = self._threads(var, axis, extent // work)
        repeats = 1
        if self._is_atomic:
            options = [n for n in (1, 2, 4, 8, 16, 32, 64) if n * threads * work <= extent]
            repeats = task.choose(f"repeat {var}", options, 16 if axis else 1)
        sizes = [("outer", repeats * threads * work), ("thread", repeats * work), ("inner", work)]
        return sizes + inside

    def _work(self, var: str, axis: int | None) -> int:
        """The points along `var` that one thread computes at once."""
        task, extent = self._task, self._extents[var]
        period = task.stage.periods.get(var, 1)
        is_scan = task.stage.scatters and bool(self._rvars)
        if extent <= SMALL:
            wanted = extent
        elif task.path or is_scan or self._whole or prod(self._extents.values()) < _FEW_POINTS:
            wanted = 1
        elif axis == 0:
            wanted = task.style("lanes", (1, 2, 4, 8, 16), 4)
            # Where it resamples, each point's loads are wide already.
            wanted = max(1, wanted // _STRIDES.get(task.walks.cost(task.stage, {var: 1}), 1))
        else:
            wanted = task.style("unrolled rows", (1, 2, 4, 8), 1) if axis == 1 else 1
        if extent > SMALL and not task.walks.product(task.func.name):
            points = prod(self._extents[each] for each in self._free) // self._copies
            wanted = min(wanted, max(1, points // self._fewest_threads))
        return self._unroll(var, extent, max(wanted, period if period <= SMALL else 1))

    def _threads(self, var: str, axis: int, extent: int) -> int:
        task = self._task
        if axis == 0:
            wanted = task.style("threads across", (8, 16, 32, 64, 128, 256), 32)
        else:
            wanted = task.style("threads down", (1, 2, 4, 8, 16), 4) if axis == 1 else 1
        most = min(extent, self._room, 64 if axis == 2 else ALL)
        threads = task.choose(f"threads {var}", [n for n in _THREADS if n <= most], wanted)
        self._room //= threads
        return threads

    def _reduction(self, var: str) -> list[tuple[str, int]]:
        extent = self._extents[var]
        is_short = extent <= 8 and self._copies * extent <= _MOST_COPIES
        # A scan is left whole: the back end unrolls it further, and with no test for the tail.
        is_stepped = var == self._rvars[0] and not self._task.stage.scatters
        wanted = extent if is_short else 4 if is_stepped else 1
        return [("inner", self._unroll(var, extent, wanted, divides=extent < 64)), ("unroll", 1)]
