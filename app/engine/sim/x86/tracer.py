"""Runs machine code as a coroutine that stops whenever its trace buffer is full.

Blocks are translated when they are first reached, so calls into libm and libc are traced like any
other code. Everything happens on the calling thread.
"""

from __future__ import annotations

import ctypes
import struct
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from ....base.errors import LanescopeError
from ...machines.cpu import PAGE
from .native import address_of, assemble, host_features, map_memory
from .translator import CHUNK_WORDS, MOST_WORDS, BasicBlock, SharedWord, Translation, decode_block

REGISTERS = "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15".split()  # noqa: SIM905
RSP = REGISTERS.index("rsp")
ARGUMENTS = [REGISTERS.index(name) for name in ("rdi", "rsi", "rdx", "rcx", "r8", "r9")]
_FLAGS, _VECTOR_STATE, _MXCSR = 128, 192, 192 + 24  # offsets in a context
_CONTEXT_BYTES = 4 * PAGE

# One mapping holds the variables, the table of indirect targets, the routines and the blocks.
_TABLE = PAGE
_TABLE_ENTRIES = 1 << 16
_ROUTINES = _TABLE + 16 * _TABLE_ENTRIES
_ENTER, _LEAVE, _LOOK_UP = _ROUTINES, _ROUTINES + 512, _ROUTINES + 1024
_BLOCKS = _ROUTINES + PAGE
MAPPING_BYTES = 256 << 20


class ThreadState:
    """The registers of a suspended thread, and the trace that it last made."""

    def __init__(self) -> None:
        self._state = map_memory(_CONTEXT_BYTES)
        self._state[_MXCSR : _MXCSR + 4].view(np.uint32)[0] = 0x1F80
        self._state[_VECTOR_STATE : _VECTOR_STATE + 2].view(np.uint16)[0] = 0x37F  # x87 control
        self.registers = self._state[:_FLAGS].view(np.int64)
        self.trace = map_memory(8 * (CHUNK_WORDS + MOST_WORDS)).view(np.int64)
        self.state_address, self.trace_address = address_of(self._state), address_of(self.trace)
        self.words = 0
        self.next_address = 0

    def call(self, function: int, arguments: Sequence[int], stack: int, return_to: int) -> None:
        top = (stack & -16) - 8
        ctypes.c_int64.from_address(top).value = return_to
        self.registers[RSP] = top
        self.registers[ARGUMENTS[: len(arguments)]] = arguments
        self.next_address = function

    def return_from_call(self) -> None:
        top = int(self.registers[RSP])
        self.next_address = ctypes.c_int64.from_address(top).value
        self.registers[RSP] = top + 8


