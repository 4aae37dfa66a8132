"""A quantised inverted residual block: expand 1x1, depthwise 3x3, project 1x1, add the input."""

import halide as hl
import numpy as np

SIZE, NARROW, WIDE = 112, 32, 192


def build(schedule="cpu"):
    rng = np.random.default_rng(53)

    def noise(dtype, low, high, *shape):
        return hl.Buffer(rng.integers(low, high, shape, dtype)).copy()

    image = noise(np.uint8, 0, 256, SIZE + 2, SIZE + 2, NARROW)
    c, x, y, co, xo, yo, yi = hl.vars("c x y co xo yo yi")

    def requantised(total, channels, shift):
        multiplier = noise(np.int32, 1 << 30, (1 << 31) - 1, channels)
        scaled = hl.rounding_mul_shift_right(total, multiplier[c], 31)
        return hl.i16_sat(hl.rounding_shift_right(scaled, shift))

    def pointwise(name, source, inputs, outputs):
        """The weights are packed with four input channels innermost, for dot products."""
        weights, total = noise(np.int8, -127, 128, inputs // 4, outputs, 4), hl.Func(name)
        r = hl.RDom([(0, 4), (0, inputs // 4)])
        total[c, x, y] = noise(np.int32, -5000, 5000, outputs)[c]
        total[c, x, y] += hl.i32(source[4 * r.y + r.x, x, y]) * hl.i32(weights[r.x, c, r.y])
        return total, r

    expanded, filtered, block = (hl.Func(n) for n in ("expanded", "filtered", "block"))
    expand, expand_r = pointwise("expand", image, NARROW, WIDE)
    expanded[c, x, y] = hl.u8_sat(requantised(expand[c, x, y], WIDE, 9) + 16)
    taps = noise(np.int8, -127, 128, 3, 3, WIDE)
    depthwise = noise(np.int32, -5000, 5000, WIDE)[c] + sum(
        hl.i32(hl.i16(expanded[c, x + i, y + j]) * hl.i16(taps[c, i, j]))
        for j in range(3)
        for i in range(3)
    )
    filtered[c, x, y] = hl.u8_sat(requantised(depthwise, WIDE, 7) + 16)
    project, project_r = pointwise("project", filtered, WIDE, NARROW)
    branch = requantised(project[c, x, y], NARROW, 10)
    block[c, x, y] = hl.u8_sat(hl.saturating_add(branch, hl.i16(image[c, x + 1, y + 1])))
    block.bound(c, 0, NARROW)

    if schedule == "cpu":
        block.split(y, yo, yi, 28).parallel(yo).split(x, xo, x, 4).vectorize(c).unroll(x)
        expanded.store_at(block, yo).compute_at(block, yi)
        expanded.tile(c, x, co, xo, c, x, 64, 3).vectorize(c).unroll(x)
        filtered.compute_at(block, yi).split(c, co, c, 32).reorder(c, x, co).vectorize(c)
        for total, r, at in ((expand, expand_r, (expanded, co)), (project, project_r, (block, xo))):
            total.compute_at(*at).vectorize(c, 16).unroll(c).unroll(x)
            update = total.update().reorder(r.x, c, x, r.y).atomic().vectorize(r.x)
            update.vectorize(c, 16).unroll(c).unroll(x)
    return hl.Pipeline(block), [hl.Buffer(hl.UInt(8), [NARROW, SIZE, SIZE])]
