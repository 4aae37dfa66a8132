"""All that the rules for a whole program may know of it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ....base.phases import Cause
from ....base.source import Span
from ....engine.runtime.opencl.seen import SeenRun

FEWEST_REPEATS = 3  # fewer are a program's ordinary start


class Recompile(NamedTuple):
    causes: tuple[Cause, ...]
    seconds: float
    span: Span | None


@dataclass
class Build:
    """A pipeline from its definition to its code. Times are in seconds."""

    span: Span | None  # where it was first compiled
    defining: float
    is_new: bool  # False where only its code is new, and not its Funcs
    by_halide: bool
    compiling: float = 0.0
    recompiles: list[Recompile] = field(default_factory=list)
    variant: Hashable = None  # builds that differ in constants differ in this


@dataclass
class ProgramEvidence:
    """For one pipeline, or for a program's own use of OpenCL."""

    name: str
    seconds: float  # of the whole program
    calling: float = 0.0  # seconds in the pipeline's calls
    builds: Sequence[Build] = ()
    opencl: SeenRun = field(default_factory=SeenRun)
