"""Measures two runs again, from the calls that the worker still holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..base.errors import LanescopeError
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
        try:
            context.can_stop(True)
            try:
                return time_in_turn(old, new)
            finally:
                context.can_stop(False)
        except KeyboardInterrupt:
            return None

    def kinds(self) -> tuple[object, ...]:
        return InTurn, type(None)


def _call_of(run: ProfileScript, index: int, context: Context) -> Capture:
    from ..measure.again import call_alone

    capture, recorded = run.held(context)
    if index >= len(recorded) or (call := recorded[index]) is None:
        raise LanescopeError("only a pipeline's call can be repeated without its program")
    return call_alone(capture, call, run.target)
