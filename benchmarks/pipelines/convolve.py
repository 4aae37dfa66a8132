"""A 5x5 convolution of an 8-bit image with 8-bit weights, in tiles, with a black border."""

import halide as hl
import numpy as np


def build(schedule="cpu", width=1920, height=1080):
    rng = np.random.default_rng(8)
    pixels = hl.Buffer(rng.integers(0, 256, (height, width), np.uint8)).copy()
    image = hl.BoundaryConditions.constant_exterior(pixels, 0)
    weights = hl.Buffer(rng.integers(-20, 30, (5, 5), np.int8)).copy()
    x, y, xi, yi = hl.vars("x y xi yi")
    r = hl.RDom([(0, 5), (0, 5)])
    total = hl.sum(hl.i32(weights[r.x, r.y]) * hl.i32(image[x + r.x - 2, y + r.y - 2]))
    filtered = hl.Func("filtered")
    filtered[x, y] = hl.u8_sat(total >> 7)
    if schedule == "cpu":
        filtered.tile(x, y, xi, yi, 128, 32).vectorize(xi, 16).parallel(y)
    return hl.Pipeline(filtered), [hl.Buffer(hl.UInt(8), [width, height])]
