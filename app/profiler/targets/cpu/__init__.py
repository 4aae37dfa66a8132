"""The `cpu` target: this machine, vectorised and threaded.

The headline time comes from plain runs. Samples come from further runs of the same code, and the
timeline from runs of a copy with probes, where the samples have shown that they cost little.
"""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Hashable
from typing import Any

from ....engine.ir.printer import format_loop_nest
from ....engine.ir.program import Program
from ....engine.lower.instrument.counting import Tally
from ....engine.runtime.compiled import Compiled
from ....engine.runtime.disassembly import Disassembly, can_disassemble, disassemble
from ....engine.runtime.frames import Frame
from ....engine.runtime.pool import thread_count, usable_cores
from ...calls import Call
from ...crowding import Crowding
from ...findings.cpu import explain
from ...findings.cpu.run import CpuRun, code_lines
from ...findings.limits import host_limits
from ...formats.units import format_bytes, format_seconds
from ...options import Options
from ...recorders.counts import count_work, fill_counts
from ...recorders.threads.lanes import add_lanes
from ...recorders.threads.probed_runs import Probed, ThreadRecord, is_typical
from ...recorders.threads.sampling import Samples, take_samples
from ...recorders.threads.shares import (
    Attribution,
    CodeLines,
    fill_from_timeline,
    fill_missing_threads,
)
from ...recording import Recording, Timing
from ...recording.builder import RecordingBuilder
from ...replay import Replay
from ...timing import Stopwatch
from ..base import Recorder, Target

# Sampling takes half the time of the timed runs, within these limits.
_LEAST_SAMPLING, _LEAST_SAMPLING_IN_A_HURRY, _MOST_SAMPLING = 0.07, 0.04, 2.0
_PATIENCE, _PATIENCE_IN_A_HURRY = 0.2, 0.01  # seconds to look for a typical run for the timeline
_NOTABLE_OVERHEAD = 0.15
_FEW_SAMPLES = 100
_NOTED_REMARKS = ("memoized", "memoize", "async_")  # these change what the times mean


class CpuTarget(Target):
    def __init__(self, variant: str, options: Options) -> None:
        super().__init__(variant, options)
        self._keys: dict[Hashable, int] = {}
        self._by_code: weakref.WeakKeyDictionary[Compiled, int] = weakref.WeakKeyDictionary()

    def identify(self, call: Call) -> Hashable:
        """By the code and its source, so a pipeline that is built again keeps its recording."""
        compiled = call.launcher.compiled(call.shapes, call.values)
        if compiled not in self._by_code:
            code = hash(compiled.object_code), hash(tuple(compiled.module.sites))
            key = call.pipeline.name, call.shapes, code
            self._by_code[compiled] = self._keys.setdefault(key, len(self._keys))
        return self._by_code[compiled]

    def recorder(self, call: Call) -> Recorder:
        return CpuRecorder(call, self.options)


