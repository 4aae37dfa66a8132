"""Finds the line of Halide's statement behind each instruction of its untouched object.

Three sources agree on it. The twin, whose instructions do have lines, is aligned with the object.
LLVM's last printout gives each instruction's block, whose name says which loop it is in, and the
buffer of each access. An instruction that the twin lacks takes after its neighbours in the block.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from rapidfuzz.distance import Indel

from ...engine.runtime.decoding import Decoded
from ...engine.runtime.disassembly import debug_lines
from ..statement import LoweredStatement, Node
from .llvm_ir import LlvmIr, Origin, buffers_by_tag, context_of
from .machine_ir import MachineInstruction, machine_functions
from .twin import compile_twin

_MODULE, _OPTIMISED, _MACHINE = "; ModuleID", "After LLVM optimizations:\n", "# *** IR Dump"
_UNKNOWN = MachineInstruction(0, "", None, False)


class Attribution:
    def __init__(self, llvm_output: str, statement: LoweredStatement) -> None:
        """Both are from `Listings`."""
        self.is_by_blocks = False  # there is no twin, so only the names of blocks tell
        before, _, rest = llvm_output.rpartition(_OPTIMISED)
        optimised, _, self._printed = rest.partition(_MACHINE)
        self._buffers = buffers_by_tag(optimised)
        self.statement = statement
        self.ir = LlvmIr(before[before.rindex(_MODULE) :], self.statement)
        self._machine: dict[str, list[MachineInstruction]] = {}
        self._twin: dict[str, list[tuple[Decoded, int]]] = {}

    def origins(self, function: str, decoded: Sequence[Decoded]) -> list[Origin | None]:
        """For each of a function's instructions. None in the functions that only wrap the entry."""
        node = self.statement.functions.get(function)
        if node is None:
            return [None] * len(decoded)
        if not self._machine:
            self._machine = machine_functions(self._printed, self._buffers)
            twin = compile_twin(self.ir)
            self._twin, self.is_by_blocks = debug_lines(twin) if twin else {}, twin is None
        real = [one for one in decoded if not one.is_padding]
        machine = self._machine.get(function, [])
        if len(machine) != len(real):
            machine = [_UNKNOWN] * len(real)
        found, start, context = self._aligned(function, real), 0, node
        origins: list[Origin] = []
        for _, members in groupby(machine, key=lambda each: each.block):
            block = list(members)
            named = self.ir.context_at(block[0].label)
            own = [_if_within(each, named) for each in found[start : start + len(block)]]
            filled = _filled(own, named or context)
            origins += map(_with_access, filled, block)
            start, context = start + len(block), context_of(filled[-1].node)
        # Padding runs on the way into the loop that it aligns.
        remaining, last = iter(origins), Origin(node)
        return [
            Origin(last.node) if one.is_padding else (last := next(remaining)) for one in decoded
        ]

    def _aligned(self, function: str, real: Sequence[Decoded]) -> list[Origin | None]:
        twin = [pair for pair in self._twin.get(function, ()) if not pair[0].is_padding]
        found: list[Origin | None] = [None] * len(real)
        forms = [one.form for one in real], [one.form for one, _ in twin]
        for match in Indel.editops(*forms).as_matching_blocks():
            for step in range(match.size):
                found[match.a + step] = self.ir.origins.get(twin[match.b + step][1])
        return found


def _if_within(origin: Origin | None, context: Node | None) -> Origin | None:
    """A chance match lies outside the loop that the block's name gives."""
    loop = context and context.loop
    return origin if origin and (loop is None or loop in origin.node.around()) else None


def _filled(origins: list[Origin | None], context: Node) -> list[Origin]:
    """Operands come before their use, so a gap takes after what follows it."""
    last = next((each.node for each in reversed(origins) if each), context)
    filled = []
    for origin in reversed(origins):
        last = origin.node if origin else last
        filled.append(origin or Origin(last))
    return filled[::-1]


def _with_access(origin: Origin, instruction: MachineInstruction) -> Origin:
    if instruction.buffer is None:
        return origin
    return Origin(origin.node, instruction.buffer, instruction.is_store)
