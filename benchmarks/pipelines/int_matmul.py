"""A quantized matrix product whose dot products run across vector lanes."""

import halide as hl
import numpy as np

DEPTH = 512


def build(schedule="cpu", width=256, height=256):
    rng = np.random.default_rng(10)
    left = hl.Buffer(rng.integers(0, 256, (height, DEPTH), np.uint8)).copy()
    right = hl.Buffer(rng.integers(-128, 128, (width, DEPTH), np.int8)).copy()
    x, y = hl.vars("x y")
    k = hl.RDom([(0, DEPTH)])
    dot, product = hl.Func("dot"), hl.Func("product")
    dot[x, y] = 0
    dot[x, y] += hl.i32(left[k.x, y]) * hl.i32(right[k.x, x])
    product[x, y] = dot[x, y]
    if schedule == "cpu":
        product.parallel(y, 8)
        dot.compute_at(product, x).update().atomic().vectorize(k.x, 32)
    return hl.Pipeline(product), [hl.Buffer(hl.Int(32), [width, height])]
