"""Computes any Func of a pipeline on its own, over the region that the outputs need, to view it."""

from __future__ import annotations

import numpy as np

from ..base.errors import LanescopeError
from ..engine.ir.program import LoweredProgram
from ..halide.pipelines.single_func import compute_alone
from .replay import Replay


def func_image(replay: Replay, program: LoweredProgram, name: str) -> np.ndarray:
    """Axes are in NumPy's order. The values of a Tuple are stacked along a new first axis."""
    call = replay.call
    func = next((func for func in call.pipeline.funcs if func.name == name), None)
    if func is None:
        raise LanescopeError(f"{call.pipeline.name} has no Func called {name!r}")
    replay.reset()
    if func.outputs:
        call.launcher.run_timed(call.arrays, call.values)
        parts = [call.arrays[call.pipeline.images.index(image)] for image in func.outputs]
    else:
        region = next(each.region for each in program.funcs if each.name == name)
        parts = compute_alone(call.pipeline, func, region, call.arrays, call.values)
    return parts[0].data.copy() if len(parts) == 1 else np.stack([part.data for part in parts])
