"""Checks that two schedules of a pipeline give the same outputs from the same inputs."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ...engine.runtime import residency
from ...profiler.calls import Call
from ...profiler.replay import Replay
from . import Outputs

_ROUNDING = {2: 2e-2, 4: 1e-4, 8: 1e-10}  # of the largest value, by bytes in a float


def with_data_of(original: Call, other: Call) -> Call:
    """`other`'s code on `original`'s data: a script may make other inputs each time it runs."""

    def key(call: Call, n: int) -> object:
        return call.pipeline.images[n].name, call.arrays[n].type, call.arrays[n].shape

    unused = list(range(len(original.arrays)))
    arrays = []
    for n, array in enumerate(other.arrays):
        match = next((k for k in unused if key(original, k) == key(other, n)), None)
        arrays.append(array if match is None else original.arrays[match])
        unused = [k for k in unused if k != match]
    params = zip(original.pipeline.params, original.values, strict=True)
    known = {param.name: value for param, value in params}
    values = [
        known.get(p.name, v) for p, v in zip(other.pipeline.params, other.values, strict=True)
    ]
    return Call(other.launcher, arrays, values)


def outputs_of(replay: Replay) -> list[np.ndarray]:
    """Runs it once."""
    replay.reset()
    replay.call.run_plainly()
    outputs = [array.data for array in replay.call.arrays[len(replay.call.pipeline.inputs) :]]
    for output in outputs:
        residency.before_host_read(output)
    return [output.copy() for output in outputs]


def compare_outputs(old: Iterable[np.ndarray], new: Iterable[np.ndarray]) -> tuple[Outputs, str]:
    worst = 0.0
    for before, after in zip(old, new, strict=True):
        is_float = before.dtype.kind == "f"
        if before.shape != after.shape:
            return "different", "an output has another shape"
        apart = before != after
        if is_float:
            apart &= ~(np.isnan(before) & np.isnan(after))
        if not apart.any():
            continue
        if is_float:
            with np.errstate(all="ignore"):
                gap = np.abs(before[apart].astype(float) - after[apart]).max()
                gap /= np.abs(before[np.isfinite(before)].astype(float)).max(initial=0)
            if gap <= _ROUNDING[before.itemsize]:
                worst = max(worst, float(gap))
                continue
        return "different", f"{np.count_nonzero(apart):,} of {apart.size:,} values differ"
    if worst:
        return "rounding", f"floats round differently, by at most {worst:.1e} of the largest value"
    return "same", ""
