"""A tiled float16 matrix product, summed in float32, which the `npu` target gives to the cube."""

import halide as hl
import numpy as np


def matmul(a, b, tile=128, depth=64):
    left, right = hl.Buffer(a, "left"), hl.Buffer(b, "right")
    x, y, xo, yo, xi, yi = hl.vars("x y xo yo xi yi")

    k, ko, ki = hl.RDom([(0, len(b))]), hl.RVar("ko"), hl.RVar("ki")
    left_tile = hl.Func("left_tile")
    left_tile[x, y] = left[x, y]
    right_tile = hl.Func("right_tile")
    right_tile[x, y] = right[x, y]
    dot = hl.Func("dot")
    dot[x, y] = hl.f32(0)
    dot[x, y] += hl.f32(left_tile[k.x, y]) * hl.f32(right_tile[x, k.x])
    product = hl.Func("matmul_f16")
    product[x, y] = hl.cast(hl.Float(16), dot[x, y])

    guard = hl.TailStrategy.GuardWithIf
    product.tile(x, y, xo, yo, xi, yi, tile, tile, guard).vectorize(xi, 64).parallel(yo)
    dot.compute_at(product, xo).store_in(hl.MemoryType.VTCM).vectorize(x, 64, guard)
    dot.update().split(k.x, ko, ki, depth).reorder(x, ki, y, ko)
    for operand in (left_tile, right_tile):
        operand.compute_at(dot, ko).store_in(hl.MemoryType.VTCM)
        operand.hoist_storage(product, xo).ring_buffer(2)

    output = np.empty((a.shape[0], b.shape[1]), np.float16)
    product.realize(hl.Buffer(output))
    return output


if __name__ == "__main__":
    rng = np.random.default_rng(4)
    matmul(rng.random((512, 256)).astype(np.float16), rng.random((256, 256)).astype(np.float16))
