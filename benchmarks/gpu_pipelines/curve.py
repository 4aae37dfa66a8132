"""Sharpens a colour image, then looks each value up in a gamma curve."""

import halide as hl
import numpy as np

TOLERANCE = 1  # the curve is rounded from floats


def build(schedule="gpu", width=8192, height=8192):
    pixels = np.random.default_rng(21).integers(0, 256, (3, height, width), np.uint8)
    image = hl.Buffer(pixels).copy()
    x, y, c, level, xi, yi = hl.vars("x y c level xi yi")

    gamma = hl.Func("gamma")
    gamma[level] = hl.u8(hl.clamp(hl.pow(hl.f32(level) / 255, 1.25) * 255, 0, 255))
    wide = hl.Func("wide")
    wide[x, y, c] = hl.i16(image[hl.clamp(x, 0, width - 1), hl.clamp(y, 0, height - 1), c])
    around = wide[x - 1, y, c] + wide[x + 1, y, c] + wide[x, y - 1, c] + wide[x, y + 1, c]
    curve = hl.Func("curve")
    curve[x, y, c] = gamma[hl.i32(hl.u16(2 * wide[x, y, c] - around // 4))]

    if schedule == "gpu":
        gamma.compute_root().gpu_tile(level, xi, 16)
        curve.reorder(c, x, y).bound(c, 0, 3).unroll(c).gpu_tile(x, y, xi, yi, 8, 8)
        wide.compute_at(curve, x).gpu_threads(x, y)
    return hl.Pipeline(curve), [hl.Buffer(hl.UInt(8), [width, height, 3])]
