"""Gives each instruction its count in one run, and the cycles that a core needs for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...engine.sim.x86.counting import count_blocks
from ...engine.sim.x86.loading import LoadedCall
from ...engine.sim.x86.model.machine import Machine
from ...engine.sim.x86.throughput import InstructionCost, price
from ..findings.cpu.run import Line
from .code_image import ELSEWHERE, CodeImage

# A library's blocks are short and wait for each other, which pricing them apart does not see.
_LIBRARY_WAITS = 1.5
_HEAP_CYCLES = {"halide_malloc": 120, "halide_free": 60}  # the counted run has a simpler heap


def priced_lines(
    lines: Sequence[Line], code: CodeImage, loaded: LoadedCall, machine: Machine
) -> list[Line]:
    """A library's cycles go to the calls of it, by how often each is made."""
    costs = list(price(machine, count_blocks(loaded)))
    indices = code.loaded_at(loaded.addresses).index_at(np.array([c.address for c in costs]))
    own: dict[int, list[InstructionCost]] = defaultdict(list)
    for index, cost in zip(indices.tolist(), costs, strict=True):
        own[index].append(cost)
    outside = _LIBRARY_WAITS * sum(each.issuing + each.waiting for each in own.pop(ELSEWHERE, ()))
    priced, calls = list(lines), {}
    for index, found in own.items():
        usual, line = max(found, key=lambda each: each.runs), lines[index]
        priced[index] = line._replace(
            runs=sum(each.runs for each in found),
            issuing=sum(each.issuing for each in found),
            waiting=sum(each.waiting for each in found),
            dispatching=sum(each.dispatching for each in found),
            block=usual.block,
            is_through_memory=usual.is_through_memory,
            kind=usual.kind,
            is_widenable=usual.is_widenable,
        )
        if line.mnemonic == "call" and code.calls_library(code.instructions[index]):
            calls[index] = priced[index].runs
    for index, runs in calls.items():
        heap = _HEAP_CYCLES.get(code.instructions[index].symbol or "", 0)
        cycles = priced[index].issuing + runs * (heap + outside / sum(calls.values()))
        priced[index] = priced[index]._replace(issuing=cycles, calls_library=True, kind="library")
    return priced
