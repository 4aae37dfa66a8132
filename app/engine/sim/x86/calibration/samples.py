"""Rewrites an instruction's registers, to make copies that are independent or that form a chain."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from iced_x86 import (
    Code,
    Decoder,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpCodeOperandKind,
    OpKind,
    Register,
    RegisterExt,
)

from ..model.accesses import READS, WRITES, Pattern, find_accesses
from ..model.forms import (
    RegisterId,
    is_vector_register,
    is_wide,
    memory_operand,
    mnemonic_of,
    operand_registers,
)
from ..native import assemble
from ..translator import encode

# Register numbers; see `bench.BenchLoop`. Probes have their own results, to keep mixes independent.
_RESULTS = {"general": (3, 5, 6, 7, 8, 9), "vector": tuple(range(10)), "mask": (3, 4, 5, 6)}
_PROBE_RESULTS = {"general": 10, "vector": 13, "mask": 7}
_CONSTANTS = {"general": (13, 12, 13, 12), "vector": (14, 15, 14, 15), "mask": (1, 1, 1, 1)}
_ZEROS, _GATHER_MASK = 12, 11
_FIRST_OF_SIZE = {2: Register.AX, 4: Register.EAX, 8: Register.RAX}
_FIRST_OF_SIZE |= {16: Register.XMM0, 32: Register.YMM0, 64: Register.ZMM0}
_CODE_NAMES = {value: name for name, value in vars(Code).items() if name.isupper()}
_FIXED = {getattr(OpCodeOperandKind, name) for name in ("AL", "CL", "AX", "DX", "EAX", "RAX")}
_NOT_ALONE = re.compile(
    r"cpuid|rd\w+|wr\w+|xgetbv|xchg|xadd|cmpxchg\w*|mfence|pause|[cs][lt][cdi]|vzeroall"
)


# From a result's register file back to its source's, which closes a chain between the two.
_BRIDGES = {
    ("vector", "general"): "vmovd ebx, xmm0",
    ("general", "vector"): "vmovd xmm0, ebx",
    ("mask", "general"): "kmovw ebx, k3",
    ("general", "mask"): "kmovw k3, ebx",
    ("mask", "vector"): "vpmovm2d xmm0, k3",
}


class Chain(NamedTuple):
    """Two copies, each awaiting the other."""

    code: bytes
    setup: bytes = b""
    bridge: tuple[str, str] | None = None  # a key of `_BRIDGES`, if such a move follows each


def round_trip(bridge: tuple[str, str]) -> bytes | None:
    """The bridge and its reverse. None for the one that has none; it takes a cycle."""
    back = _BRIDGES.get((bridge[1], bridge[0]))
    return assemble(f"{_BRIDGES[bridge]}; {back}") if back else None


def parse(text: str) -> Instruction:
    return Decoder(64, assemble(text)).decode()


def register_file(register: RegisterId) -> str:
    if RegisterExt.is_k(register):
        return "mask"
    return "vector" if RegisterExt.is_vector_register(register) else "general"


class Sample:
    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction = _without_accumulator(instruction)
        info = InstructionInfoFactory().info(instruction)
        self._registers = operand_registers(instruction)
        kinds = instruction.op_code().op_kinds()
        free = [i for i, r in enumerate(self._registers) if r and kinds[i] not in _FIXED]
        self._written = [i for i in free if info.op_access(i) in WRITES]
        self._read = [i for i in free if i not in self._written]
        self._merges = any(info.op_access(i) in READS for i in self._written)
        used = info.used_registers()
        self._is_gather = bool(instruction.is_vsib)
        self.is_vector = any(map(is_vector_register, self._registers))
        self.is_wide = is_wide(instruction)
        parts = [
            (access, access.elements if access.pattern == Pattern.SCATTERED else 1)
            for access in find_accesses(instruction, info, 0)
        ]
        self.loads = sum(count for access, count in parts if access.reads)
        self.stores = sum(count for access, count in parts if access.writes)
        self._spacing = max(8, MemorySizeExt.size(instruction.memory_size))  # spares the banks
        name = mnemonic_of(instruction)
        self._divides = name in ("div", "idiv")
        self._uses_rax = self._divides or (name in ("mul", "imul") and instruction.op_count == 1)
        is_plain = all(
            RegisterExt.is_gpr(u.register) or is_vector_register(u.register) for u in used
        )
        is_string = instruction.is_string_instruction or instruction.is_stack_instruction
        has_flag_chain = instruction.rflags_read and instruction.rflags_modified
        has_own_memory = memory_operand(instruction) is None or self._registers.count(0) < len(
            kinds
        )
        self.can_run_alone = bool(
            is_plain
            and has_own_memory
            and (self._written or self._read)
            and not (is_string or has_flag_chain or _NOT_ALONE.fullmatch(name))
            and not (self.stores and self.loads)
            and bool(info.used_memory()) <= (memory_operand(instruction) is not None)
        )
        # Instructions that go before each copy, to renew what it consumes.
        self._renewals = []
        if self._divides:  # a remainder left in the dividend's upper half overflows the quotient
            is_byte = RegisterExt.size(self._registers[0]) == 1
            self._renewals = ["movzx eax, al" if is_byte else "xor edx, edx"]
        if self._is_gather:
            mask = f"vpcmpeqd ymm{_GATHER_MASK}, ymm15, ymm15"
            self._renewals = ["kxnorw k2, k0, k0" if instruction.op_mask else mask]
        self.extra_slots = len(self._renewals) + self._uses_rax

    def independent(self, number: int) -> bytes:
        results = {i: self._result(i, number + turn) for turn, i in enumerate(self._written)}
        fresh = assemble("mov eax, r12d") if self._uses_rax else b""
        return fresh + self._rewrite(results, offset=self._spacing * (number % 16))

    def as_probe(self) -> bytes:
        return self._rewrite({i: _PROBE_RESULTS[self._file(i)] for i in self._written})

    def chain(self) -> Chain | None:
        """None where no result can be led back to an operand."""
        if self._uses_rax:
            return Chain(self._rewrite({}) * 2)
        if not self._written:
            return None
        result = self._written[0]
        first, second = self._result(result, 0), self._result(result, 1)
        pairs = (first, second), (second, first)
        if self._is_gather or self.instruction.mnemonic == Mnemonic.LEA:
            zeroing = assemble("vpxor xmm0, xmm0, xmm0; vpxor xmm1, xmm1, xmm1")
            return Chain(b"".join(self._rewrite({result: a}, through=b) for a, b in pairs), zeroing)
        alike = [i for i in self._read if self._file(i) == self._file(result)]
        # Under a mask, the old value is only blended in at the end.
        if self._merges and not (alike and self.instruction.op_mask):
            return Chain(self._rewrite({result: first}) * 2)
        if alike:
            return Chain(b"".join(self._rewrite({result: a, alike[0]: b}) for a, b in pairs))
        for source in self._read:
            if (bridge := (self._file(result), self._file(source))) in _BRIDGES:
                copy = self._rewrite({result: first, source: self._result(source, 0)})
                return Chain((copy + assemble(_BRIDGES[bridge])) * 2, bridge=bridge)
        return None

    def _file(self, operand: int) -> str:
        return register_file(self._registers[operand])

    def _result(self, operand: int, number: int) -> int:
        choices = _RESULTS[self._file(operand)]
        return choices[number % len(choices)]

    def _rewrite(
        self, chosen: Mapping[int, int], offset: int = 0, through: int | None = None
    ) -> bytes:
        """`through` is the register that the address depends on."""
        copy = self.instruction.copy()
        numbers = {i: _CONSTANTS[self._file(i)][turn] for turn, i in enumerate(self._read)}
        numbers |= {i: self._result(i, 2) for i in self._written} | dict(chosen)
        if self._is_gather and not copy.op_mask:
            numbers[2] = _GATHER_MASK
        for operand, number in numbers.items():
            copy.set_op_register(operand, _renumbered(self._registers[operand], number))
        if copy.op_mask:
            copy.op_mask = Register.K2 if self._is_gather else Register.K1
        if copy.mnemonic == Mnemonic.LEA:
            copy.memory_base = (
                Register.R12 if through is None else _renumbered(Register.RAX, through)
            )
            copy.memory_index = Register.R13 if copy.memory_index else Register.NONE
            copy.memory_displacement = 8 if copy.memory_displacement else 0
            copy.memory_displ_size = 1 if copy.memory_displacement else 0
        elif memory_operand(copy) is not None:
            index = _ZEROS if through is None else through
            copy.memory_index = (
                _renumbered(copy.memory_index, index) if self._is_gather else Register.NONE
            )
            copy.memory_base, copy.segment_prefix = Register.R14, Register.NONE
            copy.memory_index_scale, copy.memory_displ_size = 1, 1
            copy.memory_displacement = offset + (1024 if self.stores else 0)
        return b"".join(map(assemble, self._renewals)) + encode(copy)


def _renumbered(register: RegisterId, number: int) -> RegisterId:
    if RegisterExt.is_k(register):
        return Register.K0 + number
    if RegisterExt.size(register) == 1:  # ah to bh stand between bl and spl
        return Register.AL + number + 4 * (number >= 4)
    return _FIRST_OF_SIZE[RegisterExt.size(register)] + number


def _without_accumulator(instruction: Instruction) -> Instruction:
    """`add eax, 1000` has a short encoding, in which the register cannot be changed."""
    if instruction.op_count != 2 or instruction.op0_kind != OpKind.REGISTER:
        return instruction
    bits = 8 * RegisterExt.size(instruction.op0_register)
    name = re.sub(r"_(AL|AX|EAX|RAX)_IMM", f"_RM{bits}_IMM", _CODE_NAMES[instruction.code])
    general = instruction.copy()
    general.code = getattr(Code, name, instruction.code)
    return general
