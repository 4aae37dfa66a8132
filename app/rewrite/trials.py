"""Try Fix: writes each fix, checks that it is right, and times it against the schedule as it is."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from ..base.errors import LanescopeError
from ..engine.runtime.messages import muted
from ..libhalide.installation import is_installed
from ..measure.outputs import compare_outputs, computes_with_floats
from ..measure.timing import Contender, measure_speedup
from ..profiler.calls import Call
from ..profiler.options import Options
from ..profiler.recording import Fix
from ..profiler.target_table import HALIDE_TARGET, traits_of
from ..profiler.targets import open_target
from ..programs.capture import Capture
from .captured import CapturedPipeline, quietly
from .changes import ProgramCheck, ScheduleChange
from .results import Attempt, FixTrial, Measurement
from .source import SourceWriter

# Nothing depends on these, or the fix makes the same loops again.
_DROPPED = ("vectorize", "unroll", "parallel", "gpu_tile", "gpu_threads")


def try_fixes(
    capture: Capture,
    call: Call,
    fixes: Sequence[Fix],
    options: Options,
    also_under_halide: bool = False,
    publish: Callable[[FixTrial], object] = lambda _: None,
) -> FixTrial:
    """The target of `options` judges. `publish` gets the trial while Halide's figure is awaited."""
    with capture.surroundings(), muted(), quietly():
        bench, trial = _Bench(capture, call, options), FixTrial()
        built: dict[int, Call] = {}
        for number, fix in enumerate(fixes):
            options.progress(fix.title, number / len(fixes))
            trial.attempts.append(attempt := Attempt(fix.title, Measurement(bench.judge.title)))
            try:
                built[id(attempt)] = bench.attempt(fix, attempt)
            except LanescopeError as error:
                attempt.here.outputs = "unchecked"
                attempt.here.detail = f"it cannot be built here: {_first_line(error)}"
        trial.attempts.sort(
            key=lambda a: (a.here.helps, a.here.is_right, a.here.gain), reverse=True
        )
        traits = traits_of(options.target)
        is_ours = traits.compiler != "halide" and traits.runs_on == "cpu"
        is_wanted = also_under_halide and is_ours and not call.launcher.uses_gpu
        if is_wanted and trial.best.here.is_right and is_installed():
            publish(trial)
            options.progress("Measuring it under Halide", None)
            judge = _Judge(dataclasses.replace(options, target=HALIDE_TARGET, settings={}), bench)
            trial.halide = Measurement(judge.title)
            try:
                judge.measure(built[id(trial.best)], trial.halide)
            except LanescopeError as error:
                trial.halide.detail = _first_line(error)
    trial.is_complete = True
    return trial


def _first_line(error: LanescopeError) -> str:
    return error.cause.partition("\n")[0]


class _Bench:
    def __init__(self, capture: Capture, call: Call, options: Options) -> None:
        self.pipeline = CapturedPipeline(call)
        self._writer = SourceWriter(capture, self.pipeline)
        self.judge = _Judge(options, self)
        self.check = ProgramCheck(capture, self.pipeline, self.judge.target)

    def attempt(self, fix: Fix, attempt: Attempt) -> Call:
        for directive in self.pipeline.schedule:
            if directive.span in fix.drops and directive.name not in _DROPPED:
                raise LanescopeError(
                    f"the directive at {directive.span} has to be taken out by hand"
                )
        change = ScheduleChange(tuple(fix.directives), frozenset(fix.drops))
        fixed = change.made_to(self.pipeline)
        written = self._writer.write(change)
        self._writer.check(written, change)
        attempt.edit = written.edit
        self.judge.measure(fixed, attempt.here)
        if attempt.here.is_right and (
            problem := self.check.problem_with(change, written.is_shared)
        ):
            attempt.here = Measurement(self.judge.title, "different", problem)
        return fixed


class _Judge:
    def __init__(self, options: Options, bench: _Bench) -> None:
        self.target, self._bench = open_target(options), bench
        self.title = "Halide" if options.target == HALIDE_TARGET else options.target
        self._old: Contender | None = None

    def measure(self, fixed: Call, found: Measurement) -> None:
        pipeline = self._bench.pipeline
        new = Contender(self.target, fixed)
        # Both versions reach the target the same way, so that only the fix differs.
        old = self._old = self._old or Contender(self.target, ScheduleChange().made_to(pipeline))
        expected = self._bench.check.expected_outputs() if fixed.is_in_place else old.outputs()
        check = compare_outputs(expected, new.outputs(), computes_with_floats(fixed.pipeline))
        found.outputs, found.detail = check.verdict, check.detail
        if check.is_right:
            speedup = measure_speedup(old, new)
            found.seconds = speedup.old, speedup.new
            found.ratio, found.noisy = speedup.gain, speedup.is_noisy
