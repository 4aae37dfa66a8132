"""Turns each instruction into a function that runs it on a core, and returns where to jump."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from operator import mul
from typing import Any

from ....base.errors import HalideError
from ...codegen.npu.isa import NpuInstruction, NpuKernel, Opcode, Operand, Register, Unit, View
from ...ir.pipeline import Scalar
from ...ir.types import I32, Type
from ...machines.npu import NpuMachine
from ...runtime.messages import format_message, is_muted
from .arithmetic import dtype_of, scalar_function, to_register
from .core import NpuCore, UnitWork
from .costs import queued_cycles, scalar_cycles
from .effects import effect_of

Step = Callable[[NpuCore], int | None]


class Decoder:
    def __init__(self, kernel: NpuKernel, values: Sequence[Scalar], machine: NpuMachine) -> None:
        self._kernel, self._values, self._machine = kernel, values, machine
        self._buffers = {buffer: number for number, buffer in enumerate(kernel.buffers)}
        self._positions = {each: number for number, each in enumerate(kernel.instructions)}
        self.registers: list[Any] = [0] * kernel.registers  # then the constants

    def after_partner(self, instruction: NpuInstruction) -> int:
        assert instruction.partner is not None
        return self._positions[instruction.partner] + 1

    def decode(self, instruction: NpuInstruction) -> Step:
        """Any instruction but `fork` and `join`."""
        position, opcode = self._positions[instruction], instruction.opcode
        if opcode in (Opcode.SET_FLAG, Opcode.WAIT_FLAG):
            work = UnitWork(position, instruction)
            if instruction.unit is Unit.SCALAR:
                return lambda core: core.wait_in_stream(instruction.detail, position)
            return lambda core: core.hand_out(work)
        if instruction.unit > Unit.FLOWCTRL:
            return self._queued(instruction, position)
        makers = {
            Opcode.COMPUTE: self._compute,
            Opcode.MULTIPLY_ADD: self._multiply_add,
            Opcode.PARAM: self._param,
            Opcode.LOAD: self._load,
            Opcode.STORE: self._store,
            Opcode.SAY: self._say,
            Opcode.ALLOC: self._alloc,
            Opcode.LOOP: self._loop,
            Opcode.END_LOOP: self._end_loop,
            Opcode.IF: self._if,
        }
        act, unit = makers[opcode](instruction), int(instruction.unit)
        cycles = scalar_cycles(instruction, self._machine)

        def step(core: NpuCore) -> int | None:
            jump = act(core)
            core.tracks[unit].add(core.clock, cycles, position)
            core.clock += cycles
            return jump

        return step

    def _slot(self, value: Operand | None) -> int:
        if isinstance(value, Register):
            return value.number
        assert value is not None and not isinstance(value, View)
        self.registers.append(to_register(value.type, value.value))
        return len(self.registers) - 1

    def _place(self, view: Operand | None) -> tuple[int, int]:
        assert isinstance(view, View)
        return self._buffers[view.buffer], self._slot(view.offset)

    def _compute(self, instruction: NpuInstruction) -> Step:
        result, slots = self._slot(instruction.result), list(map(self._slot, instruction.operands))
        function = scalar_function(instruction.detail, _types(instruction))

        def compute(core: NpuCore) -> None:
            registers = core.registers
            registers[result] = function(*[registers[slot] for slot in slots])

        return compute

    def _multiply_add(self, instruction: NpuInstruction) -> Step:
        result, slots = self._slot(instruction.result), list(map(self._slot, instruction.operands))
        constant, factors = instruction.detail

        def multiply_add(core: NpuCore) -> None:
            registers = core.registers
            total = sum(map(mul, map(registers.__getitem__, slots), factors), constant)
            registers[result] = I32.wrap(total)

        return multiply_add

    def _param(self, instruction: NpuInstruction) -> Step:
        result = self._slot(instruction.result)
        type = self._kernel.scheduled.params[instruction.detail].type
        value = to_register(type, self._values[instruction.detail])
        return lambda core: core.registers.__setitem__(result, value)

    def _load(self, instruction: NpuInstruction) -> Step:
        result = self._slot(instruction.result)
        buffer, offset = self._place(instruction.operands[0])
        position, is_float = self._positions[instruction], instruction.reads[0].buffer.type.is_float

        def load(core: NpuCore) -> None:
            binding = core.bindings[buffer]
            at = core.access_in_stream(binding, core.registers[offset], position, False)
            core.registers[result] = binding.elements[at] if is_float else int(binding.elements[at])

        return load

    def _store(self, instruction: NpuInstruction) -> Step:
        value = self._slot(instruction.operands[0])
        buffer, offset = self._place(instruction.result)
        position = self._positions[instruction]

        def store(core: NpuCore) -> None:
            binding = core.bindings[buffer]
            at = core.access_in_stream(binding, core.registers[offset], position, True)
            binding.elements[at] = core.registers[value]

        return store

    def _say(self, instruction: NpuInstruction) -> Step:
        message = self._kernel.scheduled.messages[instruction.detail]
        values = list(zip(_types(instruction), map(self._slot, instruction.operands), strict=True))

        def say(core: NpuCore) -> None:
            text = format_message(message, [_bits(t, core.registers[slot]) for t, slot in values])
            if message.kind == "error":
                raise HalideError(text.rstrip(), message.span)
            if not is_muted():
                sys.stdout.write(text if text.endswith("\n") else text + "\n")

        return say

    def _alloc(self, instruction: NpuInstruction) -> Step:
        buffer = self._buffers[instruction.detail]

        def alloc(core: NpuCore) -> None:
            core.bindings[buffer].turn()
            core.begin_lifetime(core.bindings[buffer])

        return alloc

    def _loop(self, instruction: NpuInstruction) -> Step:
        counter = self._slot(instruction.result)
        first, end = map(self._slot, instruction.operands)
        after, is_shared = self.after_partner(instruction), instruction.detail
        cores = self._machine.core.cores

        def loop(core: NpuCore) -> int | None:
            registers = core.registers
            registers[counter] = registers[first] + core.number * is_shared
            if is_shared:
                core.sharing = max(1, min(cores, registers[end] - registers[first]))
            return None if registers[counter] < registers[end] else after

        return loop

    def _end_loop(self, instruction: NpuInstruction) -> Step:
        counter, end = self._slot(instruction.result), self._slot(instruction.operands[1])
        body = self.after_partner(instruction)
        stride = self._machine.core.cores if instruction.detail else 1

        def end_loop(core: NpuCore) -> int | None:
            registers = core.registers
            registers[counter] += stride
            return body if registers[counter] < registers[end] else None

        return end_loop

    def _if(self, instruction: NpuInstruction) -> Step:
        condition, after = self._slot(instruction.operands[0]), self.after_partner(instruction)
        return lambda core: None if core.registers[condition] else after

    def _queued(self, instruction: NpuInstruction, position: int) -> Step:
        target, effect = instruction.result, effect_of(instruction)
        assert isinstance(target, View)
        extents, (buffer, offset) = list(map(self._slot, instruction.shape)), self._place(target)
        is_gather = instruction.opcode is Opcode.GATHER
        sources: list[tuple[int | None, int, Any]] = [
            (*self._place(each), each.strides)
            if isinstance(each, View)
            else (None, self._slot(each), dtype_of(each.type).type)
            for each in instruction.operands
        ]

        @cache
        def cycles(shape: tuple[int, ...], sharing: int) -> int:
            return queued_cycles(instruction, shape, self._machine, sharing)

        def hand_out(core: NpuCore) -> None:
            registers, bindings = core.registers, core.bindings
            shape = tuple([registers[extent] for extent in extents])
            read, operands = [], []
            for source, slot, form in sources:
                if source is None:
                    operands.append(form(registers[slot]))
                    continue
                binding = bindings[source]
                touch = binding.touch(registers[slot], form, shape) if form else binding.whole()
                read.append(touch)
                operands.append(touch.data)
            if is_gather:
                operands.append(registers[sources[0][1]])
            if target.buffer.is_temporary and target.buffer.slots == 1:
                core.begin_lifetime(bindings[buffer])
            written = bindings[buffer].touch(registers[offset], target.strides, shape)
            core.elements[position] += prod(shape)
            held = cycles(shape, core.sharing)
            core.hand_out(UnitWork(position, instruction, held, effect, written, read, operands))

        return hand_out


def _types(instruction: NpuInstruction) -> tuple[Type, ...]:
    return tuple(each.type for each in instruction.operands if not isinstance(each, View))


def _bits(type: Type, value: Any) -> int:
    return struct.unpack("Q", struct.pack("d", value))[0] if type.is_float else value % (1 << 64)
