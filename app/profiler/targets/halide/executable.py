"""Halide's machine code for a call, on Halide's own runtime."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ....base.environment import with_variables
from ....engine.ir.program import FuncSummary, Text
from ....engine.lower.instrument.counting import Tally
from ....engine.machines.cpu import KEPT_ALIGNMENT
from ....engine.runtime.disassembly import can_disassemble
from ....engine.runtime.frames import Frame
from ....engine.runtime.isa import isa_for
from ....engine.runtime.pool import thread_count
from ....libhalide.compiler import CompiledRecipe
from ....libhalide.installation import require_halide
from ....libhalide.loading import ARGV, PipelineFrame, link_pipeline
from ....libhalide.recipes import Recipe, exported
from ....libhalide.runtime import DEVICE_VARIABLES, halide_runtime
from ...calls import Call
from ...findings.cpu.run import Evidence
from ...recorders.code_image import CodeImage
from ...recorders.events import Probes
from ...recorders.native import Lowered, NativeExecutable
from ...recording import FuncStats
from ...recording.builder import RecordingBuilder
from ...replay import Replay
from .code import HalideCode
from .counts import count_and_fill
from .findings import explain
from .probes import TaskProbes, TaskScopes

if TYPE_CHECKING:
    from ....engine.sim.x86.loading import LoadedCall

_POOL = ("halide_do_par_for", "halide_do_parallel_tasks")
_FIRST_RUN_SLACK = 0.5  # seconds: Halide's pool starts, and its heap's pages are new
_GPU_SLACK = 20.0  # the driver also compiles the kernels


def recipe_of(call: Call) -> Recipe:
    return call.recipe or exported(call.pipeline, call.shapes, call.features)


class HalideExecutable(NativeExecutable):
    """Running it needs only the object. All the rest is worked out when it is first asked for."""

    def __init__(self, call: Call, compiled: CompiledRecipe, threads: int | None = None) -> None:
        super().__init__(call, compiled.compile_seconds)
        self.compiled = compiled
        self.isa = isa_for(frozenset(compiled.target.split("-")))
        self.is_parallel = any(map(compiled.calls, _POOL))
        self.threads = (threads or thread_count()) if self.is_parallel else 1
        halide_runtime(compiled.target)  # so that a run needs nothing more from Halide's compiler
        self._device = {name: os.environ[name] for name in DEVICE_VARIABLES if name in os.environ}
        self.further_facts: dict[str, str] = {}
        self.further_notes: list[str] = []

    @cached_property
    def frame(self) -> PipelineFrame:
        compiled, call = self.compiled, self.call
        with with_variables(self._device):
            library = link_pipeline(compiled)
            return PipelineFrame(compiled, library, call.arrays, call.values, self.threads)

    @cached_property
    def analysis(self) -> HalideCode:
        compiled = self.compiled
        if compiled.listings is None:
            raise ValueError("only an executable that was compiled with its listings is analysed")
        return HalideCode(self.call, compiled)

    def run(self, runs: int = 1) -> float:
        if not self._device:
            return self.frame.run_timed(runs)
        with with_variables(self._device):
            return self.frame.run_timed(runs)

    def poison_outputs(self) -> None:
        super().poison_outputs()
        self.frame.outputs_changed()

    @property
    def first_run_slack(self) -> float:
        return _GPU_SLACK if self.compiled.uses_gpu else _FIRST_RUN_SLACK

    def thread_ids(self) -> list[int]:
        return [threading.get_native_id(), *(self.frame.worker_ids() if self.is_parallel else ())]

    @property
    def task_timer(self) -> Callable[[Sequence[Frame]], list[float]]:
        return lambda frames: self.frame.time_as_tasks([each.call for each in frames])

    @property
    def funcs(self) -> Sequence[FuncSummary]:
        return self.analysis.funcs

    @property
    def lowered(self) -> Lowered | None:
        scheduled = self.analysis.scheduled
        return Lowered(scheduled, scheduled) if scheduled else None

    @cached_property
    def code(self) -> CodeImage | None:
        if not can_disassemble(self.isa.triple):
            return None
        loaded = {name: self.frame.library[name] for name in (ARGV, *self.compiled.functions)}
        return CodeImage(self.analysis.assembly, loaded, self._scopes.loops, _POOL)

    @cached_property
    def _scopes(self) -> TaskScopes:
        return TaskScopes(self.analysis.statement, self.analysis.sites, self.analysis.counts)

    def listings(self) -> dict[str, tuple[str, Text]]:
        return self.analysis.listings()

    def probed(self, counts: Counter[Tally], func_seconds: Mapping[str, float]) -> Probes:
        return TaskProbes(self.frame, self.call, self._scopes)

    def for_simulation(self, cores: int, alignment: int = KEPT_ALIGNMENT) -> LoadedCall:
        from .simulated import load_for_simulation  # which a plain run need not wait for

        return load_for_simulation(self.analysis, cores if self.is_parallel else 1, alignment)

    def count(self, rows: Mapping[str, FuncStats], replay: Replay, threads: int) -> Counter[Tally]:
        return count_and_fill(self.analysis, rows, replay, threads)

    def explain(self, builder: RecordingBuilder, evidence: Evidence) -> None:
        recording = builder.recording
        recording.facts |= self.facts()
        recording.notes += [note for note in self.further_notes if note not in recording.notes]
        if self.analysis.attribution.is_by_blocks:
            recording.notes.append(
                "Instructions are placed only by the loop that holds them, as the finer method did"
                " not finish. A Func with no loop of its own counts as its consumer."
            )
        explain(builder, self.analysis, self._with_costs(evidence))

    def facts(self) -> dict[str, str]:
        return {
            "halide": require_halide(),
            "halide target": self.compiled.target,
            "code": "Halide's object file" + ", from the cache" * self.compiled.from_disk,
            **self.further_facts,
        }

    def notes(self) -> list[str]:
        calls = self.compiled.calls
        notes = [note for symbol, note in _NOTES.items() if calls(symbol)]
        if self.compiled.externs and not self.compiled.externs.is_checked:
            notes.append(_UNCHECKED_EXTERNS)
        return [*self.further_notes, *dict.fromkeys(notes)]


_PRINTS = "The pipeline prints. Repeats are silent, and so may be faster."
_UNCHECKED_EXTERNS = (
    "Extern functions run in a copy of the program whose main has not run. Their results could not"
    " be compared with the program's own, which made no call or gives other results each time."
)
_NOTES = {
    "halide_print": _PRINTS,
    "halide_trace_helper": _PRINTS,
    "halide_debug_to_file": "Repeats do not write the files of debug_to_file, and so are faster.",
    "halide_memoization_cache_lookup": (
        "Repeats find memoized Funcs in Halide's cache, where they fit, so only a first run"
        " computes them."
    ),
}
