"""Cuts instructions into operations for the machine's units: load, compute, store."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from iced_x86 import EncodingKind, FlowControl, Register

from ...machines.cpu import CACHE_LINE
from .dataflow import address_sources, dataflow_of
from .model.accesses import Pattern, TracedAccess
from .model.forms import (
    Form,
    domain_of,
    is_vector_register,
    is_wide,
    memory_operand,
    mnemonic_of,
    operand_registers,
)
from .model.layout import COMPUTED, INTEGER_QUEUE, LOADED, VECTOR_QUEUE, UopWork
from .model.machine import FormTiming, Machine
from .translator import BasicBlock, Traced

_FUSES_WITH_BRANCH = re.compile(r"cmp|test|add|sub|inc|dec|and")
_MOST_QUEUED = 3  # places in a scheduler; microcode passes through it piece by piece


@dataclass(slots=True)
class Uop:
    traced: Traced
    work: UopWork
    sources: Sequence[int] = ()
    results: Sequence[int] = ()
    units: Sequence[int] = ()
    latency: int = 0
    busy: int = 1
    slots: int = 0
    queue: int = 0
    access: TracedAccess | None = None
    store_places: int = 0  # that it takes in the store queue
    forward: int = 0
    split_forward: int = 0  # further cycles, where the store and the load cross a line
    is_predictable: bool = False  # a load that may be paired with the store that feeds it
    split: float = 0  # what crossing a line costs: a load's further turns, or a store's cycles
    note: str = ""
    may_collide: bool = False
    domain: str = ""
    instruction_uops: Sequence[Uop] = ()  # set on the first of them

    @property
    def is_vector(self) -> bool:
        return _is_vector(self.traced)

    @property
    def is_moving(self) -> bool:
        """Whether it is an access, and neither of a constant nor of a stack slot."""
        access = self.access
        return bool(access and (access.indexer or access.base not in (Register.NONE, Register.RSP)))


class UopDecoder:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._timings: dict[str, FormTiming] = {}

    def cut_block(self, block: BasicBlock, forms: Sequence[Form | None]) -> list[Uop]:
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
        if any(is_wide(traced.instruction) for traced in block.instructions):
            for uop in uops:
                uop.units = self.machine.beside_wide(uop.units) if uop.is_vector else uop.units
        _add_bypass_delays(uops, self.machine.core.bypass)
        _mark_collisions(uops)
        for cut in cuts:
            cut[0].instruction_uops = cut
        return uops

    def _cut(self, traced: Traced, form: Form | None, address_takes_port: bool) -> list[Uop]:
        instruction = traced.instruction
        sources, results, is_zeroing = dataflow_of(traced)
        timing = None
        if form is not None:
            timing = self._timings[form.name] = self._timings.get(form.name) or self._timing(form)
        is_vector = _is_vector(traced)
        if is_zeroing:
            return [Uop(traced, UopWork.RENAME, (), results, slots=1, note="zeroed in renaming")]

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
                uops.append(Uop(traced, UopWork.RENAME, note="needs no unit"))
        else:
            computed = [COMPUTED, *results] if stores else results
            uops += _compute(traced, timing, sources, computed, is_vector)
            uops[-1].domain = domain_of(form.name) if form else ""
            sources = [COMPUTED] if instruction.flow_control == FlowControl.NEXT else []
        if stores and not loads:
            uops += self._find_address(traced, stores[0], address_takes_port)
        uops += [self._store(traced, access, is_vector, sources) for access in stores]
        if instruction.flow_control != FlowControl.NEXT:  # the kernel looks for it at the end
            uops.sort(key=lambda uop: timing is not None and uop.units == timing.units)
        uops[0].slots = timing.slots if timing else 1
        if loads and form and _is_indexed_arithmetic(traced, form):
            uops[0].slots += self.machine.core.indexed_slots
        return uops

    def _timing(self, form: Form) -> FormTiming:
        """The halves of a 512-bit operation take one unit for two cycles in a row."""
        timing = self.machine.timing(form)
        is_halved = self.machine.wide.halves and "zmm" in form.name and timing.uops % 2 == 0
        if is_halved and timing.busy == 1:
            return timing._replace(uops=timing.uops // 2, busy=2)
        return timing

    def _find_address(self, traced: Traced, store: TracedAccess, takes_port: bool) -> list[Uop]:
        machine, where = self.machine, address_sources(store)
        ports, turns = machine.units("L"), int(takes_port)
        if _is_whole_line(store) and machine.wide.store_turns:
            ports, turns = ports[: machine.load_store.vector_load_ports], machine.wide.store_turns
        return [
            Uop(traced, UopWork.COMPUTE, where, (), ports, 1, note="finds the address")
            for _ in range(turns)
        ]

    def _load(self, traced: Traced, access: TracedAccess, is_vector: bool) -> Uop:
        machine, figures = self.machine, self.machine.load_store
        ports = figures.vector_load_ports if is_vector else figures.load_ports
        if is_vector:
            latency, forward = figures.vector_latency, figures.vector_forward
        else:
            on_stack = access.base == Register.RSP and access.indexer == Register.NONE
            latency = machine.l1.latency
            forward = figures.stack_forward if on_stack else figures.forward
        split, split_forward = figures.split_load, 0
        if _is_whole_line(access):
            ports = min(ports, machine.wide.load_ports or ports)
            split, forward = machine.wide.split_load or split, machine.wide.forward or forward
            split_forward = max(0, machine.wide.split_forward - forward)
        work = UopWork.LOAD if access.reads else UopWork.PREFETCH
        uop = Uop(traced, work, address_sources(access), [LOADED], machine.units("L")[:ports])
        uop.latency, uop.forward, uop.access, uop.queue = latency, forward, access, INTEGER_QUEUE
        uop.busy, uop.split = _turns(access, figures.load_bytes), split
        uop.split_forward = split_forward
        uop.is_predictable = (
            0 <= figures.predicted_forward < forward and not is_vector and access.size in (4, 8)
        )
        return uop

    def _store(
        self, traced: Traced, access: TracedAccess, is_vector: bool, data: Sequence[int]
    ) -> Uop:
        figures = self.machine.load_store
        ports = figures.vector_store_ports if is_vector else figures.store_ports
        sources = list(dict.fromkeys([*data, *address_sources(access)]))
        uop = Uop(traced, UopWork.STORE, sources, (), self.machine.units("S")[:ports], 1)
        uop.access, uop.queue = access, VECTOR_QUEUE if is_vector else INTEGER_QUEUE
        uop.busy = _turns(access, figures.store_bytes)
        uop.store_places = 1 + self.machine.wide.halves * _is_whole_line(access)
        uop.split = (
            _is_whole_line(access) and self.machine.wide.split_store
        ) or figures.split_store
        return uop


def busiest_units(uops: Sequence[Uop], held: Mapping[int, float]) -> dict[tuple[int, ...], float]:
    """Sets of units with no member in common, and the cycles of each member: the busiest first.

    `held` gives the cycles for which some operations held a unit.
    """
    work: dict[frozenset[int], float] = defaultdict(float)
    for number, cycles in held.items():
        if uops[number].units:
            work[frozenset(uops[number].units)] += cycles
    sets = set(work)
    for _ in range(2):
        sets |= {a | b for a in sets for b in work if a & b}

    def load(units: frozenset[int]) -> tuple[float, int, list[int]]:
        own = sum(cycles for choices, cycles in work.items() if choices <= units)
        return -own / len(units), len(units), sorted(units)

    found: dict[tuple[int, ...], float] = {}
    for units in sorted(sets, key=load):
        if not any(units.intersection(other) for other in found):
            found[tuple(sorted(units))] = -load(units)[0]
    return found


def _is_vector(traced: Traced) -> bool:
    return any(map(is_vector_register, operand_registers(traced.instruction)))


def _is_whole_line(access: TracedAccess) -> bool:
    return access.pattern != Pattern.SCATTERED and access.size * access.elements == CACHE_LINE


def _is_indexed_arithmetic(traced: Traced, form: Form) -> bool:
    """A form that names its memory operand was measured with it, slots and all."""
    instruction = traced.instruction
    is_indexed = instruction.encoding != EncodingKind.LEGACY and instruction.memory_index
    return bool(is_indexed and form.sample is not None and memory_operand(form.sample) is None)


def _turns(access: TracedAccess, port_bytes: int) -> int:
    if access.pattern in (Pattern.SCATTERED, Pattern.COUNTED):
        return 1
    return min(8, -(-access.size * access.elements // port_bytes))


def _compute(
    traced: Traced,
    timing: FormTiming,
    sources: Sequence[int],
    results: Sequence[int],
    is_vector: bool,
) -> list[Uop]:
    if not timing.units:
        return [
            Uop(
                traced,
                UopWork.RENAME,
                sources,
                results,
                (),
                timing.latency,
                note="done in renaming",
            )
        ]
    work = UopWork.COMPUTE if timing.busy == 1 else UopWork.UNPIPELINED
    # The last turn gives the result, and the latency already covers its wait for the others.
    head_start = (timing.uops - 1) // len(timing.units) * timing.busy
    latency = max(1, timing.latency - head_start)
    uops = [
        Uop(traced, work, sources, (), timing.units, 1, timing.busy) for _ in range(timing.uops)
    ]
    last = uops[-1]
    last.results, last.latency = results, latency
    last.queue = VECTOR_QUEUE * min(timing.slots, _MOST_QUEUED) if is_vector else INTEGER_QUEUE
    return uops


def _fuse(compare: list[Uop], branch: Uop) -> None:
    """A compare and the branch after it run as one operation, on a unit that takes branches."""
    last = compare[-1]
    can_fuse = _FUSES_WITH_BRANCH.fullmatch(mnemonic_of(last.traced.instruction))
    if can_fuse and last.work in (UopWork.COMPUTE, UopWork.RENAME):
        last.work, last.units, last.queue, last.note = (
            UopWork.COMPUTE,
            branch.units,
            branch.queue,
            "",
        )
        last.latency = max(last.latency, 1)
        branch.work, branch.units = UopWork.RENAME, ()
        branch.latency = branch.slots = branch.queue = 0
        branch.note = "fused with the instruction before it"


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


def _mark_collisions(uops: Sequence[Uop]) -> None:
    """Only work of different latencies can want to deliver two results in one cycle."""
    computing = [uop for uop in uops if uop.work == UopWork.COMPUTE and uop.results]
    latencies = defaultdict(set)
    for uop in computing:
        for unit in uop.units:
            latencies[unit].add(uop.latency)
    for uop in computing:
        uop.may_collide = any(len(latencies[unit]) > 1 for unit in uop.units)
