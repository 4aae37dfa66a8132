"""The timeline of a simulation: a lane for each unit of each core, arrows, and scratchpad use."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ....base.errors import LanescopeError
from ....base.source import Site
from ....engine.codegen.npu.isa import (
    INTERNAL,
    MemorySpace,
    NpuInstruction,
    NpuKernel,
    Opcode,
    Unit,
    View,
)
from ....engine.codegen.npu.listing import NpuListing, mnemonic
from ....engine.sim.npu.core import NpuCore
from ....engine.sim.npu.simulation import NpuOutcome
from ...recording import Counter, Lane, Links, Recording, Shares
from ...recording.builder import RecordingBuilder

_OVERVIEW_SLICES = 1024
_MOST_COUNTER_STEPS = 50_000
_CATEGORIES = {
    Unit.SCALAR: "scalar",
    Unit.FLOWCTRL: "branch",
    Unit.MTE2: "load",
    Unit.MTE1: "copy",
    Unit.CUBE: "matrix",
    Unit.VECTOR: "vector",
    Unit.MTE3: "store",
}


class NpuBlocks(NamedTuple):
    """All that one unit of one core did."""

    core: int
    unit: Unit
    starts: np.ndarray
    durations: np.ndarray
    positions: np.ndarray  # of the instructions
    kinds: np.ndarray
    waits: np.ndarray  # bool

    @property
    def busy_cycles(self) -> int:
        return int(self.durations[~self.waits].sum())


class NpuTimeline:
    def __init__(
        self,
        builder: RecordingBuilder,
        kernel: NpuKernel,
        listing: NpuListing,
        outcome: NpuOutcome,
        cores: int,
    ) -> None:
        self._outcome, self._idle = outcome, range(len(outcome.cores), cores)
        self._idle_kind = builder.kind("idle: no loop is parallel", "wait") if self._idle else 0
        placed = list(zip(kernel.instructions, listing.lines, strict=True))
        kinds = np.zeros(2 * len(placed), np.uint32)  # stalls count from the end
        for position, (each, line) in enumerate(placed):
            category = "wait" if each.opcode is Opcode.WAIT_FLAG else _CATEGORIES[each.unit]
            kinds[position] = builder.kind(_name(each), category, each.site, "npu", line)
        funcs = {
            each.name: Site(each.span, each.name, each.name) for each in kernel.scheduled.funcs
        }
        names = [each.site.func if each.site.func in funcs else None for each, _ in placed]
        self._func_kinds = np.array(
            [builder.kind(name or "internal", "", funcs.get(name or "")) for name in names],
            np.uint32,
        )
        self.lanes: list[NpuBlocks] = []
        waits = np.array(
            [each.opcode is Opcode.WAIT_FLAG for each, _ in placed] + [True] * len(placed)
        )
        for core in outcome.cores:
            for unit, track in zip(Unit, core.tracks, strict=True):
                codes = np.asarray(track.positions, np.int64)
                for code in np.unique(codes[codes < 0]).tolist():
                    each, line = placed[~code]
                    kinds[code] = builder.kind(_stall_name(each), "wait", INTERNAL, "npu", line)
                times = np.asarray(track.starts, np.int64), np.asarray(track.durations, np.int64)
                positions = np.where(codes < 0, ~codes, codes)
                is_wait = waits[codes].astype(bool)
                self.lanes.append(
                    NpuBlocks(core.number, unit, *times, positions, kinds[codes], is_wait)
                )

    def fill(self, recording: Recording, start: int, end: int, most: int) -> None:
        """Holds the blocks from `start` on, until `end` or until there are about `most`."""
        cycles = recording.length = self._outcome.cycles
        if start and start >= cycles:
            cause = f"the run ends at cycle {cycles:,}, before cycle {start:,}"
            raise LanescopeError(cause, remedy="Choose an earlier start.")
        later = np.concatenate([lane.starts[lane.starts >= start] for lane in self.lanes])
        if len(later) > most:
            end = min(end, max(start + 1, int(np.partition(later, most)[most])))
        is_whole = start <= 0 and end >= cycles
        recording.detail = None if is_whole else (start, min(end, cycles))
        recording.lanes, held = [], []
        for blocks in self.lanes:
            first = int(np.searchsorted(blocks.starts + blocks.durations, start, "left"))
            last = int(np.searchsorted(blocks.starts, end, "right" if is_whole else "left"))
            held.append((first, last))
            columns = (blocks.starts, blocks.durations, blocks.kinds)
            starts, durations, kinds = (column[first:last].copy() for column in columns)
            lane = Lane(blocks.unit.name, starts, durations, kinds, f"Core {blocks.core}")
            if not is_whole:
                lane.total_blocks, lane.busy = len(blocks.starts), blocks.busy_cycles / cycles
                lane.overview, lane.shares = _overview(blocks, cycles), self._shares(blocks)
            recording.lanes.append(lane)
        for core in self._idle:
            whole = np.array([0]), np.array([cycles]), np.array([self._idle_kind], np.uint32)
            recording.lanes.append(Lane(f"Core {core}", *whole, f"Core {core}"))
        recording.links = [self._arrows(np.array(held))]
        recording.counters = [
            _counter(f"Core {core.number} {memory.name}", *use)
            for core in self._outcome.cores
            for memory, use in scratchpad_use(core).items()
            if memory is MemorySpace.UB or core.number == 0
        ]

    def _shares(self, blocks: NpuBlocks) -> Shares:
        cycles = self._outcome.cycles
        edges = np.unique(np.linspace(0, cycles, _OVERVIEW_SLICES // 4 + 1).astype(np.int64))
        funcs = self._func_kinds[blocks.positions]
        kinds = np.unique(funcs[~blocks.waits])
        busy = [_busy_between(blocks, ~blocks.waits & (funcs == kind), edges) for kind in kinds]
        values = np.array(busy, np.float32).reshape(len(kinds), len(edges) - 1)
        kind, at = np.nonzero(values)
        return Shares(edges[at], np.diff(edges)[at], kinds[kind], values[kind, at])

    def _arrows(self, held: np.ndarray) -> Links:
        ends = np.concatenate(
            [
                np.asarray(core.arrows, np.int64).reshape(-1, 2, 2)
                + np.array([core.number * len(Unit), 0])
                for core in self._outcome.cores
            ]
        )
        lanes, blocks = ends[..., 0], ends[..., 1]
        is_held = ((held[lanes, 0] <= blocks) & (blocks < held[lanes, 1])).all(axis=1)
        lanes, blocks = lanes[is_held], (blocks - held[lanes, 0])[is_held]
        columns = lanes[:, 0], blocks[:, 0], lanes[:, 1], blocks[:, 1]
        from_lane, from_block, to_lane, to_block = (each.astype(np.int32) for each in columns)
        return Links(from_lane, from_block, to_lane, to_block, "flags")


def scratchpad_use(core: NpuCore) -> dict[MemorySpace, tuple[np.ndarray, np.ndarray]]:
    """The cycles at which the bytes that hold live data change, and those bytes."""
    by_memory: dict[MemorySpace, list[tuple[int, int, int]]] = {}
    for each in core.lifetimes:
        if each.end:
            rows = by_memory.setdefault(each.buffer.memory, [])
            rows.append((each.start, each.end, each.buffer.slot_bytes))
    curves = {}
    for memory in (each for each in MemorySpace if each in by_memory):
        starts, ends, sizes = np.array(by_memory[memory], np.int64).T
        times, where = np.unique(np.concatenate([[0], starts, ends]), return_inverse=True)
        curves[memory] = times, np.bincount(where, np.concatenate([[0], sizes, -sizes])).cumsum()
    return curves


def _counter(name: str, times: np.ndarray, values: np.ndarray) -> Counter:
    """A very long curve keeps the peak of each stretch."""
    firsts = np.arange(0, len(times), -(-len(times) // _MOST_COUNTER_STEPS))
    return Counter(name, "bytes", times[firsts], np.maximum.reduceat(values, firsts))


def _overview(blocks: NpuBlocks, cycles: int) -> np.ndarray:
    return _busy_between(blocks, ~blocks.waits, np.linspace(0, cycles, _OVERVIEW_SLICES + 1))


def _busy_between(blocks: NpuBlocks, chosen: np.ndarray, edges: np.ndarray) -> np.ndarray:
    starts, durations = blocks.starts[chosen], blocks.durations[chosen]
    if not len(starts):
        return np.zeros(len(edges) - 1, np.float32)
    done = durations.cumsum()
    times = np.column_stack([starts, starts + durations]).ravel()
    busy = np.column_stack([done - durations, done]).ravel()
    return (np.diff(np.interp(edges, times, busy)) / np.diff(edges)).astype(np.float32)


def _name(instruction: NpuInstruction) -> str:
    opcode, name = instruction.opcode, mnemonic(instruction)
    if opcode is Opcode.WAIT_FLAG:
        return f"{name} from {instruction.detail.source.name}"
    if opcode is Opcode.SET_FLAG:
        return f"{name} for {instruction.detail.target.name}"
    if opcode is Opcode.COPY and isinstance(instruction.result, View):
        is_outward = instruction.result.buffer.memory is MemorySpace.GM
        return f"{name} {(instruction.result if is_outward else instruction.reads[0]).buffer.name}"
    return name


def _stall_name(instruction: NpuInstruction) -> str:
    if instruction.opcode is Opcode.FORK:
        return "wait for all units"
    if instruction.opcode is Opcode.JOIN:
        return "wait for all cores"
    return f"wait for room in the {instruction.unit.name} queue"
