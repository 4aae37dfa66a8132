"""A Func is stored outside the loop that computes it, yet reuses nothing."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.stmt import Allocate, For
from ...recording import Fix
from .. import fixes
from ..leads import Lead
from ..work import redundancy
from . import directives
from .run import CpuRun

RULE = "no-sliding"


def find(run: CpuRun) -> Iterator[Lead]:
    for remark in {remark.site.func: remark for remark in run.remarks(RULE)}.values():
        name = remark.site.func or ""
        own = [nest for nest in run.nests if nest.name == name]
        if not own:
            continue
        row, share, around = run.rows[name], run.share_of(own), own[0].around
        stored = [
            n for n, s in enumerate(around) if isinstance(s, Allocate) and s.storage.func == name
        ]
        outside = [each for each in around[: stored[-1] if stored else 0] if isinstance(each, For)]
        place = f"compute_at({directives.level(outside[-1], run.nests)})" if outside else ""
        yield Lead(
            remark.site,
            share * (1 - 1 / redundancy(row)),
            remark.message,
            f"{row.points_computed:,} points are computed for {row.points_needed:,} needed, in"
            f" {share:.0%} of the run.",
            "Compute it at a loop that moves it along one dimension, or where it is stored.",
            [
                Fix(
                    "Compute it where it is stored",
                    [f"{fixes.func(name)}.{place or 'compute_root()'}"],
                )
            ],
        )
