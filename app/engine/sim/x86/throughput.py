"""What counted blocks need of a core when all their data is in L1, read from the code alone.

A block needs the cycles of its busiest units, or of issuing it. A loop may also wait for its own
results, through registers or through memory. Misses and mispredictions take a simulation.
"""

from __future__ import annotations

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from iced_x86 import OpKind, Register, RegisterExt

from ...machines.cpu import CACHE_LINE
from .counting import CountedBlock
from .model.accesses import WRITES, Pattern, TracedAccess
from .model.forms import Form, RegisterId, form_of, is_wide, mnemonic_of
from .model.layout import INTEGER_QUEUE, VECTOR_QUEUE, UopWork
from .model.machine import Machine
from .translator import Traced
from .uops import Uop, UopDecoder, busiest_units

Kind = Literal[
    "arithmetic", "divisions", "loads and stores", "shuffles", "conversions", "integer", "branches"
]
_KINDS: dict[str, Kind] = {
    "branch": "branches",
    "convert": "conversions",
    **dict.fromkeys(("integer divide", "float divide", "float square root"), "divisions"),
    **dict.fromkeys(("integer", "integer multiply", "integer shift", "integer select"), "integer"),
    **dict.fromkeys(
        ("shuffle", "lane shuffle", "vector to integer", "integer to vector"), "shuffles"
    ),
    **dict.fromkeys(
        ("move", "atomic", "broadcast load", "masked load", "masked store", "gather", "scatter"),
        "loads and stores",
    ),
}
_BY_LANE = re.compile(r"v?(pextr|pinsr|extract|insert)\w+|v?mov[dq]|(?!v?p|vbroadcast)\w+s[sd]")
_COLD = 0.01  # of all instructions: the rarest, up to so many, are taken to fill the dispatch width
_SETTLED = 400  # operations, after which a loop has filled the schedulers
_FARTHEST = 4  # iterations from a store to a load that waits for it
_MOST_BLOCKS = 200  # in one iteration

_Sum = Counter[object]  # a register's value: multiples of unknown values, and of 1


class InstructionCost(NamedTuple):
    address: int
    block: int  # the address of its loop, or else of its block
    runs: int
    issuing: float  # cycles, in all its runs
    waiting: float = 0  # further cycles, for results of its loop
    is_through_memory: bool = False  # that loop waits for a value that it has stored
    kind: Kind = "integer"
    is_widenable: bool = False  # it works on a whole vector, and not on one of its lanes
    dispatching: float = 0  # cycles, were fetching and dispatching it the only limit


def price(machine: Machine, counted: Sequence[CountedBlock]) -> Iterator[InstructionCost]:
    """An instruction that several blocks share comes once for each."""
    decoder, by_address = UopDecoder(machine), {each.block.address: each for each in counted}
    left = sum(each.runs * len(each.block.instructions) for each in counted)
    cold, done = _COLD * left, set[int]()
    for first in sorted(counted, key=lambda each: -each.runs * len(each.block.instructions)):
        block, runs = first.block, first.runs
        if block.address in done:
            continue
        if left < cold:
            cycles = runs / machine.core.dispatch_width
            for traced in block.instructions:
                yield InstructionCost(traced.instruction.ip, block.address, runs, cycles)
            continue
        loop = _iteration(first, by_address, done)
        done.update(each.block.address for each in loop or [first])
        left -= sum(each.runs * len(each.block.instructions) for each in loop or [first])
        yield from _price_together(decoder, loop or [first], _passes(loop, by_address))


def _successors(counted: CountedBlock, others: Mapping[int, CountedBlock]) -> list[CountedBlock]:
    last = counted.block.last
    goes_on = not mnemonic_of(last).startswith(("jmp", "ret"))
    addresses = last.near_branch_target * (not last.is_call_near), last.next_ip * goes_on
    return [others[address] for address in addresses if address in others]


def _iteration(
    first: CountedBlock, others: Mapping[int, CountedBlock], done: set[int]
) -> list[CountedBlock]:
    """The usual way from a block back to itself, through blocks that run about as often."""
    path = [first]
    while len(path) < _MOST_BLOCKS:
        following = _successors(path[-1], others)
        if first in following:
            return path
        usual = max(following, key=lambda each: each.runs, default=first)
        if usual in path or usual.block.address in done or not 0.5 < usual.runs / first.runs < 2:
            break
        path.append(usual)
    return []


