"""Times the finalists again, in turn with the starting schedule.

The search favours lucky timings, and so does picking a winner. So the gain that is claimed comes
from further rounds, which had no say in the choice.
"""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ...measure.timing import in_turns, speedup_of
from ...profiler.recording.compare import Estimate
from ..trials import CompiledTrial, Trial, TrialOutcome, ranked
from .local import LocalLab, TrialFailed
from .processes import Deadline, OutOfTime, TrialProcess
from .ties import WIDEST_TIE, close_to_best, preferred, price_of

_FINALISTS = 5
_FIRST_HEATS, _LATER_HEATS, _ROUNDS = 5, 16, 15  # the later heats are for those still close
_AS_GOOD, _CLOSE = 1.03, 1.1
_WIDE_MARGIN = 1.3  # which the search's own timings can be trusted with
_FAR_SLOWER = 3  # times: then the fewest rounds are enough
_CROWDING_SECONDS = 0.05
_LATE = "the budget ran out"
_LEFT_OUT = TrialOutcome("unfinished", detail=_LATE)
_ROUND_SECONDS = 0.015
_MOST_KEPT_FOR_TIMING = 2.0  # seconds
_LEAST_GAIN = 1.02  # two processes place their memory differently, which no repeat evens out
_FEWEST_ROUNDS = 5  # for the range of the ratios to hold the true median 9 times in 10


@dataclass(frozen=True)
class Verdict:
    winner: int | None  # which finalist; None if the starting schedule stands
    seconds: float | None  # of the schedule that stands
    start_seconds: float | None
    is_start_bound: bool = False  # it was stopped, so takes longer still
    gain: Estimate | None = None
    rounds: int = 0
    problem: str = ""  # why something could not be measured
    compile_seconds: tuple[float, ...] = ()  # of the best finalist, and of the start if known
    unsteadiness: float = 1  # one schedule's slow turns over its quick ones
    is_crowded: bool = False  # its threads had to wait for the cores
    rejected: tuple[tuple[int, str], ...] = ()  # each finalist that is refused or wrong, and why

    @property
    def finalist_seconds(self) -> float | None:
        """Of the best finalist, whether it won or not."""
        if self.winner is None and self.seconds and self.gain:
            return self.seconds / self.gain.value
        return self.seconds


@dataclass(eq=False)
class _Entrant:
    text: str | None
    worker: TrialProcess | None  # once it is compiling
    seconds: float = 0
    compile_seconds: float = 0
    failure: TrialOutcome | None = _LEFT_OUT
    turns: list[float] = field(default_factory=list)


def choose_finalists(trials: Sequence[Trial]) -> list[Trial]:
    ranking = ranked(trials)
    close = [trial for trial in ranking[:_FINALISTS] if trial.score <= 1.15 * ranking[0].score]
    # Scores build on each other, so one bad duel could otherwise bury the true best.
    quickest = sorted(ranking, key=lambda trial: trial.outcome.seconds or 0)[:2]
    as_good = [trial for trial in ranking if trial.score <= WIDEST_TIE * ranking[0].score]
    shortest = sorted(as_good, key=lambda trial: len(trial.candidate.text or ""))[:1]
    cheapest = sorted(as_good, key=lambda trial: trial.outcome.cost)[:1]
    chosen: dict[str | None, Trial] = {}  # a rematch has the text of an earlier trial
    for each in (*close[:1], *shortest, *cheapest, *quickest, *close[1:]):
        chosen.setdefault(each.candidate.text, each)
    return list(chosen.values())[:_FINALISTS]


def is_as_good(trial: Trial, best: Trial) -> bool:
    return trial.score <= _AS_GOOD * best.score


def is_far_behind(trial: Trial, best: Trial) -> bool:
    """By so much that it must not win just because the best was slow to compile again."""
    seconds, least = trial.outcome.seconds or 0, best.outcome.seconds or 0
    return trial.score > _WIDE_MARGIN * best.score and seconds > _WIDE_MARGIN * least


def run_finals(
    lab: LocalLab,
    finalists: Sequence[str],
    start: str | None,
    known: TrialOutcome | None,
    deadline: Deadline,
    early: Mapping[str | None, TrialProcess] | None = None,
    size: int | None = None,
) -> Verdict:
    """`known` is what is known of the starting schedule. `early` are compiles under way.

    `size` picks one of the job's calls, in place of those that the search times.
    """
    lab.abandon()
    waiting = dict(early or {})
    rivals = [_Entrant(text, waiting.pop(text, None)) for text in finalists]
    starter = _Entrant(start, waiting.pop(start, None))
    try:
        return _Finals(lab, deadline, size).run(rivals, starter, known)
    finally:
        for entrant in (*rivals, starter):
            if entrant.worker is not None:
                entrant.worker.kill()


