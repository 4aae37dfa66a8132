"""What is to be tuned, and what trying one schedule gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .space.choices import Genes

Status = Literal[
    "ok",
    "slow",  # it was stopped, and takes at least `seconds`
    "unfinished",  # compiling took too long, or the memory ran out
    "refused",  # by the compiler or the device
    "inexact",  # floats round differently, by more than the tolerance
    "fault",  # a wrong result or a crash: the compiler is to blame
]
START = "start"  # the technique of the trial that runs the starting schedule


@dataclass(frozen=True)
class Job:
    """Which call of which script, and where it runs."""

    script: str
    target: str = "cpu"
    args: tuple[str, ...] = ()
    pipeline: str | None = None  # None: the first that the script realises
    start: str | None = None  # a schedule file to start from, in place of the script's own
    unsaved: dict[str, str] = field(default_factory=dict)  # text that stands in for a file's
    tolerance: float = 1e-4  # relative, for results that come from floats
    memory_bytes: int = 0  # that a trial may take beyond its buffers; 0 for the default
    packages: tuple[str, ...] = ()  # folders that hold what the script imports


@dataclass(frozen=True)
class Candidate:
    technique: str
    text: str | None  # None: the starting schedule, where no schedule file can say it
    genes: Genes = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    status: Status
    seconds: float | None = None
    score: float | None = None  # `seconds` without the drift in the machine's speed
    detail: str = ""
    cost: float = 0  # seconds that the trial took


@dataclass(frozen=True)
class Trial:
    number: int
    elapsed: float  # seconds of search when it finished, with those before any resumption
    candidate: Candidate
    outcome: Outcome

    @property
    def score(self) -> float:
        outcome = self.outcome
        return outcome.score if outcome.status == "ok" and outcome.score else float("inf")
