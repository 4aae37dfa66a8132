"""What an expert would first try for one stage on a CPU, in the style that the genes set."""

from __future__ import annotations

from math import prod

from ...profiler.executable import Hardware
from .choices import ALL
from .footprints import GATHER
from .nests import SMALL, PlannedLoop, StageJob, packs_windows, unroll_factors
from .walks import Reuse

MOST_COPIES = 64  # of a stage's body, from unrolling
_WORTH_THREADS = 20_000  # operations
_FEW_PLANES = 16
_TASKS_PER_CORE = 4
_SCANS_AT_ONCE = 4  # along rows, where each hides the latency of the others
_FEW_ROWS = 8
_EDGE_LANES = 16  # Halide loads the first and last vector of a clamped row lane by lane
_TURNED_SIDE = 8  # of a block that is transposed in registers


def vector_costs(task: StageJob, hardware: Hardware) -> dict[str, float]:
    """Of each variable that may run across the lanes, and of "none"."""
    stage = task.stage
    reducible = task.ordered if stage.is_associative and not stage.scatters else []
    costs = {"none": GATHER if stage.scatters else 4 * GATHER}
    for var in (*task.free, *reducible):
        if task.extents[var] < SMALL:
            continue
        unused_lanes = max(1, _natural_lanes(task, hardware) / 2 / task.extents[var])
        if stage.is_scan:  # it chiefly reads itself
            costs[var] = task.store_cost(var) * min(unused_lanes, 2)
        else:
            costs[var] = task.walk_cost(var) * unused_lanes * (2 if var in reducible else 1)
            costs[var] += GATHER * stage.scatters
    return costs


