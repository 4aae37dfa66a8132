"""All that the GPU rules may know of a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from ....base.source import Site
from ....engine.ir.build import as_int, sub
from ....engine.ir.expr import Expr, Op
from ....engine.ir.pipeline import FuncDef, LoopKind, PipelineDef
from ....engine.ir.program import FuncSummary, LoweredProgram
from ....engine.ir.stmt import For, Storage, Store, expressions
from ....engine.lower.gpu.kernel import THREAD_KINDS, Kernel, loads
from ....engine.lower.instrument.counting import Tally
from ....engine.runtime.opencl.commands import Command
from ...recording import KernelStats
from ..nests import Nest, at_middles, find_nests
from .estimates import repeated

WARP = 32  # work-items that run in step
UNKNOWN = 0.5  # for a share that nothing tells


class Touch(NamedTuple):
    """An access to memory."""

    storage: Storage
    first: Expr  # the element
    bytes: int
    site: Site
    store: Store | None  # None for a load
    times: int  # for each work-item, at most

    def offsets(self, kernel: Kernel) -> list[int]:
        """In bytes, for the first warp of a group in the middle; none where data decides them."""
        if self.first.reads:
            return []
        width, height = kernel.group[:2]
        places = []
        for item in range(min(WARP, kernel.work_items)):
            local = item % width, item // width % height, item // (width * height)
            fixed = {
                var: min(max(local[where.dimension], var.low), var.high)
                for var, where in kernel.coordinates.items()
                if where.level == "local"
            }
            places.append(at_middles(self.first, fixed))
        steps = (as_int(sub(place, places[0])) for place in places)
        return [step * self.storage.type.bytes for step in steps if step is not None]


def touches(kernel: Kernel, storages: Collection[Storage]) -> Iterator[Touch]:
    """Those of a group in the middle of the grid."""
    for stmt, times in repeated(kernel.body, 1, both_arms=False):
        if not isinstance(stmt, Store):
            continue
        found: list[tuple[Storage, Expr, Site | None, Store | None]]
        found = [(e.storage, e.args[0], e.site, None) for e in loads(expressions(stmt))]
        found += [(write.storage, write.index[0], stmt.site, stmt) for write in stmt.writes]
        for storage, at, site, store in found:
            if storage in storages:
                first = at.args[0] if at.op is Op.RAMP else at
                size, site = at.type.lanes * storage.type.bytes, site or stmt.site
                yield Touch(storage, first.plain, size, site, store, times)


@dataclass
class Launched:
    """A kernel that ran. Of a plain OpenCL program's, only the figures are known."""

    stats: KernelStats
    site: Site
    share: float  # of the run
    slack: float = UNKNOWN  # the part of its time that lies above its floor
    streaming: float | None = None  # the part that its bytes need at the device's copy rate
    kernel: Kernel | None = None  # for Halide's, what we make of the schedule with no rewriting
    nests: Sequence[Nest] = ()

    @property
    def name(self) -> str:
        return self.stats.name

    @property
    def groups(self) -> int | None:
        return self.stats.groups or (self.kernel.groups if self.kernel else None)

    @property
    def work_items(self) -> int | None:
        """In one group. None where the driver chose, or launches differ."""
        shape = self.stats.work_group or (self.kernel and self.kernel.group)
        return prod(shape) if shape else None

    @property
    def idle(self) -> float:
        """The part of its time that more or better placed threads could save, at most."""
        busiest = max((n for unit, n in self.stats.units.items() if "warps" not in unit), default=0)
        if not self.stats.units:
            return self.slack
        return min(1 - busiest / 100, self.slack if self.kernel else 1)

    @property
    def main(self) -> Nest | None:
        """The stage whose loops are the kernel's grid."""
        return next((nest for nest in self.nests if nest.name == self.site.func), None)

    def advice(self, for_schedule: str, for_kernel: str) -> str:
        """The second is for a plain OpenCL program, which has no Funcs."""
        return for_schedule if self.site.func else for_kernel


def loops_of(nest: Nest, *kinds: LoopKind) -> list[For]:
    """Its own, outermost first, with those of one iteration."""
    loops = (each for each in nest.around if isinstance(each, For))
    return [loop for loop in loops if loop.kind in kinds and loop.site.func == nest.name]


def serial_in_kernel(nest: Nest) -> list[For]:
    """The loops around it that one work-item runs through, outermost first."""
    loops = [each for each in nest.around if isinstance(each, For)]
    first = next(n for n, loop in enumerate(loops) if loop.kind is LoopKind.GPU_BLOCK)
    shared = (LoopKind.GPU_BLOCK, *THREAD_KINDS)
    return [loop for loop in loops[first:] if loop.kind not in shared and loop in nest.loops]


@dataclass
class GpuRun:
    commands: Sequence[Command]  # of one typical run, or of a whole OpenCL program
    seconds: float  # that they took together
    compute_units: int
    kernels: Sequence[Launched] = ()
    nests: Sequence[Nest] = ()
    funcs: Sequence[FuncSummary] = ()
    definitions: dict[str, FuncDef] = field(default_factory=dict)  # by name
    local_bytes: int = 64 << 10  # of a compute unit, where the driver gives no occupancy

    def read(
        self, pipeline: PipelineDef, scheduled: LoweredProgram, counts: Counter[Tally]
    ) -> None:
        self.nests, self.funcs = find_nests(pipeline, scheduled, counts), scheduled.funcs
        self.definitions = {func.name: func for func in pipeline.funcs}

    @property
    def lowered(self) -> list[tuple[Launched, Kernel]]:
        return [(each, each.kernel) for each in self.kernels if each.kernel]

    def of(self, *categories: str) -> list[Command]:
        return [command for command in self.commands if command.activity.category in categories]
