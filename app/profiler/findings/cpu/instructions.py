"""Picks out and counts the instructions behind a finding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from ....base.source import Span
from ....engine.ir.expr import Op, postorder
from ....engine.ir.pipeline import LoopKind
from ...formats.units import plural
from ..nests import Access, Nest
from .run import CpuRun, Line

_VECTOR_BYTES = 16
_MOST_NAMED = 3


def is_whole_vector_access(line: Line) -> bool:
    """A load or store that dense data would need too."""
    return line.decoded.memory_bytes >= _VECTOR_BYTES


def lane_work(run: CpuRun, within: str, accesses: Sequence[Access]) -> list[Line]:
    """The instructions that address the accesses' lanes, and move them into place."""
    spans: set[Span | None] = set()
    for access in accesses:
        spans.add(access.site.span)
        indexing = postorder(access.coordinates, enter=lambda e: e.op is not Op.LOAD)
        spans |= {e.site.span for e in indexing if e.site and e.site.span and not e.reads}
    buffers = {access.buffer for access in accesses}
    return [
        line
        for line in run.lines(within)
        if (line.site.span in spans if line.buffer is None else line.buffer in buffers)
        and line.issuing
        and not line.decoded.is_arithmetic  # a division has a rule of its own
        and not is_whole_vector_access(line)
    ]


def index_work(run: CpuRun, nest: Nest, accesses: Sequence[Access]) -> list[Line]:
    """The loads themselves are left out, and so are the moves that a stride needs in any case."""
    work, lanes = lane_work(run, nest.name, accesses), nest.innermost(LoopKind.VECTORIZED)
    if lanes and all(abs(nest.stride(access, lanes) or 0) <= 1 for access in accesses):
        return work
    return [e for e in work if not e.decoded.memory_bytes and e.kind in ("integer", "branches", "")]


def cycles_of(lines: Iterable[Line]) -> float:
    return sum(line.issuing for line in lines)


def census(lines: Iterable[Line]) -> str:
    """Such as "112 instructions (56 vpinsrb, 24 vpshufb)", for those that the time went to."""
    listed = [line for line in lines if line.issuing]
    numbers = Counter(line.mnemonic for line in listed)
    times: dict[str, float] = dict.fromkeys(numbers, 0.0)
    for line in listed:
        times[line.mnemonic] += line.issuing
    costliest = sorted(times, key=lambda name: -times[name])[:_MOST_NAMED]
    named = ", ".join(f"{numbers[name]} {name}" for name in costliest)
    return f"{plural(len(listed), 'instruction')} ({named})"
