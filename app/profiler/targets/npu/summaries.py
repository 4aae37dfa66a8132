"""What a simulation adds up to: tables, each Func's and each line's share, and findings."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ....engine.codegen.npu.isa import MemorySpace, NpuInstruction, NpuKernel, Opcode, View
from ....engine.codegen.npu.listing import NpuListing
from ....engine.codegen.npu.scratchpads import capacity
from ....engine.machines.npu import NpuMachine
from ....engine.sim.npu.simulation import NpuOutcome
from ...findings.nests import find_nests
from ...findings.npu import explain
from ...findings.npu.run import NpuRun
from ...recorders.counts import count_work, fill_counts
from ...recording import Cell, Finding, FuncStats, Table
from ...recording.builder import RecordingBuilder
from ...replay import Replay
from .lanes import NpuTimeline, scratchpad_use
from .loops import NpuLoops
from .roofline import npu_roofline

_LINES_TRIED = 6


def fill_summaries(
    builder: RecordingBuilder,
    kernel: NpuKernel,
    listing: NpuListing,
    outcome: NpuOutcome,
    timeline: NpuTimeline,
    machine: NpuMachine,
    replay: Replay,
) -> None:
    recording, count = builder.recording, len(kernel.instructions)
    busy, runs = np.zeros(count), np.zeros(count, np.int64)
    for lane in timeline.lanes:
        working = lane.positions[~lane.waits]
        busy += np.bincount(working, lane.durations[~lane.waits], count)
        runs += np.bincount(working, minlength=count)
    shares = busy / max(busy.sum(), 1)
    elements = sum((core.elements for core in outcome.cores), Counter[int]())
    pipeline, cores = replay.call.pipeline, len(outcome.cores)
    loops = NpuLoops(kernel, machine, outcome, timeline.lanes)
    loops.fill(builder, listing)
    run = NpuRun(pipeline, kernel, machine, outcome.cycles, cores, busy, runs, elements, loops)
    tables = [
        _units(timeline, outcome),
        _paths(run),
        _scratchpads(outcome, machine),
        _tiles(builder, kernel),
        _lines(builder, run),
    ]
    recording.tables = [table for table in tables if table.rows]
    rows = builder.funcs(kernel.scheduled.funcs, "simulated")
    counts = count_work(kernel.scheduled, replay)
    fill_counts(rows, kernel.scheduled, counts, cores)
    _fill_funcs(rows, run, shares)
    recording.roofline = npu_roofline(run, find_nests(pipeline, kernel.scheduled, counts), rows)
    _fill_findings(builder, run)
    code = recording.listings["npu"]
    code.shares, code.basis = np.zeros(len(code.sites), np.float32), "simulated"
    code.shares[np.array(listing.lines, np.intp) - 1] = shares
    sites = np.array([builder.site(each.site) for each in kernel.instructions], np.intp)
    recording.site_shares = np.bincount(sites, shares, len(recording.sites)).astype(np.float32)
    recording.notes.append("Units overlap, so a share is of all units' busy cycles together.")


def _percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 1) if whole else 0.0


def _units(timeline: NpuTimeline, outcome: NpuOutcome) -> Table:
    rows: list[list[Cell]] = [
        [
            f"Core {lane.core} {lane.unit.name}",
            _percent(lane.busy_cycles, outcome.cycles),
            lane.busy_cycles,
            int(lane.durations[lane.waits].sum()),
            int((~lane.waits).sum()),
        ]
        for lane in timeline.lanes
        if len(lane.starts)
    ]
    headers = ["Unit", "Busy %", "Busy cycles", "Waiting cycles", "Instructions"]
    return Table("Units", "simulated", headers, rows)


def _path(instruction: NpuInstruction) -> tuple[str, int] | None:
    """Between which memories it moves data, and the bytes of an element."""
    result, reads = instruction.result, instruction.reads
    if instruction.opcode is Opcode.LOAD and reads[0].buffer.memory is MemorySpace.GM:
        return "GM to registers", reads[0].buffer.type.bytes
    if not isinstance(result, View) or instruction.opcode is Opcode.MMAD:
        return None
    target = result.buffer
    if instruction.opcode is Opcode.STORE:
        return ("registers to GM", target.type.bytes) if target.memory is MemorySpace.GM else None
    for source in (view.buffer for view in reads if view.buffer.memory is not target.memory):
        return f"{source.memory.name} to {target.memory.name}", source.type.bytes
    return None


def _paths(run: NpuRun) -> Table:
    kernel, busy, runs, elements = run.kernel, run.busy, run.runs, run.elements
    totals: dict[tuple[str, str], np.ndarray] = {}
    for position, instruction in enumerate(kernel.instructions):
        if runs[position] and (path := _path(instruction)):
            moved = (elements[position] or runs[position]) * path[1]
            total = totals.setdefault((path[0], instruction.unit.name), np.zeros(3, np.int64))
            total += (moved, runs[position], int(busy[position]))
    rows: list[list[Cell]] = [
        [*key, int(moved), int(count), round(float(moved / cycles), 1)]
        for key, (moved, count, cycles) in totals.items()
    ]
    headers = ["Path", "Unit", "Bytes", "Instructions", "Bytes a busy cycle"]
    return Table("Bytes moved", "simulated", headers, rows)


def _scratchpads(outcome: NpuOutcome, machine: NpuMachine) -> Table:
    peaks: dict[MemorySpace, int] = {}
    for core in outcome.cores:
        for memory, (_, used) in scratchpad_use(core).items():
            peaks[memory] = max(peaks.get(memory, 0), int(used.max()))
    rows: list[list[Cell]] = [
        [memory.name, peak, capacity(machine, memory), _percent(peak, capacity(machine, memory))]
        for memory, peak in peaks.items()
    ]
    return Table("Scratchpads", "simulated", ["Memory", "Peak bytes", "Size", "Peak %"], rows)


def _tiles(builder: RecordingBuilder, kernel: NpuKernel) -> Table:
    tiles = [each for each in kernel.buffers if each.argument is None and not each.is_temporary]
    rows: list[list[Cell]] = [[b.name, b.memory.name, b.slots, b.bytes] for b in tiles]
    sites = [builder.site(tile.site) for tile in tiles]
    return Table("Buffers", "simulated", ["Func", "Memory", "Slots", "Bytes"], rows, sites)


def _lines(builder: RecordingBuilder, run: NpuRun) -> Table:
    instructions = run.kernel.instructions
    by_line: dict[tuple[str, int], list[int]] = defaultdict(list)
    for position in np.argsort(-run.busy, kind="stable")[: np.count_nonzero(run.busy)].tolist():
        if span := instructions[position].site.span:
            by_line[span.file, span.line].append(position)
    table = Table("Cycles by line", "simulated", ["Line", "Busy cycles", "Gain if free %"], [])
    for (file, line), own in sorted(by_line.items(), key=lambda item: -run.busy[item[1]].sum()):
        gain = None
        if len(table.rows) < _LINES_TRIED:
            gain = _percent(run.gain_if(dict.fromkeys(own, 0.0)), 1)
        table.rows.append([f"{Path(file).name}:{line}", int(run.busy[own].sum()), gain])
        table.sites.append(builder.site(instructions[own[0]].site))
    return table


def _fill_funcs(rows: Mapping[str, FuncStats], run: NpuRun, shares: np.ndarray) -> None:
    kernel, seconds = run.kernel, run.cycles / (run.machine.core.clock_ghz * 1e9)
    owned: dict[str, float] = dict.fromkeys(rows, 0.0)
    owner = kernel.scheduled.funcs[-1].name
    # Flags and address arithmetic count towards the Func that follows them.
    for instruction, share in zip(kernel.instructions[::-1], shares[::-1].tolist(), strict=True):
        names = instruction.site.func, instruction.stage and instruction.stage.func, owner
        owner = next(name for name in names if name and name in rows)
        owned[owner] += share
    for name, row in rows.items():
        row.share, row.seconds = owned[name], owned[name] * seconds
        row.points_needed = row.points_needed or None
        row.allocations = row.peak_bytes = None  # those of a CPU do not apply
    for instruction, count in zip(kernel.instructions, run.runs.tolist(), strict=True):
        if instruction.opcode is Opcode.ALLOC and (own := rows.get(instruction.detail.site.func)):
            own.allocations = (own.allocations or 0) + count
    sizes = {(b.site.func, b.name): b.bytes for b in sorted(kernel.buffers, key=lambda b: b.bytes)}
    for (func, _), size in sizes.items():
        if func is not None and func in rows:
            rows[func].peak_bytes = (rows[func].peak_bytes or 0) + size


def _fill_findings(builder: RecordingBuilder, run: NpuRun) -> None:
    explain(builder, run)
    builder.recording.findings += [
        Finding(each.rule, each.message, builder.site(each.site)) for each in run.kernel.remarks
    ]
