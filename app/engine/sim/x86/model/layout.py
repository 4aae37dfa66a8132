"""The records that Python fills and the compiled kernel works on."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from .machine import MOST_CHOICES, MOST_UNITS

FINE = 16  # fraction bits of a time that is finer than a cycle
NEVER = 1 << 46
PAUSED = -1

# Registers as the model numbers them: 16 general ones, 32 vector ones, 8 masks, then these.
FIRST_VECTOR, FIRST_MASK = 16, 48
FLAGS, LOADED, COMPUTED, NO_SOURCE, NO_RESULT = range(56, 61)
SOURCES, RESULTS = 4, 2

# Lengths of rings, each a power of two.
WINDOW_RING = 1024
STORE_RING = 256
STORE_HASH = 512
UNIT_RING = 256  # words, each of 64 cycles
CYCLE_RING = 4096
LINK_RING = 1024
PREDICTOR = 4096
STREAM_TABLE = 256
STRIDE_TABLE = 1024
PAIRING_TABLE = 64
TLB_TABLE = 8192
OUTSIDE_PAGES = 1024  # the pages beyond the sandbox that are told apart
SANDBOX_START = (OUTSIDE_PAGES + 512) << 12  # in the model's addresses, which begin with those
OVERVIEW_SLICES = 2048
SAMPLE_BITS = 4  # a slice has up to so many bits' worth of samples: the block that was issuing
BLOCK_BITS = 24  # of a sample hold its block's number, from 1; the rest, its cycle divided by 64
NO_UNIT = 0
GROUP = 8  # ways of a cache that are searched at once; a set is padded to whole groups

# A scheduler's fill is half of one word, biased so that its top bit is set when it overflows.
INTEGER_QUEUE, VECTOR_QUEUE, QUEUE_FULL = 1, 1 << 16, 0x8000_8000


class Mode(IntEnum):
    """What the kernel is asked to do."""

    # Runs the cores, earliest first, and returns one that has got through its trace. Returns
    # PAUSED at a given cycle or at one of a core's limits; a pause changes no cycle.
    TIME = 0
    WARM = 1  # the same, but only trains the outer caches and the predictor
    DRAIN = 2  # completes the overview
    COUNT = 3  # returns the instructions in a trace, given each block's words and instructions


class UopWork(IntEnum):
    RENAME = 0  # needs no unit
    COMPUTE = 1
    UNPIPELINED = 2
    LOAD = 3
    STORE = 4
    PREFETCH = 5


class BlockEnd(IntEnum):
    """How a block ends."""

    FALLS_THROUGH = 0
    JUMPS = 1  # always predicted: a direct jump, a call or a return
    BRANCHES = 2
    INDIRECT = 3


class ServedBy(IntEnum):
    """What served an access."""

    NONE = 0
    L1 = 1
    L2 = 2
    L3 = 3
    MEMORY = 4
    PREFETCHED_L2 = 5
    PREFETCHED_L3 = 6
    PREFETCHED_MEMORY = 7
    IN_FLIGHT = 8
    FORWARDED = 9
    BLOCKED = 10


class Stall(IntEnum):
    """What put off an operation's issue."""

    NONE = 0
    WINDOW = 1
    REGISTERS = 2
    SCHEDULER = 3
    STORE_QUEUE = 4
    MISPREDICT = 5
    TAKEN_BRANCH = 6
    DECODER = 7
    PAGE_FAULT = 8


class Queued(IntEnum):
    """The words of a store in the queue."""

    LINE = 0
    BYTES = 1  # a bit for each
    READY = 2
    COMMITTED = 3
    OLDER = 4  # the store before it with the same hash
    EVENT = 5
    MISSED = 6
    SPLIT = 7  # whether it is half of one that crosses a line
    UOP = 8


class Link(IntEnum):
    """The paths of one core whose bandwidth is limited."""

    L2 = 0
    OUTER = 1  # lines from L3 and from memory wait in the same queue


class Shared(IntEnum):
    """Offsets in the words that all cores share."""

    EVENTS = 0
    INSTRUCTIONS = 1
    PAGES = 2  # how many outside pages have been seen; their numbers follow
    LEFT_L3 = 3 + OUTSIDE_PAGES  # dirty lines that are still to be written to memory
    LINK = 4 + OUTSIDE_PAGES
    SIZE = 4 + OUTSIDE_PAGES + LINK_RING + 2


def _fields(dtype: str, names: str) -> list[tuple[str, str]]:
    return [(name, dtype) for name in names.split()]


