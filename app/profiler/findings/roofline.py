"""Places a pipeline and its Funcs against a CPU's bandwidth and arithmetic rate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...engine.ir.stmt import Storage
from ..recording import NONE, FuncStats, Roofline, Work
from .limits import Limits
from .nests import Nest
from .work import Traffic, needed_operations, operations_of, total, traffic_of

_LEAST_SHARE = 0.005


def work(
    name: str, operations: float, size: float, seconds: float, least: tuple[float, float], site: int
) -> Work:
    """`least` holds the seconds that its arithmetic needs, and those that its bytes do.

    They are estimates. A time below them was reached, so the floor can be no higher than that.
    """
    arithmetic, memory = least
    found = Work(name, operations, size, seconds, min(max(least), seconds), "memory", site)
    if arithmetic > memory:
        found.bound = "arithmetic"
    if seconds < max(least):
        found.beaten = max(least)
    return found


def points_computed(rows: Mapping[str, FuncStats]) -> dict[str, float]:
    return {name: row.points_computed or 0 for name, row in rows.items()}


def outer_traffic(nests: Sequence[Nest], rows: Mapping[str, FuncStats]) -> Traffic:
    """Of the inputs and outputs."""
    moved = traffic_of(nests, points_computed(rows))
    return total(traffic for storage, traffic in moved.items() if storage.image)


def cpu_roofline(
    name: str,
    seconds: float,
    nests: Sequence[Nest],
    rows: Mapping[str, FuncStats],
    shares: Mapping[str, float],
    limits: Limits,
) -> Roofline | None:
    """`shares` is of each stored Func, with what is inlined in it."""
    outer = outer_traffic(nests, rows)
    if not outer.total or seconds <= 0:
        return None
    rate, far = limits.operations(), limits.bandwidth(outer.total)
    near = limits.bandwidth(0)
    needed, streaming = needed_operations(nests, rows), far.seconds_for(outer)
    whole = work(name, needed, outer.total, seconds, (needed / rate, streaming), NONE)

    def is_far(storage: Storage) -> bool:
        return storage.image is not None or storage.bytes >= outer.total / 2

    parts = []
    for func, share in shares.items():
        own = [nest for nest in nests if nest.name == func]
        if share < _LEAST_SHARE or not own:
            continue
        done = sum(sum(operations_of(nest).values()) for nest in own)
        moved = traffic_of(own, points_computed(rows))
        memory = max(
            far.seconds_for(total(part for storage, part in moved.items() if is_far(storage))),
            total(moved.values()).total / max(near),
        )
        size, site = total(moved.values()).total, rows[func].site
        parts.append(work(func, done, size, share * seconds, (done / rate, memory), site))
    bandwidth = outer.total / streaming
    return Roofline(rate, bandwidth, whole, parts, max(near), limits.basis, limits.is_rough())
