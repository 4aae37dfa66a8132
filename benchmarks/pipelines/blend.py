"""Blends two interleaved RGB images by a mask, where the mask is bright enough."""

import halide as hl
import numpy as np


def build(schedule="cpu", width=1920, height=1080):
    rng = np.random.default_rng(11)
    over, under = (
        hl.Buffer(rng.integers(0, 256, (height, width, 3), np.uint8)).copy() for _ in "ab"
    )
    mask = hl.Buffer(rng.integers(0, 256, (height, width), np.uint8)).copy()
    c, x, y = hl.vars("c x y")
    blend = hl.Func("blend")
    mixed = hl.lerp(under[c, x, y], over[c, x, y], mask[x, y])
    blend[c, x, y] = hl.select(mask[x, y] > 16, mixed, under[c, x, y])
    blend.bound(c, 0, 3).output_buffer().dim(1).set_stride(3)
    if schedule == "cpu":
        blend.unroll(c).vectorize(x, 32).parallel(y, 16)
    return hl.Pipeline(blend), [hl.Buffer(hl.UInt(8), [3, width, height])]
