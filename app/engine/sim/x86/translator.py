"""Copies a basic block of machine code, with logging of the addresses that it touches.

The copy leaves every register, flag and byte of the stack as the original would: the logging uses
only `mov`, `lea` and `jrcxz`, and borrows rax and rcx through variables beside the code. Each run
of a block appends one record to the trace: the block's number, then the words of its accesses.
"""

from __future__ import annotations

import ctypes
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from iced_x86 import (
    Code,
    Decoder,
    DecoderError,
    Encoder,
    FlowControl,
    Instruction,
    InstructionInfo,
    InstructionInfoFactory,
    MemoryOperand,
    Register,
    RegisterExt,
)

from ....base.errors import LanescopeError
from ...machines.cpu import PAGE
from .model.accesses import Pattern, TracedAccess, find_accesses
from .model.forms import RegisterId

LONGEST_BLOCK = 200  # instructions
MOST_WORDS = 1 + LONGEST_BLOCK * 10  # in one block's record
CHUNK_WORDS = 1 << 16  # a block does not start once this many are in the trace
RAX, RCX = 0, 1


class SharedWord(IntEnum):
    """Offsets of the words that translated code shares with the tracer."""

    SAVED_RAX = 0
    SAVED_RCX = 8
    BORROWED = 16
    CURSOR = 24  # the end of the trace
    WORDS = 32  # its length
    TARGET = 40  # of an indirect branch, or of a way out to the tracer
    RESUME = 48
    CONTEXT = 56
    HOST_STACK = 64


class Traced(NamedTuple):
    instruction: Instruction
    info: InstructionInfo
    accesses: list[TracedAccess]
    code: bytes


@dataclass(eq=False)
class BasicBlock:
    number: int
    address: int
    instructions: list[Traced]
    words: int

    @property
    def last(self) -> Instruction:
        return self.instructions[-1].instruction


def decode_block(number: int, address: int) -> BasicBlock:
    """Reads this process's memory up to the first branch."""
    factory, words = InstructionInfoFactory(), 1
    instructions: list[Traced] = []
    code = ctypes.string_at(address, PAGE - address % PAGE)  # the next page may not be mapped
    decoder = Decoder(64, code, ip=address)
    while len(instructions) < LONGEST_BLOCK:
        offset = decoder.position
        instruction = decoder.decode()
        if decoder.last_error == DecoderError.NO_MORE_BYTES:
            code = ctypes.string_at(address, len(code) + PAGE)
            decoder = Decoder(64, code, ip=address + offset)
            decoder.position = offset
            continue
        if instruction.is_invalid:
            raise LanescopeError(f"the simulator cannot decode {code[offset : offset + 8].hex()}")
        info = factory.info(instruction)
        accesses = find_accesses(instruction, info, words)
        words += sum(access.words for access in accesses)
        instructions.append(Traced(instruction, info, accesses, code[offset : decoder.position]))
        if instruction.flow_control != FlowControl.NEXT:
            break
    return BasicBlock(number, address, instructions, words)


