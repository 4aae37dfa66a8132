"""Canny's edges in fixed point: luma, a blur, gradients, thinning, and steps of hysteresis."""

import functools

import halide as hl
import numpy as np

LOW, HIGH, STEPS = 30, 70, 3


def build(schedule="cpu", width=2560, height=1440):
    rgb = np.random.default_rng(55).integers(0, 256, (3, height, width), np.uint8)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(rgb).copy())
    x, y, yo, yi = hl.vars("x y yo yi")
    stages = []

    def func(name, value):
        stages.append(hl.Func(name))
        stages[-1][x, y] = value
        return stages[-1]

    def binomial(at):
        return at(-2) + at(2) + 4 * (at(-1) + at(1)) + 6 * at(0)

    weighted = sum(hl.u16(image[x, y, n]) * w for n, w in enumerate((77, 150, 29)))
    luma = func("luma", hl.u8((weighted + 128) >> 8))
    down = func("down", binomial(lambda j: hl.u16(luma[x, y + j])))
    smooth = func("smooth", hl.u8((binomial(lambda i: down[x + i, y]) + 128) >> 8))

    def sobel(at):
        steps = [hl.i16(at(1, n)) - hl.i16(at(-1, n)) for n in (-1, 0, 1)]
        return steps[0] + 2 * steps[1] + steps[2]

    gx, gy = sobel(lambda i, j: smooth[x + i, y + j]), sobel(lambda j, i: smooth[x + i, y + j])
    ax, ay = hl.abs(gx), hl.abs(gy)
    diagonal = hl.select((gx ^ gy) < 0, hl.u8(3), hl.u8(2))
    heading = hl.select(ay * 12 < ax * 5, hl.u8(0), ax * 12 < ay * 5, hl.u8(1), diagonal)
    slope = func("slope", (ax + ay, heading))
    size, pairs = slope[x, y][0], ((1, 0), (0, 1), (1, 1), (1, -1))
    rivals = [hl.max(slope[x + i, y + j][0], slope[x - i, y - j][0]) for i, j in pairs]
    peak = hl.select(size >= hl.mux(slope[x, y][1], rivals), size, 0)
    edges = func("thin", hl.select(peak > HIGH, hl.u8(255), peak > LOW, hl.u8(1), hl.u8(0)))
    for n in range(STEPS):
        around = [edges[x + i, y + j] for j in (-1, 0, 1) for i in (-1, 0, 1)]
        grown = hl.select(edges[x, y] > 0, functools.reduce(hl.max, around), 0)
        last = hl.select(grown == 255, grown, 0)
        edges = func(f"grown{n}", grown if n < STEPS - 1 else last)

    if schedule == "cpu":
        edges.split(y, yo, yi, 120).parallel(yo).vectorize(x, 64)
        for stage in stages[:-1]:
            lanes = 32 if stage.name().startswith(("down", "slope")) else 64
            stage.store_at(edges, yo).compute_at(edges, yi).vectorize(x, lanes)
    return hl.Pipeline(edges), [hl.Buffer(hl.UInt(8), [width, height])]
