"""What our own traces say under `otherData`, so that they open again as they were."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from ...recording import Basis
from ...target_table import Compiler

VERSION = 1
KEY = "lanescope"
LINK, REVERSED_LINK = "link", "reversed link"  # the categories of flows

# The `args` that describe a block's kind. Any other is a figure of the block itself.
KIND_ARGS = (
    *("func", "within", "file", "line", "column", "end_line", "end_column", "approximate"),
    *("listing", "code_line", "note"),
)


@dataclass
class LaneLayout:
    name: str
    group: str
    pid: int
    tids: list[int]  # more than one where blocks overlap without nesting
    total_blocks: int | None = None
    busy: float | None = None


@dataclass
class RecordingLayout:
    name: str
    target: str
    unit: Literal["ns", "cycles"]  # a cycle is written as one microsecond
    length: int
    basis: Basis
    pids: list[int] = field(default_factory=list)
    lanes: list[LaneLayout] = field(default_factory=list)
    detail: tuple[int, int] | None = None
    cycles: int | None = None
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    compiler: Literal[Compiler, "unstated"] | None = "unstated"


@dataclass
class Layout:
    format: int
    recordings: list[RecordingLayout]
