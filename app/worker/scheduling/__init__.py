"""The requests behind the directive menu and new named schedules."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import NamedTuple

from ...base.source import Span
from ..messages import Context, Request
from ..requests import ProfileScript
from ..scripts import isolated

_TURN = 0.15  # seconds of checking in one request, so that F5 never waits long behind a menu


class Directive(NamedTuple):
    group: str  # its submenu; "" for the menu itself
    line: str
    text: str  # of the whole file, with the line added
    line_number: int


class Directives(NamedTuple):
    legal: list[Directive]
    resume_at: int | None  # None: there are no more to check


@dataclass(frozen=True)
class FindDirectives(Request[Directives]):
    """The next few legal directives for a Func, or for one of its loops."""

    run: ProfileScript
    func: str | Span  # its name, or the line of its first definition
    loop: str = ""
    start: int = 0

    def perform(self, context: Context) -> Directives:
        from ..inspection import Inspection
        from ..scope import scope_for
        from .candidates import candidates_for

        run = self.run
        if context.kept.get("directives", (None,))[0] != run.token:
            with isolated(run.script, context):
                inspection = Inspection(run.script, run.target, run.pipeline, self.func)
            scope = scope_for(inspection.function, inspection)
            listed = candidates_for(inspection, scope, self.loop)
            context.kept["directives"] = run.token, inspection, scope, listed
        _, inspection, scope, candidates = context.kept["directives"]

        legal, deadline = [], time.monotonic() + _TURN
        for index in range(self.start, len(candidates)):
            group, line, changed = candidates[index]
            if inspection.accepts(line, scope.spot.names, changed):
                legal.append(Directive(group, line, *scope.text_with([line], [changed])))
            if time.monotonic() > deadline:
                return Directives(legal, index + 1)
        del context.kept["directives"]
        return Directives(legal, None)


class Draft(NamedTuple):
    text: str
    caveats: list[str]  # where it is not an exact copy


@dataclass(frozen=True)
class DraftSchedule(Request[Draft]):
    """The text of a schedule file that does what the script does now."""

    run: ProfileScript

    def perform(self, context: Context) -> Draft:
        from ..inspection import Inspection
        from .draft import draft_schedule
        from .transcript import Transcript

        run, transcript = self.run, Transcript()
        with isolated(run.script, context), transcript.listening():
            inspection = Inspection(run.script, run.target, run.pipeline, None)
        return Draft(*draft_schedule(inspection, transcript))