def _natural_lanes(task: StageJob, hardware: Hardware) -> int:
    """Two registers of the Func's narrowest value, which hides latency, but at most one of bytes,
    as arithmetic on those is usually wider."""
    return min(2 * hardware.vector_bytes // min(task.func.sizes), hardware.vector_bytes)


class Defaults:
    """Gives each variable its part once the vector's is known, and then the usual sizes.

    `copies` is how many the unrolling so far has made of the stage's body.
    """

    def __init__(self, task: StageJob, hardware: Hardware, vector: str, short: str) -> None:
        """`short` is the variable of a window that lies inside each vector, if there is one."""
        self._task, self._hardware, self._vector = task, hardware, vector
        self._window = task.extents.get(short, 1)
        self._extents = task.extents
        self.in_registers = bool(task.path) and "block" in task.path[-1].roles
        others = [var for var in task.free if var not in (vector, short)]
        large = [var for var in others if self._extents[var] > SMALL]
        self._row = large[0] if large else ""  # the dimension that tasks are usually strips of
        self.inside = [var for var in others if var != self._row and self._is_inside(var)]
        self._outside = [var for var in others if var not in (self._row, *self.inside)]

        # A product's block fills the registers with accumulators: vectors, times its partner.
        self._product = product = task.walks.product(task.func.name)
        self._partner = ""
        if product and task.index == len(task.func.stages) - 1 and not self.in_registers:
            self._partner = next((v for v in large if product.shares_across(vector, v)), "")

    def vectors(self, extent: int) -> tuple[int, int]:
        """The lanes of a vector, and how many vectors lie side by side."""
        task, hardware = self._task, self._hardware
        if self._partner and self._product:
            register = hardware.vector_bytes // self._product.size or 1
            usual = SMALL / register if self._product.is_dot else hardware.vector_registers // 8
            count = task.style("sum vectors", (0.25, 0.5, 1, 2, 3, 4), usual)
            return (
                (register, int(count))
                if count == 3 or self._window > 1
                else (int(register * count), 1)
            )
        if self._is_turned and not self.in_registers:
            return _TURNED_SIDE, 1
        lanes = self._lanes()
        if not self.in_registers:
            return lanes, 1 if task.path else task.style("vectors", (1, 2, 3, 4), 1)
        fitting = (n for n in (lanes, lanes // 2, lanes // 4) if n > 2 and not extent % n)
        lanes = next(fitting, lanes)
        return lanes, extent // lanes if extent <= 8 * lanes else 1

    def phase(self, period: int) -> int:
        """Unrolled, each phase does only its own work. Masked, the loads need no shuffles."""
        is_unrolled = self._task.style("phases", ("unrolled", "masked"), "unrolled") == "unrolled"
        return period if is_unrolled else 1

    def reduction_lanes(self, copies: int) -> int:
        return self._lanes() // (2 if copies > 4 else 1)

    def unroll(self, var: str, period: int, lanes: int, copies: int) -> int:
        """Along a variable that is not the vector's."""
        task, extent = self._task, self._extents[var]
        if var == self._partner:
            return self._partner_rows(extent, lanes * copies)
        if self._vector in task.ordered:  # each copy keeps a vector of partial sums
            sums = self._hardware.vector_registers * 3 // 4 if self._product else 4
            return max(n for n in range(1, max(sums // copies, 1) + 1) if extent % n == 0)
        if (var in self.inside and extent <= SMALL) or (self.in_registers and extent <= 16):
            return extent
        if task.path and extent <= _FEW_ROWS and self._shares_rows(var):
            return extent
        if task.stage.is_scan:
            return _SCANS_AT_ONCE if self._vector == "none" and copies == 1 else period
        if var != self._row or self._partner or task.stage.scatters:
            return period
        if self._is_turned:
            return _TURNED_SIDE
        scans_rows = self._is_scanned(self._vector, but_not=var)
        if task.path and not scans_rows:
            return period
        usual = _SCANS_AT_ONCE if scans_rows else 1
        rows = task.style("unrolled rows", (1, 2, 3, 4, 6, 8), usual)
        return max(period, rows - rows % period)

    def steps(self, var: str, extent: int, copies: int) -> int:
        """How far a reduction is unrolled."""
        task = self._task
        is_blocked = self._product is not None and self._vector != var and extent >= 32
        steps = task.style("steps", (1, 2, 4, ALL), 4 if is_blocked else 1)
        if steps == ALL:
            return extent if copies * extent <= MOST_COPIES else 1
        if var != task.ordered[0] or self._window > 1:
            return 1
        is_short = extent <= 8 and copies * extent <= 16 and not task.stage.scatters
        return extent if is_short else steps

    def chunk(self, extent: int) -> int:
        """Of a long product's sum, so that the operands stay in cache."""
        return 256 if self._product and extent > 384 else ALL

    def tile(self, var: str, columns: int) -> int:
        """`columns` is how many tiles lie along the vector."""
        task, extent = self._task, self._extents[var]
        if not self.is_worth_threads or (var in self.inside and len(task.free) > 1):
            return ALL
        wanted = _TASKS_PER_CORE * self._hardware.cores
        rows = task.style("rows", (4, 8, 16, 32, 64, 128, 256, ALL), 128 if self._partner else 32)
        if var in self._outside:
            is_stencil = Reuse.OVERLAP in self._reuse(var) and extent > _FEW_PLANES
            return min(rows, max(1, extent // wanted)) if is_stencil else 1
        planes = prod(self._extents[each] for each in self._outside)
        share = max(1, extent * planes * columns // wanted)
        # A scan down the columns is needed whole, so then the tasks are strips of columns.
        in_columns = self._is_scanned(self._row, but_not=self._vector)
        if var != self._vector:
            return ALL if in_columns or planes >= wanted else min(rows, share)
        if in_columns or (task.stage.scatters and not self._row):
            return min(share, task.style("columns", (16, 32, 64, 128, 192, 256, 384, 1024), 64))
        usual = 256 if self._partner else ALL
        width = task.style("width", (1, 32, 64, 128, 256, 512, 1024, ALL), usual)
        if not self._row or (rows == ALL and width == ALL):
            return min(width, share) if share < extent else width
        return ALL if width >= extent else width

    def inner_order(self, variables: list[str]) -> list[str]:
        """Down a product's panel, the vectors that are loaded stay in cache."""
        has_choice = self._partner in variables and self._vector in variables
        if has_choice and self._task.style("sum walk", ("down", "across"), "down") == "down":
            return sorted(variables, key=lambda var: var != self._partner)
        return variables

    def reduction_place(self, innermost: PlannedLoop) -> str:
        task = self._task
        if task.stage.scatters:
            return "around row" if innermost.var == self._vector else "inside"
        if self.in_registers or self._vector in task.ordered:
            return "inside"
        return task.style("reduction", ("inside", "around row", "around tile"), "inside")

    def parallel(self, outermost: PlannedLoop, can_fuse: bool) -> str:
        if not self.is_worth_threads:
            return "none"
        is_enough = outermost.extent >= 2 * _TASKS_PER_CORE * self._hardware.cores
        return "outermost" if is_enough or not can_fuse else "fused"

    @property
    def is_worth_threads(self) -> bool:
        task = self._task
        own = prod(self._extents.values()) * (task.stage.operations + 2)
        is_whole = not task.path and len(task.func.stages) == 1
        return max(own, task.walks.work(task.func.name) * is_whole) >= _WORTH_THREADS

    def _lanes(self) -> int:
        task, hardware = self._task, self._hardware
        natural = _natural_lanes(task, hardware)
        if self._window > 1:  # a product's sums are wider than what it loads
            loaded = hardware.vector_bytes // (1 if self._product else min(task.func.sizes))
            return max(2, loaded // self._window)
        width = 1 if self._product else task.walks.window_width(task.func.name)
        if width > 1 and packs_windows(task.chooser, hardware):
            return 2 * hardware.vector_bytes // width
        lanes = int(natural * task.style("lanes", (0.25, 0.5, 1, 2), 1))
        if self._vector in task.stage.clamps and not (
            hardware.knows_sizes or task.stage.operations
        ):
            return min(lanes, _EDGE_LANES)
        return lanes

    def _shares_rows(self, var: str) -> bool:
        """Whether a producer's few rows are computed side by side, to load what they share once."""
        task = self._task
        indices = (index for read in task.stage.reads for index in read.indices)
        overlaps = any(index.spread > 1 and var in dict(index.terms) for index in indices)
        if not overlaps or task.stage.rvars or self._extents[var] == 1:
            return False
        return task.style("producer rows", ("in turn", "together"), "in turn") == "together"

    def _partner_rows(self, extent: int, width: int) -> int:
        hardware, product = self._hardware, self._product
        assert product is not None
        if product.is_dot and width <= SMALL:  # each point has a vector of partial sums
            most = hardware.vector_registers * 3 // 4 // width
        else:
            vectors = max(1, width * product.size // hardware.vector_bytes)
            most = (hardware.vector_registers - vectors - 1) // vectors  # the rest hold operands
        most = int(most * self._task.style("sum registers", (0.5, 0.7, 0.85, 1), 1))
        rows = unroll_factors(extent, min(most, 12))
        return min(rows, key=lambda count: -(-extent // count) * (count + 1))

    def _reuse(self, var: str) -> Reuse:
        return self._task.walks.reuse(self._task.func.name, var)

    def _is_scanned(self, var: str, but_not: str) -> bool:
        return Reuse.WHOLE in self._reuse(var) & ~self._reuse(but_not)

    def _is_inside(self, var: str) -> bool:
        """Whether all of a short dimension, such as the colours, is done before the next row."""
        if not 1 < self._extents[var] <= _FEW_PLANES:
            return self._extents[var] == 1
        if self.in_registers or self._task.store_cost(var) <= 1:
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
