"""The trials of one pipeline on one kind of hardware, with those of earlier runs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..engine.ir.pipeline import LoopKind
from ..schedule.file_text import only_schedules
from .outline import Outline
from .sizes import SizeGain
from .space import Space, written_text
from .space.exact import ANY, SIZES
from .space.gpu import SIMPLE
from .trials import START, Candidate, Trial, TrialOutcome, ranked

RESUMED, REMATCH = "resumed", "rematch"
_MOST_REMATCHES = 4
_MANY_EDGE_LOADS, _RUNNERS_UP = 400, 15


@dataclass
class Study:
    outline: Outline
    space: Space
    number: int
    trials: list[Trial]
    resumed: int
    start: TrialOutcome | None = None
    at_sizes: list[SizeGain] = field(default_factory=list)  # of the winner, if there are several
    reproducers: list[Path] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)  # why each winner failed its check

    @property
    def recent(self) -> list[Trial]:
        return self.trials[self.resumed :]

    @property
    def best(self) -> Trial | None:
        """Of this run, but for the starting schedule."""
        return next(iter(ranked(self.recent)), None)

    @property
    def starts_simple(self) -> bool:
        """On a GPU, a script with no kernels is held against a simple schedule that has some."""
        stages = (loops for func in self.outline.written.values() for loops in func.loops)
        has_kernels = any(loop.kind is LoopKind.GPU_BLOCK for loops in stages for loop in loops)
        is_read = not self.outline.uncopyable
        return self.space.hardware.kind == "gpu" and is_read and not has_kernels

    @property
    def uses_host(self) -> bool:
        """On a GPU, whether the starting schedule leaves some stage to the host."""
        at_root = (func for func in self.outline.written.values() if func.place == "root")
        stages = (loops for func in at_root for loops in func.loops)
        is_mixed = not all(any(e.kind is LoopKind.GPU_BLOCK for e in loops) for loops in stages)
        return self.space.hardware.kind == "gpu" and is_mixed and not self.starts_simple

    @property
    def start_text(self) -> str | None:
        """None to run the script's own directives, where no schedule file does just the same."""
        if self.starts_simple:
            return self.space.plan(SIMPLE).text
        return None if self.outline.is_written_settled else written_text(self.outline)


def for_any_size(trial: Trial, space: Space) -> list[Trial]:
    """Its twin with no branch for the call's sizes, if it has one. That compiles sooner."""
    candidate = trial.candidate
    if space.plan(candidate.genes).text != candidate.text:
        return []
    text = space.plan({**candidate.genes, SIZES: ANY}).text
    return [replace(trial, candidate=replace(candidate, text=text))] * (text != candidate.text)


def quicker_to_compile(ranking: Sequence[Trial], space: Space) -> list[Trial]:
    """The best with far fewer edge loads than the first, if that has many."""
    loads = (space.plan(trial.candidate.genes).tally.edge_loads for trial in ranking[:_RUNNERS_UP])
    most = next(loads, 0)
    quicker = (t for t, count in zip(ranking[1:], loads, strict=False) if count <= most / 2)
    return list(itertools.islice(quicker, int(most > _MANY_EDGE_LOADS)))


def rematches(trials: Sequence[Trial]) -> list[Candidate]:
    """Some that were once the best. Each score builds on the one before, errors and all."""
    best = float("inf")
    former: dict[str | None, Candidate] = {}
    for trial in trials:
        if trial.score < best and trial.candidate.technique != START:
            best, text = trial.score, trial.candidate.text
            former.pop(text, None)
            former[text] = replace(trial.candidate, technique=REMATCH)
    beaten = list(former.values())[-2::-1]
    return beaten[:: -(-len(beaten) // _MOST_REMATCHES) or 1]


def resumed(trial: Trial, space: Space) -> Candidate:
    """As it was stored, since another version may make something else of the same genes."""
    text, genes = trial.candidate.text or "", trial.candidate.genes
    return Candidate(RESUMED, text if only_schedules(text) else space.plan(genes).text, genes)


def rescored(trial: Trial) -> Trial:
    return replace(trial, outcome=replace(trial.outcome, score=trial.outcome.seconds))
