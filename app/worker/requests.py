"""The basic requests: profile a script, ask for more of a profile, open a file."""

from __future__ import annotations

import dataclasses
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..base.errors import LanescopeError
from ..base.generator_settings import SettingsByGenerator
from ..engine.ir.program import Text
from ..profiler.options import Options
from ..profiler.recording import Addendum, Recording
from ..profiler.target_table import DEFAULT_TARGET
from ..programs import Program, run_program
from ..programs.cpp.diagnostics import CompileError
from .captures import HeldRun
from .messages import Context, Request
from .restarts import checking_for_restart

if TYPE_CHECKING:
    from ..profiler.findings.under_halide import HalideSide
    from ..programs.capture import Capture

_PROGRESS_INTERVAL = 0.05  # seconds; each report wakes the window, which disturbs the timing


class GeneratorsSeen(NamedTuple):
    generators: SettingsByGenerator


class FurtherErrors(NamedTuple):
    """Those that a compiler reported after the one that the run fails with."""

    errors: tuple[LanescopeError, ...]


@dataclass(frozen=True)
class ProfileScript(Request[list[Recording]]):
    script: Program
    target: str = DEFAULT_TARGET
    runs: int | None = None
    pipeline: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def perform(self, context: Context) -> list[Recording]:
        """Publishes `GeneratorsSeen`, `FurtherErrors`, and an error that came after calls."""
        with checking_for_restart(context):
            capture = self._run(context, timed=True)
            if capture.generators:
                context.publish(GeneratorsSeen(capture.generators))
            if isinstance(capture.failure, CompileError):
                context.publish(FurtherErrors(capture.failure.others))
            profile = capture.profile(live=True)
        context.captures.add(self.token, HeldRun(capture, profile.calls))
        for index in range(len(profile.recordings)):
            context.captures.live[self.token, self.target, index] = profile, index
        if capture.failure:
            context.publish(LanescopeError(*capture.failure.args))
        return list(profile.recordings)

    def kinds(self) -> tuple[object, ...]:
        return *super().kinds(), GeneratorsSeen, FurtherErrors, LanescopeError

    def words(self) -> list[str]:
        return [self.target, *self.settings.values()]

    def capture(self, context: Context) -> Capture:
        """This run's, or the latest of the same program. Only without one does the program run."""
        runs, options = context.captures.all(), self._options(context)
        alike = (
            token
            for token, (capture, _) in reversed(runs.items())
            if capture.serves(options) and capture.is_of(self.script)
        )
        token = self.token if self.token in runs else next(alike, None)
        if token is None:
            print(f"Running {self.script.name} once, to capture its calls.", file=sys.stderr)
            with checking_for_restart(context):
                token, held = self.token, HeldRun(self._run(context, timed=False), [])
            context.captures.add(token, held)
        context.captures.hand_over(token)  # Stop ends the worker
        return context.captures.all()[token].capture

    def held(self, context: Context) -> HeldRun:
        """For more of a run on show, which never runs its program again."""
        if held := context.captures.all().get(self.token):
            return held
        raise LanescopeError(
            "the data of this run is no longer held", remedy="Press F5 to run the program again."
        )

    def _run(self, context: Context, timed: bool) -> Capture:
        context.captures.make_room()
        return run_program(self.script, self._options(context), timed)

    def _options(self, context: Context) -> Options:
        return Options(
            target=self.target,
            runs=self.runs,
            pipeline=self.pipeline,
            settings=self.settings,
            progress=_sparing(context.progress),
            is_quick=True,
            can_stop=context.can_stop,
        )


@dataclass(frozen=True)
class AskProfile(Request[Any]):
    """More of one recording, such as a Func's image. An earlier run's call is profiled again."""

    run: ProfileScript
    index: int
    what: str
    arguments: dict[str, Any]

    def perform(self, context: Context) -> Any:
        from ..profiler.session import profile_calls

        held = self.run.held(context)
        options = dataclasses.replace(held.capture.options, target=self.run.target)
        key, live = (self.run.token, self.run.target, self.index), context.captures.live
        with held.capture.surroundings():
            if key not in live:
                call = held.call_of(self.index)
                live.clear()
                live[key] = profile_calls([call], options, live=True), 0
            profile, index = live[key]
            return profile.request(index, self.what, **self.arguments)

    def kinds(self) -> tuple[object, ...]:
        return Recording, np.ndarray, dict[str, np.ndarray]


@dataclass(frozen=True)
class ArmAssembly(Request[Text]):
    run: ProfileScript
    index: int

    def perform(self, context: Context) -> Text:
        from ..profiler.targets import arm_assembly

        held = self.run.held(context)
        with held.capture.surroundings():
            return arm_assembly(held.call_of(self.index), self.run.target)


@dataclass(frozen=True)
class ProfileUnderHalide(Request["HalideSide | None"]):
    """Halide's code of one recording's call. None where it does not apply, or is interrupted."""

    run: ProfileScript
    index: int
    target: str
    seconds: float

    def perform(self, context: Context) -> HalideSide | None:
        from ..measure.under_halide import applies, halide_side

        capture, recorded = self.run.held(context)
        if (call := recorded[self.index]) is None or not applies(capture, self.target):
            return None
        return context.unless_stopped(lambda: halide_side(capture, call, self.target, self.seconds))

    def kinds(self) -> tuple[object, ...]:
        from ..profiler.findings.under_halide import HalideSide

        return HalideSide, type(None)


@dataclass(frozen=True)
class TimeUnderJit(Request[Addendum | None]):
    """What a quick run of Halide's code leaves for later. None as for `ProfileUnderHalide`."""

    run: ProfileScript
    index: int

    def perform(self, context: Context) -> Addendum | None:
        from ..profiler.targets import open_target

        capture, recorded = self.run.held(context)
        if (call := recorded[self.index]) is None:
            return None
        with capture.surroundings():
            target = open_target(dataclasses.replace(capture.options, target=self.run.target))
            return context.unless_stopped(lambda: target.addendum(call))


class TargetChoices(NamedTuple):
    variants: list[str]  # machines or devices
    options: list[str]


@dataclass(frozen=True)
class DescribeTarget(Request[TargetChoices]):
    name: str

    def perform(self, context: Context) -> TargetChoices:
        from ..profiler.targets import target_class

        target = target_class(self.name)
        return TargetChoices(target.variants(), list(target.known_settings))


@dataclass(frozen=True)
class LoadFile(Request[list[Recording]]):
    """A saved profile or another tool's trace. Parsing one in the window would stall it."""

    path: Path

    def perform(self, context: Context) -> list[Recording]:
        from ..profiler.formats import load

        report = _sparing(context.progress)
        return load(self.path, lambda done: report("Reading", done))


@dataclass(frozen=True)
class ExportRecording(Request[None]):
    recording: Recording
    path: Path
    writer: str  # the name of a function in `profiler.formats`

    def perform(self, context: Context) -> None:
        from ..profiler import formats

        getattr(formats, self.writer)([self.recording], self.path)


def _sparing(report: Callable[[str, float | None], None]) -> Callable[[str, float | None], None]:
    last_activity, last_time = "", 0.0

    def spare(activity: str, done: float | None) -> None:
        nonlocal last_activity, last_time
        now = time.monotonic()
        if activity != last_activity or now - last_time > _PROGRESS_INTERVAL:
            last_activity, last_time = activity, now
            report(activity, done)

    return spare
