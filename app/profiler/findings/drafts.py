"""What a rule reports, and how the reports of all rules become a recording's findings."""

from __future__ import annotations

import importlib
import os
import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any, Literal

from ...base.source import Site
from ...engine.ir.compiling import compiling
from ...engine.ir.pipeline import FuncDef
from ..recording import Finding, Fix, Recording
from ..recording.builder import RecordingBuilder
from .fixes import readable

LEAST_COST = 0.05  # of the run: a finding that costs less is left out
WORTH_A_LOOK = 0.002  # of the run: many such drafts may add up to a finding
_MOST_FINDINGS = 12
_MOST_EVIDENCE = 5  # lines


@dataclass
class FindingDraft:
    """The drafts of one rule at one source line add up to one finding."""

    site: Site
    # The share of the run that would go if the cause did. On a CPU, claims on the run's account.
    cost: float | Mapping[Any, float]
    message: str
    evidence: str
    advice: str
    fixes: list[Fix] = field(default_factory=list)
    cause: Literal["schedule", "compiler"] = "schedule"

    @property
    def share(self) -> float:
        """Claims have none until they are granted."""
        return 0.0 if isinstance(self.cost, Mapping) else self.cost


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
    found = [
        (rule.RULE, merged(drafts, funcs))
        for rule in rules
        for drafts in drafts_by_line(builder.recording, rule, run)
    ]
    found.sort(key=lambda named: -named[1].share)
    builder.recording.findings += [
        as_finding(builder, name, draft)
        for name, draft in found[:_MOST_FINDINGS]
        if draft.share >= LEAST_COST
    ]


def drafts_by_line(recording: Recording, rule: ModuleType, run: object) -> list[list[FindingDraft]]:
    by_line: dict[object, list[FindingDraft]] = {}
    with survived(recording, f"The rule {rule.RULE}"):
        for draft in rule.find(run):
            line = draft.site.span[:2] if draft.site.span else draft.site
            by_line.setdefault(line, []).append(draft)
    return list(by_line.values())


def as_finding(builder: RecordingBuilder, rule: str, draft: FindingDraft) -> Finding:
    texts, cost = (draft.evidence, draft.advice), round(draft.share, 4)
    site = builder.site(draft.site)
    return Finding(rule, draft.message, site, *texts, cost, draft.cause, list(draft.fixes))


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


def merged(drafts: list[FindingDraft], funcs: Sequence[FuncDef]) -> FindingDraft:
    """The costliest speaks for all, and fixes of one title are made together."""
    fixes: dict[str, Fix] = {}
    for fix in (fix for draft in drafts for fix in draft.fixes):
        joint = fixes.setdefault(fix.title, Fix(fix.title))
        joint.directives += [each for each in fix.directives if each not in joint.directives]
        joint.drops += [span for span in fix.drops if span not in joint.drops]
    for fix in fixes.values():
        fix.lines = readable(fix.directives, funcs)
    drafts = sorted(drafts, key=lambda draft: -draft.share)
    evidence = list(dict.fromkeys(line for draft in drafts for line in draft.evidence.split("\n")))
    if len(evidence) > _MOST_EVIDENCE:
        evidence[_MOST_EVIDENCE:] = [f"And {len(evidence) - _MOST_EVIDENCE} more like these."]
    first, cost = drafts[0], min(1.0, float(sum(draft.share for draft in drafts)))
    lines = "\n".join(evidence)
    return FindingDraft(
        first.site, cost, first.message, lines, first.advice, [*fixes.values()], first.cause
    )
