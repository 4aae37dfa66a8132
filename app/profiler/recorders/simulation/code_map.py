"""Finds the line of assembly and the source behind each simulated operation."""

from __future__ import annotations

import contextlib
import ctypes
from collections import defaultdict
from collections.abc import Container, Sequence

import numpy as np
from iced_x86 import Formatter, FormatterSyntax

from ....base.source import Site
from ....engine.runtime.decoding import Flow
from ....engine.runtime.pool import address_of
from ....engine.sim.x86.loading import CallSimulation
from ....engine.sim.x86.loops import GOES_ON, Callee
from ....engine.sim.x86.translator import BasicBlock
from ..code_image import ELSEWHERE, CodeImage


class CodeMap:
    def __init__(
        self, simulation: CallSimulation, code: CodeImage, funcs: Container[str], fallback: str
    ) -> None:
        self.code = code
        self.owners = code.owners(funcs, fallback)  # who pays for each instruction
        self._uops = simulation.table.uops
        # For each operation, its index in `code.instructions`, or ELSEWHERE.
        self.instructions = code.index_at(
            np.array([uop.traced.instruction.ip for uop in self._uops])
        )
        # The instructions that call each function of libm or libc, and its own instructions.
        self.callers: dict[str, list[int]] = defaultdict(list)
        for index, one in enumerate(code.instructions):
            is_branch = one.decoded.flow is not Flow.NEXT
            if one.symbol and one.symbol not in code.assembly.functions and is_branch:
                self.callers[one.symbol].append(index)
        self._library_functions = {
            address: name
            for name in self.callers
            for address in _reachable(name, simulation.tracer.blocks)
        }
        self._formatter = Formatter(FormatterSyntax.INTEL)
        self._formatter.space_after_operand_separator = True
        self._formatter.rip_relative_addresses = True

    def library_function(self, uop: int) -> str | None:
        """None for the linker's own stubs, and for code that only a jump table leads to."""
        return self._library_functions.get(self._uops[uop].traced.instruction.ip)

    def callees(self, runs: np.ndarray) -> list[Callee]:
        """Work whose caller is not known goes to all the calls, or else to all the code."""
        inside: dict[str | None, list[int]] = defaultdict(list)
        for uop in np.flatnonzero(self.instructions == ELSEWHERE).tolist():
            inside[self.library_function(uop)].append(uop)
        ran = (self.instructions != ELSEWHERE) & (runs > 0)
        any_call = np.isin(self.instructions, [i for own in self.callers.values() for i in own])
        found = []
        for name, uops in inside.items():
            named = np.isin(self.instructions, self.callers[name] if name else [])
            callers = next(each for each in (named & ran, any_call & ran, ran) if each.any())
            found.append(Callee(np.array(uops), np.flatnonzero(callers)))
        return found

    def by_instruction(self, by_uop: np.ndarray) -> np.ndarray:
        """Adds up figures of the operations, but for those in a library."""
        figures = np.zeros((len(self.code.instructions), *by_uop.shape[1:]))
        is_own = self.instructions != ELSEWHERE
        np.add.at(figures, self.instructions[is_own], by_uop[is_own])
        return figures

    def owner(self, uop: int) -> Site | None:
        return None if self.instructions[uop] == ELSEWHERE else self.owners[self.instructions[uop]]

    def text(self, uop: int) -> str:
        index = self.instructions[uop]
        if index != ELSEWHERE:
            return self.code.assembly.text.lines[self.code.instructions[index].line - 1].strip()
        instruction = self._uops[uop].traced.instruction
        if instruction.near_branch_target:  # which is another address in each process
            return self._formatter.format_mnemonic(instruction)
        return self._formatter.format(instruction)


def _reachable(function: str, blocks: Sequence[BasicBlock]) -> set[int]:
    """The addresses of the traced instructions that direct branches lead to from a function."""
    by_address = {block.address: block for block in blocks}
    pending, found = [], set()
    with contextlib.suppress(AttributeError):  # one of the runtime's own
        pending.append(address_of(getattr(ctypes.CDLL(None), function)))
    while pending:
        if block := by_address.pop(pending.pop(), None):
            found |= {traced.instruction.ip for traced in block.instructions}
            pending.append(block.last.near_branch_target)
            if block.last.flow_control in GOES_ON:
                pending.append(block.last.next_ip)
    return found
