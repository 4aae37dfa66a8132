"""Profiles a call again on Halide's own code, which is what the program ships."""

from __future__ import annotations

import dataclasses

from ..base import system
from ..base.errors import LanescopeError
from ..base.processes import call_in_child
from ..libhalide.installation import INSTALL, is_installed
from ..profiler import findings
from ..profiler.calls import Call
from ..profiler.findings.drafts import rules_in
from ..profiler.findings.under_halide import NOTABLE_RATIO, HalideSide, add_halide
from ..profiler.options import Options
from ..profiler.profile import Profile
from ..profiler.recording import Recording
from ..profiler.session import profile_calls
from ..profiler.target_table import halide_counterpart
from ..profiler.targets import open_target
from ..programs.capture import Capture
from .timing import Contender, measure_speedup

_PATIENCE = 120  # seconds. Halide can take hours over a pipeline with everything inlined.
_MOST_RECORDINGS = 3
_LEAST_SECONDS = 1e-12
_DRIFT = 1.3  # by which the machine's speed may change between two recordings
WITHOUT_HALIDE = (
    "These figures are of Lanescope's compiler, and Halide's code may be faster or slower."
    f" To see that too: {INSTALL if system.IS_LINUX else 'run it on a Linux host'}"
)


def applies(capture: Capture, target: str) -> bool:
    """Whether a run of this program on this target also gets Halide's figures."""
    return capture.imports_halide and halide_counterpart(target) is not None


def add_halide_to(profile: Profile, capture: Capture) -> None:
    """For the costliest recordings of a live profile of our code."""
    pairs = zip(profile.recordings, profile.calls, strict=True)
    ours = [(each, call) for each, call in pairs if call and applies(capture, each.target)]
    ours.sort(key=lambda pair: -_seconds(pair[0]))
    for recording, call in ours[:_MOST_RECORDINGS]:
        capture.options.progress(f"Profiling {recording.name!r} under Halide", None)
        try:
            add_halide(recording, halide_side(capture, call, recording.target, _seconds(recording)))
        except LanescopeError as error:
            recording.notes.append(error.cause)
            if not is_installed():
                return
    for recording, _ in ours[_MOST_RECORDINGS:]:
        recording.notes.append(
            f"Only the {_MOST_RECORDINGS} slowest pipelines were also timed under Halide."
            " Pick this one with --pipeline."
        )


def halide_side(capture: Capture, call: Call, target: str, seconds: float) -> HalideSide:
    """`seconds` is our code's time on `target`. In a child, so that a crash loses nothing."""
    if not is_installed():
        raise LanescopeError(WITHOUT_HALIDE)
    alone = dataclasses.replace(capture.on_target(capture.options), calls=[call], edits=[])
    seconds = max(seconds, _LEAST_SECONDS)
    try:
        return call_in_child(_profile, alone, target, seconds, name="Halide", timeout=_PATIENCE)
    except LanescopeError as error:
        cause = f"Halide's code of this call could not be profiled: {error.cause.strip()}"
        raise LanescopeError(cause) from None


def _profile(capture: Capture, target: str, seconds: float) -> HalideSide:
    (call,), counterpart = capture.calls, halide_counterpart(target)
    assert counterpart
    options = dataclasses.replace(capture.options, target=counterpart)
    with capture.surroundings():
        (recording,) = profile_calls([call], options).recordings
        ratio = _seconds(recording) / seconds
        if open_target(options).traits.is_simulated:
            return HalideSide(recording, ratio, _rules_of_the_schedule())
        if ratio * _DRIFT < NOTABLE_RATIO:
            return HalideSide(recording)
        old, new = (Contender(open_target(Options(name)), call) for name in (counterpart, target))
        gain = measure_speedup(old, new).gain
    return HalideSide(recording, gain.value if gain.low > 1 else None, _rules_of_the_schedule())


def _rules_of_the_schedule() -> tuple[str, ...]:
    rules = rules_in(f"{findings.__name__}.cpu")
    return tuple(rule.RULE for rule in rules if getattr(rule, "IS_OF_THE_SCHEDULE", False))


def _seconds(recording: Recording) -> float:
    return max(recording.seconds.median if recording.seconds else 0.0, _LEAST_SECONDS)