UOP = np.dtype(
    [
        ("sources", "u1", SOURCES),
        ("results", "u1", RESULTS),
        ("address_sources", "u1", 2),  # of a store
        ("work", "u1"),
        ("pattern", "u1"),
        ("units", "u1", MOST_CHOICES),
        *_fields("i2", "choices latency word size busy forward elements"),
        *_fields("i2", "index_size scale split_forward"),
        ("is_predictable", "i2"),  # a load that may be paired with the store that feeds it
        ("may_collide", "i2"),  # its unit also has work of another latency
        *_fields("i4", "number queue split_cost"),
        # On the first operation of an instruction: what all of it needs in order to issue.
        ("queued", "i4"),
        *_fields("i2", "slots stores"),
        ("to_moving", "i4"),  # bytes to the record of the next access whose address changes
        # Tallies. Cycles are those by which the operation put off retirement.
        *_fields("i8", "cycles memory_cycles mispredicts page_faults"),
        ("extra_cost", "i8"),  # fine time on its unit beyond the usual, as for a split access
        ("fetched", "i8", 3),  # lines that came from L2, from L3 and from memory
    ],
    align=True,
)
TALLIES = "cycles", "memory_cycles", "mispredicts", "page_faults", "extra_cost", "fetched"

BLOCK = np.dtype(
    [
        *_fields("i8", "first end words instructions slots ending address following branch"),
        *_fields("i8", "is_fused window first_moving runs front_end_cycles"),
    ]
)

EVENT = np.dtype(
    [
        *_fields("i8", "issued ready start end"),
        ("uop", "i4"),
        ("producers", "i4", SOURCES + 1),  # events; the last is a store that a load met
        *_fields("u1", "core unit source stall is_extra"),  # an extra turn of the same operation
    ],
    align=True,
)

# Fields that end in _at hold addresses; those that end in _cost are fine times.
_SETTINGS = """
    number cores units fetch_divider slot_cost decoded_slot_cost op_cache window taken_cost
    mispredict longest_loop store_queue miss_buffers blocked_forward store_bytes store_cost
    lone_store_cost fill_cost unaligned_store_cost
    l1_at l1_sets l1_ways l1_set_bytes l2_at l2_sets l2_ways l2_set_bytes
    l3_at l3_sets l3_ways l3_set_bytes private_bytes l2_latency l3_latency memory_latency
    l2_read_cost l2_write_cost l3_read_cost l3_write_cost memory_read_cost memory_write_cost
    small_page_cost tlb_entries tlb_latency second_tlb_entries walk huge_walk
    shared_cost streams l1_lines l2_lines throttled_lines stream_start strides neighbour
    sandbox_at sandbox_bytes last_line huge_line
    owners_at shared_at overview_at trace_at events_at event_limit instruction_limit record_from
    samples_at cycle_limit vector_scheduler vector_queue predicted_forward
    page_fault first_new_page new_pages touched_at
"""
_STATE = """
    position words front cycle retired queued issued previous branch_end port_debt
    next_taken run awaits_a_line stall decoded history stores committed next_line
    store_missed next_buffer entered scheduled divider_delay
    stream_misses useful_misses lead
    streams_started evictions source met_store slice_shift idle unfinished_turn woken
"""
CORE = np.dtype(
    [
        *_fields("i8", _SETTINGS + _STATE),
        ("ready", "i8", 64),
        ("writer", "i8", 64),
        ("uses", "i8", MOST_UNITS),
        ("window_ring", "i8", WINDOW_RING),
        ("backlog", "i8", MOST_UNITS),  # the cycle at which it is gone, above the unit's number
        ("taken", "i8", (UNIT_RING, MOST_UNITS, 2)),  # a bit for each start, and for each result
        ("leaving", "i4", CYCLE_RING),  # what starts in each cycle, and so leaves the schedulers
        ("leaving_vector", "i2", CYCLE_RING),  # the same, for the vector scheduler alone
        ("pairing", "i8", (PAIRING_TABLE, 2)),  # the store that a load last met, and the step to it
        ("store", "i8", (STORE_RING, len(Queued))),
        ("newest_store", "i8", STORE_HASH),
        ("miss_buffer", "i8", 64),  # the cycle from which each is free
        ("links", "i8", (len(Link), LINK_RING + 2)),
        ("stream", "i8", (STREAM_TABLE, 8)),
        ("stride", "i8", (STRIDE_TABLE, 4)),
        ("tlb", "i4", (TLB_TABLE, 4)),
        ("tlb_fills", "i8", 2),
        ("branch", "i4", (PREDICTOR, 4)),
        ("pattern", "i4", PREDICTOR),
        ("decoded_at", "i8", PREDICTOR),
    ]
)
