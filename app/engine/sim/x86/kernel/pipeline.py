"""Takes traces through the cores, one operation at a time in program order.

An instruction issues when the front end delivers it and the window, the renamer and its scheduler
have room. Each of its operations is bound to a unit, and starts in the first cycle in which its
operands are ready and that unit is free. Older operations have booked their cycles already, so
they have priority, as in hardware.
"""

from __future__ import annotations

from ..model.layout import (
    CYCLE_RING,
    FINE,
    NEVER,
    NO_SOURCE,
    NO_UNIT,
    PAUSED,
    PREDICTOR,
    QUEUE_FULL,
    UNIT_RING,
    UOP,
    VECTOR_QUEUE,
    WINDOW_RING,
    BlockEnd,
    Mode,
    ServedBy,
    Shared,
    Stall,
    UopWork,
)
from .branches import is_mispredicted
from .faults import take_page_faults
from .memory import load, prefetch, store, store_queue_awaits_a_line, store_queue_opens, warm_access
from .primitives import (
    Block,
    Core,
    Uop,
    block_at,
    core_at,
    inlined,
    routine,
    uop_at,
    words_at,
)
from .units import book, close_word, hold_divider, hold_unit, record, take_port, take_unit

QUANTUM = 256  # cycles that one core may run ahead of the others

_EVENTS, _INSTRUCTIONS = int(Shared.EVENTS), int(Shared.INSTRUCTIONS)
_UOP_BYTES = UOP.itemsize
_HALVES = 2  # cycles for which a 512-bit operation may hold a unit that is pipelined
_RUNS_TO_LEARN = 2048  # after these, warming skips a block's branch, constants and stack slots


@inlined
def _must_pause(core: Core) -> bool:
    shared = words_at(core.shared_at)
    return (
        shared[_EVENTS] >= core.event_limit
        or shared[_INSTRUCTIONS] >= core.instruction_limit
        or core.front >> FINE >= core.cycle_limit
    )


@routine
def _time_core(core: Core, blocks: int, uops: int, until: int) -> None:
    core.unfinished_turn = 0
    words, end = core.trace_at + 8 * core.position, core.trace_at + 8 * core.words
    shared, logs = words_at(core.shared_at), core.record_from != NEVER
    while words < end and core.front >> FINE < until:
        if _must_pause(core):
            core.unfinished_turn = until
            break
        block = block_at(blocks, words_at(words)[0])
        slot_cost = _fetch(core, blocks, uops, words_at(words)[0])
        if core.new_pages:
            take_page_faults(core, block, uops, words)
        shared[_INSTRUCTIONS] += block.instructions
        block.runs += 1
        if logs:
            _record_block(core, block, uops, words, slot_cost)
        else:
            _run_block(core, block, uops, words, slot_cost, False)
        words += 8 * block.words
    core.position = (words - core.trace_at) >> 3


@routine
def _record_block(core: Core, block: Block, uops: int, words: int, slot_cost: int) -> None:
    _run_block(core, block, uops, words, slot_cost, True)


@inlined
def _run_block(core: Core, block: Block, uops: int, words: int, slot_cost: int, logs: bool) -> None:
    # A fused branch ends with the operation before it, so it matters only to the log.
    skips_branch = block.is_fused != 0 and not logs
    at, last, end = (
        uops + _UOP_BYTES * block.first,
        uops + _UOP_BYTES * (block.end - skips_branch),
        0,
    )
    while at < last:
        uop = uop_at(at, 0)
        if uop.slots:
            _issue(core, uop, block.window, slot_cost, logs)
        end = _execute(core, uop, words, logs)
        at += _UOP_BYTES
    if skips_branch:
        _use_no_unit(core)
    core.branch_end = end


@inlined
def _fetch(core: Core, blocks: int, uops: int, number: int) -> int:
    """Follows the branch that led to a block. Returns the fine time of one of its issue slots."""
    block = block_at(blocks, number)
    if core.previous >= 0:
        previous = block_at(blocks, core.previous)
        taken = block.address != previous.following
        if is_mispredicted(core, previous, number, taken):
            resumed = core.branch_end + core.mispredict
            block.front_end_cycles += max(0, resumed - core.retired)
            uop_at(uops, previous.end - 1).mispredicts += 1
            core.front, core.stall = max(core.front, resumed << FINE), Stall.MISPREDICT.value
        if taken and previous.ending != BlockEnd.FALLS_THROUGH.value:
            fetched = core.next_taken + (max(core.run - 1, 0) * core.fetch_divider >> 24 << FINE)
            if fetched > core.front:
                core.front, core.stall = fetched, Stall.TAKEN_BRANCH.value
            core.next_taken, core.run = core.front + core.taken_cost, 0
    core.previous = number
    core.run += block.slots
    if not _decode(core, block, number):
        return core.slot_cost
    core.stall = max(core.stall, Stall.DECODER.value * (core.stall == 0))
    block.front_end_cycles += block.slots * (core.decoded_slot_cost - core.slot_cost) >> FINE
    return core.decoded_slot_cost