class Translation:
    """The instrumented copy of one block, made to run at `origin`."""

    def __init__(
        self, block: BasicBlock, origin: int, variables: int, leave: int, look_up: int
    ) -> None:
        """`leave` returns to the tracer; `look_up` goes on at the copy of the block at TARGET."""
        self.code = bytearray()
        self.jumps: list[tuple[int, int]] = []  # where a 32-bit distance lies, and its true target
        self._block, self._origin, self._variables = block, origin, variables
        self._leave, self._look_up = leave, look_up
        self._open_record()
        for traced in block.instructions:
            for access in traced.accesses:
                self._log(access)
            if traced is block.instructions[-1]:
                self._end(traced)
            else:
                self._copy(traced)
        for position, target in self.jumps:  # until the tracer links them, they lead to it
            struct.pack_into("<i", self.code, position, len(self.code) - position - 4)
            self._leave_for(target)

    def _open_record(self) -> None:
        words = self._block.words
        self._save(SharedWord.SAVED_RCX, RCX)
        self._relative(b"\x0f\xb6\x0d", self._variables + SharedWord.WORDS + 2)  # movzx ecx, byte
        self.code += b"\xe3\x00"  # jrcxz: there is room
        skipped = len(self.code)
        self._load(RCX, SharedWord.SAVED_RCX)
        self._leave_for(self._block.address)
        self.code[skipped - 1] = len(self.code) - skipped
        for variable, step in ((SharedWord.WORDS, words), (SharedWord.CURSOR, 8 * words)):
            self._load(RCX, variable)
            self.code += b"\x48\x8d\x89" + struct.pack("<i", step)  # lea rcx, [rcx + step]
            self._save(variable, RCX)
        self.code += b"\x48\xc7\x81" + struct.pack("<ii", -8 * words, self._block.number)
        self._load(RCX, SharedWord.SAVED_RCX)

    def _log(self, access: TracedAccess) -> None:
        self._save(SharedWord.SAVED_RAX, RAX)
        self._save(SharedWord.SAVED_RCX, RCX)
        self._address_to_rax(access)
        self._load(RCX, SharedWord.CURSOR)
        self._rax_to_trace(access.word)
        if access.pattern == Pattern.COUNTED:
            self._load(RAX, SharedWord.SAVED_RCX)
        elif access.pattern != Pattern.PLAIN:
            self._encode(Instruction.create_reg_reg(*_mask_to_rax(access), access.mask))
        if access.pattern != Pattern.PLAIN:
            self._rax_to_trace(access.word + 1)
        if access.pattern == Pattern.SCATTERED:
            offset = 8 * (access.word + 2 - self._block.words)
            place = MemoryOperand(Register.RCX, displ=offset, displ_size=8)
            self._encode(
                Instruction.create_mem_reg(_store_code(access.indexer), place, access.indexer)
            )
        self._load(RCX, SharedWord.SAVED_RCX)
        self._load(RAX, SharedWord.SAVED_RAX)

    def _address_to_rax(self, access: TracedAccess) -> None:
        has_index = access.indexer != Register.NONE and access.pattern != Pattern.SCATTERED
        if access.base == Register.NONE and not has_index:
            self._constant(RAX, access.displacement)
            return
        index = RegisterExt.number(access.indexer) if has_index else 4
        has_base = access.base != Register.NONE
        base = RegisterExt.number(access.base) if has_base else 5
        rex = 0x48 | index >> 3 << 1 | base >> 3
        scaled = (access.scale.bit_length() - 1) << 6 | (index & 7) << 3 | base & 7
        self.code += bytes([rex, 0x8D, 0x84 if has_base else 0x04, scaled])  # lea rax, [...]
        self.code += struct.pack("<I", access.displacement & 0xFFFFFFFF)

    def _copy(self, traced: Traced) -> None:
        instruction = traced.instruction
        if not instruction.is_ip_rel_memory_operand:
            self.code += traced.code
            return
        # The copy may lie too far from the data, so a spare register holds the address.
        taken = {RegisterExt.full_register(used.register) for used in traced.info.used_registers()}
        spare = next(r for r in (Register.RSI, Register.RDI, Register.RBP) if r not in taken)
        number = RegisterExt.number(spare)
        moved = instruction.copy()
        moved.memory_base, moved.memory_displacement, moved.memory_displ_size = spare, 0, 1
        self._save(SharedWord.BORROWED, number)
        self._constant(number, instruction.ip_rel_memory_address)
        self._encode(moved)
        self._load(number, SharedWord.BORROWED)

    def _end(self, traced: Traced) -> None:
        instruction = traced.instruction
        flow = instruction.flow_control
        if instruction.is_jcc_short_or_near:
            self._jump(bytes([0x0F, 0x80 + instruction.condition_code - 1]), instruction)
        elif flow == FlowControl.CONDITIONAL_BRANCH:  # jrcxz and loop reach only a byte's distance
            self.code += traced.code[:-1] + b"\x02\xeb\x05"
            self._jump(b"\xe9", instruction)
        elif flow == FlowControl.UNCONDITIONAL_BRANCH or instruction.is_call_near:
            if instruction.is_call_near:
                self._push(instruction.next_ip)
            self._jump(b"\xe9", instruction)
            return
        elif flow in (FlowControl.INDIRECT_BRANCH, FlowControl.INDIRECT_CALL, FlowControl.RETURN):
            self._indirect(traced)
            return
        else:
            self._copy(traced)
        self.code += b"\xe9\0\0\0\0"
        self.jumps.append((len(self.code) - 4, instruction.next_ip))

    def _indirect(self, traced: Traced) -> None:
        instruction = traced.instruction
        self._save(SharedWord.SAVED_RAX, RAX)
        if traced.accesses and traced.accesses[0].reads:
            self._address_to_rax(traced.accesses[0])
            self.code += b"\x48\x8b\x00"  # mov rax, [rax]
        else:
            source = instruction.op0_register
            self._encode(Instruction.create_reg_reg(Code.MOV_R64_RM64, Register.RAX, source))
        if instruction.flow_control == FlowControl.INDIRECT_CALL:
            self._push(instruction.next_ip)
        elif instruction.flow_control == FlowControl.RETURN:
            self._move_stack(instruction.stack_pointer_increment)
        self._relative(b"\xe9", self._look_up)

    def _leave_for(self, target: int) -> None:
        self._save(SharedWord.SAVED_RAX, RAX)
        self._constant(RAX, target)
        self._save(SharedWord.TARGET, RAX)
        self._load(RAX, SharedWord.SAVED_RAX)
        self._relative(b"\xe9", self._leave)

    def _push(self, address: int) -> None:
        self._move_stack(-8)
        self.code += b"\xc7\x04\x24" + struct.pack("<I", address & 0xFFFFFFFF)  # mov dword [rsp]
        self.code += b"\xc7\x44\x24\x04" + struct.pack("<I", address >> 32)

    def _move_stack(self, distance: int) -> None:
        self.code += b"\x48\x8d\xa4\x24" + struct.pack("<i", distance)  # lea rsp, [rsp + distance]

    def _jump(self, opcode: bytes, branch: Instruction) -> None:
        self.code += opcode + bytes(4)
        self.jumps.append((len(self.code) - 4, branch.near_branch_target))

    def _rax_to_trace(self, word: int) -> None:
        self.code += b"\x48\x89\x81" + struct.pack("<i", 8 * (word - self._block.words))

    def _constant(self, register: int, value: int) -> None:
        self.code += bytes([0x48, 0xB8 + register]) + struct.pack("<Q", value % 2**64)

    def _save(self, variable: SharedWord, register: int) -> None:
        self._relative(bytes([0x48, 0x89, register << 3 | 5]), self._variables + variable)

    def _load(self, register: int, variable: SharedWord) -> None:
        self._relative(bytes([0x48, 0x8B, register << 3 | 5]), self._variables + variable)

    def _relative(self, opcode: bytes, target: int) -> None:
        following = self._origin + len(self.code) + len(opcode) + 4
        self.code += opcode + struct.pack("<i", target - following)

    def _encode(self, instruction: Instruction) -> None:
        self.code += encode(instruction)


