"""Bilinear resampling of an 8-bit image by a fraction, in two passes."""

import halide as hl
import numpy as np

TOLERANCE = 1  # the output is rounded from floats


def build(schedule="cpu", width=1920, height=1080):
    pixels = np.random.default_rng(6).integers(0, 256, (height * 5 // 8, width * 5 // 8), np.uint8)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels).copy())
    x, y, yi = hl.vars("x y yi")

    def source(coordinate):
        position = (coordinate + 0.5) * 0.625 - 0.5
        return hl.i32(hl.floor(position)), position - hl.floor(position)

    (column, across), (row, down) = source(x), source(y)
    tall, resized = hl.Func("tall"), hl.Func("resized")
    tall[x, y] = hl.lerp(hl.f32(image[x, row]), hl.f32(image[x, row + 1]), down)
    resized[x, y] = hl.u8_sat(hl.lerp(tall[column, y], tall[column + 1, y], across) + 0.5)
    if schedule == "cpu":
        resized.split(y, y, yi, 8).parallel(y).vectorize(x, 16)
        tall.compute_at(resized, yi).vectorize(x, 16)
    return hl.Pipeline(resized), [hl.Buffer(hl.UInt(8), [width, height])]
