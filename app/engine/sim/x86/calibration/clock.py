"""The core's clock, which heat and other tenants move. The model runs at the highest seen."""

from __future__ import annotations

import time
from functools import cache

from ....machines.files import FileEntry
from ..model.machine import Machine, format_machine
from ..native import assemble
from .bench import BenchLoop, Routine

SAME_CLOCK = 0.03  # a smaller difference is not worth a word
_ADDS, _ITERATIONS, _TRIALS = 200, 4000, 5  # a millisecond or two in all
_MEMORY_RATES = "read_rate", "write_rate", "shared_rate", "small_page_rate"


@cache
def _chain() -> Routine:
    return Routine(BenchLoop(assemble("add rax, r13") * _ADDS), 0)


def present_clock_ghz() -> float:
    """From a chain of adds. Whatever disturbs it can only make the figure lower."""
    chain = _chain()

    def nanoseconds() -> int:
        started = time.perf_counter_ns()
        chain.ticks(_ITERATIONS)
        return time.perf_counter_ns() - started

    return _ADDS * _ITERATIONS / min(nanoseconds() for _ in range(_TRIALS))


def at_clock(machine: Machine, ghz: float) -> str:
    """The machine's file at another clock. Memory takes as long as before, in seconds."""
    figures = {table: dict(section) for table, section in machine.layers.figures.items()}
    memory, ratio = figures["memory"], ghz / machine.core.clock_ghz
    figures["core"]["clock_ghz"] = FileEntry(round(ghz, 2), "measured")
    memory["latency"] = memory["latency"]._replace(value=round(machine.memory.latency * ratio))
    for key in _MEMORY_RATES:
        memory[key] = memory[key]._replace(value=min(round(memory[key].value / ratio, 1), 1024))
    return format_machine(machine.layers.description, figures, *machine.timings())
