"""Cuts instructions into operations for the machine's units: load, compute, store."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from iced_x86 import FlowControl, OpAccess, OpKind, Register, RegisterExt

from .accesses import READS, WRITES, Access, Pattern
from .forms import (
    Form,
    RegisterId,
    domain_of,
    form_of,
    is_vector_register,
    memory_operand,
    mnemonic_of,
    operand_registers,
)
from .layout import (
    BLOCK,
    COMPUTED,
    FIRST_MASK,
    FIRST_VECTOR,
    FLAGS,
    INTEGER_QUEUE,
    LOADED,
    NO_RESULT,
    NO_SOURCE,
    NO_UNIT,
    RESULTS,
    SOURCES,
    UOP,
    VECTOR_QUEUE,
    Ending,
    Work,
)
from .machine import MOST_CHOICES, Machine, Timing
from .translator import Block, Traced

_RSP = 4
_FUSES_WITH_BRANCH = re.compile(r"cmp|test|add|sub|inc|dec|and")
_ENDINGS = {
    FlowControl.NEXT: Ending.FALLS_THROUGH,
    FlowControl.CONDITIONAL_BRANCH: Ending.BRANCHES,
    FlowControl.INDIRECT_BRANCH: Ending.INDIRECT,
}


@dataclass(slots=True)
class Uop:
    traced: Traced
    work: Work
    sources: Sequence[int] = ()
    results: Sequence[int] = ()
    units: Sequence[int] = ()
    latency: int = 0
    busy: int = 1
    slots: int = 0
    queue: int = 0
    access: Access | None = None
    forward: int = 0
    note: str = ""
    to_access: int = 0
    domain: str = ""
    instruction_uops: Sequence[Uop] = ()  # set on the first of them

    @property
    def is_vector(self) -> bool:
        return _is_vector(self.traced)


@dataclass
class UopTable:
    """The operations of every block met so far, as objects and as the kernel's records."""

    machine: Machine
    uops: list[Uop] = field(default_factory=list)
    forms: dict[str, Form] = field(default_factory=dict)
    uop_records: np.ndarray = field(default_factory=lambda: np.zeros(0, UOP))
    block_records: np.ndarray = field(default_factory=lambda: np.zeros(0, BLOCK))
    _branches: dict[int, int] = field(default_factory=dict)
    _timings: dict[str, Timing] = field(default_factory=dict)

    def catch_up(self, blocks: Sequence[Block]) -> None:
        fresh = blocks[len(self.block_records) :]
        if not fresh:
            return
        forms = [[form_of(traced.instruction) for traced in block.instructions] for block in fresh]
        self.forms |= {form.name: form for row in forms for form in row if form}
        self.machine.learn(self.forms.values())
        known, rows = len(self.uops), []
        for block, row in zip(fresh, forms, strict=True):
            first = len(self.uops)
            self.uops += self._cut_block(block, row)
            rows.append(self._block_record(block, first))
        records = np.array([_uop_record(uop) for uop in self.uops[known:]], UOP)
        self.uop_records = np.concatenate([self.uop_records, records], dtype=UOP)
        self.block_records = np.concatenate([self.block_records, np.array(rows, BLOCK)])

    def _block_record(self, block: Block, first: int) -> tuple[int, ...]:
        last = block.last
        sizes = block.words, len(block.instructions), sum(uop.slots for uop in self.uops[first:])
        ending = _ENDINGS.get(last.flow_control, Ending.JUMPS)
        branch = self._branches.setdefault(last.ip, len(self._branches))
        is_fused = last.is_jcc_short_or_near and self.uops[-1].slots == 0
        addresses = block.address, last.next_ip
        return first, len(self.uops), *sizes, ending, *addresses, branch, is_fused, 0, 0

    def _cut_block(self, block: Block, forms: Sequence[Form | None]) -> list[Uop]:
        # Vector loads leave a port free for the addresses of stores, but integer loads may not.
        is_tight = bool(self.machine.load_store.stores_need_load_port) and any(
            access.reads and not _is_vector(traced)
            for traced in block.instructions
            for access in traced.accesses
        )
        cuts = [self._cut(*pair, is_tight) for pair in zip(block.instructions, forms, strict=True)]
        if block.last.is_jcc_short_or_near and len(cuts) > 1:
            _fuse(cuts[-2], cuts[-1][0])
        uops = [uop for cut in cuts for uop in cut]
        _add_bypass_delays(uops, self.machine.core.bypass)
        distance = 0
        for uop in reversed(uops):
            distance = uop.to_access = 0 if uop.access else distance + 1
        for cut in cuts:
            cut[0].instruction_uops = cut
        return uops

    def _cut(self, traced: Traced, form: Form | None, address_takes_port: bool) -> list[Uop]:
        instruction = traced.instruction
        sources, results = _registers(traced)
        timing = None
        if form is not None:
            timing = self._timings.get(form.name) or self.machine.timing(form)
            self._timings[form.name] = timing
        is_vector = _is_vector(traced)
        if _is_zeroing(traced, sources):
            return [Uop(traced, Work.RENAME, (), results, slots=1, note="zeroed in renaming")]

        loads = [a for a in traced.accesses if a.reads or not a.writes]
        stores = [a for a in traced.accesses if a.writes]
        uops = [self._load(traced, access, is_vector) for access in loads]
        if loads:
            sources = [LOADED, *sources]
        if timing is None or (loads and not timing.units and not stores):
            if loads and not stores:
                uops[-1].results = results
                uops[-1].sources = [*uops[-1].sources, *sources[1:]]
            elif not stores:
                uops.append(Uop(traced, Work.RENAME, note="needs no unit"))
        else:
            computed = [COMPUTED, *results] if stores else results
            uops += _compute(traced, timing, sources, computed, is_vector)
            uops[-1].domain = domain_of(form) if form else ""
            sources = [COMPUTED] if instruction.flow_control == FlowControl.NEXT else []
        if stores and not loads and address_takes_port:
            where, ports = _address_sources(stores[0]), self.machine.units("L")
            uops.append(Uop(traced, Work.COMPUTE, where, (), ports, 1, note="finds the address"))
        uops += [self._store(traced, access, is_vector, sources) for access in stores]
        if instruction.flow_control != FlowControl.NEXT:  # the kernel looks for it at the end
            uops.sort(key=lambda uop: timing is not None and uop.units == timing.units)
        uops[0].slots = timing.slots if timing else 1
        return uops

    def _load(self, traced: Traced, access: Access, is_vector: bool) -> Uop:
        machine, figures = self.machine, self.machine.load_store
        ports = figures.vector_load_ports if is_vector else figures.load_ports
        if is_vector:
            latency, forward = figures.vector_latency, figures.vector_forward
        else:
            on_stack = access.base == Register.RSP and access.indexer == Register.NONE
            latency = machine.l1.latency
            forward = figures.stack_forward if on_stack else figures.forward
        work = Work.LOAD if access.reads else Work.PREFETCH
        uop = Uop(traced, work, _address_sources(access), [LOADED], machine.units("L")[:ports])
        uop.latency, uop.forward, uop.access, uop.queue = latency, forward, access, INTEGER_QUEUE
        uop.busy = _turns(access, figures.load_bytes)
        return uop

    def _store(self, traced: Traced, access: Access, is_vector: bool, data: Sequence[int]) -> Uop:
        figures = self.machine.load_store
        ports = figures.vector_store_ports if is_vector else figures.store_ports
        sources = list(dict.fromkeys([*data, *_address_sources(access)]))
        uop = Uop(traced, Work.STORE, sources, (), self.machine.units("S")[:ports], 1)
        uop.access, uop.queue = access, VECTOR_QUEUE if is_vector else INTEGER_QUEUE
        uop.busy = _turns(access, figures.store_bytes)
        return uop


