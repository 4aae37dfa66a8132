"""Times the calls of two earlier runs in turn, as the machine's speed has drifted between them."""

from __future__ import annotations

import dataclasses

from ..base.processes import call_in_child
from ..profiler.calls import Call
from ..profiler.recording.compare import InTurn
from ..profiler.targets import open_target
from ..programs.capture import Capture
from .outputs import compare_outputs, computes_with_floats
from .timing import Contender, measure_speedup

_SECONDS, _PATIENCE = 1.0, 300


def call_alone(capture: Capture, call: Call, target: str) -> Capture:
    """`target` is the one that the call's recording names."""
    options = capture.options
    if target != options.target:  # its settings are another target's
        options = dataclasses.replace(options, target=target, settings={})
    return dataclasses.replace(capture.on_target(options), calls=[call], edits=[])


def time_in_turn(old: Capture, new: Capture) -> InTurn:
    """Each holds one call. In a child, where neither has the advantage of having run last."""
    return call_in_child(_time, old, new, name="the measurement", timeout=_PATIENCE)


def _time(old: Capture, new: Capture) -> InTurn:
    contenders = []
    for capture in (old, new):
        with capture.surroundings():  # for its own number of threads
            contenders.append(Contender(open_target(capture.options), capture.calls[0]))
    speedup = measure_speedup(contenders[0], contenders[1], _SECONDS)
    rounding = _rounding(contenders[0], contenders[1], new.calls[0])
    return InTurn(speedup.old, speedup.gain, speedup.is_noisy, rounding)


def _rounding(old: Contender, new: Contender, call: Call) -> str:
    before, after = old.outputs(), new.outputs()
    if call.is_in_place or len(before) != len(after):
        return ""
    check = compare_outputs(before, after, computes_with_floats(call.pipeline))
    return check.detail if check.verdict == "rounding" else ""
