"""Readies a new worker, so that the first F5 is as quick as the later ones."""

from __future__ import annotations

import contextlib
import gc
import io
from dataclasses import dataclass
from pathlib import Path

from ..programs import Program
from .messages import Context, Request
from .requests import ProfileScript

# Of a pipeline's inputs and outputs together: from a small image to a large photograph.
USUAL_SIZES = tuple(halves << power for power in range(19, 25) for halves in (2, 3))
_SCRIPT = """\
import halide as hl
import numpy.random

pixels = numpy.random.default_rng(0).random((512, 512), numpy.float32)
image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels))
x, y, yi = hl.vars("x y yi")
slope, edges = hl.Func("slope"), hl.Func("edges")
slope[x, y] = hl.i32(image[x + 1, y] * 255) - hl.i32(image[x - 1, y] * 255)
edges[x, y] = hl.u8_sat(hl.abs(slope[x, y - 1] + slope[x, y + 1]) // 2)
edges.split(y, y, yi, 16).parallel(y).vectorize(x, 8)
slope.store_at(edges, y).compute_at(edges, yi).vectorize(x, 8)
edges.realize([512, 512])
"""


class WarmUp(Request[None]):
    """Loads the compiler and the profiler by using them once."""

    def perform(self, context: Context) -> None:
        path = Path("/warm_up.py")
        with contextlib.redirect_stdout(io.StringIO()):
            apart = Context(context.progress, context.publish)  # leaves what was handed over
            ProfileScript(Program(path, {str(path): _SCRIPT}), runs=1).perform(apart)
        del apart
        gc.collect()
        gc.freeze()


@dataclass(frozen=True)
class MeasureBandwidth(Request[None]):
    """Ahead of the run whose roofline needs it. Once the figure is sure, it is only looked up."""

    size: int

    def perform(self, context: Context) -> None:
        from ..engine.runtime.isa import host_isa
        from ..engine.runtime.pool import thread_count
        from ..profiler.findings.limits import host_limits

        host_limits(host_isa(), thread_count()).bandwidth(self.size)
