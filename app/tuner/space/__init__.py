"""The schedules of one pipeline on one kind of hardware."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ...profiler.executable import Hardware
from ...schedule.directive import Directive, LoopArg
from ...schedule.file_text import schedule_file_text
from ..outline import Outline
from .choices import STYLE, Choice, Chooser, Genes, Picker, owner_of
from .costs import CostEstimate
from .cpu import CpuShaper
from .exact import ANY, SIZES, exact_branches
from .gpu import GpuShaper
from .nests import Shaper
from .npu import NpuShaper
from .pins import imitation, pinned_funcs
from .planner import Planner
from .walks import Walks

SHAPERS: dict[str, type[Shaper]] = {"cpu": CpuShaper, "gpu": GpuShaper, "npu": NpuShaper}


@dataclass(eq=False)
class SchedulePlan:
    """One point of the space."""

    genes: Genes  # those that had a say
    choices: dict[str, Choice]
    text: str  # the schedule file
    tally: CostEstimate
    directives: list[Directive]  # that the text is printed from

    @cached_property
    def shares(self) -> dict[str, float]:
        """The part of the estimated cost that each choice bears on."""
        known = self.tally.shares()
        return {
            key: known.get(key.partition(" ")[0], known.get(owner_of(key), 1))
            for key in self.choices
        }

    @property
    def exceptions(self) -> list[str]:
        """The genes that override its style."""
        return [key for key in self.genes if owner_of(key) != STYLE]


class Space:
    def __init__(
        self,
        outline: Outline,
        hardware: Hardware,
        pins: Iterable[str] = (),
        has_one_size: bool = True,
    ) -> None:
        """Only a schedule that is for one size may have a branch for just that size."""
        self.outline, self.hardware = outline, hardware
        self._may_be_exact = has_one_size and hardware.kind == "cpu" and not hardware.knows_sizes
        self.pinned = pinned_funcs(outline, pins)
        self._shaper = SHAPERS[hardware.kind](hardware)
        self._walks = Walks(outline.funcs)

    def plan(self, genes: Genes, pick: Picker | None = None) -> SchedulePlan:
        chooser = Chooser(genes, pick)
        planner = Planner(self.outline, self._shaper, self._walks, self.pinned, chooser)
        planner.plan()
        directives = planner.directives
        if self._may_be_exact and genes.get(SIZES) != ANY:  # only the finals try both
            directives = [*directives, *exact_branches(self.outline, directives, self.pinned)]
        text = schedule_file_text(directives, self.outline.signatures)
        kept = {
            key: value
            for key, value in chooser.genes.items()
            if key in chooser.made or key.startswith(STYLE)
        }
        return SchedulePlan(kept, chooser.made, text, planner.tally, directives)

    def guesses(self) -> list[Genes]:
        guesses = self._shaper.guesses(list(self.outline.funcs.values()))
        if self.outline.written_directives:
            guesses.insert(1, imitation(self.outline))
        return guesses


def written_text(outline: Outline) -> str | None:
    """The starting schedule as a schedule file, if one can say it."""
    if outline.uncopyable:
        return None
    return schedule_file_text(outline.written_directives, outline.signatures)


def plain_text(outline: Outline) -> str:
    """The reference: every Func that can be is stored whole, by scalar loops in their own order.

    Threads and, in a long reduction, a walk along rows only keep it from taking minutes.
    """
    directives = []
    for func in outline.funcs.values():
        is_copy = len(func.stages) == 1 and sum(read.calls for read in func.stages[0].reads) <= 1
        is_copy = is_copy and not func.stages[0].operations and not func.is_output
        if not func.stages or not func.is_storable or (is_copy and not func.is_computed_first):
            continue
        sizes = dict(zip(func.args, func.extents, strict=True))
        for index, stage in enumerate(func.stages):
            calls: list[tuple[str, list[str]]] = []
            if index == 0 and not func.is_output:
                calls.append(("compute_root", []))
            large = [var for var in stage.pure if sizes[var] >= 16]
            if len(large) > 1 and stage.rvars:
                others = [var for var in stage.pure if var != large[0]]
                calls.append(("reorder", [large[0], *stage.rvars, *others]))
            calls += [("parallel", [var]) for var in large[-1:]]
            for name, variables in calls or [("unscheduled", [])] * bool(index):
                loops = tuple(LoopArg(var, var in stage.rvars) for var in variables)
                directives.append(Directive(name, func.key, index, loops))
    return schedule_file_text(directives, outline.signatures)