def _is_vector(traced: Traced) -> bool:
    return any(map(is_vector_register, operand_registers(traced.instruction)))


def _turns(access: Access, port_bytes: int) -> int:
    if access.pattern in (Pattern.SCATTERED, Pattern.COUNTED):
        return 1
    return min(8, -(-access.size * access.elements // port_bytes))


def _compute(
    traced: Traced, timing: Timing, sources: Sequence[int], results: Sequence[int], is_vector: bool
) -> list[Uop]:
    if not timing.units:
        return [
            Uop(traced, Work.RENAME, sources, results, (), timing.latency, note="done in renaming")
        ]
    work = Work.COMPUTE if timing.busy == 1 else Work.UNPIPELINED
    # The last turn gives the result, and the latency already covers its wait for the others.
    head_start = (timing.uops - 1) // len(timing.units) * timing.busy
    latency = max(1, timing.latency - head_start)
    uops = [
        Uop(traced, work, sources, (), timing.units, 1, timing.busy) for _ in range(timing.uops)
    ]
    last = uops[-1]
    last.results, last.latency = results, latency
    last.queue = VECTOR_QUEUE if is_vector else INTEGER_QUEUE
    return uops


def _fuse(compare: list[Uop], branch: Uop) -> None:
    """A compare and the branch after it run as one operation, on a unit that takes branches."""
    last = compare[-1]
    if last.work == Work.COMPUTE and _FUSES_WITH_BRANCH.fullmatch(
        mnemonic_of(last.traced.instruction)
    ):
        last.units = branch.units
        branch.work, branch.units, branch.note = (
            Work.RENAME,
            (),
            "fused with the instruction before it",
        )
        branch.latency = branch.slots = branch.queue = 0


def _add_bypass_delays(uops: Sequence[Uop], cycles: int) -> None:
    """A result is late if its first reader, maybe in the next iteration, is of the other kind."""
    first_reader: dict[int, str] = {}
    for is_second_pass in (False, True):
        for uop in reversed(uops):
            readers = {first_reader.pop(result, "") for result in uop.results} - {"", uop.domain}
            if is_second_pass and uop.domain and readers:
                uop.latency += cycles
            if uop.domain:
                first_reader |= dict.fromkeys(uop.sources, uop.domain)


def _number(register: RegisterId) -> int | None:
    if RegisterExt.is_gpr(register):
        return RegisterExt.number(RegisterExt.full_register(register))
    if RegisterExt.is_vector_register(register):
        return FIRST_VECTOR + RegisterExt.number(register)
    return FIRST_MASK + RegisterExt.number(register) if RegisterExt.is_k(register) else None


def _address_sources(access: Access) -> list[int]:
    numbers = [_number(register) for register in (access.base, access.indexer, access.mask)]
    return [number for number in numbers if number is not None]


def _registers(traced: Traced) -> tuple[list[int], list[int]]:
    """The registers that it reads as data, and those that it writes."""
    instruction = traced.instruction
    if mnemonic_of(instruction) == "vzeroupper":
        return [], []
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
    return list(dict.fromkeys(reads)), list(dict.fromkeys(results))


def _is_zeroing(traced: Traced, sources: Sequence[int]) -> bool:
    """The decoder reports no sources for `xor a, a` and its like."""
    instruction = traced.instruction
    return (
        not sources
        and not traced.accesses
        and instruction.op_count > 1
        and instruction.op1_kind == OpKind.REGISTER
        and any(part in mnemonic_of(instruction) for part in ("xor", "sub"))
    )


def _uop_record(uop: Uop) -> tuple[Any, ...]:
    def padded(numbers: Sequence[int], length: int, filler: int) -> list[int]:
        return [*numbers, *[filler] * length][:length]

    access = uop.access or Access(0, False, False, 0, 0, 1, 0, 0)
    results = [result for part in uop.instruction_uops for result in part.results]
    return (
        padded(uop.sources, SOURCES, NO_SOURCE),
        padded(uop.results, RESULTS, NO_RESULT),
        uop.work,
        access.pattern,
        padded(uop.units, MOST_CHOICES, uop.units[0] if uop.units else NO_UNIT),
        *(len(uop.units), uop.latency, access.word, access.size, uop.busy, uop.forward),
        *(access.elements, access.index_size, access.scale, uop.queue),
        sum(part.queue for part in uop.instruction_uops),
        uop.slots,
        any(FIRST_VECTOR <= result < FIRST_MASK for result in results),
        any(part.work == Work.STORE for part in uop.instruction_uops),
        uop.to_access,
        *(0, 0, 0, 0, (0, 0, 0)),
    )
