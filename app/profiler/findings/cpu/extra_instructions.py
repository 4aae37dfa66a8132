"""A loop's instructions take longer than its arithmetic, for no reason that another rule knows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..drafts import FindingDraft
from .instructions import census
from .run import CpuRun, Line

RULE = "extra-instructions"
TURN = 1

_NAMED = 0.1  # of the instructions' time
# By kind: its name, and what to do about it.
_KINDS = {
    "loads and stores": (
        "loads and stores",
        "Keep values in registers: inline cheap producers, put a reduction's loops inside, and"
        " unroll so that neighbouring points share their loads.",
    ),
    "integer": (
        "indices and other scalar integer work",
        "Do more in each iteration, with wider vectors or an `unroll`. Unroll a loop whose index is"
        " divided or decides a `select`.",
    ),
    "branches": ("branches", "Lengthen the innermost loop, or unroll it."),
    "shuffles": (
        "moving vector lanes",
        "Keep one layout and one width of element through the loop, or store the shuffled Func.",
    ),
    "conversions": ("conversions", "Convert once, in a Func that is stored."),
    "divisions": ("divisions and square roots", "Multiply by a reciprocal, or use `fast_inverse`."),
    "library": ("calls of a library", "Use a `fast_` function, or a table that is computed once."),
    "arithmetic": (
        "arithmetic",
        "No schedule removes this: the floor assumes the core's peak rate, which only multiply-adds"
        " reach. Narrower types or fewer operations would come nearer to it.",
    ),
}


def find(run: CpuRun) -> Iterator[FindingDraft]:
    for nest in run.hot_nests if run.is_far else ():
        by_kind: dict[str, list[Line]] = defaultdict(list)
        for line in run.lines(nest.name):
            if line.runs and run.nests_of(line).get(nest, 0) > 0.01:
                by_kind[line.kind].append(line)
        cycles = {kind: sum(line.issuing for line in own) for kind, own in by_kind.items()}
        ranked, whole = sorted(cycles, key=lambda kind: -cycles[kind]), sum(cycles.values())
        message = f"`{nest.name}` runs more instructions than its arithmetic needs"
        evidence, advice = f"{nest.title} {run.taking([nest])}.", _KINDS["loads and stores"][1]
        if whole:
            beyond = [kind for kind in ranked if kind != "arithmetic"]
            chief = beyond[0] if beyond and cycles.get("arithmetic", 0) < whole / 2 else ranked[0]
            count = sum(e.runs * run.nests_of(e)[nest] for own in by_kind.values() for e in own)
            parts = (k for k in ranked if cycles[k] >= _NAMED * whole)
            message, advice = f"{message}, chiefly for {_KINDS[chief][0]}", _KINDS[chief][1]
            if chief == "arithmetic":
                message = f"The arithmetic of `{nest.name}` runs below the core's peak rate"
            evidence += (
                f" It runs {count / nest.count:.3g} instructions a point. Their time goes to "
                + ", ".join(f"{_KINDS[kind][0]} ({cycles[kind] / whole:.0%})" for kind in parts)
                + f". For {_KINDS[chief][0]}, it has {census(by_kind[chief])}."
            )
        yield FindingDraft(
            nest.store.site, run.claim("instructions", [nest]), message, evidence, advice
        )
