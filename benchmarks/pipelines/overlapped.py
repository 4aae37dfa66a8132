"""Two costly stages with no parallel loop: the first runs ahead of the second with `async_`."""

import halide as hl
import numpy as np


def build(schedule="cpu", width=2048, height=1024):
    pixels = np.random.default_rng(8).random((height, width), np.float32)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels).copy())
    x, y = hl.vars("x y")
    across, overlapped = hl.Func("across"), hl.Func("overlapped")
    across[x, y] = hl.sqrt(image[x - 1, y] * image[x + 1, y] + 1) / (image[x, y] + 2)
    total = across[x, y - 1] + across[x, y] + across[x, y + 1]
    overlapped[x, y] = hl.sqrt(total) / (across[x, y] + 1)
    if schedule == "cpu":
        overlapped.vectorize(x, 8)
        across.store_root().compute_at(overlapped, y).fold_storage(y, 8).vectorize(x, 8).async_()
    return hl.Pipeline(overlapped), [hl.Buffer(hl.Float(32), [width, height])]
