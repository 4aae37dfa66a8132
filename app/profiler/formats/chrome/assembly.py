"""Fills one recording from the slices, arguments, flows and counters that belong to it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...recording import Column, Counter, Lane, Recording
from .. import limits
from .arguments import ArgumentColumn
from .events import FLOW, Events
from .flows import make_links
from .interning import Codes, runs, stable_order
from .kinds import Kinds
from .layout import KIND_ARGS
from .slices import Slices

_FOREIGN_KIND_ARGS = ("func", "file", "line", "code")


@dataclass
class RecordingPlan:
    """A recording whose lanes are named but empty, and which events go into it."""

    recording: Recording
    lane_of_thread: np.ndarray  # -1 for none
    processes: dict[str, str]  # those that it takes, and the prefix of their counters' names
    origin: int = 0  # nanoseconds
    own: bool = False

    def ticks(self, nanoseconds: np.ndarray) -> np.ndarray:
        return nanoseconds // 1000 if self.recording.unit == "cycles" else nanoseconds


def empty_lane(name: str, group: str) -> Lane:
    return Lane(name, np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.uint16), group)


def assemble(plan: RecordingPlan, events: Events, slices: Slices, folder: Path) -> Recording:
    recording = plan.recording
    _add_blocks(plan, events, slices, folder)
    in_plan = np.array([thread.pid in plan.processes for thread in events.threads], bool)
    flows = events.having(*FLOW)
    flows = flows[in_plan[events.thread[flows]]]
    lane_of = plan.lane_of_thread[events.thread[flows]]
    times = plan.ticks(events.start[flows] - plan.origin)
    recording.links = make_links(events, flows, lane_of, times, recording.lanes)
    samples = events.having("C")
    recording.counters = _counters(plan, events, samples[in_plan[events.thread[samples]]])
    ends = [(lane.starts + lane.durations).max(initial=0) for lane in recording.lanes]
    ends += [counter.times[-1] for counter in recording.counters]
    recording.length = recording.length or int(max(ends, default=0))
    return recording


def _add_blocks(plan: RecordingPlan, events: Events, slices: Slices, folder: Path) -> None:
    """Blocks are numbered through all lanes, lane after lane."""
    lanes = plan.recording.lanes
    order, bounds = _block_order(plan, slices)
    block_of_event = np.full(len(events.head), -1, np.int32)
    for column in (slices.closer, slices.event):
        block_of_event[column[order]] = np.arange(len(order), dtype=np.int32)

    shared: tuple[str, ...] = KIND_ARGS if plan.own else _FOREIGN_KIND_ARGS
    if not any(head.name for head in events.heads if head.phase != "M"):
        shared += ("addr",)  # all that tells instructions apart in some of Ascend's traces
    arguments = {
        key: _by_block(events.arguments[key], block_of_event)
        for key in shared
        if key in events.arguments
    }
    kinds = Kinds(events, folder)
    kind = kinds.of(events.head[slices.event[order]], slices.unfinished[order], arguments)
    plan.recording.kinds, plan.recording.sites = list(kinds.kinds), list(kinds.sites)
    for lane, first, end in zip(lanes, bounds[:-1], bounds[1:], strict=True):
        lane.starts = plan.ticks(slices.start[order[first:end]] - plan.origin)
        lane.durations = plan.ticks(slices.duration[order[first:end]])
        lane.kinds = kind[first:end]
    _add_columns(lanes, bounds, events, block_of_event, KIND_ARGS if plan.own else ())


def _block_order(plan: RecordingPlan, slices: Slices) -> tuple[np.ndarray, np.ndarray]:
    """The plan's slices in the order of blocks, and where each lane's begin."""
    lane = plan.lane_of_thread[slices.thread]
    order = stable_order(lane)
    bounds = lane[order].searchsorted(np.arange(len(plan.recording.lanes) + 1))
    for first, end in pairwise(bounds):
        chosen = order[first:end]
        starts = slices.start[chosen]
        if not np.all(starts[1:] > starts[:-1]):
            order[first:end] = chosen[np.lexsort((-slices.duration[chosen], starts))]
    return order[bounds[0] :], bounds - bounds[0]


def _by_block(argument: ArgumentColumn, block_of_event: np.ndarray) -> ArgumentColumn:
    """With blocks in place of events. Where a beginning and its end both have it, the end wins."""
    blocks = block_of_event[argument.events]
    kept = np.flatnonzero(blocks >= 0)
    kept = kept[np.argsort(blocks[kept], kind="stable")]
    kept = kept[np.diff(blocks[kept], append=-1) != 0]
    return ArgumentColumn(blocks[kept], argument.values[kept], argument.labels)


def _add_columns(
    lanes: list[Lane],
    bounds: np.ndarray,
    events: Events,
    block_of_event: np.ndarray,
    left_out: Collection[str],
) -> None:
    room = limits.ARGUMENT_CELLS
    for key in events.arguments:
        if key in left_out:
            continue
        argument = _by_block(events.arguments[key], block_of_event)
        for index, stretch in runs(bounds.searchsorted(argument.events, "right") - 1):
            size = len(lanes[index].starts)
            if size > room:
                events.skipped["argument past the limits"] += stretch.stop - stretch.start
                continue
            room -= size
            blocks = argument.events[stretch] - bounds[index]
            column = _column(size, blocks, argument.values[stretch], argument.labels)
            lanes[index].columns[key] = column


def _column(size: int, blocks: np.ndarray, values: np.ndarray, labels: list[str] | None) -> Column:
    """A block without the figure gets NaN, or the empty label."""
    if labels is None and len(blocks) == size:
        return Column(values)
    if labels is None and (values.dtype.kind == "f" or np.abs(values.astype(float)).max() < 2**53):
        numbers = np.full(size, np.nan)
        numbers[blocks] = values
        return Column(numbers)
    distinct, which = np.unique(values, return_inverse=True)
    texts = ("", *map(str if labels is None else labels.__getitem__, distinct.tolist()))
    codes = np.zeros(size, np.min_scalar_type(len(texts)))
    codes[blocks] = which + 1
    return Column(codes, texts)


def _counters(plan: RecordingPlan, events: Events, samples: np.ndarray) -> list[Counter]:
    """A curve for each process, name and argument."""
    if not len(samples):
        return []
    is_sample = np.zeros(len(events.head), bool)
    is_sample[samples] = True
    process_of_thread = Codes().of(thread.pid for thread in events.threads).astype(np.int64)
    name_of_head = Codes().of(head.name for head in events.heads)
    used = np.zeros(len(events.head), bool)
    curves: dict[int, list[tuple[str, np.ndarray, np.ndarray]]] = {}
    for key, argument in events.arguments.items():
        chosen = np.flatnonzero(is_sample[argument.events])
        if not len(chosen):
            continue
        values = argument.numbers()[chosen]
        chosen, values = argument.events[chosen][np.isfinite(values)], values[np.isfinite(values)]
        used[chosen] = True
        owner = process_of_thread[events.thread[chosen]] << 32 | name_of_head[events.head[chosen]]
        order = np.lexsort((events.start[chosen], owner))
        for code, stretch in runs(owner[order]):
            curves.setdefault(code, []).append(
                (key, chosen[order[stretch]], values[order[stretch]])
            )
    events.skipped["counter event with no number"] += len(samples) - int(used.sum())
    limits.check_count("counters", len(curves), limits.LANES)

    counters = []
    for _, series in sorted(curves.items()):
        for key, chosen, values in series:
            name = events.heads[events.head[chosen[0]]].name
            name = plan.processes[events.threads[events.thread[chosen[0]]].pid] + name
            unit = "" if key == "value" or not (plan.own or len(series) == 1) else key
            if len(series) > 1 and not plan.own:
                name = f"{name}: {key}"
            times = plan.ticks(events.start[chosen] - plan.origin)
            counters.append(Counter(name, unit, times, values))
    return counters
