"""Interleaved 8-bit RGB to luminance, in fixed point."""

import halide as hl
import numpy as np


def build(schedule="cpu", width=1920, height=1080):
    image = hl.Buffer(
        np.random.default_rng(2).integers(0, 256, (height, width, 3), np.uint8)
    ).copy()
    x, y = hl.vars("x y")
    total = sum(weight * hl.i32(image[c, x, y]) for c, weight in enumerate((77, 150, 29)))
    grey = hl.Func("grey")
    grey[x, y] = hl.u8((total + 128) >> 8)
    if schedule == "cpu":
        grey.vectorize(x, 32).parallel(y, 16)
    return hl.Pipeline(grey), [hl.Buffer(hl.UInt(8), [width, height])]
