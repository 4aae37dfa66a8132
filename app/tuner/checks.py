"""Checks a schedule that has not won, as the winner is checked, before it is saved."""

from __future__ import annotations

from ..measure.correctness import ScheduleCheck
from ..profiler.options import Options
from ..profiler.targets import open_target
from ..programs.capture import Capture
from .analysis import outline_of
from .space import plain_text


def problem_with(capture: Capture, pipeline: str | None, target_name: str, text: str) -> str | None:
    """Its trial has compared the outputs of the first call."""
    target = open_target(Options(target_name))
    with capture.surroundings():
        calls = [target.adapted(call) for call in capture.calls_of(pipeline)]
        plain = plain_text(outline_of(calls[0], calls[1:]))
        check = ScheduleCheck(
            calls, target, reference=lambda call: call.rescheduled(plain), skips_first=True
        )
        return check.problem_with(lambda call: call.rescheduled(text))
