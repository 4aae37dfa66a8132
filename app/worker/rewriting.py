"""The requests that change a schedule. Each works on a run's captured calls."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..base.source import Span
from ..profiler.options import Options
from ..profiler.recording import Fix
from ..profiler.target_table import DEFAULT_TARGET, traits_of, with_compiler
from ..rewrite.results import FixTrial, MenuEntry, NewSchedule, WrittenSchedule
from .messages import Context, Request
from .requests import ProfileScript

_TURN = 0.15  # seconds of checking in one request, so that F5 never waits long behind a menu


@dataclass(frozen=True)
class TryFixes(Request[FixTrial]):
    run: ProfileScript
    pipeline: str
    shapes: str | None
    fixes: list[Fix]

    def perform(self, context: Context) -> FixTrial:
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

        run = self.run
        if context.open_menu is None or context.open_menu[0] != run.token:
            capture = run.capture(context)
            options = Options(run.target, pipeline=run.pipeline, settings=run.settings)
            entries = menu_entries(capture, options, self.func, self.loop)
            context.open_menu = run.token, capture, entries
        _, capture, entries = context.open_menu
        legal, deadline = [], time.monotonic() + _TURN
        with capture.surroundings():
            for entry in entries:
                legal += [entry] if entry else []
                if time.monotonic() > deadline:
                    return MenuPart(legal, False)
        context.open_menu = None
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


@dataclass(frozen=True)
class WriteSchedule(Request[WrittenSchedule]):
    """The edit that gives the program itself the run's named schedule."""

    run: ProfileScript

    def perform(self, context: Context) -> WrittenSchedule:
        from ..rewrite.applying import write_schedule

        run, file = self.run, self.run.script.schedule
        assert file
        capture = replace(run, script=replace(run.script, schedule=None)).capture(context)
        capture = replace(capture, program=replace(capture.program, texts=run.script.texts))
        target = with_compiler(run.target, "lanescope") or run.target
        is_accelerated = traits_of(target).runs_on != "cpu"
        options = Options(target if is_accelerated else DEFAULT_TARGET, progress=context.progress)
        return write_schedule(capture, capture.calls_of(run.pipeline)[0], file, options)


@dataclass(frozen=True)
class ExportPipeline(Request[str]):
    run: ProfileScript
    language: str
    is_generator: bool

    def perform(self, context: Context) -> str:
        from ..export import export_text
        from ..export.measured import Measured

        capture = self.run.capture(context)
        call = capture.calls_of(self.run.pipeline)[0]
        measured = Measured(call.pipeline, call.shapes, tuple(call.values), call.features)
        with capture.surroundings():
            return export_text(measured, self.language, self.is_generator)
