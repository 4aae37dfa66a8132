"""Sets Halide's code of a call beside ours, and says where it is slower."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from ...base.source import Site
from ..formats.explanations import format_ratio
from ..formats.units import format_seconds
from ..recording import NONE, Finding, Recording, UnderHalide
from ..recording.hot_code import mnemonic_shares, shares_within

SLOWER_UNDER_HALIDE = "slower-under-halide"
NOTABLE_RATIO = 1.3
_MOST_NAMED = 3


class HalideSide(NamedTuple):
    recording: Recording
    # Halide's time over ours, where it is surely above 1. The two are timed in turns, as the
    # machine may have changed between the recordings.
    ratio: float | None = None
    # What these rules find is the same in both compilers' code, even if notable in only one.
    rules_of_the_schedule: tuple[str, ...] = ()


def add_halide(own: Recording, side: HalideSide) -> None:
    """Adds no sites, since a window may be showing the recording."""
    halide = side.recording
    findings = [replace(each, site=_nearest(own, halide, each.site)) for each in halide.findings]
    own.under_halide = UnderHalide(halide.seconds, findings)
    if side.ratio is not None and side.ratio > NOTABLE_RATIO:
        every = [*own.findings, _slower(own, halide, side.ratio, side.rules_of_the_schedule)]
        own.findings = sorted(every, key=lambda finding: -(finding.cost or 0))


def _slower(own: Recording, halide: Recording, ratio: float, shared: Collection[str]) -> Finding:
    assert halide.seconds
    seconds, ours, theirs = halide.seconds.median, shares_within(own), shares_within(halide)
    lost = {name: share - ours.get(name, 0) / ratio for name, share in theirs.items()}
    func = max(lost, key=lost.__getitem__, default=halide.name)
    finding = Finding(
        SLOWER_UNDER_HALIDE,
        f"Halide's code takes {format_ratio(ratio)} as long as this, mostly in `{func}`",
        next((row.site for row in own.funcs if row.name == func), NONE),
        f"The pipeline takes {format_seconds(seconds)} under Halide.",
        "These views are of Lanescope's code. Profile on Halide's to see what the program ships.",
        cause="halide",
    )
    if func in theirs:
        times = (theirs[func] * seconds, ours.get(func, 0) * seconds / ratio)
        finding.evidence += " `{}` takes {} there, against {} here.".format(
            func, *map(format_seconds, times)
        )
    if reason := _finding_of_halide_alone(own, halide, func, shared):
        finding.message += f": {reason.message[:1].lower()}{reason.message[1:]}"
        finding.evidence += f"\n{reason.evidence}"
        finding.site, finding.advice = _nearest(own, halide, reason.site), reason.advice
        # Only with a known reason does it rank beside what slows both compilers' code.
        finding.fixes, finding.cost = reason.fixes, reason.cost
    elif func in theirs:
        finding.evidence += f"\nIts time there goes to {_named(halide, func)}"
        finding.evidence += f", and here to {_named(own, func)}." if func in ours else "."
    return finding


def _finding_of_halide_alone(
    own: Recording, halide: Recording, func: str, shared: Collection[str]
) -> Finding | None:
    def within(recording: Recording, finding: Finding) -> str | None:
        site = recording.sites[finding.site] if finding.site != NONE else Site(None)
        return site.within or site.func

    shared = {*shared, *(each.rule for each in own.findings if within(own, each) == func)}
    reasons = (each for each in halide.findings if within(halide, each) == func)
    return next((each for each in reasons if each.rule not in shared), None)


def _named(recording: Recording, func: str) -> str:
    shares = list(mnemonic_shares(recording, func).items())[:_MOST_NAMED]
    return ", ".join(f"{mnemonic} ({share:.0%})" for mnemonic, share in shares)


def _nearest(own: Recording, halide: Recording, index: int) -> int:
    """Our site for one of Halide's: the same span, or else its line, or else its Func."""
    if index == NONE:
        return NONE
    wanted = halide.sites[index]

    def likeness(site: Site) -> tuple[bool, ...]:
        is_on_line = bool(site.span and wanted.span and site.span[:2] == wanted.span[:2])
        is_same_span = is_on_line and site.span == wanted.span
        return is_same_span, is_on_line, site.func == wanted.func, site.within == wanted.within

    best = max(range(len(own.sites)), key=lambda n: likeness(own.sites[n]), default=NONE)
    return best if best != NONE and any(likeness(own.sites[best])[:3]) else NONE
