"""What a nest costs by the evidence alone, and how that divides a time into parts."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from ....engine.ir.stmt import Storage
from ...recording.account import Part

# Two times combine as this norm: 1 would add them, and infinity take the longer. A miss beyond L2
# outlasts the core's window, so less of the work goes on meanwhile.
_NEAR_OVERLAP, _FAR_OVERLAP = 2.0, 1.4
# The floor's arithmetic lies among the instructions, and its streaming hides behind any work.
_HIDES_THE_FLOOR: tuple[Part, ...] = ("instructions", "dependences", "vector_width", "extra_points")


class Split(NamedTuple):
    """Seconds. The floor, the parts and the rest add up to the first."""

    seconds: float
    floor: float
    parts: dict[Part, float]
    rest: float
    excess: float  # by which the evidence came to more than the time, and was cut


@dataclass
class Streams:
    """A nest's bytes, at the level of memory where they take longest."""

    seconds: float = 0.0  # with nothing else to do
    stalls: float = 0.0  # further seconds, for lines that are not fetched ahead
    level: int = 0  # that they come from: 1 is L2
    bytes: float = 0.0
    buffers: dict[Storage, float] = field(default_factory=dict)  # each one's fraction of the wait

    @property
    def is_shared(self) -> bool:
        """Whether the cores share that level."""
        return self.level > 1


@dataclass
class NestCosts:
    """Seconds, with all threads at work."""

    issuing: float  # for its instructions, with all data in L1
    dependences: float
    arithmetic: float  # that the algorithm needs of it
    extra: dict[str, float]  # by Func: the fraction of its work that is on points not needed
    widening: float  # how many times as wide its vectors could be
    widenable: float  # the fraction of `issuing` that wider vectors would shrink
    streams: Streams
    floor: float = 0.0
    memory: float | None = None  # the wait, where a simulation gives it
    paging: dict[Storage, float] = field(default_factory=dict)  # for new pages, by buffer

    @property
    def waiting(self) -> float:
        """Work and streaming overlap: wholly where one is much the longer, in part where alike."""
        working, paging = self.issuing + self.dependences, sum(self.paging.values())
        if self.memory is not None:
            return max(self.memory, paging)  # a simulation has page faults of its own
        power = _FAR_OVERLAP if self.streams.is_shared else _NEAR_OVERLAP
        both = math.pow(working**power + self.streams.seconds**power, 1 / power)
        return max(0.0, both - working) + self.streams.stalls + paging

    @property
    def waits_by_buffer(self) -> dict[Storage, float]:
        """Each one's fraction of `waiting`."""
        paged = {storage: each / self.waiting for storage, each in self.paging.items() if each}
        streamed, buffers = 1 - sum(paged.values()), self.streams.buffers
        return {s: paged.get(s, 0) + streamed * buffers.get(s, 0) for s in buffers | paged}

    @property
    def busy(self) -> float:
        return self.issuing + self.dependences + self.waiting

    @property
    def needed(self) -> float:
        """The fraction of its work that is on points that are needed."""
        return 1 - sum(self.extra.values())

    def split(self, seconds: float, at_work: float) -> Split:
        """`at_work` is the fraction of the threads that are."""
        busy, needed = seconds * at_work, self.issuing * self.needed
        narrow = needed * self.widenable * (1 - 1 / self.widening)
        parts: dict[Part, float] = {
            "extra_points": (self.issuing + self.dependences) * (1 - self.needed),
            "vector_width": narrow,
            "instructions": needed - narrow,
            "memory": self.waiting,
            "dependences": self.dependences * self.needed,
        }
        if excess := max(0.0, self.busy - busy):  # the machine is better than its model
            # Where far data lay is the least certain, so its wait is cut first.
            unsure = self.waiting - sum(self.paging.values())
            parts["memory"] -= min(excess, unsure) * (
                self.streams.is_shared and self.memory is None
            )
            scale = busy / sum(parts.values()) if busy else 0.0
            parts = {part: each * scale for part, each in parts.items()}
        rest, parts["idle_threads"] = max(0.0, busy - self.busy), seconds - busy
        # Counts say which part of the time is on points not needed, whatever else slows those.
        parts["extra_points"] += rest * (1 - self.needed)
        rest *= self.needed
        # With fewer points, the other threads would also stand idle for less long.
        if busy > 0:
            repeating = parts["idle_threads"] * parts["extra_points"] / busy
            parts["extra_points"] += repeating
            parts["idle_threads"] -= repeating
        owed = floor = min(self.floor, seconds)
        hiding: list[tuple[Part, float]] = [("instructions", self.arithmetic), ("memory", owed)]
        for part, most in (*hiding, *((part, owed) for part in _HIDES_THE_FLOOR)):
            taken = min(parts[part], most, owed)
            parts[part], owed = parts[part] - taken, owed - taken
        parts["idle_threads"] = max(0.0, parts["idle_threads"] - max(0.0, owed - rest))
        return Split(seconds, floor, parts, max(0.0, rest - owed), excess)
