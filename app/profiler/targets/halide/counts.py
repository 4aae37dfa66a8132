"""What one run of Halide's code computes and allocates, from its statement."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ....engine.lower.instrument.counting import Tally
from ....libhalide.counting import UNKNOWN
from ...recorders.counts import count_work, fill_counts
from ...recording import FuncStats
from ...replay import Replay
from .code import HalideCode


def count_and_fill(
    code: HalideCode, rows: Mapping[str, FuncStats], replay: Replay, threads: int
) -> Counter[Tally]:
    """Gives the counts for our own loops, grown or shrunk to the regions that Halide computes."""
    points = _points(code)
    counts: Counter[Tally] = Counter()
    if code.scheduled:
        ours = count_work(code.scheduled, replay)
        for tally, number in ours.items():
            first = ours[Tally("stores", tally.func, 0)]
            if tally.what == "stores" and first and tally.func in points:
                growth = code.growth[tally.func] = points[tally.func] / first
                number = round(number * growth)
            counts[tally] = number
        fill_counts(rows, code.scheduled, counts, threads)
    else:
        for row in rows.values():
            row.points_needed = None
    for name, number in points.items():
        rows[name].points_computed = number
    _fill_allocations(code, rows, threads)
    return counts


def _points(code: HalideCode) -> dict[str, int]:
    """Of each pure definition, where no data decides it."""
    stored: Counter[str] = Counter()
    unsure = set()
    for node in code.statement.nodes:
        if node.kind == "store" and node.func and node.name in (node.func, f"{node.func}.0"):
            name, count = code.sites.func(node.func), code.counts.get(node)
            if count and node.stage == 0:
                stored[name] += count.amount
                if not count.is_exact:
                    unsure.add(name)
    return {name: number for name, number in stored.items() if name not in unsure}


def _fill_allocations(code: HalideCode, rows: Mapping[str, FuncStats], threads: int) -> None:
    """A Func may be allocated in several places in turn. A Tuple's parts live together."""
    for row in rows.values():
        row.allocations = row.peak_bytes = 0
    sizes: dict[str, dict[str, int]] = {}
    for node, count in code.counts.items():
        if node.kind == "allocate" and count.times and node.holds_func:
            row = rows[code.sites.func(node.func or "")]
            is_private = (
                node.function is not None and node.function.parent is not code.statement.root
            )
            size = count.amount * (min(threads, count.times) if is_private else 1)
            parts = sizes.setdefault(row.name, {})
            parts[node.name] = max(parts.get(node.name, 0), size)
            row.allocations = (row.allocations or 0) + count.times
            row.peak_bytes = sum(parts.values())
    for node, count in code.counts.items():
        if node.kind == "allocate" and node.holds_func and count is UNKNOWN:
            row = rows[code.sites.func(node.func or "")]
            row.allocations = row.peak_bytes = None
