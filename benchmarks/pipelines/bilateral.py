"""A bilateral grid: a scatter, three blurs and a trilinear look-up."""

import halide as hl
import numpy as np

CELL, LEVELS = 8, 10


def build(schedule="cpu", width=1280, height=720):
    pixels = np.random.default_rng(7).random((height, width), np.float32)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels).copy())
    x, y, z, c = hl.vars("x y z c")
    r = hl.RDom([(0, CELL), (0, CELL)])
    sample = hl.clamp(image[x * CELL + r.x - CELL // 2, y * CELL + r.y - CELL // 2], 0.0, 1.0)
    grid = hl.Func("grid")
    grid[x, y, z, c] = hl.f32(0)
    grid[x, y, hl.i32(sample * LEVELS + 0.5), c] += hl.mux(c, [sample, hl.f32(1)])

    stages = [grid]
    taps = list(zip(range(-2, 3), (1, 4, 6, 4, 1), strict=True))
    for name, (i, j, k) in (("blur_z", (0, 0, 1)), ("blur_x", (1, 0, 0)), ("blur_y", (0, 1, 0))):
        blurred = hl.Func(name)
        blurred[x, y, z, c] = sum(
            w * stages[-1][x + i * d, y + j * d, z + k * d, c] for d, w in taps
        )
        stages.append(blurred)

    depth = hl.clamp(image[x, y], 0.0, 1.0) * LEVELS
    level = hl.i32(depth)

    def between(at, weight):
        return hl.lerp(at(0), at(1), weight)

    def plane(k, channel):
        def row(j):
            return between(
                lambda i: stages[-1][x // CELL + i, y // CELL + j, level + k, channel],
                hl.f32(x % CELL) / CELL,
            )

        return between(row, hl.f32(y % CELL) / CELL)

    smooth = hl.Func("smooth")
    smooth[x, y] = between(lambda k: plane(k, 0), depth - level) / between(
        lambda k: plane(k, 1), depth - level
    )
    if schedule == "cpu":
        grid.compute_at(stages[1], y).update().reorder(c, r.x, r.y, x, y).unroll(c)
        for stage in stages[1:]:
            stage.compute_root().reorder(c, x, z, y).parallel(y).vectorize(x, 8).unroll(c)
        smooth.parallel(y, 8).vectorize(x, 8)
    return hl.Pipeline(smooth), [hl.Buffer(hl.Float(32), [width, height])]