def _passes(loop: Sequence[CountedBlock], others: Mapping[int, CountedBlock]) -> int:
    """How often the loop is left; 0 where there is none."""
    exits = (after for each in loop for after in _successors(each, others) if after not in loop)
    return min((each.runs for each in exits), default=int(bool(loop)))


def _price_together(
    decoder: UopDecoder, blocks: Sequence[CountedBlock], passes: int
) -> Iterator[InstructionCost]:
    machine, core = decoder.machine, decoder.machine.core
    uops: list[Uop] = []
    runs: dict[int, int] = {}
    kinds: dict[int, Kind] = {}
    for block, times, _ in blocks:
        forms = [form_of(each.instruction) for each in block.instructions]
        uops += decoder.cut_block(block, forms)
        for traced, form in zip(block.instructions, forms, strict=True):
            at = traced.instruction.ip
            runs[at] = runs.get(at, 0) + times
            kinds[at] = _KINDS.get(form.family, "arithmetic") if form else "loads and stores"
    held = [uop.busy * _turns(machine, uop) for uop in uops]
    for number, crossing in _line_crossings(uops):
        held[number] += crossing * uops[number].split
    slots, iterations = sum(uop.slots for uop in uops), min(each.runs for each in blocks)
    on_busiest = busiest_units(uops, dict(enumerate(held))).values()
    issuing = max([*on_busiest, slots / core.dispatch_width])
    waiting, is_through_memory, dispatching = 0.0, False, slots / core.dispatch_width
    if passes:
        dispatching = max(dispatching, core.taken_branch + (slots - 1) // core.fetch_width)
        issuing = max(issuing, dispatching)
        forwards = _forwards(uops)
        cycles = _iteration_cycles(machine, uops, issuing, forwards)
        if forwards and cycles > 1.1 * issuing:
            unstored = _iteration_cycles(machine, uops, issuing, {})
            is_through_memory = cycles > 1.1 * unstored
        repeats = sum(each.repeats for each in blocks) / iterations
        if (updating := repeats * (machine.load_store.forward + 1)) > cycles:
            cycles, is_through_memory = updating, True
        # The core starts on the next pass of a short loop while this one's chain runs out.
        exposed = max(0.0, 1 - core.vector_scheduler / (slots * iterations / passes))
        waiting = max(0.0, cycles - issuing) * exposed
    weights = dict.fromkeys(runs, 0.0)
    for uop, turns in zip(uops, held, strict=True):
        on_units = turns / len(uop.units) if uop.units else 0
        weights[uop.traced.instruction.ip] += max(on_units, uop.slots / core.dispatch_width)
    vectors = {uop.traced.instruction.ip for uop in uops if _is_widenable(uop)}
    whole, address = sum(weights.values()) or 1, blocks[0].block.address
    for at, weight in weights.items():
        part = runs[at] * weight / whole
        cost = issuing * part, waiting * part, is_through_memory
        yield InstructionCost(
            at, address, runs[at], *cost, kinds[at], at in vectors, dispatching * part
        )


def _is_widenable(uop: Uop) -> bool:
    name = mnemonic_of(uop.traced.instruction)
    is_short_vector = bool(uop.access) and name.endswith(("movd", "movq"))
    return uop.is_vector and (is_short_vector or not _BY_LANE.fullmatch(name))


def _turns(machine: Machine, uop: Uop) -> float:
    """A form of 512 bits that the file does not list passes through units as wide as its ports."""
    instruction = uop.traced.instruction
    if uop.access or not is_wide(instruction) or not (form := form_of(instruction)):
        return 1
    is_listed = machine.entry(form) is not machine.entry(Form(form.family, form.family))
    return 1 if is_listed else CACHE_LINE / machine.load_store.load_bytes


def _line_crossings(uops: Sequence[Uop]) -> Iterator[tuple[int, float]]:
    """Of vectors at several offsets from one address, only those of one offset can be aligned."""
    by_address: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for number, uop in enumerate(uops):
        if (at := uop.access) and uop.is_moving and uop.is_vector and at.size >= CACHE_LINE // 4:
            by_address[at.base, at.indexer, at.size].append((number, at.displacement % at.size))
    for found in by_address.values():
        ((aligned, _),) = Counter(offset for _, offset in found).most_common(1)
        for number, offset in found:
            if offset != aligned and (access := uops[number].access):
                yield number, access.size / CACHE_LINE


def _forwards(uops: Sequence[Uop]) -> dict[int, int]:
    """For each load of what the loop has stored: how many operations back that store lies."""
    if all(uop.work != UopWork.STORE for uop in uops):
        return {}
    values, stored, found = _Values(), dict[object, int](), {}
    for step in range(len(uops) * (_FARTHEST if len(uops) < _SETTLED else 2)):
        uop, following = uops[step % len(uops)], uops[(step + 1) % len(uops)]
        if uop.access and (place := values.place(uop.access)) is not None:
            if uop.work == UopWork.STORE:
                stored[place] = step
            elif place in stored:
                found[step % len(uops)] = step - stored[place]
        if following.traced is not uop.traced:
            values.follow(uop.traced)
    return found


def _iteration_cycles(
    machine: Machine, uops: Sequence[Uop], issuing: float, forwards: Mapping[int, int]
) -> float:
    """Operations enter at the pace of `issuing`, and wait in a scheduler for their sources."""
    core = machine.core
    room = {INTEGER_QUEUE: core.integer_scheduler, VECTOR_QUEUE: core.vector_scheduler}
    queues: dict[int, list[float]] = defaultdict(list)
    ready: dict[int, float] = defaultdict(float)
    starts: list[float] = []
    entered, ended, ends = 0.0, 0.0, []
    for _ in range(2 * max(1 + (len(uops) < _SETTLED), _SETTLED // len(uops))):
        for number, uop in enumerate(uops):
            entered += issuing / len(uops)
            queue = queues[uop.queue]
            if uop.queue in room and len(queue) >= room[uop.queue]:
                entered = max(entered, heapq.heappop(queue))
            start = max([entered, *(ready[source] for source in uop.sources)])
            end = start + uop.latency
            if 0 < (back := forwards.get(number, 0)) <= len(starts):
                is_paired = uop.is_predictable and back < len(uops)
                forward = machine.load_store.predicted_forward if is_paired else uop.forward
                end = max(end, starts[-back] + forward)
            starts.append(start)
            if uop.queue in room:
                heapq.heappush(queue, start)
            ready |= dict.fromkeys(uop.results, end)
            ended = max(ended, end)
        ends.append(ended)
    half = len(ends) // 2
    return (ends[-1] - ends[half - 1]) / half


class _Values:
    """Follows the sums in the integer registers, to tell when a load reads what was stored."""

    def __init__(self) -> None:
        self._sums: dict[RegisterId, _Sum] = {}

    def place(self, access: TracedAccess) -> object:
        if access.pattern != Pattern.PLAIN:
            return None
        at = self._address(access.base, access.indexer, access.scale, access.displacement)
        return frozenset((term, factor % 2**64) for term, factor in at.items() if factor % 2**64)

    def follow(self, traced: Traced) -> None:
        one = traced.instruction
        registers = traced.info.used_registers()
        written = [e.register for e in registers if e.access in WRITES]
        written = [register for register in written if RegisterExt.is_gpr(register)]
        if not written:
            return
        name, result = mnemonic_of(one), Counter[object]({object(): 1})
        if name == "lea":
            parts = one.memory_base, one.memory_index, one.memory_index_scale
            result = self._address(*parts, one.memory_displacement)
        elif name in ("inc", "dec") and not traced.accesses:
            result = _added(self._of(one.op0_register), _constant(1), 1 if name == "inc" else -1)
        elif name in ("mov", "movsxd", "add", "sub") and not traced.accesses:
            is_register = one.op1_kind == OpKind.REGISTER
            operand = self._of(one.op1_register) if is_register else _constant(one.immediate(1))
            before = self._of(one.op0_register) if name in ("add", "sub") else Counter()
            result = _added(before, operand, -1 if name == "sub" else 1)
        for register in written:
            self._sums[RegisterExt.full_register(register)] = result
            result = Counter({object(): 1})

    def _of(self, register: RegisterId) -> _Sum:
        if register == Register.NONE:
            return Counter()
        return self._sums.setdefault(RegisterExt.full_register(register), Counter({object(): 1}))

    def _address(self, base: RegisterId, index: RegisterId, scale: int, offset: int) -> _Sum:
        return _added(_added(self._of(base), self._of(index), scale), _constant(offset), 1)


def _constant(value: int) -> _Sum:
    return Counter({1: value})


def _added(first: _Sum, second: _Sum, factor: int) -> _Sum:
    result = first.copy()
    result.update({term: factor * times for term, times in second.items()})
    return result
