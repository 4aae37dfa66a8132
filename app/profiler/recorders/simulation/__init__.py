"""The recorder of machine code that is timed by a model of the core.

The script's own calls run natively, which gives it its results and gives the measured time that
stands beside the prediction. The simulation is of a copy of the first call.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from ....base.errors import LanescopeError
from ....engine.machines.cpu import CACHE_LINE, KEPT_ALIGNMENT
from ....engine.runtime.pool import thread_count
from ....engine.sim.x86.calibration.clock import SAME_CLOCK, present_clock_ghz
from ....engine.sim.x86.calibration.host import HOST, kept_alignment, threads_are_set, usual_cores
from ....engine.sim.x86.calibration.topology import physical_cores
from ....engine.sim.x86.loading import CallSimulation
from ....engine.sim.x86.model.machine import MOST_CORES, Machine
from ....engine.sim.x86.simulation import DEFAULT_EVENTS, Outcome, Window
from ...calls import Call
from ...findings.cpu.run import Evidence, code_lines
from ...findings.limits import model_limits
from ...formats.units import format_seconds
from ...recording import Recording, Timing
from ...recording.builder import RecordingBuilder
from ...replay import Replay
from ...settings import LATEST_CYCLE, MOST_BLOCKS, whole_number
from ...timing import Stopwatch
from .. import Recorder
from ..native import NativeCompiler
from .code_map import CodeMap
from .lanes import fill_timeline
from .loops import JudgedRun
from .overview import busy_shares
from .summaries import fill_summaries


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


class SimulationRecorder(Recorder):
    def __init__(
        self, call: Call, native: NativeCompiler, machine: Callable[[], Machine], settings: Settings
    ) -> None:
        self._native, self._machine = native, machine
        self._options, self._settings = native.options, settings
        self._replay = Replay(call)
        self._addresses = [array.address for array in call.arrays]
        self._threads = thread_count()
        self._threads_are_set = threads_are_set()
        self._stopwatch = Stopwatch(self._options)
        self._builder = RecordingBuilder(call.name, self._options.target)

    def take(self, call: Call) -> None:
        if (seconds := self._native.serve(call)) is not None:
            self._stopwatch.add(seconds)

    def finish(self) -> Recording:
        replay = self._replay
        builder, settings = self._builder, self._settings
        recording = builder.recording
        machine = self._machine()
        usual = self._threads if self._threads_are_set else usual_cores(machine)
        offered = min(settings.cores or usual, MOST_CORES)
        executable = self._native.compile(replay.call, min(offered, self._threads))
        self._executable = executable
        loaded = executable.for_simulation(offered, kept_alignment(machine))
        simulation = self._simulation = CallSimulation(machine, loaded, self._options.progress)
        cores = simulation.sandbox.threads
        is_comparable = machine.name == HOST and settings.warm and cores <= self._threads
        measured = self._run_natively(is_comparable)
        ghz = present_clock_ghz() if is_comparable else 0
        recording.output_digest = replay.digest()
        if self._options.images:
            recording.images = replay.images()

        outcome = self._outcome = simulation.run(warm=settings.warm, events=settings.events)
        seconds = outcome.cycles / (machine.core.clock_ghz * 1e9)
        recording.runs, recording.cycles = self._stopwatch.runs, outcome.cycles
        recording.seconds = Timing(
            seconds, seconds, "simulated", compile=executable.compile_seconds
        )
        recording.unit, recording.timeline_basis = "cycles", "simulated"

        executable.add_listings(builder)
        assert executable.code is not None, "the simulator runs only where code can be decoded"
        rows = builder.funcs(executable.funcs, "simulated")
        counts = executable.count(rows, replay, cores)
        code = executable.code.loaded_at(loaded.addresses)
        code_map = CodeMap(simulation, code, rows, executable.funcs[-1].name)
        judged = self._judged = JudgedRun(simulation, outcome, code_map)
        limits = model_limits(machine, executable.isa, cores if executable.is_parallel else offered)
        evidence = Evidence(counts=counts, rows=rows, seconds=seconds, limits=limits)
        fill_summaries(builder, rows, judged)
        evidence.loops = recording.loops = judged.loops(builder, rows)
        evidence.code = code_lines(recording, code.assembly, code_map.owners)
        evidence.at_work = {
            loop.site: rows[loop.site.func].threads or cores
            for loop in code.tasks.values()
            if loop.site.func in rows
        }
        executable.explain(builder, evidence)
        executable.release()
        self._add_small_print(machine, outcome, measured if is_comparable else None, ghz)
        window = outcome.window
        if settings.start is not None or settings.end is not None:
            window = self._window(settings.start or 0, settings.end or outcome.cycles)
        elif recording.loops and not (outcome.is_all_in(window) or judged.shows_hottest(window)):
            start = recording.loops[0].steady - (window.end - window.start) // 3
            window = self._window(max(0, start), outcome.cycles)
        self._shares = {} if outcome.is_all_in(window) else busy_shares(builder, rows, judged)
        fill_timeline(builder, judged, window, self._shares)
        return builder.finish()

    def request(self, what: str, **arguments: Any) -> Any:
        if what == "func_image":
            return self._executable.func_image(self._replay, arguments["name"])
        if what != "detail":
            return super().request(what, **arguments)
        window = self._window(int(arguments["start"]), int(arguments["end"]))
        builder = self._builder
        earlier = builder.recording  # the caller may still hold it
        builder.recording = dataclasses.replace(
            earlier, kinds=list(earlier.kinds), sites=list(earlier.sites)
        )
        fill_timeline(builder, self._judged, window, self._shares)
        return builder.recording

    def _window(self, start: int, end: int) -> Window:
        if start >= self._outcome.cycles:
            cause = f"the run ends at cycle {self._outcome.cycles:,}, before cycle {start:,}"
            raise LanescopeError(cause, remedy="Choose an earlier start.")
        return self._simulation.window(start, end, self._settings.events)

    def _run_natively(self, is_timed: bool) -> Timing:
        executable = self._executable

        def run_once() -> float:
            self._replay.reset()
            return executable.run()

        first = run_once()
        usual = self._threads if executable.is_parallel else 1
        if is_timed and executable.threads != usual:  # the script's own calls used other threads
            self._stopwatch = Stopwatch(self._options)
        if not self._stopwatch.runs:
            self._stopwatch.add(first)
        if is_timed or self._options.runs:
            self._stopwatch.top_up(run_once, f"Timing {executable.call.name!r}")
        return self._stopwatch.timing()

    def _add_small_print(
        self, machine: Machine, outcome: Outcome, measured: Timing | None, ghz: float
    ) -> None:
        """`ghz` is the clock just after the measurement."""
        recording, call = self._builder.recording, self._replay.call
        facts, notes = recording.facts, recording.notes
        facts |= call.facts()
        facts["machine"] = f"{machine.name}: {machine.layers.description}".removesuffix(": ")
        facts["clock"] = f"{machine.core.clock_ghz:g} GHz"
        facts["cores"] = str(self._simulation.sandbox.threads)
        facts["caches"] = "warm from the run before" if self._settings.warm else "cold"
        facts["instructions"] = f"{outcome.instructions:,}"
        facts["code"] = f"for {self._executable.isa.cpu}"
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
                + f" The core ran at {ghz:.2f} GHz, and the model at {machine.core.clock_ghz:g}."
                * (abs(ghz / machine.core.clock_ghz - 1) > SAME_CLOCK)
            )
        notes += self._caveats(machine)
        pairs = zip(call.signature.inputs + call.signature.outputs, self._addresses, strict=True)
        moved = [name for name, address in pairs if address % CACHE_LINE >= KEPT_ALIGNMENT]
        if moved and machine.name == HOST:
            notes.append(
                f"{', '.join(moved)} did not start on a cache line, so more accesses cross one."
                " That may change from run to run: an hl.Buffer's own memory is always aligned."
            )
        elif moved:
            notes.append(
                f"The model starts each buffer on a cache line, so that cycles repeat. That is not"
                f" where {', '.join(moved)} started, so real loads may cross more lines."
            )

    def _caveats(self, machine: Machine) -> Iterator[str]:
        if self._settings.warm and self._simulation.keeps_results:
            yield from self._simulation.loaded.kept_results
        if machine.caveat:
            yield machine.caveat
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
        elif self._executable.is_parallel and threads == cores < self._threads:
            yield "The model has no hyperthreads, so it was run and timed with one thread a core."
