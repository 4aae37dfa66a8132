"""The instructions that we choose for AArch64, run under qemu."""

import lanescope.halide as hl
import numpy as np
from lanescope.engine.runtime import jit

from tests.support.libraries import needs_arm, running_libraries


@needs_arm
def test_tables_sums_and_saturation(monkeypatch):
    rng, x, r = np.random.default_rng(0), hl.Var("x"), hl.RDom([(0, 64)])
    table = rng.integers(0, 256, 256, np.uint8)
    pixels = rng.permutation(256).astype(np.uint8)
    shorts = rng.choice(np.array([-32768, 32767, -3, 1234], np.int16), 320)
    reals = np.resize(np.float32([np.nan, np.inf, -np.inf, -0.9, 127.9, 255.5, -129, 7e4, 3]), 256)
    lut, image, wide, real = map(hl.Buffer, (table, pixels, shorts, reals))
    windows = np.lib.stride_tricks.sliding_window_view

    expected = {}
    for size in (20, 100, 256):
        looked_up = hl.Func()
        looked_up[x] = lut[hl.i32(image[x]) % size]
        expected[looked_up.vectorize(x, 32)] = table[pixels.astype(int) % size]
    for dtype, type in ((np.uint8, hl.UInt(8)), (np.int8, hl.Int(8)), (np.int16, hl.Int(16))):
        saturated, limits = hl.Func(), np.iinfo(dtype)
        saturated[x] = hl.saturating_cast(type, real[x])
        clipped = np.nan_to_num(reals).clip(limits.min, limits.max)
        expected[saturated.vectorize(x, 16)] = clipped.astype(dtype)
    distance, dot = hl.Func(), hl.Func()
    distance[x] += hl.u32(hl.absd(image[r], lut[r + x % 128]))
    gaps = np.abs(pixels[:64].astype(int) - windows(table, 64)[:128])
    expected[distance] = np.tile(gaps.sum(1), 2)
    dot[x] += hl.i32(image[r]) * hl.i32(wide[r + x])
    expected[dot] = windows(shorts, 64)[:256].astype(int) @ pixels[:64]
    for func in (distance, dot):
        func.update().atomic().vectorize(r, 32)

    texts, compile_object = [], jit.compile_object
    monkeypatch.setattr(jit, "compile_object", lambda t, i: texts.append(t) or compile_object(t, i))
    with running_libraries("arm-64-linux"):
        results = hl.Pipeline(list(expected)).realize([256])
    for result, wanted in zip(results, expected.values(), strict=True):
        np.testing.assert_array_equal(np.array(result), wanted)
    for name in ("neon.tbl2", "neon.tbx3", "neon.tbx4", "neon.uaddlp", "neon.addp", "sat.v16i8"):
        assert name in "".join(texts)
