"""Decides which schedule to try next."""

from __future__ import annotations

import bisect
import math
import random
import statistics
from typing import Protocol

from ..space import SchedulePlan, Space
from ..trials import START, Candidate, Trial
from .bandit import Bandit
from .cost_model import CostModel
from .techniques import TECHNIQUES, pruned

GUESS, PRUNING = "guess", "pruning"
_GUESSING_SHARE = 0.4  # of the search, at most
_PRUNING_SHARE = 0.1  # at its end
_AS_GOOD = 1.02  # times the best
_EXCEPTION_PRICE = 0.002  # of the time: a choice that departs from the style must earn its place
_PROPOSALS = 6  # that the cost model picks one from
_BOLDNESS = 1.0  # standard deviations that a prediction is given the benefit of
_ABSURD = 12  # times the estimated cost of the best, or of the cheapest guess
_USUAL_CODE = 4000  # operations; compiling time grows with them
_USUAL_EDGE_LOADS = 800  # about 2 s of Halide's compiling, in branches that a trial leaves out
_EDGE_PRICE = 0.03 / _USUAL_EDGE_LOADS  # of the time, for each
_MOST_TRIES = 300  # for something new, before the space counts as exhausted


class Strategy(Protocol):
    def propose(self, progress: float) -> Candidate | None:
        """`progress` is the share of the search that is over. None if nothing is left to try."""

    def observe(self, trial: Trial) -> None: ...


class Search:
    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._rng = space, random.Random(seed)
        self._model, self._bandit = CostModel(), Bandit(TECHNIQUES)
        self._plans: dict[str | None, SchedulePlan] = {}  # all that were proposed, by their text
        self._scores: list[float] = []
        self._ranked: list[SchedulePlan] = []
        self._costs: list[float] = []
        guesses = [space.plan(genes) for genes in space.guesses()]
        cheapest = min(plan.tally.cost for plan in guesses)
        self._most_code = max(_USUAL_CODE, 2 * min(plan.tally.code for plan in guesses))
        self._most_edges = max(_USUAL_EDGE_LOADS, min(plan.tally.edge_loads for plan in guesses))
        self._first = guesses[0]
        self._guesses = [
            plan
            for plan in guesses
            if plan.tally.cost <= _ABSURD * cheapest and plan.tally.code <= 2 * self._most_code
            if plan.tally.edge_loads <= self._most_edges
        ] or guesses[:1]

    def propose(self, progress: float) -> Candidate | None:
        while self._guesses and (progress < _GUESSING_SHARE or not self._ranked):
            plan = self._guesses.pop(0)
            if plan.text not in self._plans:
                return self._candidate(GUESS, plan)
        if progress > 1 - _PRUNING_SHARE and (plans := self._prunings()):
            return self._candidate(PRUNING, plans[self._model.predict(plans)[0].argmin()])
        technique = self._bandit.choose()
        plans = self._proposals(technique)
        if not plans:
            return None
        mean, deviation = self._model.predict(plans)
        # A schedule that takes twice as long to compile must promise a little more.
        effort = [0.03 * math.log1p(plan.tally.code / 200) for plan in plans]
        return self._candidate(technique, plans[(mean - _BOLDNESS * deviation + effort).argmin()])

    def _proposals(self, technique: str) -> list[SchedulePlan]:
        ranked, rng = self._ranked or [self._first], self._rng
        best = ranked[0].tally
        plans: dict[str, SchedulePlan] = {}
        for attempt in range(_MOST_TRIES):
            if len(plans) == _PROPOSALS or (plans and attempt > 3 * _PROPOSALS):
                break
            if attempt < _MOST_TRIES // 10:
                plan = self._space.plan(TECHNIQUES[technique](ranked, rng))
            else:  # the neighbourhood is used up
                parent = rng.choice(ranked)
                plan = self._space.plan(rng.choice(list(TECHNIQUES.values()))([parent], rng))
            is_sane = plan.tally.cost <= _ABSURD * best.cost
            is_small = plan.tally.code <= max(self._most_code, 1.5 * best.code)
            is_small &= plan.tally.edge_loads <= self._most_edges
            if plan.text not in self._plans and is_sane and is_small:
                plans[plan.text] = plan
        return list(plans.values())

    def _prunings(self) -> list[SchedulePlan]:
        """Shorter forms of the shortest schedule that is as good as the best."""
        if not self._ranked:
            return []
        as_good = self._ranked[: bisect.bisect(self._scores, _AS_GOOD * self._scores[0])]
        parent = min(as_good, key=lambda plan: len(plan.text))
        plans = (self._space.plan(pruned(parent, self._rng)) for _ in range(_PROPOSALS))
        return [p for p in plans if len(p.text) < len(parent.text) and p.text not in self._plans]

    def _candidate(self, technique: str, plan: SchedulePlan) -> Candidate:
        self._plans[plan.text] = plan
        return Candidate(technique, plan.text, plan.genes)

    def observe(self, trial: Trial) -> None:
        """Also for the trials of an earlier run."""
        candidate = trial.candidate
        if candidate.technique == START:
            return
        plan = self._plans.get(candidate.text) or self._space.plan(candidate.genes)
        self._plans[candidate.text] = plan
        if plan.text != candidate.text:  # another version made it, and the time is not this plan's
            return
        self._model.add(plan, trial.score)
        self._costs.append(trial.outcome.cost)
        price = _EXCEPTION_PRICE * len(plan.exceptions) + _EDGE_PRICE * plan.tally.edge_loads
        score = trial.score * (1 + price)
        gain = self._scores[0] / score - 1 if self._scores else 0
        reward = min(1, 0.3 + 10 * gain) if gain > 0 else 0.1 * (gain > -0.03)
        usual = statistics.median(self._costs[-30:]) or 1
        self._bandit.reward(candidate.technique, reward, min(trial.outcome.cost / usual, 5))
        if math.isfinite(score):
            at = bisect.bisect(self._scores, score)
            self._scores.insert(at, score)
            self._ranked.insert(at, plan)
