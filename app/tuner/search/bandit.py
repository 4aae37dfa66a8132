"""Shares the budget among the techniques, by what each has lately gained for its time."""

from __future__ import annotations

import math
from collections.abc import Iterable

_MEMORY = 0.98  # what a technique did counts this much less after each further trial
_CURIOSITY = 0.15


class Bandit:
    """Discounted UCB."""

    def __init__(self, arms: Iterable[str]) -> None:
        self._pulls = dict.fromkeys(arms, 0.0)
        self._rewards = dict.fromkeys(self._pulls, 0.0)

    def choose(self) -> str:
        total = sum(self._pulls.values()) + 1

        def promise(arm: str) -> float:
            pulls = self._pulls[arm]
            if not pulls:
                return math.inf
            return self._rewards[arm] / pulls + _CURIOSITY * math.sqrt(math.log(total) / pulls)

        arm = max(self._pulls, key=promise)
        for each in self._pulls:
            self._pulls[each] *= _MEMORY
            self._rewards[each] *= _MEMORY
        self._pulls[arm] += 1
        return arm

    def reward(self, arm: str, reward: float, cost: float = 1) -> None:
        """`reward` is from 0 to 1, and `cost` is in usual trials."""
        if arm in self._pulls:
            self._rewards[arm] += reward
            self._pulls[arm] = max(self._pulls[arm] + cost - 1, 0.1)
