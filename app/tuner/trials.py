"""What is to be tuned, and what trying one schedule gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..measure.outputs import TOLERANCE
from ..profiler.calls import Call
from .sizes import MOST_SEARCHED
from .space.choices import Genes

Status = Literal[
    "ok",
    "slow",  # it was stopped, and takes at least `seconds`
    "unfinished",  # compiling took too long, or the memory ran out
    "refused",  # by the compiler or the device, or wrong or slow at another size, or in place
    "inexact",  # floats round differently, by more than the tolerance
    "fault",  # a wrong result or a crash: the compiler is to blame
]
STILL_COMPILING = "it was still compiling"
START = "start"  # the technique of the trial that runs the starting schedule


@dataclass(frozen=True)
class TuningJob:
    """The captured calls of one pipeline, and where it runs."""

    calls: tuple[Call, ...]
    target: str
    tolerance: float = TOLERANCE
    memory_bytes: int = 0  # that a trial may take beyond its buffers; 0 for the default
    sizes: int = 1  # how many of the first calls are timed, each of another size

    @property
    def searched(self) -> tuple[Call, ...]:
        """A trial's time is the geometric mean of theirs."""
        return self.calls[: min(self.sizes, MOST_SEARCHED)]

    @property
    def bytes(self) -> int:
        """Of the buffers of the calls that are timed."""
        return sum(call.size for call in self.calls[: self.sizes])


class CompiledTrial(NamedTuple):
    compile_seconds: float
    slack: float  # seconds that its first run may spend on other things than the pipeline


@dataclass(frozen=True)
class Candidate:
    technique: str
    text: str | None  # None: the starting schedule, where no schedule file can say it
    genes: Genes = field(default_factory=dict)


@dataclass(frozen=True)
class TrialOutcome:
    status: Status
    seconds: float | None = None
    score: float | None = None  # `seconds` without the drift in the machine's speed
    detail: str = ""
    cost: float = 0  # seconds that the trial took

    @property
    def is_timed_out(self) -> bool:
        return self.status == "slow" or self.detail.startswith(STILL_COMPILING)


@dataclass(frozen=True)
class Trial:
    number: int
    elapsed: float  # seconds of search when it finished, with those before any resumption
    candidate: Candidate
    outcome: TrialOutcome

    @property
    def score(self) -> float:
        outcome = self.outcome
        return outcome.score if outcome.status == "ok" and outcome.score else float("inf")


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Those that could displace the starting schedule, the best first."""
    sound = (t for t in trials if t.outcome.status == "ok" and t.candidate.technique != START)
    return sorted(sound, key=lambda trial: trial.score)
