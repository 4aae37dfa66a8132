"""Makes slices of complete events, of pairs that begin and end one, and of instants."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .events import ASYNC_BEGIN, ASYNC_END, ASYNC_INSTANT, INSTANTS, Events, TraceThread
from .interning import Codes, stable_order
from .times import NO_TIME

_DEEPEST_SEARCH = 64


@dataclass
class Slices:
    event: np.ndarray  # the one that names it
    closer: np.ndarray  # the event that ends it, or the first again
    thread: np.ndarray  # into `Events.threads`
    start: np.ndarray
    duration: np.ndarray
    unfinished: np.ndarray  # bool: the trace does not say when it ended


def make_slices(events: Events) -> Slices:
    """Adds a thread to `events` for each category of asynchronous slices in a process."""
    complete = events.having("X")
    begun, ended = _pairs(events, ("B",), ("E",), events.thread)
    async_begun, async_ended = _pairs(events, ASYNC_BEGIN, ASYNC_END, events.identity)
    instants, async_instants = events.having(*INSTANTS), events.having(ASYNC_INSTANT)
    asynchronous = np.concatenate((async_begun, async_instants))
    openers = np.concatenate((begun, instants, asynchronous))
    closers = np.concatenate((ended, instants, async_ended, async_instants))

    lengths = np.maximum(events.duration[complete], 0)
    last = max(
        events.start.max(initial=NO_TIME), (events.start[complete] + lengths).max(initial=NO_TIME)
    )
    ends = np.where(closers < 0, last, events.start[closers])
    event = np.concatenate((complete, openers)).astype(np.int32)
    thread = events.thread[event]
    thread[len(event) - len(asynchronous) :] = _async_threads(events, asynchronous)
    return Slices(
        event,
        np.concatenate((complete, np.where(closers < 0, openers, closers))).astype(np.int32),
        thread,
        events.start[event],
        np.concatenate((lengths, ends - events.start[openers])),
        np.concatenate((events.duration[complete] < 0, closers < 0)),
    )


def _pairs(
    events: Events, begin: tuple[str, ...], end: tuple[str, ...], stack_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each event that begins a slice, and the one that ends it or -1."""
    chosen = events.having(*begin, *end)
    chosen = chosen[stable_order(stack_of[chosen])].astype(np.int32)
    stacks, times = stack_of[chosen], events.start[chosen]
    if np.any((times[1:] < times[:-1]) & (stacks[1:] == stacks[:-1])):
        chosen = chosen[np.lexsort((times, stacks))]
    begins = np.array([head.phase in begin for head in events.heads], bool)[events.head[chosen]]

    # Among the events at one depth, each beginning is followed by its end.
    depths = np.cumsum(begins * np.int8(2) - 1, dtype=np.int32) + ~begins
    order = stable_order(depths)
    openers, closers = order[:-1], order[1:]
    paired = begins[openers] & ~begins[closers]
    openers, closers = openers[paired], closers[paired]
    paired = (depths[openers] == depths[closers]) & (stacks[openers] == stacks[closers])
    openers, closers = openers[paired], closers[paired]
    partners = np.full(len(chosen), -1, np.int32)
    partners[openers] = closers

    names = events.names(chosen)
    doubtful = np.unique(stacks[closers[(names[closers] > 0) & (names[closers] != names[openers])]])
    firsts, ends = stacks.searchsorted(doubtful), stacks.searchsorted(doubtful, "right")
    for stretch in map(range, firsts.tolist(), ends.tolist()):
        _pair_by_name(stretch, begins.data, names.data, partners.data)
    partners = partners[begins]
    events.skipped["end with no beginning"] += int(np.sum(~begins) - np.sum(partners >= 0))
    return chosen[begins], np.where(partners < 0, -1, chosen[partners])


def _pair_by_name(
    stretch: range, begins: memoryview, names: memoryview, partners: memoryview
) -> None:
    """Events of one instant come in any order, so an end that has a name looks for its own."""
    stack: list[int] = []
    for index in stretch:
        if begins[index]:
            partners[index] = -1
            stack.append(index)
        elif stack:
            depth = -1
            if names[index] and names[index] != names[stack[-1]]:
                below = range(-2, -min(len(stack), _DEEPEST_SEARCH) - 1, -1)
                depth = next((depth for depth in below if names[stack[depth]] == names[index]), -1)
            partners[stack.pop(depth)] = index


def _async_threads(events: Events, begun: np.ndarray) -> np.ndarray:
    threads = Codes({thread: code for code, thread in enumerate(events.threads)})
    homes = zip(events.thread[begun].tolist(), events.head[begun].tolist(), strict=True)
    codes = threads.of(
        TraceThread(events.threads[thread].pid, f"{events.heads[head].category} (async)".lstrip())
        for thread, head in homes
    )
    events.threads = list(threads)
    return codes