class CpuRecorder(Recorder):
    def __init__(self, call: Call, options: Options) -> None:
        self._options = options
        self._compiled = call.launcher.compiled(call.shapes, call.values)
        self._replay = Replay(call)
        self._threads = thread_count()  # the script may change HL_NUM_THREADS later
        self._stopwatch = Stopwatch(options)

    def take(self, call: Call) -> None:
        self._stopwatch.add(call.launcher.run_timed(call.arrays, call.values))

    def finish(self) -> Recording:
        compiled, replay, call = self._compiled, self._replay, self._replay.call
        name, progress, hurried = call.pipeline.name, self._options.progress, self._options.hurried
        builder = RecordingBuilder(name, "cpu")
        recording = builder.recording
        call.launcher.release_memory()
        frame = Frame(compiled, call.arrays, call.values, self._threads)
        timing = recording.seconds = self._time(frame)
        recording.runs = self._stopwatch.runs
        recording.output_digest = replay.digest()
        if self._options.images:
            recording.images = replay.images()

        progress(f"Sampling {name}", None)
        code = self._add_listings(builder)
        crowding = Crowding()
        seconds = _sampling_time(timing, hurried)
        samples = take_samples(frame, replay, code, timing.median, seconds) if code else None
        if crowded := crowding.is_high():
            timing.noisy = True
            recording.notes.append(_why_crowded(frame.threads))
        rows = builder.funcs(compiled.program.funcs, "sampled")
        last = call.pipeline.outputs[-1].name
        attribution = Attribution(code, samples, rows, last) if code and samples else None
        func_seconds = attribution.seconds_within() if attribution else {}

        progress(f"Recording the threads of {name}", None)
        counts = count_work(compiled.scheduled, replay)
        fill_counts(rows, compiled.scheduled, counts, frame.threads)
        expected = func_seconds or _seconds_by_stores(counts, timing.median)
        patience = _patience(timing.median * recording.runs, hurried)
        probed = Probed(frame, replay, counts, expected)
        threads = probed.record(timing.median, crowded, patience, hurried)
        lines = CodeLines(code, samples, compiled.module.tasks)
        add_lanes(builder, threads, self._threads, func_seconds, lines)

        if attribution:
            attribution.fill(builder, rows, threads, compiled.module.tasks)
        else:
            fill_from_timeline(rows, threads)
        fill_missing_threads(rows, compiled.program.funcs, threads)
        for row in rows.values():
            row.seconds = None if row.share is None else row.share * timing.median
        self._add_small_print(recording, frame, samples)
        _describe_timeline(recording, threads, timing.median, crowded)

        progress(f"Looking for what slows {name}", None)
        limits = host_limits(compiled.isa, self._threads)
        run = CpuRun(call.pipeline, compiled, counts, rows, timing.median, limits)
        if attribution:
            run.code = code_lines(recording, attribution.code, attribution.sites)
        if not timing.noisy:
            loops = (scope.loop for scope in threads.scopes if scope.loop)
            run.at_work = {loop.site: threads.widths.get(loop.var, frame.threads) for loop in loops}
        explain(builder, run)
        return builder.finish()

    def request(self, what: str, **arguments: Any) -> Any:
        if what != "func_image":
            return super().request(what, **arguments)
        from ...func_image import func_image

        return func_image(self._replay, self._compiled.scheduled, arguments["name"])

    def _time(self, frame: Frame) -> Timing:
        def run_once() -> float:
            self._replay.reset()
            return frame.run_timed()

        run_once()  # not timed: the copies' pages are new
        self._stopwatch.top_up(run_once, f"Timing {self._compiled.program.name}")
        return self._stopwatch.timing(self._compiled.compile_seconds)

    def _add_listings(self, builder: RecordingBuilder) -> Disassembly | None:
        compiled = self._compiled
        builder.listing("loop nest", "Loop nest", format_loop_nest(compiled.scheduled))
        builder.listing("llvm", "LLVM IR", compiled.module.listing)
        if not can_disassemble(compiled.isa.triple):
            builder.recording.notes.append("Machine code is shown only on Linux for x86-64.")
            return None
        code = disassemble(compiled.object_code, compiled.module.sites)
        builder.listing("assembly", "Assembly", code.text)
        return code

    def _add_small_print(self, recording: Recording, frame: Frame, samples: Samples | None) -> None:
        compiled, facts, notes = self._compiled, recording.facts, recording.notes
        facts |= self._replay.call.facts()
        facts["threads"] = str(self._threads)
        facts["code"] = f"for {compiled.isa.cpu}" + ", from the cache" * compiled.from_disk
        facts["arena"] = format_bytes(compiled.module.arena_bytes(frame.threads))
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
        remarks = (each for each in compiled.program.remarks if each.rule in _NOTED_REMARKS)
        notes += dict.fromkeys(remark.message for remark in remarks)
        if _prints(compiled.program):
            notes.append("The pipeline prints. Repeats are silent, and so may be faster.")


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


def _sampling_time(timing: Timing, hurried: bool) -> float:
    least = _LEAST_SAMPLING_IN_A_HURRY if hurried else _LEAST_SAMPLING
    runs = 1 if timing.samples is None else len(timing.samples)
    return min(max(timing.median * runs / 2, least), _MOST_SAMPLING)


def _patience(timed_seconds: float, hurried: bool) -> float:
    return min(2 * timed_seconds, _PATIENCE_IN_A_HURRY if hurried else _PATIENCE)


def _seconds_by_stores(counts: Counter[Tally], seconds: float) -> dict[str, float]:
    """A guess that serves only to choose where probes go."""
    stores: Counter[str] = Counter()
    for tally, number in counts.items():
        if tally.what == "stores" and tally.func:
            stores[tally.func] += number
    return {func: seconds * number / max(stores.total(), 1) for func, number in stores.items()}


def _prints(program: Program) -> bool:
    return any(message.kind != "error" for message in program.messages)


TARGET = CpuTarget
