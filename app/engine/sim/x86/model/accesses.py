"""What memory an instruction touches, and which words of the trace say where."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from iced_x86 import (
    Instruction,
    InstructionInfo,
    MemorySizeExt,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

from .forms import RegisterId, mnemonic_of

READS = frozenset(
    {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
)
WRITES = frozenset(
    {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
)


class Pattern(IntEnum):
    """The words that follow the address in the trace."""

    PLAIN = 0  # none
    MASKED = 1  # a bit for each active element
    SCATTERED = 2  # those bits, then the vector of indices
    COUNTED = 3  # the number of elements, as in `rep stosb`


class TracedAccess(NamedTuple):
    word: int  # of its address, from the start of the block's record
    reads: bool
    writes: bool
    base: RegisterId
    indexer: RegisterId
    scale: int
    displacement: int
    size: int  # in bytes: of one element, unless the pattern is plain
    pattern: Pattern = Pattern.PLAIN
    elements: int = 1
    mask: RegisterId = Register.NONE
    index_size: int = 0

    @property
    def words(self) -> int:
        if self.pattern == Pattern.SCATTERED:
            return 2 + RegisterExt.size(self.indexer) // 8
        return 1 if self.pattern == Pattern.PLAIN else 2


def find_accesses(instruction: Instruction, info: InstructionInfo, word: int) -> list[TracedAccess]:
    """Its reads before its writes, numbered from `word`. A prefetch neither reads nor writes."""
    used_memory = info.used_memory()
    if not used_memory:
        return [_prefetch(instruction, word)] if _is_prefetch(instruction) else []
    accesses = []
    for used in sorted(used_memory, key=lambda used: used.access in WRITES):
        size = MemorySizeExt.size(used.memory_size) or 8
        reads, writes = used.access in READS, used.access in WRITES
        where = used.base, used.index, used.scale, used.displacement_i64
        access = _with_pattern(
            instruction, TracedAccess(word, reads, writes, *where, size), used.vsib_size
        )
        accesses.append(access)
        word += access.words
    return accesses


def _is_prefetch(instruction: Instruction) -> bool:
    return instruction.op0_kind == OpKind.MEMORY and mnemonic_of(instruction).startswith("prefetch")


def _prefetch(instruction: Instruction, word: int) -> TracedAccess:
    if instruction.is_ip_rel_memory_operand:
        base, displacement = Register.NONE, instruction.ip_rel_memory_address
    else:
        base, displacement = instruction.memory_base, instruction.memory_displacement
        displacement -= displacement >> 63 << 64
    index, scale = instruction.memory_index, instruction.memory_index_scale
    return TracedAccess(word, False, False, base, index, scale, displacement, 1)


def _with_pattern(instruction: Instruction, access: TracedAccess, index_size: int) -> TracedAccess:
    element = MemorySizeExt.element_size(instruction.memory_size)
    if instruction.is_string_instruction:
        repeats = instruction.has_rep_prefix or instruction.has_repne_prefix
        return access._replace(pattern=Pattern.COUNTED, size=element) if repeats else access
    mask = instruction.op_mask
    if index_size:
        data = instruction.op_register(1 if access.writes else 0)
        count = min(
            RegisterExt.size(data) // element, RegisterExt.size(access.indexer) // index_size
        )
        return access._replace(
            pattern=Pattern.SCATTERED,
            elements=count,
            mask=mask or instruction.op2_register,
            index_size=index_size,
        )
    name = mnemonic_of(instruction)
    if name.startswith(("vmaskmovp", "vpmaskmov")):
        mask = instruction.op1_register
    elif not (access.writes or name.startswith(("vmovup", "vmovap", "vmovdq", "vmovs"))):
        return access  # elsewhere a mask need not line up with the elements in memory
    if mask == Register.NONE or "compress" in name:  # which packs what the mask picks
        return access
    elements = access.size // element
    return access._replace(pattern=Pattern.MASKED, size=element, elements=elements, mask=mask)
