"""Tells apart the x86 instructions that the rules count."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from iced_x86 import MemorySizeExt, OpKind, Register, RegisterExt

from ....base.source import Span
from ....engine.ir.expr import Op, postorder
from ..nests import Access
from .run import CpuRun, Line

_MOVE = re.compile(r"v?mov(?:[au]p[sd]|dq[au]\d*|s[sd]|[dq])?$")
_LANE_MOVE = re.compile(r"v?(?:pextr[bwdq]|pinsr[bwdq]|(?:extract|insert)\w+|mov[dq]|punpcklqdq)$")
# Arithmetic that may stand among the moves. A division has a rule of its own.
_COMPUTES = re.compile(r"i?div$|v?(?:add|sub|mul|div|fn?m(?:add|sub)\d+)p[sd]$")
_VECTOR_BYTES = 16
_MOST_NAMED = 3


def is_whole_vector_access(line: Line) -> bool:
    """A load or store that dense data would need too."""
    one = line.decoded
    return _touches_memory(line) and MemorySizeExt.size(one.memory_size) >= _VECTOR_BYTES


def is_lane_move(line: Line) -> bool:
    """It takes a vector apart, or puts one together."""
    return _LANE_MOVE.match(line.mnemonic) is not None


def stack_move(line: Line) -> tuple[int, bool] | None:
    """For a plain move to or from a fixed place in the frame: its offset, and if it is a store."""
    one = line.decoded
    if not (_MOVE.match(line.mnemonic) and _touches_memory(line)):
        return None
    if one.memory_base != Register.RSP or one.memory_index != Register.NONE:
        return None
    return one.memory_displacement, one.op0_kind == OpKind.MEMORY


def moves_vector(line: Line) -> bool:
    one = line.decoded
    return any(
        RegisterExt.is_vector_register(each) for each in (one.op0_register, one.op1_register)
    )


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
        and not _COMPUTES.match(line.mnemonic)
        and not is_whole_vector_access(line)
    ]


def share_of(lines: Iterable[Line]) -> float:
    return sum(line.share for line in lines)


def census(lines: Iterable[Line]) -> str:
    """Such as "112 instructions (56 vpinsrb, 24 vpshufb)", for those that the time went to."""
    listed = list(lines)
    numbers = Counter(line.mnemonic for line in listed)
    times: dict[str, float] = dict.fromkeys(numbers, 0.0)
    for line in listed:
        times[line.mnemonic] += line.share
    costliest = sorted(times, key=lambda name: -times[name])[:_MOST_NAMED]
    named = ", ".join(f"{numbers[name]} {name}" for name in costliest)
    return f"{len(listed):,} instructions ({named})"


def _touches_memory(line: Line) -> bool:
    one = line.decoded
    return any(one.op_kind(n) == OpKind.MEMORY for n in range(one.op_count))
