"""Turns a window of a simulation into lanes and arrows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from ....engine.sim.x86.model.layout import NO_UNIT, UopWork
from ....engine.sim.x86.simulation import Outcome, Window
from ....engine.sim.x86.uops import Uop
from ....engine.sim.x86.waits import (
    SOURCE_LABELS,
    WAIT_LABELS,
    critical_paths,
    dependences,
    longest_waits,
)
from ...recording import Column, Iterations, Links, Shares
from ...recording.builder import RecordingBuilder
from ...recording.timeline.instructions import ENDED, ISSUED, ORDER, READY, RETIRED, WAITED_FOR
from ...recording.timeline.relations import CRITICAL_PATH
from ..code_image import ELSEWHERE
from .code_map import CodeMap
from .loops import JudgedRun

_CATEGORIES = {
    UopWork.LOAD: "load",
    UopWork.PREFETCH: "load",
    UopWork.STORE: "store",
    UopWork.RENAME: "rename",
}
_OUTSIDE = -1


def fill_timeline(
    builder: RecordingBuilder,
    judged: JudgedRun,
    window: Window,
    shares: Mapping[tuple[int, int], Shares],
) -> None:
    """Replaces the recording's lanes and links. A block lasts while it holds its unit.

    `shares` are those of the whole run, by core and unit.
    """
    code, simulation, outcome = (
        judged.code,
        judged.experiments.simulation,
        judged.experiments.outcome,
    )
    recording, events = builder.recording, window.events
    is_whole = outcome.is_all_in(window)
    recording.lanes, recording.length = [], outcome.cycles
    recording.detail = None if is_whole else (window.start, window.end)
    durations = outcome.uops["busy"][events["uop"]].astype(np.int64)
    durations[(events["is_extra"] != 0) | (events["unit"] == NO_UNIT)] = 1
    is_shown = (events["start"] + durations > window.start) & (events["start"] < window.end)
    kinds = _kinds(builder, code, simulation.table.uops, events)
    if (of_sites := recording.site_shares) is not None:  # the kinds may have brought new sites
        recording.site_shares = np.pad(of_sites, (0, len(recording.sites) - len(of_sites)))
    numbers, retired = _in_program_order(events, judged.experiments.loops.is_first)
    recording.iterations = list(_iterations(judged, window, retired))
    columns = {
        ORDER: Column(numbers),
        ISSUED: Column(events["issued"]),
        READY: Column(events["ready"]),
        ENDED: Column(events["end"]),
        RETIRED: Column(retired),
        "Served by": Column(events["source"], tuple(SOURCE_LABELS.values())),
        WAITED_FOR: Column(longest_waits(events, outcome.uops), WAIT_LABELS),
    }

    lane_of, block_of = np.full((2, len(events)), _OUTSIDE, np.int32)
    names = sorted(enumerate(simulation.machine.unit_names), key=lambda pair: pair[0] == NO_UNIT)
    widths = np.diff(
        np.arange(outcome.overview.shape[1]) * outcome.slice_cycles, append=outcome.cycles
    )
    for core in np.flatnonzero(outcome.uses.any(axis=1)).tolist():
        on_core = np.flatnonzero(is_shown & (events["core"] == core))
        for unit, name in names:
            own = on_core[events["unit"][on_core] == unit]
            own = own[np.lexsort((-durations[own], events["start"][own]))]
            lane_of[own], block_of[own] = len(recording.lanes), np.arange(len(own))
            extra = {
                key: Column(column.values[own], column.labels)
                for key, column in columns.items()
                if key != "Served by" or name.startswith(("Load", "Store"))
            }
            starts = events["start"][own]
            if unit != NO_UNIT:
                starts = _one_at_a_time(starts, durations[own])
            where = starts, durations[own], kinds[own]
            lane = builder.lane(name, *where, f"Core {core}", extra)
            if not is_whole:
                busy = outcome.overview[core, :, unit]
                lane.total_blocks = int(outcome.uses[core, unit])
                lane.busy = float(busy.sum() / outcome.cycles)
                lane.overview = _even_slices(busy, widths)
                lane.shares = shares.get((core, unit))

    def links(sources: np.ndarray, targets: np.ndarray, label: str) -> Links:
        shown = is_shown[sources] & is_shown[targets]
        sources, targets = sources[shown], targets[shown]
        return Links(
            lane_of[sources], block_of[sources], lane_of[targets], block_of[targets], label
        )

    recording.links = [
        links(*dependences(events), "dependences"),
        links(*_critical_steps(events, is_shown, outcome), CRITICAL_PATH),
    ]


def _one_at_a_time(starts: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """An operation that took a short gap on a divider puts off those after it."""
    before = np.cumsum(durations) - durations
    return np.maximum.accumulate(starts - before) + before


def _in_program_order(events: np.ndarray, is_first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each event, its instruction's number on its core, and the cycle at which that retired."""
    numbers, retired = np.zeros((2, len(events)), np.int64)
    for core in np.unique(events["core"]):
        mine = np.flatnonzero(events["core"] == core)
        is_whole = events["is_extra"][mine] == 0
        # A further turn is logged before the operation that takes it.
        whole = np.minimum(np.cumsum(is_whole) - is_whole, max(is_whole.sum() - 1, 0))
        numbers[mine] = own = np.cumsum(is_first[events["uop"][mine[is_whole]]])[whole]
        lasts = own.searchsorted(own, "right") - 1
        retired[mine] = np.maximum.accumulate(events["end"][mine])[lasts]
    return numbers, retired


