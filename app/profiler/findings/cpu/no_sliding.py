"""A Func is stored outside the loop that computes it, yet reuses nothing."""

from __future__ import annotations

from collections.abc import Iterator

from ...recording import Fix
from .. import fixes
from ..leads import Lead
from ..work import redundancy
from .run import CpuRun

RULE = "no-sliding"


def find(run: CpuRun) -> Iterator[Lead]:
    for remark in {remark.site.func: remark for remark in run.remarks(RULE)}.values():
        name = remark.site.func or ""
        row, stored = run.rows[name], run.funcs[name].store_at
        share, place = run.share_of([n for n in run.nests if n.name == name]), "compute_root()"
        if stored and stored.func:
            var = fixes.loop(stored.func.name, stored.stage or 0, stored.var)
            place = f"compute_at({fixes.func(stored.func.name)}, {var})"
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
                    [f"{fixes.func(name)}.{place}"],
                )
            ],
        )
