"""The recorder of code that runs on this machine's threads.

The headline time comes from plain runs. Samples come from further runs of the same code, and the
timeline from runs of a copy with probes, where the samples have shown that they cost little.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ....base.cores import usable_cores
from ....base.errors import LanescopeError
from ....engine.lower.instrument.counting import Tally
from ....engine.runtime.pool import thread_count
from ...calls import Call
from ...crowding import Crowding
from ...findings.cpu.run import Evidence, code_lines
from ...findings.limits import host_limits
from ...formats.units import format_seconds
from ...recording import Loop, Recording, Timing
from ...recording.builder import RecordingBuilder
from ...recording.circumstances import CODE_DIGEST
from ...replay import Replay
from ...timing import Stopwatch
from .. import Recorder
from ..code_image import CodeImage
from ..native import NativeCompiler
from .contention import ContentionProbe
from .lanes import add_lanes
from .paging import FaultCounter
from .probed_runs import Probed, ThreadRecord, is_typical
from .sampling import Samples, take_samples
from .shares import CodeLines, SampleShares, fill_from_timeline, fill_missing_threads

if TYPE_CHECKING:
    from ....engine.sim.x86.model.machine import Machine

# Sampling takes half the time of the timed runs, within these limits.
_LEAST_SAMPLING, _LEAST_SAMPLING_WHEN_QUICK, _MOST_SAMPLING = 0.07, 0.04, 2.0
_PATIENCE, _PATIENCE_WHEN_QUICK = 0.2, 0.01  # seconds to look for a typical run for the timeline
_NOTABLE_OVERHEAD = 0.15
_FEW_SAMPLES = 100


class ThreadRecorder(Recorder):
    def __init__(self, call: Call, target: NativeCompiler) -> None:
        self._target, self._options = target, target.options
        self._replay = Replay(call)
        self._threads = thread_count()  # the script may change HL_NUM_THREADS later
        self._stopwatch = Stopwatch(self._options)

    def take(self, call: Call) -> None:
        if (seconds := self._target.serve(call)) is not None:
            self._stopwatch.add(seconds)

    def finish(self) -> Recording:
        replay, name = self._replay, self._replay.kept.name
        progress, is_quick = self._options.progress, self._options.is_quick
        builder = RecordingBuilder(name, self._options.target)
        recording = builder.recording
        executable = self._executable = self._target.compile(replay.call, self._threads)
        probe, faults = ContentionProbe(executable), FaultCounter()
        timing = recording.seconds = self._time(probe, faults)
        conditions = probe.result()
        recording.runs = self._stopwatch.runs
        recording.output_digest = replay.digest()
        if self._options.images:
            recording.images = replay.images()

        progress(f"Sampling {name!r}", None)
        executable.add_listings(builder)
        code, funcs = executable.code, executable.funcs
        crowding = Crowding()
        seconds = _sampling_time(timing, is_quick)
        samples = take_samples(executable, replay, code, timing.median, seconds) if code else None
        if crowded := crowding.is_high():
            timing.noisy = True
            recording.notes.append(_why_crowded(executable.threads))
        rows = builder.funcs(funcs, "sampled")
        last = funcs[-1].name
        attribution = SampleShares(code, samples, rows, last) if code and samples else None
        func_seconds = attribution.seconds_within() if attribution else {}

        progress(f"Recording the threads of {name!r}", None)
        counts = executable.count(rows, replay, executable.threads)
        conditions = replace(conditions, paging=faults.by_func(rows))
        if attribution:
            attribution.add_kernel_time({n: each.seconds for n, each in conditions.paging.items()})
        expected = func_seconds or _seconds_by_stores(counts, timing.median)
        patience = _patience(timing.median * recording.runs, is_quick)
        probed = Probed(executable, executable.probed(counts, expected), replay)
        threads = probed.record(timing.median, crowded, patience, is_quick)
        lines = CodeLines(code, samples)
        add_lanes(builder, threads, self._threads, func_seconds, lines)

        if attribution:
            attribution.fill(builder, rows, threads)
        else:
            fill_from_timeline(rows, threads)
        fill_missing_threads(rows, funcs, threads)
        for row in rows.values():
            row.seconds = None if row.share is None else row.share * timing.median
        self._add_small_print(recording, samples)
        _describe_timeline(recording, threads, timing.median, crowded)

        progress(f"Looking for what slows {name!r}", None)
        limits = host_limits(executable.isa, self._threads)
        evidence = Evidence(counts=counts, rows=rows, seconds=timing.median, limits=limits)
        evidence.conditions = conditions
        if limits.machine and not (is_quick or crowded):
            evidence.simulate = partial(self._simulated_loops, builder, limits.machine)
        if attribution:
            evidence.code = code_lines(recording, attribution.code.assembly, attribution.sites)
        if not crowded:
            loops = (scope.loop for scope in threads.scopes if scope.loop)
            evidence.at_work = {
                loop.site: threads.widths.get(loop.var, executable.threads) for loop in loops
            }
        executable.explain(builder, evidence)
        executable.release()
        return builder.finish()

    def request(self, what: str, **arguments: Any) -> Any:
        if what != "func_image":
            return super().request(what, **arguments)
        return self._executable.func_image(self._replay, arguments["name"])

    def _simulated_loops(self, builder: RecordingBuilder, machine: Machine) -> list[Loop]:
        from ..simulation.loops import judge_loops  # which few runs need

        self._options.progress("Asking the simulator what the samples cannot tell", None)
        try:
            return judge_loops(self._executable, builder, machine)
        except LanescopeError:
            return []

    def _time(self, probe: ContentionProbe, faults: FaultCounter) -> Timing:
        def run_once() -> float:
            probe.before_run()
            self._replay.reset()
            with faults.run():
                seconds = self._executable.run()
            probe.after_run()
            return seconds

        first = run_once()  # not timed beside the script's own: the copies' pages are new
        if not self._stopwatch.runs:
            self._stopwatch.add(first)
        self._stopwatch.top_up(run_once, f"Timing {self._replay.kept.name!r}")
        return self._stopwatch.timing(self._executable.compile_seconds)

    def _add_small_print(self, recording: Recording, samples: Samples | None) -> None:
        facts, notes = recording.facts, recording.notes
        facts |= self._replay.call.facts()
        facts["threads"] = str(self._threads)
        facts |= self._executable.facts()
        if (code := self._executable.code) and not self._replay.call.refusal:  # no extern stage
            facts[CODE_DIGEST] = _code_digest(code, self._replay.call)
        if samples:
            facts["samples"] = f"{samples.hits.sum():,} from further runs, by {samples.method}"
            if samples.hits.sum() < _FEW_SAMPLES:
                notes.append(f"Shares are rough: they rest on {samples.hits.sum()} samples.")
        else:
            notes.append(
                "No samples could be taken. Shares come from the timeline, and include the Funcs"
                " that are inlined or merged in a block."
            )
        if recording.runs == 1:
            notes.append("The time is that of a first run, with cold caches and new memory.")
        notes += self._executable.notes()


def _code_digest(code: CodeImage, call: Call) -> str:
    lines = str(code.assembly.text).split("\n")
    parts = [lines[one.line - 1] for one in code.instructions], call.layout, list(call.values)
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def _describe_timeline(
    recording: Recording, threads: ThreadRecord, median: float, crowded: bool
) -> None:
    seconds, overhead = threads.run.length * 1e-9, threads.overhead
    recording.facts["timeline"] = f"one further run of {format_seconds(seconds)}, with probes"
    if overhead is not None:
        recording.facts["timeline"] += f", which cost {overhead:+.1%} against plain runs"
    if is_typical(seconds, median):
        return
    if crowded:
        why = "it is the least disturbed of a few runs"
    elif recording.runs == 1:
        why = "it is a later run"
    elif overhead is not None and overhead > _NOTABLE_OVERHEAD and seconds > median:
        why = f"its probes add {overhead:.0%}"
    else:
        why = "no later run came nearer"
    recording.notes.append(
        f"The timeline shows a run of {format_seconds(seconds)}, against a median of"
        f" {format_seconds(median)}, as {why}. Trust its proportions more than its lengths."
    )


def _why_crowded(threads: int) -> str:
    cores = usable_cores()
    why = f"there are {threads} for {cores} cores" if threads > cores else "other work held them"
    return (
        f"Threads had to wait for cores, as {why}. So times are too long, and a gap in a lane may"
        " not be the schedule's fault."
    )


def _sampling_time(timing: Timing, is_quick: bool) -> float:
    least = _LEAST_SAMPLING_WHEN_QUICK if is_quick else _LEAST_SAMPLING
    runs = 1 if timing.samples is None else len(timing.samples)
    return min(max(timing.median * runs / 2, least), _MOST_SAMPLING)


def _patience(timed_seconds: float, is_quick: bool) -> float:
    return min(2 * timed_seconds, _PATIENCE_WHEN_QUICK if is_quick else _PATIENCE)


def _seconds_by_stores(counts: Counter[Tally], seconds: float) -> dict[str, float]:
    """A guess that serves only to choose where probes go."""
    stores: Counter[str] = Counter()
    for tally, number in counts.items():
        if tally.what == "stores" and tally.func:
            stores[tally.func] += number
    return {func: seconds * number / max(stores.total(), 1) for func, number in stores.items()}
