"""Reads a window of events: what held each operation up, and the chain that set the pace."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .model.layout import NO_UNIT, SOURCES, ServedBy, Stall, UopWork

SOURCE_LABELS = {
    ServedBy.NONE: "",
    ServedBy.L1: "L1",
    ServedBy.L2: "L2",
    ServedBy.L3: "L3",
    ServedBy.MEMORY: "memory",
    ServedBy.PREFETCHED_L2: "L2, prefetched",
    ServedBy.PREFETCHED_L3: "L3, prefetched",
    ServedBy.PREFETCHED_MEMORY: "memory, prefetched",
    ServedBy.IN_FLIGHT: "L1, once an earlier miss had brought the line",
    ServedBy.FORWARDED: "an earlier store",
    ServedBy.BLOCKED: "L1, once an overlapping store had reached it",
}
_STALL_LABELS = {
    Stall.NONE: "nothing",
    Stall.WINDOW: "room in the reorder window",
    Stall.REGISTERS: "a free vector register",
    Stall.SCHEDULER: "room in its scheduler",
    Stall.STORE_QUEUE: "room in the store queue",
    Stall.MISPREDICT: "a mispredicted branch",
    Stall.TAKEN_BRANCH: "the fetch after a taken branch",
    Stall.DECODER: "the decoders",
    Stall.PAGE_FAULT: "a page fault",
}
WAIT_LABELS = (
    *_STALL_LABELS.values(),
    "an operand",
    "its unit",
    "its cache line",
    "an earlier store",
)
_OPERAND, _UNIT, _LINE, _STORE = range(len(Stall), len(WAIT_LABELS))


def longest_waits(events: np.ndarray, uops: np.ndarray) -> np.ndarray:
    """For each event, the index in `WAIT_LABELS` of what cost it most cycles."""
    whole = np.flatnonzero(events["is_extra"] == 0)
    before = _previous_in_group(whole[np.argsort(events["core"][whole], kind="stable")], events)
    stalled = np.where(before >= 0, events["issued"] - events["issued"][before], 0)
    is_load = (uops["work"][events["uop"]] == UopWork.LOAD) & (events["is_extra"] == 0)
    late = (events["end"] - events["start"] - uops["latency"][events["uop"]]) * is_load
    delays = [
        np.full(len(events), 0.5),
        late,
        events["start"] - events["ready"],
        (events["ready"] - events["issued"] - 1) * (events["is_extra"] == 0),
        stalled * (events["stall"] != Stall.NONE),
    ]
    met_store = events["source"] >= ServedBy.FORWARDED
    causes: list[Any] = [
        Stall.NONE,
        np.where(met_store, _STORE, _LINE),
        _UNIT,
        _OPERAND,
        events["stall"],
    ]
    return np.choose(np.argmax(delays, axis=0), causes).astype(np.uint8)


def dependences(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Producers and their consumers, through registers and through memory."""
    producers = np.sort(events["producers"], axis=1)
    is_new = np.diff(producers, axis=1, prepend=-1) > 0
    consumers, which = np.nonzero(is_new)
    return producers[consumers, which], consumers


def critical_paths(events: np.ndarray, uops: np.ndarray, lasts: Iterable[int]) -> list[list[int]]:
    """The events that lead to each of `lasts`: each is the one that held the next up longest."""
    executed, issued = _causes(events, uops)
    issue_cycles = events["issued"].tolist()

    def back_from(index: int) -> list[int]:
        path: list[int] = []
        is_issue = False
        while index >= 0:
            # Of operations that only follow each other through the front end, keep one a cycle.
            if not is_issue or issue_cycles[index] != issue_cycles[path[-1]]:
                path.append(index)
            if not is_issue and executed[index] >= 0:
                index = executed[index]
            else:
                index, is_issue = issued[index]
        return path

    return [back_from(last)[::-1] for last in lasts]


def _causes(events: np.ndarray, uops: np.ndarray) -> tuple[list[int], list[tuple[int, bool]]]:
    """For each event, the one that put off its start, or -1; and the one that put off its issue.

    The second comes with whether it did so by its own issue, rather than by its start or end.
    """
    own = np.arange(len(events))
    producers = events["producers"]
    ends = np.where(producers[:, :SOURCES] >= 0, events["end"][producers[:, :SOURCES]], -1)
    latest = producers[own, ends.argmax(axis=1)]
    executed = np.where(ends.max(axis=1) >= events["ready"], latest, -1)
    holders = _previous_in_group(
        np.lexsort((events["start"], events["unit"], events["core"])), events
    )
    awaited_unit = (events["start"] > events["ready"]) & (events["unit"] != NO_UNIT)
    executed = np.where(awaited_unit & (holders < own), holders, executed)
    store = producers[:, SOURCES]
    forwarded_at = events["start"][store] + uops["forward"][events["uop"]]
    awaited_store = (forwarded_at >= events["end"]) | (events["source"] == ServedBy.BLOCKED)
    executed = np.where((store >= 0) & awaited_store, store, executed)

    before = _previous_on_core(events)
    freer = np.full(len(events), -1)
    for core in np.unique(events["core"]):
        mine = np.flatnonzero(events["core"] == core)
        stall, issued = events["stall"][mine], events["issued"][mine]
        retired = np.maximum.accumulate(events["end"][mine])
        retiring = mine[np.minimum(np.searchsorted(retired, issued), len(mine) - 1)]
        by_start = mine[np.argsort(events["start"][mine], kind="stable")]
        starting = by_start[
            np.minimum(np.searchsorted(events["start"][by_start], issued), len(mine) - 1)
        ]
        freer[mine] = np.select(
            [
                np.isin(stall, [Stall.WINDOW, Stall.REGISTERS]),
                stall == Stall.SCHEDULER,
                stall == Stall.MISPREDICT,
            ],
            [retiring, starting, before[mine]],
            -1,
        )
    is_freed = (freer >= 0) & (freer < own)
    causes = np.where(is_freed, freer, before).tolist()
    return executed.tolist(), list(zip(causes, (~is_freed).tolist(), strict=True))


def _previous_on_core(events: np.ndarray) -> np.ndarray:
    """The event before each in program order, or -1."""
    return _previous_in_group(np.argsort(events["core"], kind="stable"), events)


def _previous_in_group(order: np.ndarray, events: np.ndarray) -> np.ndarray:
    previous = np.full(len(events), -1)
    same_core = events["core"][order[1:]] == events["core"][order[:-1]]
    previous[order[1:]] = np.where(same_core, order[:-1], -1)
    return previous
