"""A 32-tap filter over 16-bit audio, accumulated in 32 bits."""

import halide as hl
import numpy as np


def build(schedule="cpu", length=1 << 20, count=32):
    rng = np.random.default_rng(6)
    signal = hl.Buffer(rng.integers(-32768, 32767, length + count, np.int16)).copy()
    taps = hl.Buffer(rng.integers(-256, 256, count, np.int16)).copy()
    x, r = hl.Var("x"), hl.RDom([(0, count)])
    fir = hl.Func("fir")
    fir[x] = hl.i16_sat(hl.sum(hl.i32(signal[x + r.x]) * taps[r.x]) >> 12)
    if schedule == "cpu":
        fir.vectorize(x, 16).parallel(x, 512)
    return hl.Pipeline(fir), [hl.Buffer(hl.Int(16), [length])]
