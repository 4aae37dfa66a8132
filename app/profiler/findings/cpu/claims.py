"""Makes findings of the rules' claims on the account, so that no second is counted twice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType

from ...formats.units import plural
from ...recording import Finding, Fix
from ...recording.account import FindingPart, Part
from ...recording.builder import RecordingBuilder
from ..drafts import LEAST_COST, FindingDraft, as_finding, drafts_by_line, merged
from ..fixes import with_funcs_named
from ..nests import Nest
from .costs import Split
from .run import CpuRun, Line

_LEAST_WHEN_FAR = 0.015  # of the run
_MOST_APART = 8  # findings; cheaper ones are put together by rule

Granted = dict[tuple[Nest, Part], float]  # the fraction of each part


@dataclass
class _Claimant:
    rule: str
    draft: FindingDraft
    granted: Granted

    @property
    def share(self) -> float:
        """Of the steady time."""
        return self.draft.share


def findings_of(
    builder: RecordingBuilder,
    run: CpuRun,
    rules: Sequence[ModuleType],
    measured: Mapping[Nest, Split],
) -> list[Finding]:
    """The steady account says which there are. The measured one says what they cost."""
    ledger, claimants = _Ledger(run), []
    for rule in sorted(rules, key=lambda rule: getattr(rule, "TURN", 0)):
        for drafts in drafts_by_line(builder.recording, rule, run):
            each = [ledger.grant(rule.RULE, draft) for draft in drafts]
            claimants.append(_together(run, each))
    claimants.sort(key=lambda each: -each.share)
    apart = [each for each in claimants[:_MOST_APART] if each.share >= LEAST_COST]
    least = _LEAST_WHEN_FAR if run.is_far else LEAST_COST
    small = [each for each in _by_rule(run, claimants[len(apart) :]) if each.share >= least]
    findings = [_finding(builder, run, each, measured) for each in apart + small]
    return sorted(findings, key=lambda finding: -(finding.cost or 0))


class _Ledger:
    """A claim gets what earlier ones have left."""

    def __init__(self, run: CpuRun) -> None:
        self._run, self._left = run, defaultdict[object, float](lambda: 1.0)
        self._issuing = run.by_nest(lambda line: line.issuing)

    def grant(self, rule: str, draft: FindingDraft) -> _Claimant:
        run, wanted = self._run, defaultdict[tuple[Nest, Part], float](float)
        for claim, fraction in (draft.cost if isinstance(draft.cost, Mapping) else {}).items():
            if isinstance(claim, int):
                fraction = self._take(claim, fraction)
                for key, each in self._parts_of(run.line_at[claim]):
                    wanted[key] += fraction * each
            else:
                wanted[claim] += fraction
        granted = {key: self._take(key, fraction) for key, fraction in wanted.items()}
        seconds = sum(run.steady[nest].parts[part] * n for (nest, part), n in granted.items())
        share = seconds / run.steady_seconds + draft.share
        return _Claimant(rule, replace(draft, cost=share), granted)

    def _take(self, key: object, fraction: float) -> float:
        taken = min(fraction, self._left[key])
        self._left[key] -= taken
        return taken

    def _parts_of(self, line: Line) -> Iterator[tuple[tuple[Nest, Part], float]]:
        for nest, weight in self._run.nests_of(line).items():
            costs, parts = self._run.costs[nest], self._run.steady[nest].parts
            seconds = costs.issuing * costs.needed * weight * line.issuing
            seconds /= self._issuing[nest] or 1
            narrow = (costs.widenable == 1 or line.is_widenable) * (1 - 1 / costs.widening)
            shares: dict[Part, float] = {"vector_width": narrow, "instructions": 1 - narrow}
            for part, share in shares.items():
                if parts[part] > 0:
                    yield (nest, part), seconds * share / parts[part]


def _together(run: CpuRun, claimants: Sequence[_Claimant]) -> _Claimant:
    """One that was left nothing has no say."""
    claimants = [each for each in claimants if each.share > 0] or claimants[:1]
    granted: Granted = defaultdict(float)
    for key, fraction in (pair for each in claimants for pair in each.granted.items()):
        granted[key] += fraction
    draft = merged([each.draft for each in claimants], run.pipeline.funcs)
    return _Claimant(claimants[0].rule, draft, granted)


def _by_rule(run: CpuRun, claimants: Sequence[_Claimant]) -> Iterator[_Claimant]:
    """In a long pipeline, a fault that is everywhere is cheap in each place."""
    for rule in dict.fromkeys(each.rule for each in claimants):
        own = [each for each in claimants if each.rule == rule]
        own = [each for each in own if each.share >= own[0].share / 20]
        joint = _together(run, own)
        if len(own) > 1:
            joint.draft.message += f" (also in {plural(len(own) - 1, 'other place')})"
        yield joint


def _finding(
    builder: RecordingBuilder, run: CpuRun, claimant: _Claimant, measured: Mapping[Nest, Split]
) -> Finding:
    seconds: dict[tuple[str, Part], float] = defaultdict(float)
    for (nest, part), fraction in claimant.granted.items():
        seconds[nest.name, part] += fraction * measured[nest].parts[part]
    draft = claimant.draft
    if claimant.granted:
        draft = replace(draft, cost=sum(seconds.values()) / run.seconds)
    finding = as_finding(builder, claimant.rule, draft)
    finding.fixes = [with_funcs_named(each, run.pipeline.funcs) for each in finding.fixes]
    finding.parts = [FindingPart(*key, each) for key, each in seconds.items() if each > 0]
    if draft.cause == "schedule" and claimant.granted:
        finding.fixes.append(_other_schedules(run, claimant))
    return finding


def _other_schedules(run: CpuRun, claimant: _Claimant) -> Fix:
    """Try Fix asks the tuner's space for them."""
    claimed = (nest.name for (nest, _), fraction in claimant.granted.items() if fraction > 0)
    names = dict.fromkeys([*filter(None, [claimant.draft.site.func]), *claimed])
    funcs = [run.funcs[name] for name in names if name in run.funcs]
    title = f"Try the tuner's schedules for `{funcs[0].name}` and its neighbours"
    return Fix(title, around=[func.key for func in funcs])
