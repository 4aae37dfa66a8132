"""Which finalists the clock cannot tell apart, and which of those a user would rather keep."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import Protocol, TypeVar

from ...measure.timing import estimate_of

WIDEST_TIE = 1.06  # however noisy the machine is
_NARROWEST_TIE = 1.01
_COMPILE_PRICE = 0.01  # of a schedule's time, for each second that it takes to compile
_COMPILE_TIE, _COMPILE_TIE_SECONDS = 1.25, 0.2


class Rival(Protocol):
    text: str | None
    compile_seconds: float
    turns: list[float]  # its seconds in each of the rounds that the rivals ran together


R = TypeVar("R", bound=Rival)


def price_of(rival: Rival) -> float:
    """What its time is multiplied by, for the time that it takes to compile."""
    return 1 + _COMPILE_PRICE * rival.compile_seconds


def close_to_best(rivals: Sequence[R], margin: float, is_exact: bool) -> list[R]:
    ratios = _ratios_to_best(rivals, is_exact)
    return [r for r, each in zip(rivals, ratios, strict=True) if statistics.median(each) <= margin]


def preferred(rivals: Sequence[R], is_exact: bool) -> R:
    """Of those that tie with the best, the quickest to compile, and then the shortest.

    An exact model has no noise, and its verdict must repeat, so there compiling does not count.
    """
    gaps = (estimate_of(each, is_exact) for each in _ratios_to_best(rivals, is_exact))
    tied = [
        rival
        for rival, gap in zip(rivals, gaps, strict=True)
        if gap.value <= (WIDEST_TIE if gap.low <= 1 else _NARROWEST_TIE)
    ]
    if not is_exact:
        most = _COMPILE_TIE * min(each.compile_seconds for each in tied) + _COMPILE_TIE_SECONDS
        tied = [each for each in tied if each.compile_seconds <= most]
    return min(tied, key=lambda each: len(each.text or ""))


def _ratios_to_best(rivals: Sequence[Rival], is_exact: bool) -> list[list[float]]:
    """Round by round, so that a drift in the machine's speed cancels."""
    rounds = min(len(each.turns) for each in rivals)
    times = [
        [
            max(seconds, 1e-12) * (1 if is_exact else price_of(each))
            for seconds in each.turns[:rounds]
        ]
        for each in rivals
    ]

    def over(own: list[float], other: Sequence[float]) -> list[float]:
        return [a / b for a, b in zip(own, other, strict=True)]

    usual = [statistics.median(each) for each in zip(*times, strict=True)]
    best = min(times, key=lambda own: statistics.median(over(own, usual)))
    return [over(own, best) for own in times]
