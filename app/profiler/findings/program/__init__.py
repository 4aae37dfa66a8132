"""The rules for the program around a pipeline. Their costs are shares of the program's time."""

from __future__ import annotations

import linecache

import numpy as np

from ....base.source import Site
from ...recording import NONE, Finding, Recording
from ..drafts import LEAST_COST, rules_in
from .run import ProgramEvidence


def explain(recording: Recording, evidence: ProgramEvidence, share: float) -> None:
    """`share` of the program's time went to the recording's calls, which ranks its own findings."""
    found = [
        Finding(
            rule.RULE,
            draft.message,
            _site(recording, draft.site),
            draft.evidence,
            draft.advice,
            round(min(draft.cost, 1.0), 4),
            "program",
        )
        for rule in rules_in(__name__)
        for draft in rule.find(evidence)
        if draft.cost >= LEAST_COST
    ]
    for finding in sorted(found, key=lambda each: each.cost or 0):
        costlier = (
            each
            for each in recording.findings
            if each.cause != "program" and (each.cost or 0) * share > (finding.cost or 0)
        )
        recording.findings.insert(sum(1 for _ in costlier), finding)


def _site(recording: Recording, site: Site) -> int:
    if site.span is None:
        return NONE
    if site not in recording.sites:
        recording.sites.append(site)
        if recording.site_shares is not None:
            recording.site_shares = np.pad(recording.site_shares, (0, 1))
    if lines := linecache.getlines(site.span.file):
        recording.sources.setdefault(site.span.file, "".join(lines))
    return recording.sites.index(site)
