"""A tone curve with a power and an exponential, on a size that needs a guarded tail."""

import halide as hl
import numpy as np


def build(schedule="cpu", width=1003, height=701):
    image = hl.Buffer(
        np.random.default_rng(4).uniform(0.01, 4, (height, width)).astype("f4")
    ).copy()
    gamma = hl.Param(hl.Float(32), "gamma", 0.45)
    x, y = hl.vars("x y")
    tone = hl.Func("tone")
    tone[x, y] = hl.pow(1 - hl.exp(-image[x, y]), gamma)
    if schedule == "cpu":
        tone.vectorize(x, 16, hl.TailStrategy.GuardWithIf).parallel(y, 8)
    return hl.Pipeline(tone), [hl.Buffer(hl.Float(32), [width, height])]
