"""The requests that change a schedule. Each works on a run's captured calls."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import NamedTuple

from ..base.source import Span
from ..profiler.options import Options
from ..profiler.recording import Fix
from ..profiler.target_table import DEFAULT_TARGET
from ..rewrite.results import MenuEntry, NewSchedule, Trial
from .messages import Context, Request
from .requests import ProfileScript

_TURN = 0.15  # seconds of checking in one request, so that F5 never waits long behind a menu


@dataclass(frozen=True)
class TryFixes(Request[Trial]):
    run: ProfileScript
    pipeline: str
    shapes: str | None
    fixes: list[Fix]

    def perform(self, context: Context) -> Trial:
        from ..measure.judge import default_judge
        from ..rewrite.trials import try_fixes

        run, capture = self.run, self.run.capture(context)
        call = capture.call_for(self.pipeline, self.shapes)
        target = default_judge(capture) if run.target == DEFAULT_TARGET else run.target
        settings = run.settings if target == run.target else {}
        options = Options(target, settings=settings, progress=context.progress)
        return try_fixes(capture, call, self.fixes, options, True, context.publish)


class MenuPart(NamedTuple):
    legal: list[MenuEntry]
    is_last: bool


@dataclass(frozen=True)
class FindDirectives(Request[MenuPart]):
    """The next few legal directives for a Func, or for one of its loops. Ask until the last."""

    run: ProfileScript
    func: str | Span  # its name, or the line of its first definition
    loop: str = ""

    def perform(self, context: Context) -> MenuPart:
        from ..rewrite.menu import menu_entries

        run, menus = self.run, context.kept.setdefault("menus", {})
        if run.token not in menus:
            capture = run.capture(context)
            options = Options(run.target, pipeline=run.pipeline, settings=run.settings)
            menus.clear()
            menus[run.token] = capture, menu_entries(capture, options, self.func, self.loop)
        (capture, entries), legal, deadline = menus[run.token], [], time.monotonic() + _TURN
        with capture.surroundings():
            for entry in entries:
                legal += [entry] if entry else []
                if time.monotonic() > deadline:
                    return MenuPart(legal, False)
        menus.clear()
        return MenuPart(legal, True)


@dataclass(frozen=True)
class DraftSchedule(Request[NewSchedule]):
    """The text of a schedule file that does what the program does now."""

    run: ProfileScript

    def perform(self, context: Context) -> NewSchedule:
        from ..rewrite.new_schedule import new_schedule

        capture = self.run.capture(context)
        with capture.surroundings():
            return new_schedule(capture, capture.calls_of(self.run.pipeline)[0])
