"""A rotation of a colour image, with bilinear look-ups at computed coordinates."""

import halide as hl
import numpy as np

TOLERANCE = 1  # the output is rounded from floats


def build(schedule="cpu", width=1280, height=720):
    pixels = np.random.default_rng(16).integers(0, 256, (3, height, width), np.uint8)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels).copy())
    angle = hl.Param(hl.Float(32), "angle", 0.25)
    x, y, c, xi, yi = hl.vars("x y c xi yi")
    dx, dy = hl.f32(x - width // 2), hl.f32(y - height // 2)
    u = hl.cos(angle) * dx - hl.sin(angle) * dy + width // 2
    v = hl.sin(angle) * dx + hl.cos(angle) * dy + height // 2
    left, top = hl.i32(hl.floor(u)), hl.i32(hl.floor(v))

    def row(j):
        return hl.lerp(*(hl.f32(image[left + i, top + j, c]) for i in (0, 1)), u - hl.floor(u))

    rotated = hl.Func("rotated")
    rotated[x, y, c] = hl.u8(hl.lerp(row(0), row(1), v - hl.floor(v)) + 0.5)
    rotated.bound(c, 0, 3)
    if schedule == "cpu":
        rotated.tile(x, y, xi, yi, 64, 16).reorder(c, xi, yi, x, y).unroll(c)
        rotated.vectorize(xi, 16).parallel(y)
    return hl.Pipeline(rotated), [hl.Buffer(hl.UInt(8), [width, height, 3])]
