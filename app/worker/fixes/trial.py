"""Builds each fix, checks its output, and times it against the schedule as it is."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.metadata
import io
import time

import numpy as np

from ...base.errors import LanescopeError
from ...engine.runtime.messages import muted
from ...profiler.crowding import Crowding
from ...profiler.options import Options
from ...profiler.recording import Fix, Recording, Timing
from ...profiler.recording.compare import Change, Estimate, estimate_median
from ...profiler.replay import Replay
from ...profiler.target_table import split_target
from ...profiler.timing import median_interval
from ...programs import Program, run_program
from ..inspection import Inspection
from ..messages import Context
from ..scripts import isolated
from . import Attempt, Measurement, Trial, TryFixes
from .edits import with_realize_apart, without_directives
from .outputs import compare_outputs, outputs_of, with_data_of
from .wording import text_with

_SECONDS = 0.4  # of timing, for each fix
_TURN = 0.004  # seconds that one version runs for before the other has its turn
_FEWEST_TURNS, _FEWEST_LONG_TURNS, _LONG = 8, 3, 3.0


def try_fixes(request: TryFixes, context: Context) -> Trial:
    bench = _Bench(request, context)
    trial = Trial(bench.path, bench.text)
    for number, fix in enumerate(request.fixes):
        context.progress(fix.title, number / (len(request.fixes) + 1))
        trial.attempts.append(bench.attempt(fix))
    trial.attempts.sort(key=_rank, reverse=True)
    is_on_cpu = split_target(request.run.target)[0] in ("cpu", "sim") and not bench.uses_gpu
    if request.under_halide and is_on_cpu and trial.can_apply and _has_halide():
        from .real_halide import measure_under_halide

        context.publish(trial)
        context.progress("Measuring it under Halide", None)
        fixed = bench.script_with(trial.best.text or "")
        trial.halide = measure_under_halide(request, bench.script_with(bench.text), fixed)
    trial.is_complete = True
    return trial


def _rank(attempt: Attempt) -> tuple[bool, bool, float]:
    here = attempt.here
    return here.helps, here.outputs in ("same", "rounding"), here.gain


def _has_halide() -> bool:
    try:
        return bool(importlib.metadata.version("halide"))
    except importlib.metadata.PackageNotFoundError:
        return False


class _Bench:
    def __init__(self, request: TryFixes, context: Context) -> None:
        self._request, self._context, self._script = request, context, request.run.script
        self.path = self._script.schedule or self._script.path
        self.text = self._script.texts[str(self.path)]
        self._inspection = self._inspect(self.text)
        self.uses_gpu = self._inspection.uses_gpu
        self._replay = Replay(self._inspection.call)
        self._recording: Recording | None = None
        with isolated(self._script, context), muted():
            self._outputs = outputs_of(self._replay)

    def script_with(self, text: str) -> Program:
        return dataclasses.replace(self._script, texts={**self._script.texts, str(self.path): text})

    def attempt(self, fix: Fix) -> Attempt:
        attempt = Attempt(fix.title, Measurement(self._request.run.target))
        try:
            text = without_directives(self.text, str(self.path), fix.drops)
            if fix.lines:
                text = with_realize_apart(text)
                text = text_with(
                    fix.lines, self._inspection if text == self.text else self._inspect(text)
                )
            attempt.text = text
            self._measure(text, attempt.here)
        except LanescopeError as error:
            cause = error.cause.partition("\n")[0]
            attempt.here.detail = f"it cannot be built here: {cause}"
        return attempt

    def _measure(self, text: str, found: Measurement) -> None:
        replay = Replay(with_data_of(self._inspection.call, self._inspect(text).call))
        with isolated(self._script, self._context), muted():
            found.outputs, found.detail = compare_outputs(self._outputs, outputs_of(replay))
            if found.outputs == "different":
                return
            if self._request.run.target == "cpu" and not self.uses_gpu:
                crowding = Crowding()
                found.change = _in_turns(self._replay, replay)
                found.noisy = crowding.is_high()
                return
        self._recording = self._recording or self._profile(self.text)
        found.change = Change("", _time_of(self._recording), _time_of(self._profile(text)))

    def _inspect(self, text: str) -> Inspection:
        request, script = self._request, self.script_with(text)
        with isolated(script, self._context):
            return Inspection(script, request.run.target, request.pipeline, None, request.shapes)

    def _profile(self, text: str) -> Recording:
        run, script = self._request.run, self.script_with(text)
        options = Options(run.target, run.runs, self._request.pipeline, False, run.settings)
        with isolated(script, self._context), contextlib.redirect_stdout(io.StringIO()):
            return pick(run_program(script, options).profile().recordings, self._request.shapes)


def pick(recordings: list[Recording], shapes: str | None) -> Recording:
    if not recordings:
        raise LanescopeError("the script realised no pipeline")
    return next((each for each in recordings if each.facts.get("shapes") == shapes), recordings[0])


def _time_of(recording: Recording) -> Estimate | None:
    timing = recording.seconds
    return estimate_median(timing) if timing else None


def estimate_of(times: list[float]) -> Estimate:
    samples = np.array(times)
    median, interval = float(np.median(samples)), median_interval(samples)
    return estimate_median(Timing(median, min(times), interval=interval, samples=samples))


def _in_turns(old: Replay, new: Replay) -> Change:
    """Short turns, so that whatever else the machine does falls on both alike."""
    times: tuple[list[float], list[float]] = [], []
    started = time.perf_counter()
    while True:
        elapsed, turns = time.perf_counter() - started, len(times[0])
        if elapsed > _SECONDS and turns >= (
            _FEWEST_LONG_TURNS if elapsed > _LONG else _FEWEST_TURNS
        ):
            return Change("", *map(estimate_of, times))
        for replay, taken in zip((old, new), times, strict=True):
            taken.append(_turn(replay))


def _turn(replay: Replay) -> float:
    """The best of a few runs: the first brings its data back, and any may be interrupted."""
    call, times = replay.call, list[float]()
    ends = time.perf_counter() + _TURN
    while not times or (
        times[0] < 0.1
        and (len(times) < (4 if times[0] < _TURN else 2) or time.perf_counter() < ends)
    ):
        replay.reset()
        times.append(call.launcher.run_timed(call.arrays, call.values))
    return min(times)
