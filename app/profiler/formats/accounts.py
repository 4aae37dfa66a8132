"""The words for an account of the time, which the terminal and the window share."""

from __future__ import annotations

from collections.abc import Iterable

from ..recording import Recording
from ..recording.account import NEAR_THE_FLOOR, PARTS, FuncAccount
from .explanations import distance, format_ratio

TITLES = {
    "floor": "floor",
    "extra_points": "extra points",
    "idle_threads": "idle threads",
    "vector_width": "unused vector width",
    "instructions": "extra instructions",
    "memory": "waiting for memory",
    "dependences": "waiting for dependences",
    "rest": "unexplained",
}
LEAST_SHOWN = 0.005  # of the run, for a Func to have a bar
_NOTABLE_CONTENTION = 1.2
_WELL_EXPLAINED = 0.9


def pieces(func: FuncAccount) -> dict[str, float]:
    """The seconds for each of `TITLES`."""
    parts = {str(part): func.parts.get(part, 0.0) for part in PARTS}
    return {"floor": func.floor, **parts, "rest": func.rest}


def share_titles(with_inlined: Iterable[float | None], compiler: str | None) -> tuple[str, str]:
    """For a Func's `share` and its `share_with_inlined`; the second is empty where it adds none."""
    if all(share is None for share in with_inlined):
        return "Share", ""
    return ("Share with inlined", "") if compiler == "halide" else ("Own share", "With inlined")


def describe_explained(recording: Recording) -> str:
    """How much the findings take, and then what is left and where. Empty with no account."""
    account, explained = recording.account, recording.explained
    if account is None or explained is None:
        return ""
    times = distance(recording.roofline.whole) if recording.roofline else None
    if any(finding.parts for finding in recording.findings):
        text = f"Findings explain {explained:.0%} of the time above the floor."
    elif (times and times <= NEAR_THE_FLOOR) or account.above_floor <= 0:
        return "No findings: it runs near its floor."
    else:
        far = f"It takes {format_ratio(times)} its floor, but" if times else "Above the floor,"
        text = f"{far} no rule names a cause."
    if explained < _WELL_EXPLAINED:
        text += f" What is left: {_describe_left(recording)}."
        if account.waits != "simulated" and account.instructions == "counted":  # so on x86
            text += " The simulator can tell more of it."
    if account.contention >= _NOTABLE_CONTENTION:
        text += (
            f" Other threads shared the cores, which issued {format_ratio(account.contention)}"
            " slower than at their best. The parts include that."
        )
    return text


def _describe_left(recording: Recording) -> str:
    assert recording.account
    left = {
        (func.name, key): seconds
        for func in recording.account.funcs
        for key, seconds in pieces(func).items()
        if key != "floor"
    }
    for part in (part for finding in recording.findings for part in finding.parts):
        left[part.func, part.part] = left.get((part.func, part.part), 0.0) - part.seconds
    above = recording.account.above_floor or 1.0
    ranked = sorted(left, key=lambda key: -left[key])[:3]
    return ", ".join(
        f"{left[func, key] / above:.0%} {TITLES[key]} in `{func}`"
        for n, (func, key) in enumerate(ranked)
        if not n or left[func, key] >= 0.03 * above
    )
