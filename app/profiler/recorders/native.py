"""Machine code that runs on this process's threads: what the thread recorder and simulator take."""

from __future__ import annotations

import contextlib
import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ...base.errors import LanescopeError
from ...engine.ir.program import FuncSummary, LoweredProgram, Text
from ...engine.lower.instrument.counting import Tally
from ...engine.machines.cpu import KEPT_ALIGNMENT
from ...engine.runtime.frames import Frame
from ...engine.runtime.isa import Isa
from ..calls import Call
from ..executable import Executable
from ..findings.cpu import explain
from ..findings.cpu.run import CpuRun, Evidence
from ..func_image import func_image
from ..options import Options
from ..recording import FuncStats
from ..recording.builder import RecordingBuilder
from ..replay import Replay
from .code_image import CodeImage
from .counts import count_work, fill_counts
from .events import Probes

if TYPE_CHECKING:
    from ...engine.sim.x86.loading import LoadedCall

_FEW_THREADS, _MOST_STORES = 4, 4e9
# Counting copies whole buffers, of which a tile of a huge image uses very little.
_MOST_COPIED, _ALWAYS_COPIED, _COPIED_FOR_A_STORE = 512 << 20, 32 << 20, 256  # bytes


class Lowered(NamedTuple):
    """Our compiler's loops for a call."""

    scheduled: LoweredProgram  # scalar, with its loops as the schedule wrote them
    program: LoweredProgram  # after all passes


class NativeExecutable(Executable):
    isa: Isa
    threads: int  # that a run uses: 1 for serial code
    is_parallel: bool

    @abstractmethod
    def run(self, runs: int = 1) -> float:
        """The seconds that `runs` runs took together, with no Python in them."""

    @abstractmethod
    def thread_ids(self) -> list[int]:
        """The system's ids of the threads that a run from this one uses, this one first."""

    @property
    @abstractmethod
    def funcs(self) -> Sequence[FuncSummary]:
        """Producers first. The last pays for code that belongs to none."""

    @property
    @abstractmethod
    def code(self) -> CodeImage | None:
        """None where this system's machine code cannot be decoded."""

    @property
    @abstractmethod
    def lowered(self) -> Lowered | None:
        """None where our compiler cannot take the call. Counts and findings rest on it."""

    @abstractmethod
    def listings(self) -> dict[str, tuple[str, Text]]:
        """The title and text of each but the assembly, by key. One is "loop nest"."""

    @abstractmethod
    def probed(self, counts: Counter[Tally], func_seconds: Mapping[str, float]) -> Probes:
        """`func_seconds` is roughly the threads' time in each Func's own loops, in one run."""

    @abstractmethod
    def for_simulation(self, cores: int, alignment: int = KEPT_ALIGNMENT) -> LoadedCall:
        """The same object, loaded for the simulator with a copy of the arrays as they are now."""

    @property
    def task_timer(self) -> Callable[[Sequence[Frame]], list[float]] | None:
        """Runs serial frames as tasks of its pool, and gives each one's seconds. None for ours."""
        return None

    def facts(self) -> dict[str, str]:
        return {"code": f"for {self.isa.cpu}"}

    def notes(self) -> list[str]:
        """What changes the meaning of a repeat's time."""
        return []

    def count(self, rows: Mapping[str, FuncStats], replay: Replay, threads: int) -> Counter[Tally]:
        """Fills in the rows' points and allocations."""
        if self.lowered is None:
            return Counter()
        counts = count_work(self.lowered.scheduled, replay)
        fill_counts(rows, self.lowered.scheduled, counts, threads)
        return counts

    def explain(self, builder: RecordingBuilder, evidence: Evidence) -> None:
        """Adds the roofline, the account and the findings."""
        if self.lowered is not None:
            evidence = self._with_costs(evidence)
            explain(builder, CpuRun(self.call.pipeline, *self.lowered, **vars(evidence)))

    def _with_costs(self, evidence: Evidence) -> Evidence:
        """Counts the instructions in one more run, on one thread, unless that would take long."""
        machine = evidence.limits.machine
        stores = sum(n for tally, n in evidence.counts.items() if tally.what == "stores")
        is_long = self.threads > _FEW_THREADS and stores > _MOST_STORES
        allowed = min(_MOST_COPIED, _ALWAYS_COPIED + _COPIED_FOR_A_STORE * stores)
        is_large = sum(array.data.nbytes for array in self.call.arrays) > allowed
        if machine and self.code and self.lowered and evidence.code and not (is_long or is_large):
            from .instruction_costs import priced_lines  # which needs x86's decoder

            with contextlib.suppress(LanescopeError):  # code that cannot be traced
                lines = priced_lines(evidence.code, self.code, self.for_simulation(1), machine)
                return replace(evidence, code=lines, is_counted=True)
        return replace(evidence, code=[line._replace(issuing=line.share) for line in evidence.code])

    def func_image(self, replay: Replay, name: str) -> np.ndarray:
        if self.lowered is None:
            raise LanescopeError(f"{name} cannot be shown, as our compiler cannot compute it")
        return func_image(replay, self.lowered.scheduled, name)

    def add_listings(self, builder: RecordingBuilder) -> None:
        for key, (title, text) in self.listings().items():
            builder.listing(key, title, text)
        if self.code is None:
            builder.recording.notes.append("Machine code is shown only on Linux.")
        else:
            builder.listing("assembly", "Assembly", self.code.assembly.text)

    @contextlib.contextmanager
    def steadied(self) -> Iterator[None]:
        """Threads that wake together often share a core for longer than a whole timing takes."""
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        pinned = self.thread_ids() if self.threads == len(cores) else []
        try:
            for thread, core in zip(pinned, cores, strict=False):
                os.sched_setaffinity(thread, {core})
            yield
        finally:
            for thread in pinned:
                os.sched_setaffinity(thread, cores)


class NativeCompiler(Protocol):
    """What the recorders need of a `NativeTarget`."""

    options: Options

    def compile(self, call: Call, threads: int | None = None) -> NativeExecutable: ...

    def serve(self, call: Call) -> float | None: ...
