"""A 3x3 median filter with mirrored edges."""

import halide as hl
import numpy as np


def build(schedule="cpu", width=1920, height=1080):
    pixels = np.random.default_rng(3).integers(0, 256, (height, width), np.uint8)
    image = hl.BoundaryConditions.mirror_interior(hl.Buffer(pixels).copy())
    x, y, yi = hl.vars("x y yi")

    def middle(a, b, c):
        return hl.max(hl.min(hl.max(a, b), c), hl.min(a, b))

    column = [image[x, y + d] for d in (-1, 0, 1)]
    ranked = hl.Func("ranked")
    ranked[x, y] = (hl.min(*column), middle(*column), hl.max(*column))
    low, mid, high = ([ranked[x + d, y][n] for d in (-1, 0, 1)] for n in range(3))
    median = hl.Func("median")
    median[x, y] = middle(hl.max(*low), middle(*mid), hl.min(*high))
    if schedule == "cpu":
        median.split(y, y, yi, 16).parallel(y).vectorize(x, 32)
        ranked.compute_at(median, yi).vectorize(x, 32)
    return hl.Pipeline(median), [hl.Buffer(hl.UInt(8), [width, height])]
