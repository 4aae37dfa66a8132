"""Try Fix: writes each fix, checks that it is right, and times it against the schedule as it is."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from ..base.errors import LanescopeError
from ..engine.runtime.messages import muted
from ..libhalide.installation import is_installed
from ..measure.outputs import compare_outputs, computes_with_floats
from ..measure.timing import Contender, Speedup, measure_speedup
from ..profiler.calls import Call
from ..profiler.options import Options
from ..profiler.recording import Fix
from ..profiler.recording.compare import Estimate
from ..profiler.target_table import HALIDE_TARGET, traits_of
from ..profiler.targets import open_target
from ..programs.capture import Capture
from ..schedule.tails import Tails
from .around import Candidate, schedules_around
from .captured import CapturedPipeline, quietly
from .changes import ProgramCheck, ScheduleChange
from .results import Attempt, FixTrial, Measurement
from .source import SourceWriter

# Nothing depends on these, or the fix makes the same loops again.
_DROPPED = ("vectorize", "unroll", "parallel", "gpu_tile", "gpu_threads")
_DROPPED_BOUNDS = ("bound", "bound_extent", "align_bounds", "align_extent")
_FAR_FASTER = 3  # times: later fixes are then timed against this one, which takes less long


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
        candidates = list(bench.candidates(fixes))
        if not candidates:
            raise LanescopeError("no other schedule can be written for these Funcs here")
        for number, (title, change) in enumerate(candidates):
            options.progress(title.replace("`", ""), number / len(candidates))
            trial.attempts.append(attempt := Attempt(title, Measurement(bench.judge.title)))
            attempt.size = len(change.added) + len(change.dropped)
            try:
                built[id(attempt)] = bench.attempt(change, attempt)
            except LanescopeError as error:
                attempt.here.outputs = "unchecked"
                attempt.here.detail = f"it cannot be built here: {_first_line(error)}"
        trial.rank()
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
        self._capture, self._replacing = capture, set[ScheduleChange]()
        self._writer = SourceWriter(capture, self.pipeline)
        self.judge = _Judge(options, self)
        self.check = ProgramCheck(capture, self.pipeline, self.judge.target)

    def candidates(self, fixes: Sequence[Fix]) -> Iterator[Candidate]:
        call, seen = self.pipeline.call, set[ScheduleChange]()
        for fix in (each for each in fixes if not each.around):
            seen.add(change := ScheduleChange(tuple(fix.directives), frozenset(fix.drops)))
            yield Candidate(fix.title, change)
            if len(seen) == 1 and (cheaper := self._with_fewer_guards(change)) != change:
                yield Candidate(f"{fix.title}, with fewer guards", cheaper)
        if keys := [key for fix in fixes for key in fix.around]:
            others = [c for c in self._capture.calls if c is not call and c.name == call.name]
            found = schedules_around(self.pipeline, others, keys, self.judge.target.hardware(call))
            self._replacing = {each.change for each in found}
            yield from (each for each in found if each.change not in seen)

    def _with_fewer_guards(self, change: ScheduleChange) -> ScheduleChange:
        """Our compiler knows the sizes, so only Halide's code pays for a guard."""
        traits = self.judge.target.traits
        if (traits.compiler, traits.runs_on) != ("halide", "cpu") or change.dropped:
            return change
        is_in_place = any(call.is_in_place for call in self._capture.calls)
        added = Tails(self.pipeline.call.pipeline).cheapened(change.added, is_in_place)
        return ScheduleChange(tuple(added))

    def attempt(self, change: ScheduleChange, attempt: Attempt) -> Call:
        replaces = change in self._replacing
        for directive in () if replaces else self.pipeline.schedule:
            if (
                directive.span in change.dropped
                and directive.name not in _DROPPED + _DROPPED_BOUNDS
            ):
                raise LanescopeError(
                    f"the directive at {directive.span} has to be taken out by hand"
                )
        fixed = change.made_to(self.pipeline)
        written = self._writer.write(change, tidies=replaces)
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
        self._rival: tuple[Contender, Speedup] | None = None

    def measure(self, fixed: Call, found: Measurement) -> None:
        pipeline = self._bench.pipeline
        new = Contender(self.target, fixed)
        # Both versions reach the target the same way, so that only the fix differs.
        old = self._old = self._old or Contender(self.target, ScheduleChange().made_to(pipeline))
        expected = self._bench.check.expected_outputs() if fixed.is_in_place else old.outputs()
        check = compare_outputs(expected, new.outputs(), computes_with_floats(fixed.pipeline))
        found.outputs, found.detail = check.verdict, check.detail
        if check.is_right:
            speedup = self._speedup(old, new)
            found.seconds = speedup.old, speedup.new
            found.ratio, found.noisy = speedup.gain, speedup.is_noisy

    def _speedup(self, old: Contender, new: Contender) -> Speedup:
        if self._rival is None:
            speedup = measure_speedup(old, new)
        else:
            first, second = self._rival[1], measure_speedup(self._rival[0], new)
            gain = Estimate(*(a * b for a, b in zip(first.gain, second.gain, strict=True)))
            is_noisy = first.is_noisy or second.is_noisy
            speedup = Speedup(first.old, first.old / gain.value, gain, is_noisy)
        if speedup.gain.value > _FAR_FASTER * (self._rival[1].gain.value if self._rival else 1):
            self._rival = new, speedup
        return speedup