def encode(instruction: Instruction) -> bytes:
    encoder = Encoder(64)
    encoder.encode(instruction, 0)
    return encoder.take_buffer()


def _mask_to_rax(access: TracedAccess) -> tuple[Any, RegisterId]:
    if RegisterExt.is_k(access.mask):
        if access.elements > 32:
            return Code.VEX_KMOVQ_R64_KR, Register.RAX
        wide = access.elements > 16
        return Code.VEX_KMOVD_R32_KR if wide else Code.VEX_KMOVW_R32_KR, Register.EAX
    wide = RegisterExt.is_ymm(access.mask)
    if access.size == 8:
        return Code.VEX_VMOVMSKPD_R32_YMM if wide else Code.VEX_VMOVMSKPD_R32_XMM, Register.EAX
    return Code.VEX_VMOVMSKPS_R32_YMM if wide else Code.VEX_VMOVMSKPS_R32_XMM, Register.EAX


def _store_code(vector: RegisterId) -> Any:
    if RegisterExt.is_zmm(vector):
        return Code.EVEX_VMOVUPS_ZMMM512_K1Z_ZMM
    wide = RegisterExt.is_ymm(vector)
    if RegisterExt.number(vector) >= 16:
        return Code.EVEX_VMOVUPS_YMMM256_K1Z_YMM if wide else Code.EVEX_VMOVUPS_XMMM128_K1Z_XMM
    return Code.VEX_VMOVUPS_YMMM256_YMM if wide else Code.VEX_VMOVUPS_XMMM128_XMM
