"""Local contrast: each level of a Laplacian pyramid is picked from pyramids of remapped images."""

import halide as hl
import numpy as np

DEPTH, LEVELS = 6, 8
TOLERANCE = 2  # the output is rounded from floats


def build(schedule="gpu", width=4096, height=4096):
    pixels = np.random.default_rng(23).integers(0, 1 << 16, (height, width), np.uint16)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels).copy())
    x, y, k, xi, yi = hl.vars("x y k xi yi")

    def defined(name, value, *rest):
        func = hl.Func(name)
        func[(x, y, *rest)] = value
        return func

    def halved(name, f, *rest):
        taps = [(-1, 0.125), (0, 0.375), (1, 0.375), (2, 0.125)]
        rows = defined(f"{name}_rows", sum(w * f[(x, 2 * y + d, *rest)] for d, w in taps), *rest)
        return defined(name, sum(w * rows[(2 * x + d, y, *rest)] for d, w in taps), *rest)

    def doubled(f, *rest):
        def row(at):
            near, far = (f[(column, at, *rest)] for column in (x // 2, x // 2 - 1 + 2 * (x % 2)))
            return 0.75 * near + 0.25 * far

        return 0.75 * row(y // 2) + 0.25 * row(y // 2 - 1 + 2 * (y % 2))

    boost, offset = hl.Func("boost"), hl.f32(x) / 256
    boost[x] = offset * hl.exp(-offset * offset / 2) / (LEVELS - 1)
    grey = [defined("grey", hl.f32(image[x, y]) / 65536)]
    step = hl.clamp(hl.i32(grey[0][x, y] * ((LEVELS - 1) * 256)), 0, (LEVELS - 1) * 256)
    remapped = [defined("remapped", grey[0][x, y] + boost[step - 256 * k], k)]
    for n in range(1, DEPTH):
        grey.append(halved(f"grey{n}", grey[-1]))
        remapped.append(halved(f"remapped{n}", remapped[-1], k))

    rebuilt = []
    for n in reversed(range(DEPTH)):
        band = remapped[n][x, y, k] - doubled(remapped[n + 1], k) if rebuilt else None
        detail = defined(f"detail{n}", band, k) if rebuilt else remapped[n]
        position = grey[n][x, y] * (LEVELS - 1)
        below = hl.clamp(hl.i32(position), 0, LEVELS - 2)
        value = hl.lerp(detail[x, y, below], detail[x, y, below + 1], position - below)
        rebuilt.append(defined(f"rebuilt{n}", value + doubled(rebuilt[-1]) if rebuilt else value))
    contrast = defined("contrast", hl.u16(hl.clamp(rebuilt[-1][x, y], 0.0, 1.0) * 65535))

    if schedule == "gpu":
        boost.compute_root().gpu_tile(x, xi, 64)
        for func in (contrast, *grey[1:], *rebuilt[:-1]):
            func.compute_root().gpu_tile(x, y, xi, yi, 16, 8)
        for func in remapped[1:]:
            func.compute_root().reorder(k, x, y).gpu_tile(x, y, xi, yi, 16, 8)
    return hl.Pipeline(contrast), [hl.Buffer(hl.UInt(16), [width, height])]
