"""Makes slices of complete events, and of pairs that begin and end one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .events import ASYNC_BEGIN, ASYNC_END, NO_TIME, Events, Thread
from .interning import Codes, runs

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
    openers, closers = np.concatenate((begun, async_begun)), np.concatenate((ended, async_ended))

    lengths = np.maximum(events.duration[complete], 0)
    last = max(
        events.start.max(initial=NO_TIME), (events.start[complete] + lengths).max(initial=NO_TIME)
    )
    ends = np.where(closers < 0, last, events.start[closers])
    event = np.concatenate((complete, openers)).astype(np.int32)
    thread = events.thread[event]
    thread[len(event) - len(async_begun) :] = _async_threads(events, async_begun)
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
    chosen = chosen[np.lexsort((events.start[chosen], stack_of[chosen]))]
    begins = np.array([head.phase in begin for head in events.heads], bool)[events.head[chosen]]
    names = events.names(chosen)
    partners = np.full(len(chosen), -1)
    # Memory views give Python integers without a list of them all.
    begins_view, names_view, partners_view = begins.data, names.data, partners.data
    for _, stretch in runs(stack_of[chosen]):
        stack: list[int] = []
        for index in range(stretch.start, stretch.stop):
            if begins_view[index]:
                stack.append(index)
            elif stack:
                name = names_view[index]
                depth = -1
                if name and name != names_view[stack[-1]]:
                    depth = _depth_of(name, stack, names_view)
                partners_view[stack.pop(depth)] = index
    partners = partners[begins]
    events.skipped["end with no beginning"] += int(np.sum(~begins) - np.sum(partners >= 0))
    return chosen[begins], np.where(partners < 0, -1, chosen[partners])


def _depth_of(name: int, stack: list[int], names: memoryview) -> int:
    """Events of one instant come in any order, so an end that has a name looks for its own."""
    for depth in range(2, min(len(stack), _DEEPEST_SEARCH) + 1):
        if names[stack[-depth]] == name:
            return -depth
    return -1


def _async_threads(events: Events, begun: np.ndarray) -> np.ndarray:
    threads = Codes({thread: code for code, thread in enumerate(events.threads)})
    homes = zip(events.thread[begun].tolist(), events.head[begun].tolist(), strict=True)
    codes = threads.of(
        Thread(events.threads[thread].pid, f"{events.heads[head].category} (async)".lstrip())
        for thread, head in homes
    )
    events.threads = list(threads)
    return codes
