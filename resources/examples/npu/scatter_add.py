"""A scatter update: adds each row of `updates` to the row of a table that `rows` names.

A row may be named twice, so on the `npu` target each load waits for the store before it.
"""

import halide as hl
import numpy as np


def scatter_add(table, rows, updates):
    before, where, amounts = hl.Buffer(table, "table"), hl.Buffer(rows), hl.Buffer(updates)
    x, y = hl.vars("x y")

    r = hl.RDom([(0, len(rows))])
    row = hl.clamp(where[r.x], 0, len(table) - 1)
    scattered = hl.Func("scatter_add")
    scattered[x, y] = before[x, y]
    scattered[x, row] += amounts[x, r.x]

    lanes = 256 // table.itemsize
    scattered.update().reorder(x, r.x).vectorize(x, lanes, hl.TailStrategy.GuardWithIf)

    output = np.empty_like(table)
    scattered.realize(hl.Buffer(output))
    return output


if __name__ == "__main__":
    rng = np.random.default_rng(2)
    scatter_add(
        rng.random((64, 512), np.float32),
        rng.integers(0, 64, 24, np.int32),
        rng.random((24, 512), np.float32),
    )