@inlined
def _decode(core: Core, block: Block, number: int) -> bool:
    """Whether the block has left the op cache, which drops what it has held longest."""
    if core.decoded - core.decoded_at[number & (PREDICTOR - 1)] <= core.op_cache:
        return False
    core.decoded_at[number & (PREDICTOR - 1)] = core.decoded
    core.decoded += block.slots
    return True


@inlined
def _issue(core: Core, uop: Uop, window: int, slot_cost: int, logs: bool) -> None:
    """Moves `core.cycle` on to the issue of the instruction that starts with this operation."""
    issued, front = core.issued, core.front
    core.window_ring[issued & (WINDOW_RING - 1)] = core.retired
    core.issued = issued = issued + uop.slots
    delivered, has_window = front >> FINE, core.window_ring[(issued - window) & (WINDOW_RING - 1)]
    allowed = max(delivered, has_window)
    if uop.stores:
        opens = store_queue_opens(core, uop.stores)
        core.awaits_a_line = opens > allowed and store_queue_awaits_a_line(core, uop.stores)
        allowed = max(allowed, opens)

    cycle, queued = core.cycle, core.queued + uop.queued
    if cycle < allowed or queued & QUEUE_FULL:
        while True:
            cycle += 1
            queued -= core.leaving[cycle & (CYCLE_RING - 1)]
            core.leaving[cycle & (CYCLE_RING - 1)] = 0
            if cycle & 63 == 0:
                close_word(core, (cycle >> 6) - 1)
            if cycle >= allowed and not queued & QUEUE_FULL:
                break
        core.cycle, front = cycle, max(front, cycle << FINE)
    core.queued, core.front = queued, front + uop.slots * slot_cost
    if logs and cycle > delivered:
        full = Stall.WINDOW.value if window == core.window else Stall.REGISTERS.value
        other = full if cycle == has_window else Stall.STORE_QUEUE.value
        core.stall = Stall.SCHEDULER.value if cycle > allowed else other


