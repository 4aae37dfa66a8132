"""A kernel as text."""

from __future__ import annotations

from typing import NamedTuple

from ...ir.expr import Expr
from ...ir.program import Text
from .isa import MemorySpace, NpuBuffer, NpuInstruction, NpuKernel, Opcode, Operand, Register, View


class NpuListing(NamedTuple):
    text: Text
    lines: list[int]  # of each instruction, from 1


def list_kernel(kernel: NpuKernel) -> NpuListing:
    text, lines = Text([], []), []
    for buffer in kernel.buffers:
        if buffer.argument is None and not buffer.is_temporary:
            text.lines.append(f"; {_declaration(buffer)}")
            text.sites.append(buffer.site)
    ends: list[NpuInstruction | None] = []  # the last instruction of each open region
    for instruction in kernel.instructions:
        closes = instruction.opcode in (Opcode.END_LOOP, Opcode.JOIN)
        indent = "  " * (len(ends) - closes)
        line = f"{instruction.unit.name:<9}{indent}{format_instruction(instruction, kernel)}"
        text.lines.append(line.replace("\n", " "))
        text.sites.append(instruction.site)
        lines.append(len(text.lines))
        if instruction.opcode in (Opcode.LOOP, Opcode.IF, Opcode.FORK):
            ends.append(instruction.partner)
        while ends and ends[-1] is instruction:
            ends.pop()
    return NpuListing(text, lines)


def mnemonic(instruction: NpuInstruction) -> str:
    opcode, detail = instruction.opcode, instruction.detail
    if opcode in (Opcode.COMPUTE, Opcode.VECTOR, Opcode.REDUCE):
        return f"{opcode.value}.{detail.name}"
    return opcode.value


def format_instruction(instruction: NpuInstruction, kernel: NpuKernel) -> str:
    opcode, detail, name = instruction.opcode, instruction.detail, mnemonic(instruction)
    operands = [_operand(each) for each in instruction.operands]
    result = _operand(instruction.result) if instruction.result else ""
    if opcode in (Opcode.SET_FLAG, Opcode.WAIT_FLAG):
        return f"{name} {detail.source.name} -> {detail.target.name}, {detail.id}"
    if opcode is Opcode.ALLOC:
        return f"{name} {_place(detail)}" + f", next of {detail.slots} slots" * (detail.slots > 1)
    if opcode is Opcode.LOOP:
        return f"{name} {result} in [{operands[0]}, {operands[1]})" + ", across cores" * detail
    if opcode is Opcode.END_LOOP:
        return f"{name} {result}"
    if opcode is Opcode.MULTIPLY_ADD:
        terms = [a if f == 1 else f"{a}*{f}" for a, f in zip(operands, detail[1], strict=True)]
        operands = [" + ".join(terms + [str(detail[0])] * bool(detail[0])).replace("+ -", "- ")]
    elif opcode is Opcode.PARAM:
        operands = [kernel.scheduled.params[detail].name]
    elif opcode is Opcode.SAY:
        operands.insert(0, f"message {detail}")
    elif opcode is Opcode.RAMP:
        operands.append(f"steps ({', '.join(map(str, detail))})")
    if instruction.result is None:
        return f"{name} {', '.join(operands)}".rstrip()
    holder = instruction.result
    type = holder.buffer.type if isinstance(holder, View) else holder.type
    shape = " x ".join(map(_operand, instruction.shape))
    arrow = "+=" if opcode is Opcode.MMAD and detail.accumulates else "="
    return f"{name} {type}{f'<{shape}>' if shape else ''} {result} {arrow} {', '.join(operands)}"


def _declaration(buffer: NpuBuffer) -> str:
    slots = f"{buffer.slots} x " * (buffer.slots > 1)
    where = "" if buffer.memory is MemorySpace.GM else f" at {buffer.address:#x}"
    return f"{_place(buffer)}: {buffer.type}, {slots}{buffer.slot_bytes:,} bytes{where}"


def _place(buffer: NpuBuffer) -> str:
    return f"{buffer.memory.name.lower()}:{buffer.name}"


def _operand(operand: Operand) -> str:
    if isinstance(operand, Register):
        return f"r{operand.number}"
    if isinstance(operand, Expr):
        return f"{operand.value:.8g}" if operand.type.is_float else str(operand.value)
    strides = f" by {', '.join(map(str, operand.strides))}" if operand.strides else ""
    return f"{_place(operand.buffer)}[{_operand(operand.offset)}{strides}]"
