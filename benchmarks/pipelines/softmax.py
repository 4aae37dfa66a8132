"""A softmax along each row, with reductions across vector lanes."""

import halide as hl
import numpy as np


def build(schedule="cpu", width=1024, height=1024):
    scores = hl.Buffer(np.random.default_rng(5).standard_normal((height, width), np.float32)).copy()
    x, y = hl.vars("x y")
    r = hl.RDom([(0, width)])
    peak, weight, total, softmax = (hl.Func(n) for n in ("peak", "weight", "total", "softmax"))
    peak[y] = hl.f32(-1e30)
    peak[y] = hl.max(peak[y], scores[r.x, y])
    weight[x, y] = hl.exp(scores[x, y] - peak[y])
    total[y] = hl.f32(0)
    total[y] += weight[r.x, y]
    softmax[x, y] = weight[x, y] / total[y]
    if schedule == "cpu":
        softmax.vectorize(x, 16).parallel(y, 8)
        weight.compute_at(softmax, y).vectorize(x, 16)
        for func in (peak, total):
            func.compute_at(softmax, y).update().atomic().vectorize(r.x, 16)
    return hl.Pipeline(softmax), [hl.Buffer(hl.Float(32), [width, height])]
