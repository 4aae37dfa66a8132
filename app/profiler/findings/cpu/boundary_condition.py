"""A boundary condition is inlined in a hot loop, which works out the edges at each access."""

from __future__ import annotations

from collections.abc import Iterator

from ....base.source import Site
from ...formats.units import plural
from ..drafts import FindingDraft
from . import directives
from .edges import boundary_conditions
from .instructions import census, index_work
from .run import CpuRun

RULE = "boundary-condition"
TURN = -1  # it is why the accesses are irregular

_MOSTLY = 0.5
_LOOP_CONTROL = 0.15  # of a loop's instructions: as many serve any index


def find(run: CpuRun) -> Iterator[FindingDraft]:
    for nest in run.hot_nests:
        for func, accesses in boundary_conditions(run, nest):
            if run.clamped_part(nest) <= _MOSTLY:
                continue
            work = index_work(run, nest, accesses)
            if (part := run.part_of_issuing(work)) < _LOOP_CONTROL:
                continue
            uses = run.inlined_in(nest)[func.name]
            yield FindingDraft(
                Site(func.span, func.name, nest.name),
                run.claim_lines(work),
                f"The boundary condition `{func.name}` is inlined in the loops of `{nest.name}`",
                f"{nest.title} {run.taking([nest])}. It works out where the edges of"
                f" `{accesses[0].storage.name}` are, for {plural(uses, 'load')} a point, with"
                f" {census(work)}: {part:.0%} of its instructions' time.",
                "Store the bounded Func, so that each of its points is worked out once. Or pad"
                " the input, and leave the boundary condition out.",
                list(directives.ways_to_store(run, func, [nest])),
            )