@inlined
def _execute(core: Core, uop: Uop, words: int, logs: bool) -> int:
    """Returns the cycle at which the operation ends."""
    work, cycle, sources = uop.work, core.cycle, uop.sources
    ready = max(max(core.ready[sources[0]], core.ready[sources[1]]), cycle + 1)
    if sources[2] != NO_SOURCE:
        ready = max(ready, max(core.ready[sources[2]], core.ready[sources[3]]))
    if logs:
        core.met_store = 0
    first, is_queued = ready, uop.queue >= VECTOR_QUEUE and core.vector_queue > 0
    if is_queued:
        first = max(ready, _enter_vector_scheduler(core, uop.queue // VECTOR_QUEUE) + 1)
    if work == UopWork.COMPUTE.value:
        start, unit = (
            take_unit(core, uop, first) if uop.may_collide else take_port(core, uop, first)
        )
        end = start + uop.latency
    elif work == UopWork.RENAME.value:
        start, unit, end = cycle, NO_UNIT, ready + uop.latency
        _use_no_unit(core)
    elif work == UopWork.UNPIPELINED.value and uop.busy > _HALVES:
        start, unit = hold_divider(core, uop, first)
        end = start + core.divider_delay + uop.latency
    else:
        start, unit = take_port(core, uop, first) if uop.busy == 1 else hold_unit(core, uop, first)
        end = _finish(core, uop, words + 8 * uop.word, start)
    core.leaving[start & (CYCLE_RING - 1)] += uop.queue
    if is_queued:
        core.leaving_vector[start & (CYCLE_RING - 1)] += uop.queue // VECTOR_QUEUE
    core.ready[uop.results[0]] = core.ready[uop.results[1]] = end

    retired = max(core.retired, end)
    uop.cycles += retired - core.retired
    core.retired = retired
    if logs:
        if retired >= core.record_from:
            record(core, uop, unit, ready, start, end)
        core.stall = Stall.NONE.value
    return end


@inlined
def _enter_vector_scheduler(core: Core, places: int) -> int:
    """The cycle in which an operation leaves the queue before that scheduler, in program order."""
    cycle, held = core.entered if core.scheduled else core.cycle, core.scheduled + places
    while cycle < core.cycle or held > core.vector_scheduler:
        cycle += 1
        held -= core.leaving_vector[cycle & (CYCLE_RING - 1)]
        core.leaving_vector[cycle & (CYCLE_RING - 1)] = 0
    core.entered, core.scheduled = cycle, held
    return cycle


@inlined
def _finish(core: Core, uop: Uop, words: int, start: int) -> int:
    """The end of an access or of unpipelined work. Notes any wait of retirement for a line."""
    end = usual = start + uop.latency
    if uop.work == UopWork.LOAD.value:
        end = load(core, uop, words, start)
        if ServedBy.L1.value < core.source < ServedBy.FORWARDED.value:
            uop.memory_cycles += max(0, end - max(usual, core.retired))
    elif uop.work == UopWork.STORE.value:
        end = store(core, uop, words, start)
        if core.awaits_a_line:
            uop.memory_cycles += max(0, end - core.retired)
        elif ServedBy.L1.value < core.source:
            uop.memory_cycles += max(0, end - max(usual, core.retired))
    elif uop.work == UopWork.PREFETCH.value:
        prefetch(core, words, start)
        end = start + 1
    return end


@inlined
def _use_no_unit(core: Core) -> None:
    book(core, NO_UNIT, core.cycle)
    core.uses[NO_UNIT] += 1


@routine
def _warm_core(core: Core, blocks: int, uops: int, until: int) -> None:
    """Trains the caches and the predictor, as if every instruction took half a cycle."""
    words, end, front = (
        core.trace_at + 8 * core.position,
        core.trace_at + 8 * core.words,
        core.front,
    )
    while words < end and front >> FINE < until:
        number = words_at(words)[0]
        block = block_at(blocks, number)
        if block.runs < _RUNS_TO_LEARN:
            _warm_fully(core, blocks, uops, number, words)
        else:
            at, last = uops + _UOP_BYTES * block.first_moving, uops + _UOP_BYTES * block.end
            while at < last:
                uop = uop_at(at, 0)
                warm_access(core, uop, words + 8 * uop.word)
                at += uop.to_moving
        core.previous = number
        words += 8 * block.words
        front += block.instructions << (FINE - 1)
    core.position, core.front, core.retired = (words - core.trace_at) >> 3, front, front >> FINE


@routine
def _warm_fully(core: Core, blocks: int, uops: int, number: int, words: int) -> None:
    block = block_at(blocks, number)
    block.runs += 1
    if core.previous >= 0:
        previous = block_at(blocks, core.previous)
        is_mispredicted(core, previous, number, block.address != previous.following)
    _decode(core, block, number)
    for index in range(block.first, block.end):
        uop = uop_at(uops, index)
        if uop.size:
            warm_access(core, uop, words + 8 * uop.word)


@routine
def _advance(cores: int, count: int, blocks: int, uops: int, until: int, mode: int) -> int:
    while True:
        earliest, first, second = 0, NEVER, NEVER
        for number in range(count):
            core = core_at(cores, number)
            if core.unfinished_turn:
                earliest, first, second = number, -1, core.unfinished_turn - QUANTUM
                break
            time = (core.front >> FINE) if core.position < core.words else core.retired
            if not core.idle and time < first:
                earliest, first, second = number, time, first
            elif not core.idle:
                second = min(second, time)
        core = core_at(cores, earliest)
        if first >= until or _must_pause(core):
            return PAUSED
        if core.position >= core.words:
            return earliest
        if mode == Mode.WARM.value:
            _warm_core(core, blocks, uops, second + 16 * QUANTUM)
        else:
            _time_core(core, blocks, uops, second + QUANTUM)


@routine
def _drain(core: Core) -> None:
    first = core.cycle >> 6
    for word in range(first, min(core.retired >> 6, first + UNIT_RING) + 1):
        close_word(core, word)


@routine
def _count(core: Core, sizes: int) -> int:
    trace, position, total = words_at(core.trace_at), 0, 0
    while position < core.words:
        words_and_instructions = words_at(sizes + 16 * trace[position])
        position += words_and_instructions[0]
        total += words_and_instructions[1]
    return total


def advance(cores: int, count: int, blocks: int, uops: int, until: int, mode: int) -> int:
    """One entry for every `Mode`, so that there is one thing to load."""
    if mode == Mode.COUNT.value:
        return _count(core_at(cores, 0), blocks)
    if mode == Mode.DRAIN.value:
        for number in range(count):
            _drain(core_at(cores, number))
        return 0
    return _advance(cores, count, blocks, uops, until, mode)
