"""Each lane of a vector loads from an address of its own."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ...formats.units import format_bytes
from ..drafts import FindingDraft
from ..fixes import fix
from ..nests import Access, line_of, shown, steps_of, trips
from .instructions import census, lane_work
from .run import CpuRun

RULE = "gather"


def find(run: CpuRun) -> Iterator[FindingDraft]:
    gathered = {remark.site.span for remark in run.remarks(RULE)}
    for nest in run.hot_nests if gathered else ():
        if (lanes := nest.innermost(LoopKind.VECTORIZED)) is None:
            continue
        by_span: dict[object, list[Access]] = {}
        for access in nest.accesses:
            # A clamped or strided load is gathered at the edges only: other rules judge those.
            if access.site.span in gathered and nest.stride(access, lanes) is None:
                by_span.setdefault(access.site.span, []).append(access)
        for accesses in by_span.values():
            access, work = accesses[0], lane_work(run, nest.name, accesses)
            if not work:
                continue
            name, by_data = access.storage.name, None in steps_of(access.element, lanes.var)
            why = "comes from data" if access.is_indirect else "is irregular"
            scalar = fix("Leave the loop scalar", drops=[lanes])
            yield FindingDraft(
                access.site,
                run.claim_lines(work),
                f"Each vector lane loads `{name}` from an address of its own, as the index {why}",
                f"In {nest.title}, {census(work)} fetch the {trips(lanes)} lanes of {shown(lanes)}"
                f" ({line_of(lanes.site)}) from {format_bytes(access.storage.bytes)}:"
                f" {run.part_of_issuing(work):.0%} of its instructions' time.",
                "Compute the value in place of looking it up, or vectorize a loop that the index"
                " does not depend on. A loop that does little else may be faster scalar."
                if by_data
                else "Split the loop by the index's period and unroll, or vectorize another loop.",
                [scalar],
            )
