"""What a rule reports, and how the reports of all rules become a recording's findings."""

from __future__ import annotations

import importlib
import os
import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Literal

from ...base.source import Site
from ...engine.ir.compiling import compiling
from ...engine.ir.pipeline import FuncDef
from ..recording import Finding, Fix, Recording
from ..recording.builder import RecordingBuilder
from .fixes import readable

LEAST_COST = 0.05  # of the run: a finding that costs less is left out
WORTH_A_LOOK = 0.01  # of the run: several such drafts may add up to a finding
_MOST_FINDINGS = 12
_MOST_EVIDENCE = 5  # lines


@dataclass
class FindingDraft:
    """The drafts of one rule at one source line add up to one finding."""

    site: Site
    cost: float  # the share of the run that would go if the cause did
    message: str
    evidence: str
    advice: str
    fixes: list[Fix] = field(default_factory=list)
    cause: Literal["schedule", "compiler"] = "schedule"


@cache
def rules_in(package: str) -> tuple[ModuleType, ...]:
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = (importlib.import_module(f"{package}.{each.name}") for each in found)
    return tuple(module for module in modules if hasattr(module, "RULE"))


def add_findings(
    builder: RecordingBuilder,
    rules: Iterable[ModuleType],
    run: object,
    funcs: Sequence[FuncDef] = (),
) -> None:
    merged: list[tuple[str, FindingDraft]] = []
    for rule in rules:
        by_line: dict[object, list[FindingDraft]] = {}
        with survived(builder.recording, f"The rule {rule.RULE}"):
            for draft in rule.find(run):
                line = draft.site.span[:2] if draft.site.span else draft.site
                by_line.setdefault(line, []).append(draft)
        merged += [(rule.RULE, _merge(drafts, funcs)) for drafts in by_line.values()]
    merged.sort(key=lambda named: -named[1].cost)
    builder.recording.findings += [
        Finding(
            name,
            draft.message,
            builder.site(draft.site),
            draft.evidence,
            draft.advice,
            round(draft.cost, 4),
            draft.cause,
            draft.fixes,
        )
        for name, draft in merged[:_MOST_FINDINGS]
        if draft.cost >= LEAST_COST
    ]


@contextmanager
def survived(recording: Recording, what: str) -> Iterator[None]:
    """A fault in the analysis must not cost the user the profile. Under test, it is raised."""
    try:
        with compiling():
            yield
    except Exception as error:
        if os.environ.get("LANESCOPE_VERIFY") or os.environ.get("LANESCOPE_DEBUG"):
            raise
        recording.notes.append(f"{what} failed, and is missing here: {error!r}")


def _merge(drafts: list[FindingDraft], funcs: Sequence[FuncDef]) -> FindingDraft:
    """The costliest speaks for all, and fixes of one title are made together."""
    fixes: dict[str, Fix] = {}
    for fix in (fix for draft in drafts for fix in draft.fixes):
        joint = fixes.setdefault(fix.title, Fix(fix.title))
        joint.directives += [each for each in fix.directives if each not in joint.directives]
        joint.drops += [span for span in fix.drops if span not in joint.drops]
    for fix in fixes.values():
        fix.lines = readable(fix.directives, funcs)
    drafts = sorted(drafts, key=lambda draft: -draft.cost)
    evidence = list(dict.fromkeys(line for draft in drafts for line in draft.evidence.split("\n")))
    if len(evidence) > _MOST_EVIDENCE:
        evidence[_MOST_EVIDENCE:] = [f"And {len(evidence) - _MOST_EVIDENCE} more like these."]
    first, cost = drafts[0], min(1.0, float(sum(draft.cost for draft in drafts)))
    lines = "\n".join(evidence)
    return FindingDraft(
        first.site, cost, first.message, lines, first.advice, [*fixes.values()], first.cause
    )
