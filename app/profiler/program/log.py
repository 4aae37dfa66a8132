"""Listens to the phases of a program's threads while it runs."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count as numbers
from time import perf_counter_ns

from ...base import phases
from ...base.phases import ASIDE, PROFILING, Cause, Phase
from ...base.source import Span
from ...engine.ir.pipeline import PipelineDef
from ...halide.expressions.locations import here
from ..findings.program.run import Build, Recompile
from .blocks import Blocks
from .preemption import Preemptions

MOST_LANES = 32  # beyond them, a new thread takes the lane of one that has ended
_MOST_WATCHED = 16  # threads: each takes memory that the kernel locks
LONGEST_PAUSE = 2_000_000  # nanoseconds between two steps of one definition
_PACKAGE = os.path.dirname(os.path.dirname(phases.__file__)) + os.sep


@dataclass
class _Open:
    phase: Phase
    kind: int
    spent: int = 0


@dataclass
class ThreadLog:
    name: str
    thread: threading.Thread | None = None  # None in another process
    blocks: Blocks = field(default_factory=Blocks)
    is_shared: bool = False  # by threads that ran one after another
    stack: list[_Open] = field(default_factory=list)
    since: int = 0  # its latest mark
    definition: Phase | None = None  # the one that is going on
    muted: int = 0
    preemptions: Preemptions | None = None


class PhaseLog:
    """Times are `perf_counter_ns`, which other processes of this machine share.

    It takes no lock of its own, since the program may fork at any moment.
    """

    def __init__(self) -> None:
        self.kinds: dict[Phase, int] = {}
        self.threads: list[ThreadLog] = []
        self.builds: dict[Hashable, list[Build]] = {}  # by what `note_call` was told
        self.name, self.began, self.ended = "", perf_counter_ns(), 0
        self._numbers = numbers()
        self._own = threading.local()
        self._others: dict[Hashable, ThreadLog] = {}
        self._unused: weakref.WeakKeyDictionary[object, Build] = weakref.WeakKeyDictionary()
        self._used: weakref.WeakKeyDictionary[object, Build] = weakref.WeakKeyDictionary()
        self._defined = 0  # nanoseconds, since the last build

    def begin(self, name: str, is_here: bool = True) -> None:
        """The program starts now: on this thread, or else in another process."""
        self._stop_watching()
        self.name, self.threads, self._own = name, [], threading.local()
        if is_here:
            self._thread()
        self.began = perf_counter_ns()

    def end(self, at: int = 0) -> None:
        """Only the first counts."""
        self.ended = self.ended or at or perf_counter_ns()
        self._stop_watching()

    def enter(self, phase: Phase) -> None:
        thread = self._thread()
        if thread.muted:
            thread.muted += 1
            return
        now = self._mark(thread, 0)
        if phase is ASIDE:
            phase, thread.muted = PROFILING, 1
        elif phase.category == "define":
            phase = self._definition(thread, now)
        elif phase.category not in ("profiling", "script"):
            phase, thread.definition = Phase(*phase[:2], phase.span or _caller(), phase[3]), None
        thread.stack.append(_Open(phase, self.kind(phase)))
        if len(thread.stack) > 1 and thread.stack[-2].phase is PROFILING:
            thread.since = perf_counter_ns()  # finding the line was our work too
            thread.blocks.add(now, thread.since, thread.stack[-2].kind, 0)

    def leave(self, count: int = 1) -> None:
        self._leave(count)

    def leave_compile(self, built: object, causes: Sequence[Cause], count: int) -> None:
        if ended := self._leave(count):
            self.note_compile(built, ended.spent, ended.phase.span, causes)

    def touch(self) -> None:
        thread = self._thread()
        if not thread.stack:
            now, former = perf_counter_ns(), thread.definition
            if (phase := self._definition(thread, now)) is former:
                self.add(thread, thread.since, now, phase, 0)
            thread.since = now

    def add(self, thread: ThreadLog, start: int, end: int, phase: Phase, count: int = 1) -> None:
        thread.blocks.add(start, end, self.kind(phase), count)
        if phase.category == "define":
            self._defined += end - start

    def kind(self, phase: Phase) -> int:
        known = self.kinds.get(phase)
        return self.kinds.setdefault(phase, next(self._numbers)) if known is None else known

    def other_thread(self, key: Hashable) -> ThreadLog:
        """One whose phases are told afterwards, with `add`. The first is taken for the main one."""
        if key not in self._others:
            name = f"Thread {len(self._others)}" if self.threads else "Main thread"
            self._others[key] = ThreadLog(name)
            self.threads.append(self._others[key])
        return self._others[key]

    def note_compile(
        self, built: object, spent: int, span: Span | None, causes: Sequence[Cause] = ()
    ) -> None:
        """Our compiler's work is for a `PipelineDef`. Any other `built` is one of Halide's."""
        build = self._used.get(built) or self._unused.get(built)
        if build is None:
            by_halide = not isinstance(built, PipelineDef)
            build = self._unused[built] = Build(span, self._defined / 1e9, not causes, by_halide)
            self._defined = 0
        if causes:
            build.recompiles.append(Recompile(tuple(causes), spent / 1e9, span))
        else:
            build.compiling += spent / 1e9

    def note_call(self, built: object, family: Hashable, variant: Hashable) -> None:
        """The builds of one `family` are of one pipeline. Its variants differ in constants."""
        if self._unused and (build := self._unused.pop(built, None)):
            self._used[built], build.variant = build, variant
            self.builds.setdefault(family, []).append(build)

    def _thread(self) -> ThreadLog:
        try:
            return self._own.log
        except AttributeError:
            self._own.log = log = self._new_thread(threading.current_thread())
            return log

    def _new_thread(self, thread: threading.Thread) -> ThreadLog:
        for log in self.threads[1:] if len(self.threads) >= MOST_LANES else ():
            former = log.thread
            if former and not former.is_alive() and log.thread is former:
                log.thread, log.is_shared = thread, True
                return log
        is_main = thread is threading.main_thread()
        self.threads.append(log := ThreadLog("Main thread" if is_main else thread.name, thread))
        if self.name and not self.ended and len(self.threads) <= _MOST_WATCHED:
            log.preemptions = Preemptions(threading.get_native_id())
        return log

    def _stop_watching(self) -> None:
        for thread in self.threads:
            if thread.preemptions:
                thread.preemptions.stop()

    def _mark(self, thread: ThreadLog, count: int) -> int:
        """Gives the time since the thread's last mark to the phase that it is in."""
        now = perf_counter_ns()
        if thread.stack:
            top = thread.stack[-1]
            top.spent += now - thread.since
            if top.phase.category == "define":
                self._defined += now - thread.since
            if top.phase.category != "script":
                thread.blocks.add(thread.since, now, top.kind, count)
        elif now - thread.since > LONGEST_PAUSE:
            thread.definition = None
        thread.since = now
        if thread.preemptions:
            thread.preemptions.poll(now)
        return now

    def _leave(self, count: int) -> _Open | None:
        thread = self._thread()
        thread.muted = max(thread.muted - 1, 0)
        if thread.muted or not thread.stack:
            return None
        self._mark(thread, count)
        return thread.stack.pop()

    def _definition(self, thread: ThreadLog, now: int) -> Phase:
        if thread.definition is None or now - thread.since > LONGEST_PAUSE:
            thread.definition = Phase("define", "", _caller())
        return thread.definition


def _caller() -> Span | None:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_PROGRAMS):
        frame = frame.f_back
    return here(frame).span


_NOT_THE_PROGRAMS = _PACKAGE, os.path.join(os.path.dirname(os.__file__), "contextlib.py")
