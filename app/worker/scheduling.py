"""The requests behind the directive menu and new named schedules."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import NamedTuple

from .messages import Context, Request
from .requests import ProfileScript
from .scripts import isolated

_TURN = 0.15  # seconds of checking in one request, so that F5 never waits long behind a menu


class Directive(NamedTuple):
    group: str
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
    func: str
    loop: str = ""
    start: int = 0

    def perform(self, context: Context) -> Directives:
        from .candidates import Candidates, scope_for
        from .insertion import with_line_after
        from .inspection import Inspection

        run = self.run
        if context.kept.get("directives", (None,))[0] != run.token:
            with isolated(run.script, context):
                inspection = Inspection(run.script, run.target, run.pipeline, self.func)
            function = inspection.functions[self.func]
            scope = scope_for(function, inspection)
            offer = Candidates(inspection, scope)
            listed = list(offer.for_loop(function, self.loop)) or list(offer.for_func(function))
            context.kept["directives"] = run.token, inspection, scope.spot, listed
        _, inspection, spot, candidates = context.kept["directives"]

        legal, deadline = [], time.monotonic() + _TURN
        for index in range(self.start, len(candidates)):
            group, line, changed = candidates[index]
            if inspection.accepts(line, spot.names, changed):
                legal.append(
                    Directive(group, line, *with_line_after(inspection.text, spot.after, line))
                )
            if time.monotonic() > deadline:
                return Directives(legal, index + 1)
        del context.kept["directives"]
        return Directives(legal, None)


@dataclass(frozen=True)
class DraftSchedule(Request[tuple[str, str]]):
    """The text of a schedule file that does what the script does now, and any reason why not."""

    run: ProfileScript

    def perform(self, context: Context) -> tuple[str, str]:
        from .inspection import Inspection
        from .schedule_draft import draft_schedule

        with isolated(self.run.script, context):
            inspection = Inspection(self.run.script, self.run.target, self.run.pipeline, None)
        return draft_schedule(inspection)
