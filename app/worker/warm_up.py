"""Readies a new worker, so that the first F5 is as quick as the later ones."""

from __future__ import annotations

import contextlib
import gc
import io
from pathlib import Path

from .messages import Context, Request
from .requests import ProfileScript
from .scripts import Script

_SCRIPT = """\
import halide as hl
import numpy.random

x, y = hl.Var("x"), hl.Var("y")
ramp = hl.Func("ramp")
ramp[x, y] = x + y
ramp.vectorize(x, 8).parallel(y).realize([64, 8])
"""


class WarmUp(Request[None]):
    """Loads the compiler and the profiler by using them once."""

    def perform(self, context: Context) -> None:
        path = Path("/warm_up.py")
        with contextlib.redirect_stdout(io.StringIO()):
            ProfileScript(Script(path, {str(path): _SCRIPT}), runs=1).perform(context)
        context.kept.clear()
        gc.collect()
        gc.freeze()
