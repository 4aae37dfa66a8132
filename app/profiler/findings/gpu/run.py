"""All that the GPU rules may know of a run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from ....base.source import Site
from ....engine.ir.expr import Expr, Op
from ....engine.ir.linear import highest
from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For, Storage, Store, expressions, walk
from ....engine.lower.gpu.kernel import Kernel, loads
from ....engine.runtime.opencl.commands import Command
from ..nests import Nest, placed, trips

WARP = 32  # work-items that run in step


class Touch(NamedTuple):
    """An access to global memory."""

    storage: Storage
    first: Expr  # the element
    bytes: int
    site: Site
    store: Store | None  # None for a load
    times: int  # for each work-item, at most


@dataclass
class Launched:
    kernel: Kernel
    share: float  # of the run
    slack: float  # the part of its time that lies above its floor

    @property
    def groups(self) -> int:
        return prod(highest(each) for each in self.kernel.grid)

    def touches(self) -> Iterator[Touch]:
        buffers = set(self.kernel.buffers())
        for stmt, around in placed(self.kernel.body):
            if not isinstance(stmt, Store):
                continue
            times = prod(trips(loop) for loop in around if isinstance(loop, For))
            found: list[tuple[Storage, Expr, Site | None, Store | None]]
            found = [(e.storage, e.args[0], e.site, None) for e in loads(expressions(stmt))]
            found += [(write.storage, write.index[0], stmt.site, stmt) for write in stmt.writes]
            for storage, at, site, store in found:
                if storage in buffers:
                    first = at.args[0] if at.op is Op.RAMP else at
                    size, site = at.type.lanes * storage.type.bytes, site or stmt.site
                    yield Touch(storage, first.plain, size, site, store, times)


def nests_of(kernel: Kernel, nests: Sequence[Nest]) -> list[Nest]:
    stores = {(each.site.span, each.stage) for each in walk(kernel.body) if isinstance(each, Store)}

    def is_inside(nest: Nest) -> bool:
        loops = (each for each in nest.around if isinstance(each, For))
        return any(loop.site == kernel.site and loop.kind is LoopKind.GPU_BLOCK for loop in loops)

    return [n for n in nests if is_inside(n) and (n.store.site.span, n.store.stage) in stores]


def loops_of(nest: Nest, kind: LoopKind) -> list[For]:
    """Its own, outermost first, with those of one iteration."""
    loops = (each for each in nest.around if isinstance(each, For))
    return [loop for loop in loops if loop.kind is kind and loop.site.func == nest.name]


@dataclass
class GpuRun:
    commands: Sequence[Command]  # of one typical run, or of a whole PyOpenCL program
    seconds: float  # that they took together
    compute_units: int
    kernels: Sequence[Launched] = ()  # only those that our compiler made
    nests: Sequence[Nest] = ()

    def main_nest(self, kernel: Kernel) -> Nest | None:
        """The stage whose loops are the kernel's grid."""
        inside = nests_of(kernel, self.nests)
        return next((nest for nest in inside if nest.name == kernel.site.func), None)

    def of(self, *categories: str) -> list[Command]:
        return [command for command in self.commands if command.activity.category in categories]
