"""A codec's round trip in fixed point: luma from RGB, an 8x8 DCT, quantising, and the way back."""

import halide as hl
import numpy as np

BASIS = np.cos(np.outer(np.arange(8), 2 * np.arange(8) + 1) * np.pi / 16) / 2
BASIS[0] /= np.sqrt(2)
BASIS = np.round(BASIS * 4096).astype(int)


def build(schedule="cpu", width=2048, height=1280):
    rgb = np.random.default_rng(44).integers(0, 256, (height, width, 3), np.uint8)
    image = hl.Buffer(rgb).copy()
    table = 8 + 3 * np.add.outer(np.arange(8), np.arange(8))
    steps = hl.Buffer(table.astype(np.int16)).copy()
    inverses = hl.Buffer((4096 // table).astype(np.int16)).copy()
    x, y, u, v, bx, by, xo, xi, yi = hl.vars("x y u v bx by xo xi yi")
    names = "luma", "down", "across", "quantised", "back_across", "back_down", "decoded"
    luma, down, across, quantised, back_across, back_down, decoded = (hl.Func(n) for n in names)

    def transform(at, matrix, value, shift):
        totals = [sum(hl.i32(value(k)) * int(w) for k, w in enumerate(row)) for row in matrix]
        return hl.mux(at, [hl.i16_sat(hl.rounding_shift_right(t, shift)) for t in totals])

    weighted = sum(hl.u16(image[n, x, y]) * w for n, w in enumerate((77, 150, 29)))
    luma[x, y] = hl.i16((weighted + 128) >> 8) - 128
    down[x, v, by] = transform(v, BASIS, lambda k: luma[x, 8 * by + k], 9)
    across[bx, u, v, by] = transform(u, BASIS, lambda k: down[8 * bx + k, v, by], 12)
    level = hl.rounding_mul_shift_right(across[bx, u, v, by], inverses[u, v], 15)
    quantised[bx, u, v, by] = level * steps[u, v]
    back_across[x, v, by] = transform(x % 8, BASIS.T, lambda k: quantised[x // 8, k, v, by], 10)
    back_down[x, y] = transform(y % 8, BASIS.T, lambda k: back_across[x, k, y // 8], 14)
    decoded[x, y] = hl.u8_sat(back_down[x, y] + 128)
    decoded.bound(x, 0, width).bound(y, 0, height)

    if schedule == "cpu":
        decoded.tile(x, y, xo, by, x, yi, 256, 8, hl.TailStrategy.RoundUp).parallel(by, 4)
        decoded.reorder(yi, x).unroll(yi).vectorize(x, 32)
        luma.compute_at(decoded, xo).vectorize(x, 64)
        down.compute_at(decoded, xo).reorder(v, x).unroll(v).vectorize(x, 32)
        quantised.compute_at(decoded, xo).reorder(u, bx).unroll(u).vectorize(bx, 32)
        back_across.compute_at(decoded, xo).split(x, bx, xi, 8, hl.TailStrategy.RoundUp)
        back_across.unroll(xi).vectorize(bx, 32)
    return hl.Pipeline(decoded), [hl.Buffer(hl.UInt(8), [width, height])]
