"""Which of the model's registers an instruction reads and writes."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from iced_x86 import OpAccess, OpKind, RegisterExt

from .model.accesses import READS, WRITES, TracedAccess
from .model.forms import RegisterId, memory_operand, mnemonic_of
from .model.layout import FIRST_MASK, FIRST_VECTOR, FLAGS
from .translator import Traced

_RSP = 4


class Dataflow(NamedTuple):
    sources: list[int]  # read as data, not only to form an address
    results: list[int]
    is_zeroing: bool  # `xor a, a` and its like


def dataflow_of(traced: Traced) -> Dataflow:
    instruction = traced.instruction
    if mnemonic_of(instruction) == "vzeroupper":
        return Dataflow([], [], False)
    reads: list[int] = []
    results: list[int] = []
    for used in traced.info.used_registers():
        number = _number(used.register)
        if number is None or (number == _RSP and instruction.is_stack_instruction):
            continue  # the stack engine follows rsp
        is_partial = RegisterExt.is_gpr(used.register) and RegisterExt.size(used.register) < 4
        if used.access in READS or used.access == OpAccess.COND_WRITE or is_partial:
            reads.append(number)
        if used.access in WRITES:
            results.append(number)
    if traced.accesses and memory_operand(instruction) is not None:
        for register in (instruction.memory_base, instruction.memory_index):
            if (number := _number(register)) in reads:
                reads.remove(number)
    if instruction.rflags_read:
        reads.append(FLAGS)
    if instruction.rflags_modified:
        results.append(FLAGS)
    is_zeroing = not reads and _may_zero(traced)  # the decoder reports no sources for those
    return Dataflow(list(dict.fromkeys(reads)), list(dict.fromkeys(results)), is_zeroing)


def address_sources(access: TracedAccess) -> list[int]:
    numbers = [_number(register) for register in (access.base, access.indexer, access.mask)]
    return [number for number in numbers if number is not None]


def _may_zero(traced: Traced) -> bool:
    instruction = traced.instruction
    return (
        not traced.accesses
        and instruction.op_count > 1
        and instruction.op1_kind == OpKind.REGISTER
        and any(part in mnemonic_of(instruction) for part in ("xor", "sub"))
    )


@cache
def _number(register: RegisterId) -> int | None:
    if RegisterExt.is_gpr(register):
        return RegisterExt.number(RegisterExt.full_register(register))
    if RegisterExt.is_vector_register(register):
        return FIRST_VECTOR + RegisterExt.number(register)
    return FIRST_MASK + RegisterExt.number(register) if RegisterExt.is_k(register) else None
