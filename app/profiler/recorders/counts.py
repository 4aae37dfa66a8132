"""What one run computes and allocates, counted exactly."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from ...engine.ir.linear import highest
from ...engine.ir.pipeline import Dim, LoopKind
from ...engine.ir.program import LoweredProgram
from ...engine.ir.stmt import Allocate, For, Stmt, Storage, children
from ...engine.ir.types import I64
from ...engine.lower import CPU_PASSES, run_passes
from ...engine.lower.instrument.counting import Tally, plan_counting
from ...engine.lower.instrument.probes import is_parallel
from ...engine.runtime.arrays import HostArray
from ...engine.runtime.compiled import compile_program
from ...engine.runtime.frames import Frame
from ...engine.runtime.isa import host_isa
from ..recording import FuncStats
from ..replay import Replay


def count_work(scheduled: LoweredProgram, replay: Replay) -> Counter[Tally]:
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
    scheduled: LoweredProgram,
    counts: Counter[Tally],
    threads: int,
) -> None:
    for func in scheduled.funcs:
        row = rows[func.name]
        if func.inlined:
            uses = func.evaluations.items()
            row.points_computed = sum(n * counts[Tally("stores", *stage)] for stage, n in uses)
            # Its box may be mostly gaps, as under a stride or a look-up, or may have no bounds.
            row.points_needed = min(func.points_needed, row.points_computed) or None
        else:
            row.points_computed = counts[Tally("stores", func.name, 0)]
        row.allocations = row.peak_bytes = 0

    # A Func may be allocated in several places, one after another; a Tuple's parts live together.
    sizes: dict[str, dict[str, int]] = {}
    places = _places(scheduled.body)
    for tally, number in counts.items():
        if isinstance(tally.which, Storage) and number and tally.func and tally.func in rows:
            storage, row, parts = tally.which, rows[tally.func], sizes.setdefault(tally.func, {})
            lanes, is_private = places[storage]
            allocations = math.ceil(number / lanes)
            size = storage.bytes * lanes * (min(threads, allocations) if is_private else 1)
            parts[storage.name] = max(parts.get(storage.name, 0), size)
            row.allocations = (row.allocations or 0) + allocations
            row.peak_bytes = sum(parts.values())


def _places(body: Stmt) -> dict[Storage, tuple[int, bool]]:
    """For each buffer: the vector lanes that allocate it together, and if each thread has one."""
    places, pending = {}, [(body, 1, False)]
    while pending:
        stmt, lanes, is_private = pending.pop()
        if isinstance(stmt, Allocate):
            places[stmt.storage] = lanes, is_private
        elif isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED:
            lanes *= max(1, highest(stmt.extent))
        pending += [(child, lanes, is_private or is_parallel(stmt)) for child in children(stmt)]
    return places
