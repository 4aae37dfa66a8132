"""A summed-area table, and a box filter that reads it."""

import halide as hl
import numpy as np


def build(schedule="cpu", width=1920, height=1080):
    image = hl.Buffer(np.random.default_rng(12).integers(0, 256, (height, width), np.uint8)).copy()
    x, y, xi = hl.vars("x y xi")
    across, down = hl.RDom([(1, width - 1)]), hl.RDom([(1, height - 1)])
    table, box = hl.Func("table"), hl.Func("box")
    table[x, y] = hl.i32(image[x, y])
    table[across.x, y] += table[across.x - 1, y]
    table[x, down.x] += table[x, down.x - 1]
    left, right = (hl.clamp(x + d, 0, width - 1) for d in (-8, 7))
    top, bottom = (hl.clamp(y + d, 0, height - 1) for d in (-8, 7))
    box[x, y] = hl.u8(
        (table[right, bottom] - table[left, bottom] - table[right, top] + table[left, top]) // 225
    )
    if schedule == "cpu":
        table.compute_root().vectorize(x, 16).parallel(y, 16)
        table.update(0).parallel(y, 16)
        table.update(1).split(x, x, xi, 128).reorder(xi, down.x, x).vectorize(xi, 16).parallel(x)
        box.vectorize(x, 16).parallel(y, 16)
    return hl.Pipeline(box), [hl.Buffer(hl.UInt(8), [width, height])]
