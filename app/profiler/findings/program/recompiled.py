"""One pipeline is compiled again and again, as its Params, its buffers or its target change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ....base.phases import Cause
from ....base.source import Site
from ...formats.units import format_seconds, plural
from ..drafts import FindingDraft
from .run import FEWEST_REPEATS, ProgramEvidence

RULE = "recompiled"

_WHAT = {
    "param": "the Param `{}` changes",
    "size": "the shape of `{}` changes",
    "position": "`{}` moves",
    "target": "its target changes",
    "cache": "its code is not kept",
}
_ONLY_OURS = (
    "Halide would not recompile: its code takes any shape and any Param. Lanescope's compiler makes"
    " code for each shape, and for each value of a Param that decides how much is computed."
)
_HALIDE_TOO = "Halide does recompile here: a Func or a Pipeline keeps the code of one target only."
_ADVICE = {
    False: "This costs nothing in what Halide compiles, and the target `halide` times the program"
    " that way. To stay on Lanescope's compiler, use fewer different values or shapes.",
    True: "Keep one Pipeline for each target, or call `compile_to_callable` once and keep that.",
}


def find(run: ProgramEvidence) -> Iterator[FindingDraft]:
    again = [each for build in run.builds for each in build.recompiles]
    if len(again) < FEWEST_REPEATS:
        return
    by_halide = run.builds[-1].by_halide
    seconds = sum(each.seconds for each in again)
    causes = Counter(cause for each in again for cause in each.causes).most_common()
    reasons = "; ".join(f"{_what(cause)} {plural(count, 'time')}" for cause, count in causes)
    yield FindingDraft(
        Site(again[-1].span),
        seconds / run.seconds,
        f"`{run.name}` is compiled {plural(len(again), 'more time')}, as {_what(causes[0][0])}",
        f"That took {format_seconds(seconds)} of the program's {format_seconds(run.seconds)}, and"
        f" its calls {format_seconds(run.calling)}."
        + f" In all, {reasons}." * (len(causes) > 1)
        + f"\n{_HALIDE_TOO if by_halide else _ONLY_OURS}",
        _ADVICE[by_halide],
    )


def _what(cause: Cause) -> str:
    return _WHAT[cause.kind].format(cause.name)
