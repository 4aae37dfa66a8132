"""A small camera ISP over two files, with a naive schedule."""

import halide as hl
import numpy as np
import stages
from stages import c, x, y

W, H = 1920, 1080
photo = np.random.default_rng(0).random((H, W, 3))
lin = photo**2.2
bayer = lin[..., 1].copy()
bayer[0::2, 0::2] = lin[0::2, 0::2, 0]
bayer[1::2, 1::2] = lin[1::2, 1::2, 2]
bayer = (bayer * 959 + 64).astype(np.uint16)

raw = hl.ImageParam(hl.UInt(16), 2, "raw")
gamma = hl.Param(hl.Float(32), "gamma", 2.2)
amount = hl.Param(hl.Float(32), "amount", 0.8)
ccm = hl.Buffer(
    np.array([[1.3, -0.2, -0.1], [-0.1, 1.2, -0.1], [0.0, -0.3, 1.3]], np.float32), name="ccm"
)

edge = hl.BoundaryConditions.mirror_interior(raw)
levelled = stages.black_level(edge, 64.0, 1023.0)
denoised = stages.hot_pixels(levelled)
rgb = stages.demosaic(denoised)
corrected = stages.colour_matrix(rgb, ccm)
toned = stages.tone(corrected, gamma)
sharp = stages.unsharp(toned, amount)

out = hl.Func("out")
out[x, y, c] = hl.u8_sat(sharp[x, y, c] * 255.0 + 0.5)

# Naive schedule.
denoised.compute_root()
rgb.compute_root()
toned.compute_root()

raw.set(hl.Buffer(bayer))
result = out.realize([W, H, 3])
print("mean", np.asarray(result).mean())
