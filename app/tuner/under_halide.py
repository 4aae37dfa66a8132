"""Measures under Halide the gain of a schedule that is tuned for our compiler, within budget.

Halide may take from one to over thirty times as long as we do to compile a schedule. So it
compiles the starting schedule during the search, and then the best so far, which shows how much
time to leave for the winner.
"""

from __future__ import annotations

from dataclasses import replace

from ..base.errors import LanescopeError
from .lab.finals import Verdict, run_finals
from .lab.local import LocalLab
from .lab.processes import Deadline, TrialProcess
from .trials import Trial, TrialOutcome

# Shares of the budget.
_START_AT, _REHEARSAL_AT = 0.3, 0.45
_MOST_FOR_START, _MOST_RESERVED = 0.15, 0.25
_TIMING_SECONDS = 1.5
_SAFETY = 2  # the winner may be harder to compile than the schedule that was rehearsed


class HalideCheck:
    def __init__(self, lab: LocalLab, start: str | None, budget: float) -> None:
        self._lab, self._start, self._budget = lab, start, budget
        self._workers: dict[str | None, TrialProcess] = {}
        self._start_failure: TrialOutcome | None = None
        self._problem = ""  # why the pipeline does not run under Halide
        self._rehearsed: Trial | None = None
        self._compile_seconds = 0.0  # of the rehearsal, so far

    def advance(self, spent: float, best: Trial | None, deadline: Deadline) -> None:
        """Call it often during the search, with the share of the budget that is spent."""
        if spent > _START_AT:
            self.begin(self._start, deadline)
        if spent > _REHEARSAL_AT and best and not self._rehearsed:
            self._rehearsed = best
            self.begin(best.candidate.text, deadline)
        worker = self._workers.get(self._rehearsed.candidate.text) if self._rehearsed else None
        if worker and worker.is_working:
            self._compile_seconds = worker.waited
        worker, limit = self._workers.get(self._start), _MOST_FOR_START * self._budget
        if worker and worker.is_working and worker.waited > limit:
            worker.end()
            detail = f"it was still compiling after {limit:.2g} s"
            self._start_failure = TrialOutcome("unfinished", detail=detail)

    def begin(self, text: str | None, deadline: Deadline) -> None:
        """Has Halide compile a schedule in the background."""
        if text not in self._workers and not self._problem:
            try:
                if not self._workers:
                    self._lab.open(deadline)
                self._workers[text] = self._lab.start_compiling(text, deadline, launches=True)
            except LanescopeError as error:
                self._problem = error.cause

    @property
    def only_choice(self) -> Trial | None:
        """The rehearsed trial, if there would be no time to compile another like it."""
        is_slow = _SAFETY * self._compile_seconds + _TIMING_SECONDS > _MOST_RESERVED * self._budget
        return self._rehearsed if is_slow else None

    def reserve(self, start: TrialOutcome | None) -> float:
        """The seconds to leave for `measure`. `start` is how the starting schedule did for us."""
        timing = _TIMING_SECONDS + min(4 * (start.seconds or 0), 2) if start else _TIMING_SECONDS
        compiling = 0.5 + _SAFETY * self._compile_seconds * (self.only_choice is None)
        return 0 if self._problem else min(timing + compiling, _MOST_RESERVED * self._budget)

    def measure(self, winner: str, deadline: Deadline) -> Verdict:
        """Its `seconds` are the winner's, even where Halide runs the starting schedule faster."""
        if self._problem:
            return Verdict(None, None, None, problem=self._problem)
        for text in self._workers.keys() - {winner, self._start}:
            self._workers.pop(text).kill()
        try:
            verdict = run_finals(
                self._lab, [winner], self._start, self._start_failure, deadline, self._workers
            )
        except LanescopeError as error:
            return Verdict(None, None, None, problem=error.cause)
        return replace(verdict, seconds=verdict.finalist_seconds)
