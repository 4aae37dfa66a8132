"""Try Fix: writes each fix, checks that it is right, and times it against the schedule as it is."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ..base.cores import usable_cores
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
# Once a fix of the tuner's has helped, one with this many times its estimated cost is not tried,
# and Halide gets fewer seconds to compile the others.
_UNLIKELY = 1.5
_PATIENCE, _PATIENCE_WITH_A_WINNER = 90, 10


def try_fixes(
    capture: Capture,
    call: Call,
    fixes: Sequence[Fix],
    options: Options,
    also_under_halide: bool = False,
    publish: Callable[[FixTrial], object] = lambda _: None,
) -> FixTrial:
    """The target of `options` judges. `publish` gets the trial so far, after each measurement."""
    with capture.surroundings(), muted(), quietly():
        bench = _Bench(capture, call, options)
        for trial in bench.trials(fixes):
            publish(trial)
        traits = traits_of(options.target)
        is_ours = traits.compiler != "halide" and traits.runs_on == "cpu"
        is_wanted = also_under_halide and is_ours and not call.launcher.uses_gpu
        if is_wanted and trial.best.here.is_right and is_installed():
            options.progress("Measuring it under Halide", None)
            judge = _Judge(dataclasses.replace(options, target=HALIDE_TARGET, settings={}), bench)
            halide = Measurement(judge.title)
            try:
                judge.measure(bench.built[trial.best.title], halide)
            except LanescopeError as error:
                halide.detail = _first_line(error)
            trial = dataclasses.replace(trial, halide=halide)
    return dataclasses.replace(trial, is_complete=True)


def _first_line(error: LanescopeError) -> str:
    return error.cause.partition("\n")[0]


class _Bench:
    def __init__(self, capture: Capture, call: Call, options: Options) -> None:
        self.pipeline, self.built = CapturedPipeline(call), dict[str, Call]()  # by title
        self._capture, self._progress = capture, options.progress
        self._writer = SourceWriter(capture, self.pipeline)
        self.judge = _Judge(options, self)
        self.check = ProgramCheck(capture, self.pipeline, self.judge.target)
        self._lowest_estimate = math.inf  # of the tuner's fixes that have helped

    def trials(self, fixes: Sequence[Fix]) -> Iterator[FixTrial]:
        """One after each fix, and at least one. Halide compiles a batch side by side."""
        if not (candidates := self._candidates(fixes)):
            raise LanescopeError("no other schedule can be written for these Funcs here")
        attempts: list[Attempt] = []
        is_halides = self.judge.target.traits.compiler == "halide"
        queue, size = list(candidates), 1  # the first result waits for no other
        while queue:
            batch, queue = queue[:size], queue[size:]
            self._progress(batch[0].title.replace("`", ""), len(attempts) / len(candidates))
            for attempt in self._attempts(batch):
                attempts.append(attempt)
                done = {each.title for each in attempts}
                trial = FixTrial(list(attempts))
                trial.waiting = [each.title for each in candidates if each.title not in done]
                trial.rank()
                yield trial
            most = _UNLIKELY * self._lowest_estimate
            queue = [each for each in queue if (each.estimate or 0) <= most]
            size = usable_cores() if is_halides else 1

    def _candidates(self, fixes: Sequence[Fix]) -> list[Candidate]:
        """The rule's first fix is quick to build. The tuner's first tends to gain most."""
        own = [
            Candidate(fix.title, ScheduleChange(tuple(fix.directives), frozenset(fix.drops)))
            for fix in fixes
            if not fix.around
        ]
        if own and (cheaper := self._with_fewer_guards(own[0].change)) != own[0].change:
            own.append(Candidate(f"{own[0].title}, with fewer guards", cheaper))
        tuned: list[Candidate] = []
        if keys := [key for fix in fixes for key in fix.around]:
            call, seen = self.pipeline.call, {each.change for each in own}
            others = [c for c in self._capture.calls if c is not call and c.name == call.name]
            found = schedules_around(self.pipeline, others, keys, self.judge.target.hardware(call))
            tuned = [each for each in found if each.change not in seen]
        ordered, titles = [*own[:1], *tuned[:1], *own[1:], *tuned[1:]], Counter[str]()
        for number, each in enumerate(ordered):  # the window knows a fix by its title
            titles[each.title] += 1
            if titles[each.title] > 1:
                ordered[number] = each._replace(
                    title=f"{each.title} (variant {titles[each.title]})"
                )
        return ordered

    def _with_fewer_guards(self, change: ScheduleChange) -> ScheduleChange:
        """Our compiler knows the sizes, so only Halide's code pays for a guard."""
        traits = self.judge.target.traits
        if (traits.compiler, traits.runs_on) != ("halide", "cpu") or change.dropped:
            return change
        is_in_place = any(call.is_in_place for call in self._capture.calls)
        added = Tails(self.pipeline.call.pipeline).cheapened(change.added, is_in_place)
        return ScheduleChange(tuple(added))

    def _attempts(self, batch: Sequence[Candidate]) -> Iterator[Attempt]:
        """Nothing is timed until every compile has ended, or has been given up."""
        patience = _PATIENCE if self._lowest_estimate == math.inf else _PATIENCE_WITH_A_WINNER
        deadline = time.monotonic() + patience
        trying = [_Trying(each, self.judge.title) for each in batch]
        with contextlib.ExitStack() as compiles:
            for each in trying:
                with each.noting_failure():
                    each.call = self._changed(each.candidate)
                    each.wait = compiles.enter_context(self.judge.target.compiling(each.call))
            for each in (each for each in trying if each.call):
                with each.noting_failure():
                    self._write(each)
                    self.judge.as_it_is()  # compiles meanwhile, the first time
            for each in trying:
                with each.noting_failure():
                    if each.call and each.wait(max(0.0, deadline - time.monotonic())):
                        each.contender = Contender(self.judge.target, each.call)
                    elif each.call:
                        each.attempt.here.detail = f"Halide had not compiled it after {patience} s"
        for each in trying:
            with each.noting_failure():
                self._measure(each)
            yield each.attempt

    def _changed(self, candidate: Candidate) -> Call:
        for directive in self.pipeline.schedule if candidate.estimate is None else ():
            is_dropped = directive.span in candidate.change.dropped
            if is_dropped and directive.name not in _DROPPED + _DROPPED_BOUNDS:
                raise LanescopeError(
                    f"the directive at {directive.span} has to be taken out by hand"
                )
        return candidate.change.made_to(self.pipeline)

    def _write(self, trying: _Trying) -> None:
        _, change, estimate = trying.candidate
        written = self._writer.write(change, tidies=estimate is not None)
        self._writer.check(written, change)
        trying.attempt.edit, trying.is_shared = written.edit, written.is_shared

    def _measure(self, trying: _Trying) -> None:
        (title, change, estimate), attempt = trying.candidate, trying.attempt
        if trying.call is None or trying.contender is None:
            return
        self.built[title] = trying.call
        self.judge.measure(trying.call, attempt.here, trying.contender)
        trying.contender = None  # with its buffers
        if attempt.here.is_right and (problem := self.check.problem_with(change, trying.is_shared)):
            attempt.here = Measurement(self.judge.title, "different", problem)
        if attempt.here.helps and estimate is not None:
            self._lowest_estimate = min(self._lowest_estimate, estimate)


