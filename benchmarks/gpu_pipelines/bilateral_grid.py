"""An edge-preserving blur: splat into a coarse grid over position and level, blur it, and slice."""

import halide as hl
import numpy as np

CELL, LEVELS = 8, 10


def build(schedule="gpu", width=8192, height=8192):
    pixels = np.random.default_rng(22).integers(0, 256, (height, width)).astype(np.float32) / 256
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels).copy())
    x, y, z, c, xi, yi, zi = hl.vars("x y z c xi yi zi")

    r = hl.RDom([(0, CELL), (0, CELL)])
    sample = hl.clamp(image[x * CELL + r.x - CELL // 2, y * CELL + r.y - CELL // 2], 0.0, 1.0)
    grid = hl.Func("grid")
    grid[x, y, z, c] = hl.f32(0)
    grid[x, y, hl.i32(sample * LEVELS + 0.5), c] += hl.select(c == 0, sample, 1.0)

    def blurred(name, tap):
        blur = hl.Func(name)
        blur[x, y, z, c] = tap(-2) + 4 * tap(-1) + 6 * tap(0) + 4 * tap(1) + tap(2)
        return blur

    deep = blurred("deep", lambda step: grid[x, y, z + step, c])
    across = blurred("across", lambda step: deep[x + step, y, z, c])
    down = blurred("down", lambda step: across[x, y + step, z, c])

    depth = hl.clamp(image[x, y], 0.0, 1.0) * LEVELS
    level = hl.i32(depth)
    fx, fy = (hl.f32(v % CELL) / CELL for v in (x, y))

    def along_row(row, plane):
        return hl.lerp(down[x // CELL, row, plane, c], down[x // CELL + 1, row, plane, c], fx)

    def in_plane(plane):
        return hl.lerp(along_row(y // CELL, plane), along_row(y // CELL + 1, plane), fy)

    sliced, smooth = hl.Func("sliced"), hl.Func("smooth")
    sliced[x, y, c] = hl.lerp(in_plane(level), in_plane(level + 1), depth - level)
    smooth[x, y] = sliced[x, y, 0] / sliced[x, y, 1]

    if schedule == "gpu":
        deep.compute_root().reorder(c, z, x, y).gpu_tile(x, y, xi, yi, 8, 8)
        grid.reorder(c, z, x, y).compute_at(deep, x).gpu_threads(x, y)
        grid.update().reorder(c, r.x, r.y, x, y).gpu_threads(x, y).unroll(c)
        for blur in (across, down):
            blur.compute_root().reorder(c, x, y, z).reorder_storage(c, x, y, z).vectorize(c)
            blur.unroll(y, 2, hl.TailStrategy.RoundUp)
            blur.gpu_tile(x, y, z, xi, yi, zi, 32, 8, 1, hl.TailStrategy.RoundUp)
        smooth.gpu_tile(x, y, xi, yi, 32, 8)
        sliced.compute_at(smooth, xi).vectorize(c)
    return hl.Pipeline(smooth), [hl.Buffer(hl.Float(32), [width, height])]
