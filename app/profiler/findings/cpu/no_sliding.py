"""A Func is stored outside the loop that computes it, yet reuses nothing."""

from __future__ import annotations

from collections.abc import Iterator

from ....schedule.directive import LoopArg
from ..drafts import FindingDraft
from ..fixes import fix, steps
from .run import CpuRun

RULE = "no-sliding"


def find(run: CpuRun) -> Iterator[FindingDraft]:
    for remark in {remark.site.func: remark for remark in run.remarks(RULE)}.values():
        name = remark.site.func or ""
        row, stored = run.rows[name], run.funcs[name].store_at
        own = [nest for nest in run.nests if nest.name == name]
        moved = steps(run.funcs[name]).compute_root()
        if stored and stored.func:
            loops = (loop for stage in stored.func.stages for loop in stage.loops)
            is_reduction = any(loop.is_reduction for loop in loops if loop.name == stored.var)
            moved = steps(run.funcs[name]).compute_at(
                stored.func, LoopArg(stored.var, is_reduction)
            )
        yield FindingDraft(
            remark.site,
            run.claim_repeats(name),
            remark.message,
            f"`{name}` {run.taking(own)}. {row.points_computed:,} points are computed for"
            f" {row.points_needed:,} needed.",
            "Compute it at a loop that moves it along one dimension, or where it is stored.",
            [fix("Compute {compute} where it is stored", moved)],
        )
