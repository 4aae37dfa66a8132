"""Notes on the loop nest: each Func's footprint against the caches, and what is computed twice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod

from ...engine.ir.linear import highest
from ...engine.ir.pipeline import LoopKind
from ...engine.ir.printer import format_loop_nest
from ...engine.ir.program import LoweredProgram
from ...engine.ir.stmt import Allocate, For, Produce, Stmt, Store
from ...engine.lower.instrument.counting import Tally
from ..formats.units import format_bytes, plural
from ..recording import FuncStats
from ..recording.builder import RecordingBuilder
from .nests import placed, trips
from .work import redundancy

Memories = Sequence[tuple[str, int]]  # names and bytes, the nearest first
_NOTABLE = 1.005
_MOST_INLINED = 4
_TIMES = "\N{MULTIPLICATION SIGN}"


def annotate_loop_nest(
    builder: RecordingBuilder,
    program: LoweredProgram,
    counts: Counter[Tally],
    memories: Memories = (),
    in_groups: Memories = (),
) -> None:
    """`in_groups` holds what is stored inside a GPU's work-groups."""
    rows = {row.name: row for row in builder.recording.funcs}
    notes: dict[Stmt, str] = {}
    for stmt, around in placed(program.body):
        loops = [each for each in around if isinstance(each, For)]
        if isinstance(stmt, Allocate):
            note = _footprint(stmt, loops, in_groups if any(map(_is_block, loops)) else memories)
        elif isinstance(stmt, Produce):
            note = _production(stmt, counts, rows)
        elif isinstance(stmt, Store):
            note = _inlined(stmt, program, rows)
        else:
            continue
        if note:
            notes[stmt] = note
    builder.listing("loop nest", "Loop nest", format_loop_nest(program, notes))


def cache_levels(caches: Sequence[int]) -> Memories:
    return [(f"L{level + 1}", size) for level, size in enumerate(caches)]


def _is_block(loop: For) -> bool:
    return loop.kind is LoopKind.GPU_BLOCK


def _footprint(stmt: Allocate, loops: list[For], memories: Memories) -> str:
    lanes = prod(trips(loop) for loop in loops if loop.kind is LoopKind.VECTORIZED)
    size, parts = stmt.storage.bytes * lanes, []
    if lanes > 1:
        parts.append(f"{format_bytes(size)} over {lanes} lanes")
    if fitting := next(((name, room) for name, room in memories if size <= room), None):
        name, room = fitting
        share = f"{size / room:.0%}" if size >= room / 100 else "under 1%"
        parts.append(f"{share} of {name} ({format_bytes(room)})")
    elif memories:
        name, room = memories[-1]
        parts.append(f"{size / room:.1f}{_TIMES} {name} ({format_bytes(room)})")
    kinds = {loop.kind for loop in loops}
    if LoopKind.GPU_THREAD in kinds:
        return "for each work-item"
    if LoopKind.GPU_BLOCK in kinds:
        parts.append("for each work-group")
    elif LoopKind.PARALLEL in kinds:
        parts.append("for each thread")
    return ", ".join(parts)


def _production(stmt: Produce, counts: Counter[Tally], rows: Mapping[str, FuncStats]) -> str:
    times = counts[Tally("productions", stmt.func)]
    parts = ["once" if times == 1 else plural(times, "time")]
    if stmt.region:
        shape = _TIMES.join(str(max(0, highest(extent))) for _, extent in stmt.region)
        is_fixed = not any(extent.free for _, extent in stmt.region)
        parts.append(shape if is_fixed else f"up to {shape}")
    if (ratio := redundancy(rows.get(stmt.func))) >= _NOTABLE:
        parts.append(f"computed {ratio:.2f}{_TIMES} over")
    return ", ".join(parts)


def _inlined(stmt: Store, program: LoweredProgram, rows: Mapping[str, FuncStats]) -> str:
    stage = stmt.writes[0].storage.func, stmt.stage
    inlined = [
        (redundancy(rows.get(f.name)), f.name) for f in program.funcs if stage in f.evaluations
    ]
    inlined.sort(key=lambda pair: -pair[0])
    names = [name + f" {ratio:.1f}{_TIMES} over" * (ratio >= 1.05) for ratio, name in inlined]
    if len(names) > _MOST_INLINED:
        names[_MOST_INLINED:] = [f"{len(names) - _MOST_INLINED} more"]
    return f"inlines {', '.join(names)}" if names else ""
