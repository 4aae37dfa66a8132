"""Depth from a stereo pair: clipped gradients, 7x7 sums of costs, and the best disparity."""

import halide as hl
import numpy as np

DISPARITIES, RADIUS = 32, 3


def build(schedule="cpu", width=1280, height=720):
    rng = np.random.default_rng(42)
    x, y, d, xo, yo, xi, yi = hl.vars("x y d xo yo xi yi")

    def gradient(name):
        pixels = hl.Buffer(rng.integers(0, 256, (height, width), np.uint8)).copy()
        image, func = hl.BoundaryConditions.repeat_edge(pixels), hl.Func(name)
        steps = [hl.i16(image[x + 1, y + j]) - hl.i16(image[x - 1, y + j]) for j in (-1, 0, 1)]
        func[x, y] = hl.u8(hl.clamp(steps[0] + 2 * steps[1] + steps[2], -63, 63) + 63)
        return func

    left, right = gradient("left"), gradient("right")
    cost, across, total, best, depth = (
        hl.Func(n) for n in ("cost", "across", "total", "best", "depth")
    )
    window = range(-RADIUS, RADIUS + 1)
    cost[x, y, d] = hl.absd(left[x, y], right[x - d, y])
    across[x, y, d] = sum(hl.u16(cost[x + i, y, d]) for i in window)
    total[x, y, d] = sum(across[x, y + j, d] for j in window)
    r = hl.RDom([(0, DISPARITIES)])
    best[x, y] = (hl.u16(65535), hl.u16(0))
    is_better = total[x, y, r.x] < best[x, y][0]
    best[x, y] = (
        hl.min(total[x, y, r.x], best[x, y][0]),
        hl.select(is_better, hl.u16(r.x), best[x, y][1]),
    )
    depth[x, y] = hl.u8(best[x, y][1] * 8)

    if schedule == "cpu":
        depth.tile(x, y, xo, yo, xi, yi, 128, 48).vectorize(xi, 64).parallel(yo)
        best.compute_at(depth, xo).vectorize(x, 32)
        best.update().reorder(x, y, r.x).vectorize(x, 32).unroll(x)
        across.store_at(best, r.x).compute_at(best, y).vectorize(x, 32)
        cost.store_at(best, r.x).compute_at(best, y).vectorize(x, 64)
        for func in (left, right):
            func.compute_at(depth, yo).vectorize(x, 32)
    return hl.Pipeline(depth), [hl.Buffer(hl.UInt(8), [width, height])]
