"""The sizes that a schedule is tuned for, and how it does at each."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from ..base.errors import LanescopeError
from ..measure.named import named_call
from ..profiler.calls import Call
from ..profiler.recording.compare import Estimate

MOST_SEARCHED = 3  # each costs every trial a run, and under our compiler a compile
_MOST_CAPTURED = 8  # that are timed in the end
_MUCH_SLOWER = 1.15
_TRIFLE = 20e-6  # seconds, as it takes to wake the threads


class Sizes(NamedTuple):
    calls: tuple[Call, ...]  # one for each label, and then the program's other calls
    labels: tuple[str, ...]  # the largest first, then the others that the search times
    untimed: int  # further sizes, at which a schedule is only checked
    has_one_region: bool  # that all the calls ask for


class SizeGain(NamedTuple):
    label: str
    seconds: float | None  # None: there was no time to measure it
    start_seconds: float | None = None
    gain: Estimate | None = None
    is_start_bound: bool = False  # it was stopped, so takes longer still

    @property
    def is_much_worse(self) -> bool:
        if not (self.gain and self.seconds and self.start_seconds):
            return False
        return self.gain.high < 1 and is_much_slower(self.seconds, self.start_seconds)


def is_much_slower(seconds: float, start_seconds: float) -> bool:
    return seconds > _MUCH_SLOWER * start_seconds + _TRIFLE


def sizes_of(captured: Sequence[Call], named: Sequence[str] = ()) -> Sizes:
    """`named` are further sizes, as `named_call` takes them."""
    firsts: dict[str, Call] = {}
    for call in captured:
        firsts.setdefault(_label(call), call)
    chosen = dict(_spread(list(firsts.items()), _MOST_CAPTURED))
    untimed = len(firsts) - len(chosen)
    for text in named:
        try:
            call = _named(captured[0], text).kept()
        except LanescopeError as error:
            cause = f"cannot tune {captured[0].name} at the size {text!r}: {error.cause}"
            raise LanescopeError(cause, error.span, error.remedy) from None
        chosen.setdefault(text if "=" in text else _label(call), call)
    timed = dict(_spread(list(chosen.items()), MOST_SEARCHED)) | chosen
    others = [call for call in captured if not any(call is each for each in timed.values())]
    calls = (*timed.values(), *others)
    regions = {tuple((dim.min, dim.extent) for dim in call.shapes[-1]) for call in calls}
    return Sizes(calls, tuple(timed), untimed, len(regions) == 1)


def _named(call: Call, text: str) -> Call:
    """Behind a boundary condition any input would do, but a small one would time only the edges.

    So an input that is not named grows with the output, where it is a multiple of it.
    """
    made = named_call(call, text)
    if "=" in text:
        return made
    words = []
    for image, old, new in zip(call.pipeline.inputs, call.shapes, made.shapes, strict=False):
        if not image.is_embedded and len(old) == len(call.shapes[-1]):
            extents = [
                max(n.extent, o.extent // was.extent * now.extent * (o.extent % was.extent == 0))
                for o, n, was, now in zip(old, new, call.shapes[-1], made.shapes[-1], strict=True)
            ]
            if extents != [dim.extent for dim in new]:
                words.append(f"{image.name}={'x'.join(map(str, extents))}")
    with contextlib.suppress(LanescopeError):  # a constraint may forbid it
        return named_call(call, " ".join([*words, text])) if words else made
    return made


def total_over_mean(calls: Sequence[Call]) -> float:
    """How much longer one run at each size takes than their geometric mean, by their points."""
    points = [max(1, _points(call)) for call in calls]
    return sum(points) / statistics.geometric_mean(points) if len(points) > 1 else 1


def _spread(sizes: list[tuple[str, Call]], count: int) -> list[tuple[str, Call]]:
    """From the largest to the smallest, at even steps."""
    sizes = sorted(sizes, key=lambda each: -_points(each[1]))
    steps = {round(n * (len(sizes) - 1) / (count - 1)) for n in range(count)}
    return [sizes[step] for step in sorted(steps)]


def _points(call: Call) -> int:
    return prod(dim.extent for dim in call.shapes[-1])


def _label(call: Call) -> str:
    return " x ".join(str(dim.extent) for dim in call.shapes[-1]) or "one value"