class _Finals:
    def __init__(self, lab: LocalLab, deadline: Deadline, size: int | None) -> None:
        self._lab, self._deadline, self._size = lab, deadline, size
        self._is_exact = lab.hardware.timing == "simulated"

    def run(self, rivals: list[_Entrant], starter: _Entrant, known: TrialOutcome | None) -> Verdict:
        self._starter = starter
        is_out = known is not None and known.status not in ("ok", "inexact")
        if is_out:
            starter.failure = known
        self._compile([rivals[0], *[starter] * (not is_out), *rivals[1:]])
        fit = [each for each in rivals if each.failure is None]
        rejected = tuple(
            (number, each.failure.detail)
            for number, each in enumerate(rivals)
            if each.failure and each.failure.status in ("refused", "inexact", "fault")
        )
        if not fit:
            problem = (rivals[0].failure or _LEFT_OUT).detail
            return Verdict(None, None, None, problem=problem, rejected=rejected)
        with self._lab.host.timing():
            best = self._best_of(fit)
            pair = [best] if starter.failure else [best, starter]
            is_clear = pair[-1].seconds > _FAR_SLOWER * best.seconds
            rounds = self._rounds(pair, _FEWEST_ROUNDS if is_clear else _ROUNDS, self._deadline)
            is_crowded = self._is_crowded(best)
        times = rounds or [[each.seconds for each in pair]]
        dearer = max(1, price_of(best) / price_of(starter))
        return replace(
            self._verdict(rivals.index(best), times, starter.failure, _LEAST_GAIN * dearer),
            compile_seconds=tuple(each.compile_seconds for each in pair),
            unsteadiness=_unsteadiness(best.turns),
            is_crowded=is_crowded,
            rejected=rejected,
        )

    def _is_crowded(self, best: _Entrant) -> bool:
        lab, worker = self._lab, best.worker
        if worker and worker.is_alive and lab.hardware.timing == "on the cores":
            lab.host.leave_alone(worker)
            with contextlib.suppress(OutOfTime, TrialFailed):
                return bool(lab.ask(worker, self._deadline, "is_crowded", _CROWDING_SECONDS))
        return False

    def _best_of(self, fit: list[_Entrant]) -> _Entrant:
        until = Deadline.after(self._deadline.left * 0.6)
        if len(fit) == 1 or not self._rounds(fit, _FIRST_HEATS, until):
            return fit[0]
        if len(fit := close_to_best(fit, _CLOSE, self._is_exact)) > 1:
            self._rounds(fit, _LATER_HEATS, until)
        return preferred(fit, self._is_exact)

    def _compile(self, entrants: list[_Entrant]) -> None:
        """As many as there is time for, in their order. Those that are left out count as failed."""
        lab, left = self._lab, self._deadline.left
        limit = Deadline.after(left - min(left / 4, _MOST_KEPT_FOR_TIMING))
        group = lab.compilers + 1  # one is in the cache, or nearly as quick
        with contextlib.suppress(OutOfTime):
            for first in range(0, len(entrants), group):
                batch = entrants[first : first + group]
                for each in batch:
                    each.worker = each.worker or lab.start_compiling(
                        each.text, self._deadline, size=self._size
                    )
                answers = [_compiled(each.worker, limit) for each in batch if each.worker]
                for entrant, answer in zip(batch, answers, strict=True):
                    self._admit(entrant, answer)
                if not limit.left:
                    break

    def _admit(self, entrant: _Entrant, built: CompiledTrial | TrialOutcome) -> None:
        lab, deadline = self._lab, self._deadline
        if isinstance(built, TrialOutcome):
            entrant.failure = built
            return
        entrant.compile_seconds, slack = built
        assert entrant.worker is not None
        limit = deadline.left / 3
        try:
            with lab.host.timing():
                entrant.seconds = lab.first_run(entrant.worker, deadline, limit, min(slack, limit))
                if entrant is not self._starter and not self._size:
                    lab.check(entrant.worker, deadline)
            entrant.failure = None
        except TrialFailed as failure:
            entrant.failure = failure.outcome

    def _rounds(self, entrants: list[_Entrant], most: int, until: Deadline) -> list[list[float]]:
        rounds: list[list[float]] = []
        turns = in_turns([partial(self._turn, each) for each in entrants])
        with contextlib.suppress(OutOfTime, TrialFailed):
            while len(rounds) < most:
                if until.left < sum(1.3 * each.seconds + 2 * _ROUND_SECONDS for each in entrants):
                    break
                rounds.append(next(turns))
        return rounds

    def _turn(self, each: _Entrant) -> float:
        assert each.worker is not None
        each.seconds = self._lab.time(each.worker, self._deadline, each.seconds, _ROUND_SECONDS)
        each.turns.append(each.seconds)
        return each.seconds

    def _verdict(
        self, winner: int, rounds: list[list[float]], start: TrialOutcome | None, least_gain: float
    ) -> Verdict:
        """Each round holds the winner's time, then that of the starting schedule if it has one."""
        seconds = statistics.median(each[0] for each in rounds)
        if start is None:
            old, _, gain, _ = speedup_of([each[::-1] for each in rounds], self._is_exact)
            if gain.low > 1 and (self._is_exact or gain.value > least_gain):
                return Verdict(winner, seconds, old, gain=gain, rounds=len(rounds))
            return Verdict(None, old, old, gain=gain, rounds=len(rounds))
        if start.status == "slow" and (start.seconds or 0) > seconds:
            return Verdict(winner, seconds, start.seconds, is_start_bound=True, rounds=len(rounds))
        return Verdict(winner, seconds, None, rounds=len(rounds), problem=start.detail)


def _unsteadiness(turns: Sequence[float]) -> float:
    if len(turns) < _FEWEST_ROUNDS or not min(turns):
        return 1
    quick, *_, slow = statistics.quantiles(turns, n=5, method="inclusive")
    return slow / quick


def _compiled(worker: TrialProcess, limit: Deadline) -> CompiledTrial | TrialOutcome:
    try:
        limit.wait_for(worker.connection)
    except OutOfTime:
        worker.kill()
        return TrialOutcome("unfinished", detail=f"it was still compiling when {_LATE}")
    return worker.receive()


def verdict_of_search(
    number: int, best: Trial, start: TrialOutcome | None, problem: str
) -> Verdict:
    """With no finals, only a wide margin in the search displaces the starting schedule."""
    seconds, old = best.outcome.seconds or 0, start.seconds if start else None
    problem = f"the finalists were not timed again: {problem}"
    if old is not None and old < _WIDE_MARGIN * seconds:
        return Verdict(None, old, old, problem=problem)
    is_bound = start is not None and start.status == "slow"
    return Verdict(number, seconds, old, is_bound, problem=problem)
