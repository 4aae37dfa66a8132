"""Times the finalists again, in turn with the starting schedule.

The search favours lucky timings, and so does picking a winner. So the gain that is claimed comes
from further rounds, which had no say in the choice.
"""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from .lab.local import Failed, LocalLab
from .lab.processes import Deadline, OutOfTime, Worker
from .trials import Outcome

_HEATS, _ROUNDS = 7, 15
_TIE = 1.01  # among finalists this close, the shortest file wins
_LATE = "the budget ran out"
_ROUND_SECONDS = 0.015
_LEAST_NOISE = 0.02  # two processes place their memory differently, which no repeat evens out
_FEWEST_ROUNDS = 5  # for the range of the ratios to hold the true median 9 times in 10


@dataclass(frozen=True)
class Verdict:
    winner: int | None  # which finalist; None if the starting schedule stands
    seconds: float | None  # of the schedule that stands
    start_seconds: float | None
    is_start_bound: bool = False  # it was stopped, so takes longer still
    gain: tuple[float, float, float] | None = None  # the median, and a 90% interval around it
    rounds: int = 0
    problem: str = ""  # why something could not be measured


@dataclass(eq=False)
class _Entrant:
    worker: Worker
    seconds: float = 0
    failure: Outcome | None = None


def run_finals(
    lab: LocalLab,
    finalists: Sequence[str],
    start: str | None,
    known: Outcome | None,
    deadline: Deadline,
) -> Verdict:
    """`known` is what the search learnt of the starting schedule, if anything."""
    lab.abandon()
    entrants: list[_Entrant] = []
    try:
        return _Finals(lab, entrants, deadline).run(finalists, start, known)
    finally:
        for entrant in entrants:
            entrant.worker.end()


class _Finals:
    def __init__(self, lab: LocalLab, entrants: list[_Entrant], deadline: Deadline) -> None:
        self._lab, self._entrants, self._deadline = lab, entrants, deadline

    def run(self, finalists: Sequence[str], start: str | None, known: Outcome | None) -> Verdict:
        lab, deadline = self._lab, self._deadline
        is_out = known is not None and known.status in ("slow", "refused", "fault")
        texts = [*finalists[:1], *[start] * (not is_out), *finalists[1:]]
        with contextlib.suppress(OutOfTime):
            for text in texts:
                self._entrants.append(_Entrant(lab.worker(deadline, as_written=text is None)))
        entrants = self._entrants
        starter = entrants[1] if not is_out and len(entrants) > 1 else None
        self._compile(texts)
        rivals = [each for each in entrants if each is not starter]
        with lab.quiet():
            fit = [each for each in rivals if each.failure is None]
            if not fit:
                failure = rivals[0].failure if rivals else None
                return Verdict(None, None, None, problem=failure.detail if failure else _LATE)
            heats = self._rounds(fit, _HEATS, Deadline.after(deadline.left / 2)) if fit[1:] else []
            best = fit[0]
            if heats:
                shares = [[each / statistics.median(heat) for each in heat] for heat in heats]
                medians = [statistics.median(column) for column in zip(*shares, strict=True)]
                tied = [e for e, m in zip(fit, medians, strict=True) if m <= _TIE * min(medians)]
                best = min(tied, key=lambda each: len(finalists[rivals.index(each)]))
            known = starter.failure if starter else known
            pair = [best, starter] if starter and not starter.failure else [best]
            rounds = self._rounds(pair, _ROUNDS, deadline)
        return self._verdict(rivals.index(best), rounds or [[e.seconds for e in pair]], known)

    def _compile(self, texts: Sequence[str | None]) -> None:
        """As many as there is time for, in their order. Those that are left out count as failed."""
        lab, entrants = self._lab, self._entrants
        for entrant in entrants:
            entrant.failure = Outcome("unfinished", detail=_LATE)
        limit = Deadline.after(self._deadline.left * 0.75)
        group = max(2, lab.compilers)
        with contextlib.suppress(OutOfTime):
            for first in range(0, len(entrants), group):
                batch = list(zip(entrants, texts, strict=False))[first : first + group]
                for entrant, text in batch:
                    entrant.worker.send("compile", text)
                slacks = {}
                for entrant, _ in batch:
                    with contextlib.suppress(OutOfTime):
                        limit.wait_for(entrant.worker.connection)
                        slacks[entrant] = entrant.worker.receive()
                    if entrant not in slacks:
                        entrant.worker.end()
                for entrant, slack in slacks.items():
                    self._admit(entrant, slack)
                if not limit.left:
                    break

    def _admit(self, entrant: _Entrant, slack: float | Outcome) -> None:
        lab, deadline = self._lab, self._deadline
        if isinstance(slack, Outcome):
            entrant.failure = slack
            return
        try:
            with lab.quiet():
                entrant.seconds = lab.first_run(entrant.worker, deadline, deadline.left / 3, slack)
            entrant.failure = None
        except Failed as failure:
            entrant.failure = failure.outcome

    def _rounds(self, entrants: list[_Entrant], most: int, until: Deadline) -> list[list[float]]:
        rounds: list[list[float]] = []
        with contextlib.suppress(OutOfTime, Failed):
            while len(rounds) < most:
                if until.left < sum(2 * each.seconds + 2 * _ROUND_SECONDS for each in entrants):
                    break
                for each in entrants[:: -1 if len(rounds) % 2 else 1]:
                    each.seconds = self._lab.time(
                        each.worker, self._deadline, each.seconds, _ROUND_SECONDS
                    )
                rounds.append([each.seconds for each in entrants])
        return rounds

    def _verdict(self, winner: int, rounds: list[list[float]], start: Outcome | None) -> Verdict:
        seconds, *others = (statistics.median(column) for column in zip(*rounds, strict=True))
        if others:
            is_exact = self._lab.hardware.timing == "simulated"
            gain = gain_of([old / new for new, old in rounds], is_exact)
            if gain[1] > 1:
                return Verdict(winner, seconds, others[0], gain=gain, rounds=len(rounds))
            return Verdict(None, others[0], others[0], gain=gain, rounds=len(rounds))
        if start is not None and start.status == "slow" and (start.seconds or 0) > seconds:
            return Verdict(winner, seconds, start.seconds, is_start_bound=True, rounds=len(rounds))
        problem = start.detail if start else _LATE
        return Verdict(winner, seconds, None, rounds=len(rounds), problem=problem)


def gain_of(ratios: Sequence[float], is_exact: bool = False) -> tuple[float, float, float]:
    """The median of the ratios, and an interval for it from their ranks."""
    ordered, count = sorted(ratios), len(ratios)
    median = statistics.median(ordered)
    if is_exact:
        return median, median, median
    skipped = max(0, int((count - 1.645 * count**0.5 - 1) / 2))
    noise = _LEAST_NOISE if count >= _FEWEST_ROUNDS else 0.25
    low, high = ordered[skipped], ordered[-1 - skipped]
    return median, min(low, median * (1 - noise)), max(high, median * (1 + noise))
