"""Motion search: for each 16 x 16 block, the nearby offset with the least absolute difference."""

import halide as hl
import numpy as np


def build(schedule="cpu", columns=64, rows=32):
    pixels = np.random.default_rng(7).integers(0, 255, (2, 16 * rows, 16 * columns), np.uint8)
    frame = hl.Buffer(pixels[0]).copy()
    before = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels[1]).copy())
    x, y, dx, dy = hl.vars("x y dx dy")
    r, offset = hl.RDom([(0, 16), (0, 16)]), hl.RDom([(-3, 7), (-3, 7)])
    cost, motion = hl.Func("cost"), hl.Func("motion")
    column, row = 16 * x + r.x, 16 * y + r.y
    cost[dx, dy, x, y] = hl.u32(0)
    cost[dx, dy, x, y] += hl.u32(hl.absd(frame[column, row], before[column + dx, row + dy]))
    best = hl.argmin(cost[offset.x, offset.y, x, y])
    motion[x, y] = 8 * best[0] + best[1]
    if schedule == "cpu":
        motion.parallel(y)
        cost.compute_at(motion, x).update().atomic().vectorize(r.x)
    return hl.Pipeline(motion), [hl.Buffer(hl.Int(32), [columns, rows])]
