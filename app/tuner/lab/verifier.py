"""The trial process that checks schedules on the program's other calls, and at other sizes."""

from __future__ import annotations

import time

from ..trials import TrialOutcome, TuningJob
from .processes import Deadline, Host, OutOfTime, TrialProcess

_SCREENING_SHARE = 0.08  # of the time so far
_SCREENING_SECONDS = 1.0  # that screening may take before that share counts


class Verifier:
    def __init__(self, host: Host, job: TuningJob, reference: str, deadline: Deadline) -> None:
        """It prepares in the background. `reference` is a plain schedule for the CPU."""
        self._host, self._job, self._reference = host, job, reference
        self._started, self._spent = time.monotonic(), 0.0
        self.screening_seconds = 0.0  # for the latest schedule
        self._worker = self._start(deadline)

    def _start(self, deadline: Deadline) -> TrialProcess:
        worker = self._host.fork(self._job.target, deadline)
        for call in self._job.calls[self._job.sizes :]:  # one at a time, as each may be large
            worker.ask(deadline, float("inf"), "add_call", call)
        worker.send("prepare_checks", self._reference)
        self._is_preparing = True
        return worker

    def screen(self, text: str, deadline: Deadline) -> str | None:
        """The quick part of the check, if there is time for it."""
        began = time.monotonic()
        allowed = _SCREENING_SECONDS + _SCREENING_SHARE * (began - self._started)
        if self._spent > allowed or self._worker.is_working or not self._worker.is_alive:
            return None
        try:
            # The deadline is the search's, and the finals still need this process.
            answer = self._ask(text, False, Deadline.after(deadline.left + _SCREENING_SECONDS))
        finally:
            self.screening_seconds = time.monotonic() - began
            self._spent += self.screening_seconds
        return answer if isinstance(answer, str) else None

    def problem_with(self, text: str, deadline: Deadline) -> str | None:
        """A schedule that cannot be checked has a problem too."""
        try:
            answer = self._ask(text, True, deadline)
        except OutOfTime:
            return "the budget ran out before it was checked at other sizes"
        if isinstance(answer, TrialOutcome):
            return f"it could not be checked at other sizes: {answer.detail}"
        return answer

    def _ask(self, text: str, is_thorough: bool, deadline: Deadline) -> str | TrialOutcome | None:
        if not self._worker.is_alive:
            self._worker = self._start(deadline)
        if self._is_preparing:
            deadline.wait_for(self._worker.connection)
            self._is_preparing = False
            if isinstance(failure := self._worker.receive(), TrialOutcome):
                self._worker.end()
                return failure
        return self._worker.ask(deadline, float("inf"), "problem_with", text, is_thorough)