class _Trying:
    """A fix on its way from a change to a measurement."""

    def __init__(self, candidate: Candidate, where: str) -> None:
        size = len(candidate.change.added) + len(candidate.change.dropped)
        self.candidate = candidate
        self.attempt = Attempt(candidate.title, Measurement(where), size=size)
        self.call: Call | None = None  # None again once a step has failed
        self.wait: Callable[[float], bool] = bool
        self.contender: Contender | None = None
        self.is_shared = False

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except LanescopeError as error:
            detail = f"it cannot be built here: {_first_line(error)}"
            self.call, self.attempt.here = None, Measurement(self.attempt.here.where, detail=detail)


class _Judge:
    def __init__(self, options: Options, bench: _Bench) -> None:
        self.target, self._bench = open_target(options), bench
        self.title = "Halide" if options.target == HALIDE_TARGET else options.target
        self._old: Contender | None = None
        self._rival: tuple[Contender, Speedup] | None = None

    def as_it_is(self) -> Contender:
        """It reaches the target the same way as a fix, so that only the fix differs."""
        if self._old is None:
            self._old = Contender(self.target, ScheduleChange().made_to(self._bench.pipeline))
        return self._old

    def measure(self, fixed: Call, found: Measurement, new: Contender | None = None) -> None:
        new, old = new or Contender(self.target, fixed), self.as_it_is()
        expected = self._bench.check.expected_outputs() if fixed.is_in_place else old.outputs()
        check = compare_outputs(expected, new.outputs(), computes_with_floats(fixed.pipeline))
        found.outputs, found.detail = check.verdict, check.detail
        if check.is_right:
            speedup = self._speedup(old, new)
            found.seconds = speedup.old, speedup.new
            found.ratio, found.noisy = speedup.gain, speedup.is_noisy

    def _speedup(self, old: Contender, new: Contender) -> Speedup:
        if self._rival is None:
            speedup = measure_speedup(old, new, is_hasty=True)
        else:
            first, second = self._rival[1], measure_speedup(self._rival[0], new, is_hasty=True)
            gain = Estimate(*(a * b for a, b in zip(first.gain, second.gain, strict=True)))
            is_noisy = first.is_noisy or second.is_noisy
            speedup = Speedup(first.old, first.old / gain.value, gain, is_noisy)
        if speedup.gain.value > _FAR_FASTER * (self._rival[1].gain.value if self._rival else 1):
            self._rival = new, speedup
        return speedup
