"""The `halide:sim` target: Halide's machine code, timed by a model of the core."""

from __future__ import annotations

from ..sim import SimTarget
from . import HalideTarget


class HalideSimTarget(SimTarget):
    native = HalideTarget


TARGET = HalideSimTarget
