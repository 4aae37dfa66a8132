"""A 5x5 binomial blur of an 8-bit image, written in int32 and computed in fused tiles."""

import halide as hl
import numpy as np


def build(schedule="cpu", width=1920, height=1080):
    pixels = np.random.default_rng(9).integers(0, 256, (height, width), np.uint8)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels).copy())
    x, y, xi, yi, tile = hl.vars("x y xi yi tile")
    taps = list(zip(range(-2, 3), (1, 4, 6, 4, 1), strict=True))
    down, soft = hl.Func("down"), hl.Func("soft")
    down[x, y] = sum(w * hl.i32(image[x, y + d]) for d, w in taps)
    soft[x, y] = hl.u8((sum(w * down[x + d, y] for d, w in taps) + 128) // 256)
    if schedule == "cpu":
        soft.tile(x, y, xi, yi, 256, 32).fuse(x, y, tile).parallel(tile).vectorize(xi, 16)
        down.compute_at(soft, tile).vectorize(x, 16)
    return hl.Pipeline(soft), [hl.Buffer(hl.UInt(8), [width, height])]