def _iterations(judged: JudgedRun, window: Window, retired: np.ndarray) -> Iterator[Iterations]:
    """Iterations overlap, so each is marked from the retirement of the one before to its own."""
    loops, events = judged.experiments.loops, window.events
    for core in np.unique(events["core"]).tolist():
        mine = np.flatnonzero((events["core"] == core) & (events["is_extra"] == 0))
        uops = events["uop"][mine]
        for number, loop in enumerate(judged.hot):
            inside = np.flatnonzero(loops.of[uops] == loop)
            heads = np.flatnonzero(loops.is_head[uops[inside]] & (inside > 0))
            starts, ends = (
                retired[mine[inside[heads[:-1]] - 1]],
                retired[mine[inside[heads[1:] - 1]]],
            )
            is_held = (starts >= window.start) & (ends <= window.end)
            if is_held.any():
                yield Iterations(number, f"Core {core}", starts[is_held], ends[is_held])


def _critical_steps(
    events: np.ndarray, is_shown: np.ndarray, outcome: Outcome
) -> tuple[np.ndarray, np.ndarray]:
    """The events that each step leaves and reaches. Every core has a path, to its last event."""
    whole = np.flatnonzero(is_shown & (events["is_extra"] == 0))
    in_order = whole[np.argsort(events["end"][whole], kind="stable")]
    lasts = dict(zip(events["core"][in_order].tolist(), in_order.tolist(), strict=True))
    paths = critical_paths(events, outcome.uops, lasts.values()) if lasts else []
    steps = [step for path in paths for step in pairwise(filter(is_shown.__getitem__, path))]
    sources, targets = np.array(steps, np.int64).reshape(-1, 2).T
    return sources, targets


def _even_slices(busy: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The model's last slice is short; a lane's overview has slices that are all alike."""
    edges = np.concatenate([[0], np.cumsum(widths)])
    even = np.linspace(0, edges[-1], len(edges))
    total = np.interp(even, edges, np.concatenate([[0], np.cumsum(busy)]))
    return np.clip(np.diff(total) / np.diff(even), 0, 1).astype(np.float32)


def _kinds(
    builder: RecordingBuilder, code: CodeMap, uops: list[Uop], events: np.ndarray
) -> np.ndarray:
    """An operation inside libm or libc is blamed on the call that its core last made."""
    instructions = code.instructions[events["uop"]]
    for core in np.unique(events["core"]):
        mine = np.flatnonzero(events["core"] == core)
        last_own = np.where(instructions[mine] != ELSEWHERE, np.arange(len(mine)), 0)
        instructions[mine] = instructions[mine][np.maximum.accumulate(last_own)]
    keys = ((instructions + 1) * len(uops) + events["uop"]) * 2 + events["is_extra"]
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    kinds = []
    for first in firsts.tolist():
        number, index = int(events["uop"][first]), int(instructions[first])
        uop, site, line = uops[number], None, None
        note = (
            "a further turn, for another line or element" if events["is_extra"][first] else uop.note
        )
        if index != ELSEWHERE:
            one = code.code.instructions[index]
            site, line = one.site if one.site and one.site.span else code.owners[index], one.line
        if code.instructions[number] == ELSEWHERE:
            note = f"inside {code.library_function(number) or 'a library'}; {note}".removesuffix(
                "; "
            )
            site = site and site._replace(approximate=True)
        listing = "assembly" if line else None
        kinds.append(builder.kind(code.text(number), _category(uop), site, listing, line, note))
    return np.array(kinds, np.int64)[which]


def _category(uop: Uop) -> str:
    return _CATEGORIES.get(uop.work) or ("vector" if uop.is_vector else "scalar")
