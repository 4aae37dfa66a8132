"""Transposes a 16-bit image in 8x8 blocks."""

import halide as hl
import numpy as np


def build(schedule="cpu", width=1000, height=1000):
    image = hl.Buffer(
        np.random.default_rng(1).integers(0, 1 << 16, (width, height), np.uint16)
    ).copy()
    x, y, xi, yi = hl.vars("x y xi yi")
    turned = hl.Func("turned")
    turned[x, y] = image[y, x]
    if schedule == "cpu":
        turned.tile(x, y, xi, yi, 8, 8).vectorize(xi).unroll(yi).parallel(y, 4)
    return hl.Pipeline(turned), [hl.Buffer(hl.UInt(16), [width, height])]