class Tracer:
    translation = Translation

    def __init__(self) -> None:
        self.blocks: list[BasicBlock] = []
        self._memory = map_memory(MAPPING_BYTES, executable=True)
        self._base = address_of(self._memory)
        self._bytes = self._memory.data
        self._variables = self._bytes[:PAGE].cast("q")
        self._table = self._bytes[_TABLE:_ROUTINES].cast("q")
        routines = assemble(_routines())
        self._bytes[_ROUTINES : _ROUTINES + len(routines)] = routines
        self._enter = ctypes.CFUNCTYPE(None)(self._base + _ENTER)
        self._free = _BLOCKS
        self._copies: dict[int, int] = {}  # a block's address to the offset of its copy
        self._unlinked: defaultdict[int, list[int]] = defaultdict(list)

    def resume(self, context: ThreadState, stops: Collection[int]) -> None:
        """Runs until the trace is full, or `context.next_address` is one of `stops`."""
        variables = self._variables
        variables[SharedWord.CONTEXT // 8] = context.state_address
        variables[SharedWord.CURSOR // 8] = context.trace_address
        variables[SharedWord.WORDS // 8] = 0
        address = context.next_address
        while address not in stops and variables[SharedWord.WORDS // 8] < CHUNK_WORDS:
            copy = self._base + (self._copies.get(address) or self._translate(address))
            entry = 2 * (address % _TABLE_ENTRIES)
            self._table[entry], self._table[entry + 1] = -address, copy
            variables[SharedWord.RESUME // 8] = copy
            self._enter()
            address = variables[SharedWord.TARGET // 8]
        context.next_address, context.words = address, variables[SharedWord.WORDS // 8]

    def _translate(self, address: int) -> int:
        block = decode_block(len(self.blocks), address)
        base, start = self._base, self._free
        translation = self.translation(block, base + start, base, base + _LEAVE, base + _LOOK_UP)
        end = start + len(translation.code)
        if end > MAPPING_BYTES:
            raise LanescopeError(
                "the pipeline has too much code to simulate", remedy="Unroll less."
            )
        self._bytes[start:end] = translation.code
        self._free = end + -end % 16
        self.blocks.append(block)
        self._copies[address] = start
        for position, target in translation.jumps:
            self._unlinked[target].append(start + position)
        for target in (address, *(target for _, target in translation.jumps)):
            if target in self._copies:
                for position in self._unlinked.pop(target, ()):
                    distance = self._copies[target] - position - 4
                    struct.pack_into("<i", self._bytes, position, distance)
        return start


def _routines() -> str:
    def variable(name: SharedWord) -> str:
        return f"[rip + start - {_ROUTINES - name}]"

    has_avx = "avx" in host_features()
    save, restore = ("xsave", "xrstor") if has_avx else ("fxsave", "fxrstor")
    components = "mov eax, 0xE7; xor edx, edx"  # x87, SSE, AVX and AVX-512
    kept = ["rbx", "rbp", "r12", "r13", "r14", "r15"]
    slots = [(name, f"[rax + {8 * i}]") for i, name in enumerate(REGISTERS) if name != "rax"]
    return f"""
    start:
        {"; ".join(f"push {name}" for name in kept)}
        push rax; stmxcsr [rsp]
        mov {variable(SharedWord.HOST_STACK)}, rsp
        mov rcx, {variable(SharedWord.CONTEXT)}
        {components}; {restore} [rcx + {_VECTOR_STATE}]
        mov rax, rcx
        push qword ptr [rax + {_FLAGS}]; popfq
        {"; ".join(f"mov {name}, {slot}" for name, slot in slots)}
        mov rax, [rax]
        jmp qword ptr {variable(SharedWord.RESUME)}
    .org {_LEAVE - _ROUTINES}
    leave_code:
        mov {variable(SharedWord.SAVED_RAX)}, rax
        mov rax, {variable(SharedWord.CONTEXT)}
        {"; ".join(f"mov {slot}, {name}" for name, slot in slots)}
        mov rsp, {variable(SharedWord.HOST_STACK)}
        pushfq; pop qword ptr [rax + {_FLAGS}]; cld
        mov rcx, rax
        mov rax, {variable(SharedWord.SAVED_RAX)}; mov [rcx], rax
        {components}; {save} [rcx + {_VECTOR_STATE}]
        {"vzeroupper" if has_avx else ""}
        ldmxcsr [rsp]; pop rax
        {"; ".join(f"pop {name}" for name in reversed(kept))}
        ret
    .org {_LOOK_UP - _ROUTINES}
        mov {variable(SharedWord.TARGET)}, rax
        mov {variable(SharedWord.SAVED_RCX)}, rcx
        movzx ecx, ax; lea rcx, [rcx + rcx]
        lea rax, [rip + start - {_ROUTINES - _TABLE}]; lea rax, [rax + 8 * rcx]
        mov rcx, [rax + 8]; mov {variable(SharedWord.RESUME)}, rcx
        mov rcx, [rax]; mov rax, {variable(SharedWord.TARGET)}; lea rcx, [rcx + rax]
        mov rax, {variable(SharedWord.SAVED_RAX)}
        jrcxz found
        mov rcx, {variable(SharedWord.SAVED_RCX)}
        jmp leave_code
    found:
        mov rcx, {variable(SharedWord.SAVED_RCX)}
        jmp qword ptr {variable(SharedWord.RESUME)}
    """
