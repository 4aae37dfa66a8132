"""Sets up the simulation of a call of compiled code."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.lib.array_utils import byte_bounds

from ...ir.pipeline import Scalar
from ...runtime import jit
from ...runtime.arrays import HostArray
from ...runtime.compiled import ENTRY, Compiled
from ...runtime.frames import bits_of
from ...runtime.pool import runtime
from .execution import IGNORED_CALL, PARALLEL_FOR
from .machine import Machine
from .sandbox import Region, Sandbox
from .simulation import Progress, Simulation, no_progress


class CallSimulation(Simulation):
    """Works on a copy of the arrays as they are now. The last `outputs` of them are written."""

    def __init__(
        self,
        machine: Machine,
        compiled: Compiled,
        arrays: Sequence[HostArray],
        values: Sequence[Scalar],
        outputs: int,
        cores: int = 1,
        progress: Progress = no_progress,
    ) -> None:
        # The same object that runs natively, with the runtime's part left to `Execution`.
        symbols = dict.fromkeys(runtime().symbols, IGNORED_CALL) | {"ls_parallel_for": PARALLEL_FOR}
        self._library = jit.link(compiled.object_code, [ENTRY], symbols)
        self.entry = self._library[ENTRY]
        regions = [
            Region(array.address, *byte_bounds(array.data), index >= len(arrays) - outputs)
            for index, array in enumerate(arrays)
        ]
        params = zip(compiled.program.params, values, strict=True)
        words = [bits_of(param.type, value) for param, value in params]
        threads = cores if compiled.is_parallel else 1
        sandbox = Sandbox(compiled.module.arena_bytes(threads), regions, words, threads)
        self.keeps_results = any(each.rule == "memoized" for each in compiled.program.remarks)
        super().__init__(machine, sandbox, self.entry, progress)
