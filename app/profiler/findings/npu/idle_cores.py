"""Cores have nothing to do: a loop is not parallel, or has too few iterations for them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For
from ...formats.units import plural
from ..cpu.directives import free_loops
from ..drafts import FindingDraft
from ..fixes import fix
from ..nests import Nest, shown, trips
from .run import NpuRun

RULE = "idle-cores"

_UNEVEN = 0.2  # of the cores' time in a parallel loop


def find(run: NpuRun) -> Iterator[FindingDraft]:
    by_loop: dict[For, list[Nest]] = {}
    for nest in (each for each in run.nests if each.loops):
        by_loop.setdefault(nest.loops[0], []).append(nest)
    cores = run.machine.core.cores
    for outermost, nests in by_loop.items():
        stages = {nest.store.site for nest in nests}
        chosen = np.array([each.stage in stages for each in run.kernel.instructions])
        share = run.experiments.share_of(chosen)
        parallel = [loop for nest in nests for loop in nest.loops if loop.kind is LoopKind.PARALLEL]
        host = next((nest for nest in nests if outermost in nest.own_loops), None)
        if parallel and run.cores > 1:
            yield from _too_few(parallel[0], cores, share)
        elif host and cores > 1 and not parallel:
            yield from _serial(host, cores, share)


def _serial(host: Nest, cores: int, share: float) -> Iterator[FindingDraft]:
    loop = next((each for each in free_loops(host) if not each.is_reduction), None)
    if loop is None or loop.kind is not LoopKind.SERIAL:
        return
    rounds = -(-trips(loop) // cores)
    yield FindingDraft(
        host.store.site,
        share * (1 - rounds / trips(loop)),
        f"`{host.name}` runs on one core of {cores}",
        f"{host.title} takes {share:.0%} of the run, and none of its loops is parallel.",
        f"Make {shown(loop)} parallel. Any tile that is stored outside it must move inside.",
        [fix("Run the outer loop on all cores", host.steps.parallel(loop))],
    )


def _too_few(loop: For, cores: int, share: float) -> Iterator[FindingDraft]:
    tasks = trips(loop)
    idle = 1 - tasks / (-(-tasks // cores) * cores)
    if idle >= _UNEVEN:
        yield FindingDraft(
            loop.site,
            share * idle,
            f"{shown(loop)} deals {plural(tasks, 'iteration')} to {cores} cores",
            f"The cores are idle for {idle:.0%} of that loop, which takes {share:.0%} of the run.",
            f"Split it finer, or fuse it with another loop, to get a multiple of {cores}.",
        )
