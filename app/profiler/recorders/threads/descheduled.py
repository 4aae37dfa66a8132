"""Finds when the threads of a probed run were off their cores."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Protocol

import numpy as np

from ....base import system
from ...crowding import seconds_waited
from ..events import ProbedRun, Spans
from .perf_events import PerfRing, SoftwareEvent

SHORTEST, _LEAST_SHARE = 20_000, 0.002  # nanoseconds, and of the run: less is not worth a block
_FEWEST_PEERS, _TIMES_THE_USUAL = 5, 10

PREEMPTED = "The thread was ready, but the system gave its core to other work."
BLOCKED = "The thread slept inside a block, as it does for a lock or for a page from the disk."
INFERRED = (
    "Estimated: the block took far longer than its like, and the system says that the thread waited"
    " this long for a core. It does not allow perf_event_open, which would say when."
)


class Pause(NamedTuple):
    start: int  # nanoseconds; in a run, from its start
    end: int
    why: str


class Pauses(Protocol):
    def of(self, run: ProbedRun) -> list[list[Pause]]:
        """For each lane of the latest run, in order."""

    def forget(self) -> None:
        """Of the runs so far."""


@contextlib.contextmanager
def watching(threads: Sequence[int]) -> Iterator[Pauses]:
    with ExitStack() as cleanup:
        watcher: Pauses | None = None
        with contextlib.suppress(OSError):
            watcher = _Switches(cleanup, threads) if system.IS_LINUX else None
        yield watcher or _Outliers(threads)


class SwitchRecords:
    """The kernel's own record of each time that a thread leaves a core, or gets one."""

    _DUMMY, _WITH_TIME, _TIME_IN_ALL, _WITH_SWITCHES = 9, 1 << 2, 1 << 18, 1 << 26
    _SWITCH_RECORD, _OUT, _PREEMPTED, _ROOM = 14, 1 << 13, 1 << 14, 60_000

    def __init__(self, cleanup: ExitStack, thread: int) -> None:
        """Raises OSError."""
        flags = self._TIME_IN_ALL | self._WITH_SWITCHES
        event = SoftwareEvent(self._DUMMY, 0, self._WITH_TIME, flags=flags)
        self._ring = PerfRing(cleanup, event, thread, self._ROOM)

    def drain(self) -> Iterator[Pause]:
        """Those that began and ended since the last call, by `perf_counter_ns`."""
        left, why = None, ""
        for kind, misc, body in self._ring.drain():
            if kind != self._SWITCH_RECORD:  # records were lost
                left = None
            elif misc & self._OUT:
                left = struct.unpack_from("Q", body)[0]
                why = PREEMPTED if misc & self._PREEMPTED else BLOCKED
            elif left is not None:
                yield Pause(left, struct.unpack_from("Q", body)[0], why)


class _Switches:
    def __init__(self, cleanup: ExitStack, threads: Sequence[int]) -> None:
        self._records = {thread: SwitchRecords(cleanup, thread) for thread in threads}

    def of(self, run: ProbedRun) -> list[list[Pause]]:
        found = {thread: list(self._pauses(each, run)) for thread, each in self._records.items()}
        return [
            [p for p in found.get(thread, ()) if p.why is PREEMPTED or _is_in_a_block(p, own)]
            for thread, own in zip(run.thread_ids or self._records, run.own, strict=False)
        ]

    def forget(self) -> None:
        for records in self._records.values():
            next(records.drain(), None)

    def _pauses(self, records: SwitchRecords, run: ProbedRun) -> Iterator[Pause]:
        """A thread that is still off its core has no work in the run."""
        for pause in records.drain():
            start, end = (min(max(at - run.began, 0), run.complete_until) for at in pause[:2])
            if end - start >= _shortest(run):
                yield Pause(start, end, pause.why)


class _Outliers:
    """Where only a thread's total of waiting is known, it goes to blocks that are far too long."""

    def __init__(self, threads: Sequence[int]) -> None:
        self._threads, self._before = threads, seconds_waited()

    def of(self, run: ProbedRun) -> list[list[Pause]]:
        before, now = self._before, seconds_waited()
        self._before = now
        scopes = np.concatenate([own.scopes for own in run.own])
        durations = np.concatenate([own.durations for own in run.own])
        usual = np.full(scopes.max(initial=0) + 1, np.inf)
        for scope in np.flatnonzero(np.bincount(scopes) >= _FEWEST_PEERS):
            usual[scope] = np.quantile(durations[scopes == scope], 0.75)
        found = []
        for thread, own in zip(map(str, run.thread_ids or self._threads), run.own, strict=False):
            waited, pauses = (now.get(thread, 0) - before.get(thread, 0)) * 1e9, []
            excess = own.durations - usual[own.scopes]
            long = np.flatnonzero(excess > _TIMES_THE_USUAL * usual[own.scopes])
            for index in long[np.argsort(-excess[long])]:
                if (length := int(min(excess[index], waited))) >= _shortest(run):
                    start = int(own.starts[index] + (own.durations[index] - length) // 2)
                    pauses.append(Pause(start, start + length, INFERRED))
                    waited -= length
            found.append(sorted(pauses))
        return found

    def forget(self) -> None:
        self._before = seconds_waited()


def _shortest(run: ProbedRun) -> float:
    return max(SHORTEST, _LEAST_SHARE * run.length)


def _is_in_a_block(pause: Pause, own: Spans) -> bool:
    """A thread that sleeps elsewhere has no work."""
    index = int(own.starts.searchsorted(pause.start, "right")) - 1
    return index >= 0 and pause.end <= own.starts[index] + own.durations[index]


def without(spans: Spans, pauses: Sequence[Pause]) -> tuple[Spans, np.ndarray]:
    """The pieces of the spans that lie outside the pauses, and which are not a span's first."""
    if not pauses:
        return spans, np.zeros(len(spans.starts), bool)
    lows, highs = np.array([pause[:2] for pause in pauses]).T
    ends = spans.starts + spans.durations
    first = highs.searchsorted(spans.starts, "right")  # the first pause that a span may meet
    pieces = np.maximum(lows.searchsorted(ends) - first, 0) + 1
    whose = np.repeat(np.arange(len(pieces)), pieces)
    place = np.arange(len(whose)) - (np.cumsum(pieces) - pieces)[whose]
    following = first[whose] + place
    starts = np.where(place > 0, highs[following - 1], spans.starts[whose])
    stops = np.minimum(np.append(lows, ends.max(initial=0))[following], ends[whose])
    cut = Spans(spans.scopes[whose], starts, np.maximum(stops - starts, 0), spans.values[whose])
    is_kept = (place == 0) | (cut.durations > 0)
    return cut.where(is_kept), place[is_kept] > 0
