"""Exposure fusion: three exposures of a scene, weighted and blended in Laplacian pyramids."""

import halide as hl
import numpy as np

LEVELS, GAINS = 5, (1, 3, 9)


def build(schedule="cpu", width=1536, height=1024):
    scene = np.random.default_rng(51).integers(0, 16384, (3, height, width), np.uint16)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(scene).copy())
    x, y, c, k, yo, yi = hl.vars("x y c k yo yi")
    shrunk = []

    def func(name, args, value):
        made = hl.Func(name)
        made[args] = value
        return made

    def smaller(name, f):
        def taps(at):
            return (at(-1) + 3 * (at(0) + at(1)) + at(2)) * 0.125

        rows = func(f"{name}_rows", (x, y, k), taps(lambda j: f[x, 2 * y + j, k]))
        level = func(name, (x, y, k), taps(lambda i: rows[2 * x + i, y, k]))
        shrunk.append((level, rows))
        return level

    def larger(f, *rest):
        def row(at):
            return hl.lerp(f[(x - 1) // 2, at, *rest], f[(x + 1) // 2, at, *rest], share(x))

        def share(v):
            return hl.f32((v + 1) % 2 * 2 + 1) * 0.25

        return hl.lerp(row((y - 1) // 2), row((y + 1) // 2), share(y))

    mix = sum(hl.f32(image[x, y, n]) * (w / 65536) for n, w in enumerate((0.25, 0.625, 0.125)))
    grey = func("grey", (x, y), mix)
    shots = [hl.sqrt(hl.min(grey[x, y] * gain, 1)) for gain in GAINS]
    merits = [hl.exp((shot - 0.5) * (shot - 0.5) * -12.5) for shot in shots]
    scale = 1 / sum(merits)
    layers = [func("layers0", (x, y, k), hl.mux(k, shots + [m * scale for m in merits]))]
    for n in range(1, LEVELS):
        layers.append(smaller(f"layers{n}", layers[-1]))

    blends = []
    for n in reversed(range(LEVELS)):
        details = [
            layers[n][x, y, e] - (larger(layers[n + 1], e) if blends else 0) for e in range(3)
        ]
        value = sum(detail * layers[n][x, y, 3 + e] for e, detail in enumerate(details))
        blends.append(func(f"blend{n}", (x, y), value + larger(blends[-1]) if blends else value))
    gain = func("gain", (x, y), blends[-1][x, y] * blends[-1][x, y] / (grey[x, y] + 0.0078125))
    fused = func("fused", (x, y, c), hl.f32(image[x, y, c]) * gain[x, y] * (1 / 65536))
    fused.bound(c, 0, 3)

    if schedule == "cpu":
        fused.split(y, yo, yi, 32).reorder(x, c, yi, yo).parallel(yo).vectorize(x, 16)
        gain.compute_at(fused, yi).align_bounds(x, 2).vectorize(x, 32)
        grey.compute_root().parallel(y, 32).vectorize(x, 16)
        for level, rows in shrunk:
            level.compute_root().split(y, yo, yi, 16).reorder(x, k, yi, yo).parallel(yo)
            level.vectorize(x, 16)
            rows.compute_at(level, k).vectorize(x, 16)
        first = layers[0].in_(shrunk[0][1])
        first.store_at(layers[1], yo).compute_at(layers[1], yi).vectorize(x, 16)
        first.bound(k, 0, 6).reorder(k, x, y).unroll(k)
        for blend in blends[:-1]:
            blend.compute_root().align_bounds(x, 2).parallel(y, 16).vectorize(x, 32)
    return hl.Pipeline(fused), [hl.Buffer(hl.Float(32), [width, height, 3])]
