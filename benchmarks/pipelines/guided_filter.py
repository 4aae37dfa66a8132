"""A guided filter: box means of four moments, a linear model at each pixel, and its box mean."""

import halide as hl
import numpy as np

RADIUS = 4


def build(schedule="cpu", width=1920, height=1080):
    rng = np.random.default_rng(41)
    guide, image = (
        hl.BoundaryConditions.repeat_edge(hl.Buffer(rng.random((height, width), "f4")).copy())
        for _ in range(2)
    )
    x, y, c, xo, yo, yi = hl.vars("x y c xo yo yi")
    names = "moments", "columns", "means", "model", "model_columns", "filtered"
    moments, columns, means, model, model_columns, filtered = (hl.Func(n) for n in names)
    window = range(-RADIUS, RADIUS + 1)
    share = hl.f32(1 / len(window) ** 2)

    g, p = guide[x, y], image[x, y]
    moments[x, y, c] = hl.mux(c, [g, p, g * g, g * p])
    columns[x, y, c] = sum(moments[x, y + j, c] for j in window)
    means[x, y, c] = sum(columns[x + i, y, c] for i in window) * share
    mean_g, mean_p, mean_gg, mean_gp = (means[x, y, n] for n in range(4))
    slope = (mean_gp - mean_g * mean_p) / (mean_gg - mean_g * mean_g + 0.015625)
    model[x, y] = (slope, mean_p - slope * mean_g)
    model_columns[x, y] = tuple(sum(model[x, y + j][n] for j in window) for n in range(2))
    gain, offset = (sum(model_columns[x + i, y][n] for i in window) * share for n in range(2))
    filtered[x, y] = gain * g + offset

    if schedule == "cpu":
        filtered.tile(x, y, xo, yo, x, yi, 384, 120).vectorize(x, 16).parallel(yo)
        for func in (moments, model):
            func.store_at(filtered, xo).compute_at(filtered, yi).vectorize(x, 16)
        for func in (columns, model_columns):
            func.compute_at(filtered, yi).vectorize(x, 16)
        for func in (moments, columns):
            func.bound(c, 0, 4).reorder(c, x, y).unroll(c)
        columns.store_at(filtered, xo)
    return hl.Pipeline(filtered), [hl.Buffer(hl.Float(32), [width, height])]
