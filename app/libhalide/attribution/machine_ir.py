"""Reads LLVM's last view of each function, which has one line for each machine instruction."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from .llvm_ir import buffer_tagged

_FUNCTION = re.compile(r"^# Machine code for function (\S+):(.*?)^# End machine", re.M | re.S)
_BLOCK = re.compile(r"bb\.(\d+)\.?(\S*?):?(?: |$)")
_OPCODE = re.compile(r"(?:^|\s)([A-Z][A-Za-z0-9_]+)")
_NO_CODE = re.compile(r"KILL|IMPLICIT_DEF|CFI_INSTRUCTION|DBG_\w+|\w*LABEL|MEMBARRIER|FAKE_USE")


class MachineInstruction(NamedTuple):
    block: int
    label: str  # of the block of LLVM IR that it lies in; empty if LLVM made the block
    buffer: str | None  # that it loads or stores
    is_store: bool


def machine_functions(
    printed: str, buffers: Mapping[str, str]
) -> dict[str, list[MachineInstruction]]:
    """`buffers` is from `buffers_by_tag`, for the optimised module."""
    functions: dict[str, list[MachineInstruction]] = {}
    for name, body in _FUNCTION.findall(printed):
        instructions, block = functions.setdefault(name, []), None
        for line in body.split("\n"):
            if opened := _BLOCK.match(line):
                block = opened
            elif block and line.startswith("  ") and not line.startswith(("  succ", "  liveins")):
                code, _, memory = line.partition(" :: ")
                if (opcode := _OPCODE.search(code)) and not _NO_CODE.fullmatch(opcode[1]):
                    buffer = buffer_tagged(memory, buffers)
                    is_store = buffer is not None and "store" in memory
                    instructions.append(
                        MachineInstruction(int(block[1]), block[2], buffer, is_store)
                    )
    return functions
