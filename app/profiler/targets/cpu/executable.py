"""Our compiler's machine code for a call, on our thread pool."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ....engine.ir.printer import format_loop_nest
from ....engine.ir.program import FuncSummary, Text
from ....engine.ir.stmt import For, Produce, walk
from ....engine.lower.instrument.counting import Tally, task_tally
from ....engine.lower.instrument.probes import ParallelLoop, insert_probes
from ....engine.machines.cpu import KEPT_ALIGNMENT
from ....engine.runtime.compiled import Compiled, load_program
from ....engine.runtime.disassembly import can_disassemble, disassemble_compiled
from ....engine.runtime.frames import Frame
from ....engine.runtime.pool import runtime, thread_count
from ...calls import Call
from ...formats.units import format_bytes
from ...recorders.code_image import CodeImage
from ...recorders.events import EventLogs, is_worth_timing
from ...recorders.native import Lowered, NativeExecutable

if TYPE_CHECKING:
    from ....engine.sim.x86.loading import LoadedCall

_NOTED_REMARKS = ("memoized", "memoize", "async_")  # these change what the times mean
_SLOWEST_PAGING = 1e9  # bytes a second, when memory is first touched


class CpuExecutable(NativeExecutable):
    def __init__(self, call: Call, compiled: Compiled, threads: int | None = None) -> None:
        super().__init__(call, compiled.compile_seconds)
        self.compiled, self.isa, self.is_parallel = compiled, compiled.isa, compiled.is_parallel
        self.threads = runtime().start_workers(threads or thread_count()) if self.is_parallel else 1

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self.compiled, self.call.arrays, self.call.values, self.threads)

    def run(self, runs: int = 1) -> float:
        return self._frame.run_timed(runs)

    def release(self) -> None:
        vars(self).pop("_frame", None)

    @property
    def first_run_slack(self) -> float:
        return self.compiled.module.arena_bytes(self.threads) / _SLOWEST_PAGING

    def thread_ids(self) -> list[int]:
        return [threading.get_native_id(), *runtime().worker_ids(self.threads)]

    @property
    def funcs(self) -> Sequence[FuncSummary]:
        return self.compiled.program.funcs

    @property
    def lowered(self) -> Lowered:
        return Lowered(self.compiled.scheduled, self.compiled.program)

    @cached_property
    def code(self) -> CodeImage | None:
        compiled = self.compiled
        if not can_disassemble(self.isa.triple):
            return None
        loops = compiled.module.tasks.items()
        tasks = {name: ParallelLoop(loop.var, loop.site) for name, loop in loops}
        loaded = {name: compiled.library[name] for name in compiled.exports}
        return CodeImage(disassemble_compiled(compiled), loaded, tasks, runtime().symbols)

    def listings(self) -> dict[str, tuple[str, Text]]:
        return {
            "loop nest": ("Loop nest", format_loop_nest(self.compiled.scheduled)),
            "llvm": ("LLVM IR", self.compiled.module.listing),
        }

    def facts(self) -> dict[str, str]:
        kept, parts = self.compiled.from_disk, len(self.compiled.objects)
        share = f"{kept} of {parts} parts " * (kept < parts)
        return {
            "code": f"for {self.isa.cpu}" + f", {share}from the cache" * bool(kept),
            "arena": format_bytes(self.compiled.module.arena_bytes(self.threads)),
        }

    def notes(self) -> list[str]:
        program = self.compiled.program
        remarks = (each.message for each in program.remarks if each.rule in _NOTED_REMARKS)
        notes = list(dict.fromkeys(remarks))
        if any(message.kind != "error" for message in program.messages):
            notes.append("The pipeline prints. Repeats are silent, and so may be faster.")
        return notes

    def probed(self, counts: Counter[Tally], func_seconds: Mapping[str, float]) -> EventLogs:
        """A copy of the code with probes, which shares the arguments and the arena."""
        blocks = 0

        def is_long(stmt: Produce | For) -> bool:
            nonlocal blocks
            if isinstance(stmt, For):
                func, tally = stmt.site.func, task_tally(stmt)
            else:
                func, tally = stmt.func, Tally("productions", stmt.func)
            inside = {func} | {inner.func for inner in walk(stmt) if isinstance(inner, Produce)}
            seconds = sum(func_seconds.get(name, 0) for name in inside if name)
            is_timed = is_worth_timing(counts[tally], seconds, self.threads)
            blocks += counts[tally] if is_timed else 0
            return is_timed

        program, scopes = insert_probes(self.compiled.program, is_long)
        compiled, call = load_program(program, self.isa), self.call
        frame = Frame(compiled, call.arrays, call.values, self.threads, arena_of=self._frame)
        tasks = sum(number for tally, number in counts.items() if tally.what == "tasks")
        # A parallel loop has at least one task, and cuts the blocks around it.
        events = 2 * blocks + 16 * tasks + 4096
        return EventLogs(frame.call, frame.threads, frame.run_timed, scopes, events)

    def for_simulation(self, cores: int, alignment: int = KEPT_ALIGNMENT) -> LoadedCall:
        from ....engine.sim.x86.loading import load_compiled  # which a plain run need not wait for

        call = self.call
        return load_compiled(
            self.compiled, call.arrays, call.values, len(call.outputs), cores, alignment
        )
