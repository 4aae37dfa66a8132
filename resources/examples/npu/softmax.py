"""A softmax over each row, a few rows at a time, on all cores."""

import halide as hl
import numpy as np


def softmax(values, rows_in_tile=4, tiles_in_task=8):
    source = hl.Buffer(values, "source")
    x, y, task, yo, yi = hl.vars("x y task yo yi")

    r = hl.RDom([(0, values.shape[1])])
    loaded = hl.Func("loaded")
    loaded[x, y] = source[x, y]
    peak = hl.Func("peak")
    peak[y] = hl.f32(-np.inf)
    peak[y] = hl.max(peak[y], loaded[r.x, y])
    powers = hl.Func("powers")
    powers[x, y] = hl.exp(loaded[x, y] - peak[y])
    total = hl.Func("total")
    total[y] = hl.f32(0)
    total[y] += powers[r.x, y]
    result = hl.Func("result")
    result[x, y] = powers[x, y] * (1 / total[y])
    stored = hl.Func("softmax")
    stored[x, y] = result[x, y]

    guard = hl.TailStrategy.GuardWithIf
    stored.split(y, yo, yi, rows_in_tile, guard).split(yo, task, yo, tiles_in_task, guard)
    stored.parallel(task)
    for stage in (loaded, peak, powers, total, result):
        stage.compute_at(stored, yo).store_in(hl.MemoryType.VTCM)
    for stage in (loaded, result):
        stage.hoist_storage(stored, task).ring_buffer(2)
    for stage in (powers, result):
        stage.vectorize(x, 64, guard)
    for stage in (peak, total):
        stage.vectorize(y, rows_in_tile, guard)
        stage.update().atomic().vectorize(r.x, 64)

    output = np.empty_like(values)
    stored.realize(hl.Buffer(output))
    return output


if __name__ == "__main__":
    softmax(np.random.default_rng(3).standard_normal((128, 1024), np.float32))
