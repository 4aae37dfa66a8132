"""The schedules of one pipeline on one kind of hardware."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ...profiler.executable import Hardware
from ..outline import Outline, Statement
from ..schedule_text import schedule_text
from .choices import STYLE, Choice, Chooser, Genes, Picker, owner_of
from .cpu import CpuShaper
from .gpu import GpuShaper
from .nests import Shaper
from .npu import NpuShaper
from .pins import imitation, pinned_funcs
from .planner import Planner
from .tally import Tally
from .walks import Walks

SHAPERS: dict[str, type[Shaper]] = {"cpu": CpuShaper, "gpu": GpuShaper, "npu": NpuShaper}


@dataclass(eq=False)
class Plan:
    """One point of the space."""

    genes: Genes  # those that had a say
    choices: dict[str, Choice]
    text: str  # the schedule file
    tally: Tally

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
    def __init__(self, outline: Outline, hardware: Hardware, pins: Iterable[str] = ()) -> None:
        self.outline, self.hardware = outline, hardware
        self.pinned = pinned_funcs(outline, pins)
        self._shaper = SHAPERS[hardware.kind](hardware)
        self._walks = Walks(outline.funcs)

    def plan(self, genes: Genes, pick: Picker | None = None) -> Plan:
        chooser = Chooser(genes, pick)
        planner = Planner(self.outline, self._shaper, self._walks, self.pinned, chooser)
        planner.plan()
        variables = {**planner.variables.made, **self.outline.written_variables}
        text = schedule_text(self.outline, planner.statements, variables)
        kept = {
            key: value
            for key, value in chooser.genes.items()
            if key in chooser.made or key.startswith(STYLE)
        }
        return Plan(kept, chooser.made, text, planner.tally)

    def guesses(self) -> list[Genes]:
        guesses = self._shaper.guesses(list(self.outline.funcs.values()))
        if self.outline.written_statements:
            guesses.insert(1, imitation(self.outline))
        return guesses


def written_text(outline: Outline) -> str | None:
    """The starting schedule as a schedule file, if one can say it."""
    if outline.uncopyable:
        return None
    return schedule_text(outline, outline.written_statements, outline.written_variables)


def plain_text(outline: Outline) -> str:
    """The reference: every Func that can be is stored whole, by scalar loops in their own order.

    Threads and, in a long reduction, a walk along rows only keep it from taking minutes.
    """
    statements = []
    for func in outline.funcs.values():
        is_copy = len(func.stages) == 1 and sum(read.calls for read in func.stages[0].reads) <= 1
        is_copy = is_copy and not func.stages[0].operations and not func.is_output
        if not func.stages or not func.is_storable or is_copy:
            continue
        sizes = dict(zip(func.args, func.extents, strict=True))
        for index, stage in enumerate(func.stages):
            calls = ["compute_root()"] * (index == 0 and not func.is_output)
            large = [var for var in stage.pure if sizes[var] >= 16]
            if len(large) > 1 and stage.rvars:
                order = [large[0], *stage.rvars, *(v for v in stage.pure if v != large[0])]
                calls.append(f"reorder({', '.join(order)})")
            calls += [f"parallel({var})" for var in large[-1:]]
            subject = f"{func.name}.update({index - 1})" if index else func.name
            statements.append(Statement(subject, tuple(calls or ["unscheduled()"] * bool(index))))
    return schedule_text(outline, statements, {})
