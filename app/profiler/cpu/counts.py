"""What one run computes and allocates, counted exactly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from ...engine.ir.pipeline import Dim
from ...engine.ir.program import Program
from ...engine.ir.stmt import Allocate, walk
from ...engine.ir.types import I64
from ...engine.lower import CPU_PASSES, run_passes
from ...engine.lower.counting import Tally, plan_counting
from ...engine.lower.probes import is_parallel
from ...engine.runtime.arrays import HostArray
from ...engine.runtime.compiled import compile_program
from ...engine.runtime.frames import Frame
from ...engine.runtime.isa import host_isa
from ..recording import FuncStats
from ..replay import Replay


def count_work(scheduled: Program, replay: Replay) -> Counter[Tally]:
    """`scheduled` is from `build_program`. The replay's outputs may be overwritten."""
    plan = plan_counting(scheduled)
    if plan.program is not None:
        totals = np.zeros(len(plan.tallies), np.int64)
        extra = HostArray(I64, (Dim(0, len(totals), 1),), totals.ctypes.data, totals)
        compiled = compile_program(run_passes(plan.program, CPU_PASSES), host_isa())
        replay.reset()
        Frame(compiled, [*replay.call.arrays, extra], replay.call.values).run()
        plan.known.update(dict(zip(plan.tallies, totals.tolist(), strict=True)))
    return plan.known


def fill_counts(
    rows: Mapping[str, FuncStats],
    scheduled: Program,
    counts: Counter[Tally],
    threads: int,
) -> None:
    for func in scheduled.funcs:
        row = rows[func.name]
        if func.inlined:
            uses = func.evaluations.items()
            row.points_computed = sum(n * counts[Tally("stores", *stage)] for stage, n in uses)
        else:
            row.points_computed = counts[Tally("stores", func.name, 0)]
        row.allocations = row.peak_bytes = 0

    # A Func may be allocated in several places, one after another; a Tuple's parts live together.
    sizes: dict[str, dict[str, int]] = {}
    loops = [stmt for stmt in walk(scheduled.body) if is_parallel(stmt)]
    private = {s.storage for loop in loops for s in walk(loop) if isinstance(s, Allocate)}
    for tally, number in counts.items():
        if tally.what == "allocations" and number and tally.func in rows:
            row, parts = rows[tally.func], sizes.setdefault(tally.func, {})
            row.allocations = (row.allocations or 0) + number
            storage = tally.which
            size = storage.bytes * (min(threads, number) if storage in private else 1)
            parts[storage.name] = max(parts.get(storage.name, 0), size)
            row.peak_bytes = sum(parts.values())
