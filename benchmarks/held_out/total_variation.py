"""Total-variation denoising: six primal-dual steps, which slide down each tile together."""

import halide as hl
import numpy as np

STEPS, PRIMAL, DUAL, FIDELITY = 6, 0.25, 0.5, 8


def build(schedule="cpu", width=1920, height=1080):
    pixels = np.random.default_rng(52).random((height, width), np.float32)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels).copy())
    x, y, xo, yo, yi = hl.vars("x y xo yo yi")
    stages = []

    def func(name, value):
        stages.append(hl.Func(name))
        stages[-1][x, y] = value
        return stages[-1]

    noisy = func("noisy", image[x, y])
    estimate = func("start", (noisy[x, y], noisy[x, y]))
    stages.pop()
    px = py = hl.f32(0)
    for n in range(STEPS):
        ahead = estimate[x, y][1]
        px = px + DUAL * (estimate[x + 1, y][1] - ahead)
        py = py + DUAL * (estimate[x, y + 1][1] - ahead)
        shrink = 1 / hl.max(1, hl.sqrt(px * px + py * py))
        dual = func(f"dual{n}", (px * shrink, py * shrink))
        px, py = dual[x, y][0], dual[x, y][1]
        divergence = px - dual[x - 1, y][0] + py - dual[x, y - 1][1]
        before = estimate[x, y][0]
        after = (before + PRIMAL * (divergence + FIDELITY * noisy[x, y])) / (1 + PRIMAL * FIDELITY)
        estimate = func(f"estimate{n}", (after, 2 * after - before) if n < STEPS - 1 else after)

    if schedule == "cpu":
        estimate.tile(x, y, xo, yo, x, yi, 320, 135).vectorize(x, 16).parallel(yo)
        for stage in stages[:-1]:
            stage.store_at(estimate, xo).compute_at(estimate, yi).vectorize(x, 16)
    return hl.Pipeline(estimate), [hl.Buffer(hl.Float(32), [width, height])]
