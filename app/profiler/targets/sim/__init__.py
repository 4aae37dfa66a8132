"""The `sim` target: the machine code of `cpu`, timed by a model of the core.

The script's own calls run natively, which gives it its results and gives the measured time that
stands beside the prediction. The simulation is of a copy of the first call.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from ....base.errors import LanescopeError
from ....engine.ir.printer import format_loop_nest
from ....engine.lower.machine import CACHE_LINE
from ....engine.runtime.disassembly import disassemble
from ....engine.runtime.frames import Frame
from ....engine.runtime.pool import thread_count
from ....engine.sim.machine_files import known_machines
from ....engine.sim.x86.calibration.topology import physical_cores
from ....engine.sim.x86.host import HOST, load_machine, threads_are_set, usual_cores
from ....engine.sim.x86.loading import CallSimulation
from ....engine.sim.x86.machine import KIND, MOST_CORES, Machine
from ....engine.sim.x86.native import require_x86_host
from ....engine.sim.x86.sandbox import KEPT_ALIGNMENT
from ....engine.sim.x86.simulation import DEFAULT_EVENTS, Outcome, Window
from ...calls import Call
from ...findings.cpu import explain
from ...findings.cpu.run import CpuRun, code_lines
from ...findings.limits import model_limits
from ...formats.units import format_seconds
from ...options import Options
from ...recorders.counts import count_work, fill_counts
from ...recorders.simulation.code_map import CodeMap
from ...recorders.simulation.lanes import fill_timeline
from ...recorders.simulation.summaries import fill_summaries
from ...recording import Recording, Timing
from ...recording.builder import RecordingBuilder
from ...replay import Replay
from ...timing import Stopwatch
from ..base import Recorder
from ..cpu import CpuTarget
from ..settings import LATEST_CYCLE, MOST_BLOCKS, whole_number


@dataclasses.dataclass(frozen=True)
class Settings:
    cores: int | None  # None: the machine's, or HL_NUM_THREADS
    warm: bool
    events: int
    start: int | None
    end: int | None

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> Settings:
        number = partial(whole_number, given)
        caches = given.get("caches", "warm")
        if caches not in ("warm", "cold"):
            raise LanescopeError(f"the setting caches must be warm or cold, not {caches!r}")
        start = number("start", 0, LATEST_CYCLE)
        end = number("end", (start or 0) + 1, LATEST_CYCLE)
        events = number("instructions", 1, MOST_BLOCKS) or DEFAULT_EVENTS
        return cls(number("cores", 1, MOST_CORES), caches == "warm", events, start, end)


class SimTarget(CpuTarget):
    known_settings = ("cores", "caches", "instructions", "start", "end")

    def __init__(self, variant: str, options: Options) -> None:
        require_x86_host()
        super().__init__(variant, options)
        self._settings = Settings.parse(options.settings)
        # A file's mistakes show at once; calibration can wait until something is to be simulated.
        self._machine = None if variant in ("", HOST) else load_machine(variant, options.progress)

    @classmethod
    def variants(cls) -> list[str]:
        return list(known_machines(KIND))

    def recorder(self, call: Call) -> Recorder:
        return SimRecorder(call, self)

    def machine(self) -> Machine:
        self._machine = self._machine or load_machine(HOST, self.options.progress)
        return self._machine

    @property
    def settings(self) -> Settings:
        return self._settings


class SimRecorder(Recorder):
    def __init__(self, call: Call, target: SimTarget) -> None:
        self._target, self._options, self._settings = target, target.options, target.settings
        self._compiled = call.launcher.compiled(call.shapes, call.values)
        self._replay = Replay(call)
        self._addresses = [array.address for array in call.arrays]
        self._threads = thread_count()
        self._threads_are_set = threads_are_set()
        self._stopwatch = Stopwatch(self._options)
        self._builder = RecordingBuilder(call.pipeline.name, self._options.target)

    def take(self, call: Call) -> None:
        self._stopwatch.add(call.launcher.run_timed(call.arrays, call.values))

    def finish(self) -> Recording:
        compiled, replay, call = self._compiled, self._replay, self._replay.call
        builder, settings = self._builder, self._settings
        recording = builder.recording
        call.launcher.release_memory()
        machine = self._target.machine()
        is_host = machine.name == HOST
        usual = self._threads if self._threads_are_set else usual_cores(machine)
        cores = offered = min(settings.cores or usual, MOST_CORES)
        outputs = len(call.arrays) - len(call.pipeline.inputs)
        simulation = self._simulation = CallSimulation(
            machine, compiled, call.arrays, call.values, outputs, cores, self._options.progress
        )
        cores = simulation.sandbox.threads
        is_comparable = is_host and settings.warm and cores <= self._threads
        measured = self._run_natively(cores if is_comparable else None)
        recording.output_digest = replay.digest()
        if self._options.images:
            recording.images = replay.images()

        outcome = self._outcome = simulation.run(warm=settings.warm, events=settings.events)
        seconds = outcome.cycles / (machine.core.clock_ghz * 1e9)
        recording.runs, recording.cycles = self._stopwatch.runs, outcome.cycles
        recording.seconds = Timing(seconds, seconds, "simulated", compile=compiled.compile_seconds)
        recording.unit, recording.timeline_basis = "cycles", "simulated"

        code = disassemble(compiled.object_code, compiled.module.sites)
        builder.listing("loop nest", "Loop nest", format_loop_nest(compiled.scheduled))
        builder.listing("llvm", "LLVM IR", compiled.module.listing)
        builder.listing("assembly", "Assembly", code.text)
        rows = builder.funcs(compiled.program.funcs, "simulated")
        counts = count_work(compiled.scheduled, replay)
        fill_counts(rows, compiled.scheduled, counts, cores)
        self._code = CodeMap(simulation, code, rows, call.pipeline.outputs[-1].name)
        limits = model_limits(machine, compiled.isa, cores if compiled.is_parallel else offered)
        run = CpuRun(call.pipeline, compiled, counts, rows, seconds, limits)
        run.dependences = fill_summaries(builder, rows, self._code, simulation, outcome)
        run.code = code_lines(recording, code, self._code.owners)
        run.at_work = {
            loop.site: rows[loop.site.func].threads or cores
            for loop in compiled.module.tasks.values()
            if loop.site.func in rows
        }
        explain(builder, run)
        self._add_small_print(machine, outcome, measured if is_comparable else None)
        window = outcome.window
        if settings.start is not None or settings.end is not None:
            window = self._window(settings.start or 0, settings.end or outcome.cycles)
        fill_timeline(builder, self._code, simulation, outcome, window)
        return builder.finish()

    def request(self, what: str, **arguments: Any) -> Any:
        if what == "func_image":
            from ...func_image import func_image

            return func_image(self._replay, self._compiled.scheduled, arguments["name"])
        if what != "detail":
            return super().request(what, **arguments)
        window = self._window(int(arguments["start"]), int(arguments["end"]))
        builder = self._builder
        earlier = builder.recording  # the caller may still hold it
        builder.recording = dataclasses.replace(
            earlier, kinds=list(earlier.kinds), sites=list(earlier.sites)
        )
        fill_timeline(builder, self._code, self._simulation, self._outcome, window)
        return builder.recording

    def _window(self, start: int, end: int) -> Window:
        if start >= self._outcome.cycles:
            cause = f"the run ends at cycle {self._outcome.cycles:,}, before cycle {start:,}"
            raise LanescopeError(cause, remedy="Choose an earlier start.")
        return self._simulation.window(start, end, self._settings.events)

    def _run_natively(self, threads_to_time: int | None) -> Timing:
        call = self._replay.call
        frame = Frame(self._compiled, call.arrays, call.values, threads_to_time or 1)

        def run_once() -> float:
            self._replay.reset()
            return frame.run_timed()

        run_once()
        usual = self._threads if self._compiled.is_parallel else 1
        if threads_to_time not in (None, usual):  # the script's own calls used other threads
            self._stopwatch = Stopwatch(self._options)
        if threads_to_time or self._options.runs:
            self._stopwatch.top_up(run_once, f"Timing {call.pipeline.name}")
        return self._stopwatch.timing()

    def _add_small_print(self, machine: Machine, outcome: Outcome, measured: Timing | None) -> None:
        recording, call = self._builder.recording, self._replay.call
        facts, notes = recording.facts, recording.notes
        facts |= call.facts()
        facts["machine"] = f"{machine.name}: {machine.layers.description}".removesuffix(": ")
        facts["clock"] = f"{machine.core.clock_ghz:g} GHz"
        facts["cores"] = str(self._simulation.sandbox.threads)
        facts["caches"] = "warm from the run before" if self._settings.warm else "cold"
        facts["instructions"] = f"{outcome.instructions:,}"
        facts["code"] = f"for {self._compiled.isa.cpu}"
        forms = self._simulation.table.forms.values()
        bases = Counter(machine.entry(form)["units"].basis for form in forms)
        facts["instruction forms"] = ", ".join(f"{n} {basis}" for basis, n in bases.most_common())
        if measured is None or recording.seconds is None:
            notes.append("The time is a prediction, and no measurement here can be set beside it.")
        else:
            predicted = recording.seconds.median
            error = predicted / measured.median - 1
            facts["measured"] = format_seconds(measured.median)
            facts["prediction error"] = f"{error:+.1%}"
            notes.append(
                f"Predicted {format_seconds(predicted)}; measured {facts['measured']} on this"
                f" machine, an error of {error:+.1%}."
                + f" The machine was noisy: its fastest run took {format_seconds(measured.min)}."
                * measured.noisy
            )
        notes += self._caveats(machine)
        pairs = zip(call.pipeline.images, self._addresses, strict=True)
        if moved := [
            image.name for image, address in pairs if address % CACHE_LINE >= KEPT_ALIGNMENT
        ]:
            notes.append(
                f"The model starts each buffer on a cache line, so that cycles repeat. That is not"
                f" where {', '.join(moved)} started, so real loads may cross more lines."
            )

    def _caveats(self, machine: Machine) -> Iterator[str]:
        if self._settings.warm and self._simulation.keeps_results:
            remarks = self._compiled.program.remarks
            yield from (remark.message for remark in remarks if remark.rule == "memoized")
        if machine.name != HOST:
            return
        if machine.layers.absent:
            yield (
                "An earlier version calibrated this host, and measured less."
                " For closer predictions, run `lanescope machine --calibrate`."
            )
        threads, cores = self._simulation.sandbox.threads, physical_cores()
        if threads > cores:
            yield f"The model gives each of {threads} threads a core, but this host has {cores}."
        elif self._compiled.is_parallel and threads == cores < self._threads:
            yield "The model has no hyperthreads, so it was run and timed with one thread a core."


TARGET = SimTarget
