"""Measures two runs again, from the calls that the worker still holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..profiler.recording.compare import InTurn
from .messages import Context, Request
from .requests import ProfileScript

if TYPE_CHECKING:
    from ..programs.capture import Capture


@dataclass(frozen=True)
class TimeInTurn(Request[InTurn | None]):
    """None where it is interrupted. Neither program runs again."""

    old: ProfileScript
    old_index: int
    new: ProfileScript
    new_index: int

    def perform(self, context: Context) -> InTurn | None:
        from ..measure.again import time_in_turn

        old = _call_of(self.old, self.old_index, context)
        new = _call_of(self.new, self.new_index, context)
        return context.unless_stopped(lambda: time_in_turn(old, new))

    def kinds(self) -> tuple[object, ...]:
        return InTurn, type(None)


def _call_of(run: ProfileScript, index: int, context: Context) -> Capture:
    from ..measure.again import call_alone

    held = run.held(context)
    return call_alone(held.capture, held.call_of(index), run.target)
