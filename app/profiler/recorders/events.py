"""Runs probed code, and reads each thread's log of events."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from ...engine.lower.instrument.probes import ProbeScope, ScopeKind
from ...engine.runtime import records
from ...engine.runtime.memory import allocate

MAX_EVENTS = 1 << 22  # in one run, over all threads
SHORTEST_BLOCK = 3e-6  # seconds: two events then cost about 1% of it
_FEW = 8  # so few productions or tasks of a thread are timed, however short they are
_EVENT_BYTES = 16


def is_worth_timing(blocks: int, seconds: float, threads: int) -> bool:
    """Whether so many productions or tasks, which take `seconds` together, get events."""
    return blocks <= _FEW * threads or seconds / blocks >= SHORTEST_BLOCK


class Spans(NamedTuple):
    """Stretches of one thread's time, in nanoseconds from the start of the run."""

    scopes: np.ndarray
    starts: np.ndarray
    durations: np.ndarray
    values: np.ndarray  # a task's index, or the number of tasks in a batch

    def where(self, wanted: np.ndarray) -> Spans:
        return Spans(*(column[wanted] for column in self))


@dataclass
class ProbedRun:
    length: int
    complete_until: int  # less than `length` where a log filled up
    spans: list[Spans]  # for each thread: from each scope's beginning to its end
    own: list[Spans]  # for each thread: the stretches in which a block was the innermost
    began: int = 0  # on the monotonic clock
    thread_ids: list[int] = field(default_factory=list)  # none: in the executable's own order


class Probes(Protocol):
    """Runs an executable's code, or a copy of it, with events at the ends of its scopes."""

    scopes: list[ProbeScope]

    def run(self) -> float: ...

    def read(self) -> ProbedRun: ...


class EventLogs:
    """The probes of code that logs with `ls_event`."""

    def __init__(
        self,
        call: records.CallRecord,
        threads: int,
        run_timed: Callable[[], float],
        scopes: Sequence[ProbeScope],
        events: int,
    ) -> None:
        """`events` is the most that one thread might record."""
        self.scopes, self._call, self._run_timed = list(scopes), call, run_timed
        self._room = min(events, max(MAX_EVENTS // threads, 1 << 16))
        memory = allocate(threads * (self._room + 1) * _EVENT_BYTES)
        self._events = memory.view(np.int64).reshape(threads, self._room + 1, 2)
        self._logs = (records.Log * threads)()
        call.logs = ctypes.addressof(self._logs)
        self._parents = np.array([scope.parent for scope in scopes])
        self._is_memory = np.array([scope.kind is ScopeKind.MEMORY for scope in scopes])
        self._is_fork = np.array([scope.kind is ScopeKind.FORK for scope in scopes])

    def run(self) -> float:
        """Runs once with empty logs, and returns the seconds."""
        for log, events in zip(self._logs, self._events, strict=True):
            log.cursor = events.ctypes.data
            log.end = log.cursor + self._room * _EVENT_BYTES
        self._seconds = self._run_timed()
        return self._seconds

    def read(self) -> ProbedRun:
        """The last run."""
        call, length = self._call, max(1, round(self._seconds * 1e9))
        scale = length / max(1, call.last_tick - call.first_tick)
        run = ProbedRun(length, length, [], [], call.began)
        threads = []
        for log, events in zip(self._logs, self._events, strict=True):
            used = events[: (log.cursor - events.ctypes.data) // _EVENT_BYTES]
            times = ((used[:, 0] - call.first_tick) * scale).astype(np.int64)
            # A thread that moves to another core may see its counter step back a little.
            times = np.maximum.accumulate(times.clip(0, length))
            threads.append((times, used[:, 1] & 0xFFFFFFFF, used[:, 1] >> 32))
            if len(used) == self._room:
                run.complete_until = min(run.complete_until, int(times[-1]))
        for times, codes, values in threads:
            kept = times <= run.complete_until
            run.spans.append(_pair(times[kept], codes[kept], values[kept], run.complete_until))
            run.own.append(self._own_stretches(times[kept], codes[kept]))
        return run

    def _own_stretches(self, times: np.ndarray, codes: np.ndarray) -> Spans:
        drawn = ~self._is_memory[codes >> 1]
        times, scopes, ends = times[drawn], codes[drawn] >> 1, codes[drawn] & 1
        innermost = np.where(ends, self._parents[scopes], scopes)[:-1]
        stretches = Spans(innermost, times[:-1], np.diff(times), innermost * 0)
        return stretches.where((innermost != 0) & ~self._is_fork[innermost])


def _pair(times: np.ndarray, codes: np.ndarray, values: np.ndarray, until: int) -> Spans:
    """A scope is never open twice on a thread, so its events alternate. A last one may be open."""
    order = np.argsort(codes >> 1, kind="stable")
    times, codes, values = (np.append(column[order], 0) for column in (times, codes, values))
    begins = np.flatnonzero(codes[:-1] & 1 == 0)
    closed = codes[begins + 1] == codes[begins] + 1
    ends = np.where(closed, times[begins + 1], until)
    carried = values[begins] + np.where(closed, values[begins + 1], 0)
    return Spans(codes[begins] >> 1, times[begins], ends - times[begins], carried)
