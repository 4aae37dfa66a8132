"""Where the time above the floor goes: for each Func, parts that add up."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, get_args

Part = Literal[
    "extra_points", "idle_threads", "vector_width", "instructions", "memory", "dependences"
]
PARTS: tuple[Part, ...] = get_args(Part)
NEAR_THE_FLOOR = 1.5  # times


@dataclass
class FuncAccount:
    """A stored Func, with all that is inlined in it. Every figure is in seconds."""

    name: str
    seconds: float  # the floor, the parts and the rest
    floor: float  # its share of the pipeline's
    parts: dict[Part, float] = field(default_factory=dict)
    rest: float = 0.0  # what no evidence accounts for
    inlines: list[str] = field(default_factory=list)


@dataclass
class FindingPart:
    """What a finding takes of one part of a Func's account. No two findings share a second."""

    func: str
    part: Part
    seconds: float


@dataclass
class Account:
    funcs: list[FuncAccount] = field(default_factory=list)  # the longest first
    instructions: Literal["counted", "estimated"] = "counted"
    waits: Literal["estimated", "simulated"] = "estimated"
    contention: float = 1.0  # times slower than at their best that the cores issued meanwhile
    excess: float = 0.0  # seconds by which the evidence overshot the Funcs' times, and was cut

    @property
    def seconds(self) -> float:
        return sum(func.seconds for func in self.funcs)

    @property
    def above_floor(self) -> float:
        return sum(func.seconds - func.floor for func in self.funcs)
