"""Turns flow events into links between blocks."""

from __future__ import annotations

import numpy as np

from ...recording import Lane, Links
from .events import FLOW, Events
from .interning import Codes, runs, stable_order
from .layout import REVERSED_LINK

_START, _STEP, _FINISH = range(3)


def make_links(
    events: Events, flows: np.ndarray, lane_of: np.ndarray, times: np.ndarray, lanes: list[Lane]
) -> list[Links]:
    """`flows` picks events; `lane_of` (-1 for none) and `times` hold a value for each of those."""
    phases = [FLOW.index(head.phase) if head.phase in FLOW else -1 for head in events.heads]
    phase = np.array(phases, np.int8)[events.head[flows]]
    block = _bind(lanes, lane_of, times, (phase == _FINISH) & ~events.encloses[flows])
    _prefer_stated_blocks(events, flows, lanes, lane_of, times, block)

    sources, targets = _steps(events.identity[flows], phase, times)
    bound = (block[sources] >= 0) & (block[targets] >= 0)
    sources, targets = sources[bound], targets[bound]
    used = len(sources) + len(targets) - int(np.sum(sources[1:] == targets[:-1]))
    events.skipped["flow event with no partner or no slice"] += len(flows) - used

    reverses = np.array([head.category == REVERSED_LINK for head in events.heads], bool)
    swap = reverses[events.head[flows[sources]]]
    sources, targets = np.where(swap, targets, sources), np.where(swap, sources, targets)

    labels = Codes()
    label = labels.of(head.name for head in events.heads)[events.head[flows[sources]]]
    order, names = stable_order(label), list(labels)
    links = []
    for code, stretch in runs(label[order]):
        source, target = sources[order[stretch]], targets[order[stretch]]
        links.append(
            Links(lane_of[source], block[source], lane_of[target], block[target], names[code])
        )
    return links


def _steps(identity: np.ndarray, phase: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, ...]:
    """Pairs each flow event with the next of its flow."""
    # With two clocks a flow may seem to finish before it starts. Time need decide only where an
    # identity serves several flows.
    reused = np.bincount(identity[phase == _START], minlength=identity.max(initial=0) + 1) > 1
    order = np.lexsort((times, np.where(reused[identity], _STEP, phase), identity))
    sources, targets = order[:-1], order[1:]
    joined = identity[sources] == identity[targets]
    joined &= (phase[sources] != _FINISH) & (phase[targets] != _START)
    return sources[joined], targets[joined]


def _bind(
    lanes: list[Lane], lane_of: np.ndarray, times: np.ndarray, to_next: np.ndarray
) -> np.ndarray:
    block = np.full(len(times), -1, np.int32)
    order = stable_order(lane_of)
    for index, stretch in runs(lane_of[order]):
        if index >= 0 and len(lanes[index].starts):
            lane, chosen = lanes[index], order[stretch]
            following = lane.starts.searchsorted(times[chosen])
            following[following == len(lane.starts)] = -1
            block[chosen] = np.where(to_next[chosen], following, _enclosing(lane, times[chosen]))
    return block


def _enclosing(lane: Lane, times: np.ndarray) -> np.ndarray:
    """The innermost block at each time, or -1."""
    ends = lane.starts + lane.durations
    block = lane.starts.searchsorted(times, "right") - 1
    block[np.maximum.accumulate(ends)[block] < times] = -1
    missed = np.flatnonzero((block >= 0) & (ends[block] < times))
    if len(missed):
        outer = _outer_blocks(ends)
        while len(missed):
            block[missed] = outer[block[missed]]
            missed = missed[ends[block[missed]] < times[missed]]
    return block


def _outer_blocks(ends: np.ndarray) -> np.ndarray:
    """For each block, the last before it that ends later."""
    outer = np.full(len(ends), -1)
    outer_view, ends_view = outer.data, ends.data
    for index in range(len(ends)):
        candidate = index - 1
        while candidate >= 0 and ends_view[candidate] <= ends_view[index]:
            candidate = outer_view[candidate]
        outer_view[index] = candidate
    return outer


def _prefer_stated_blocks(
    events: Events,
    flows: np.ndarray,
    lanes: list[Lane],
    lane_of: np.ndarray,
    times: np.ndarray,
    block: np.ndarray,
) -> None:
    """Our own flows say which block they mean, where several hold their time."""
    stated = events.arguments.get("block")
    if stated is None or stated.values.dtype != np.int64 or not lanes:
        return
    _, chosen, given = np.intersect1d(flows, stated.events, return_indices=True)
    numbers, homes = stated.values[given], lane_of[chosen]
    sizes = np.array([len(lane.starts) for lane in lanes])
    exists = (homes >= 0) & (numbers >= 0) & (numbers < sizes[homes])
    chosen, numbers, homes = chosen[exists], numbers[exists], homes[exists]
    starts = np.concatenate([lane.starts for lane in lanes])
    durations = np.concatenate([lane.durations for lane in lanes])
    place = (np.cumsum(sizes) - sizes)[homes] + numbers
    fits = (starts[place] <= times[chosen]) & (times[chosen] <= starts[place] + durations[place])
    block[chosen[fits]] = numbers[fits]
