"""Lucas-Kanade flow, coarse to fine: warp a frame by the flow so far, and solve at each pixel."""

import halide as hl
import numpy as np

LEVELS = 3
TOLERANCE = 1  # the flow is rounded from floats


def build(schedule="cpu", width=1280, height=720):
    rows, columns = np.mgrid[:height, :width]
    x, y, yo, yi = hl.vars("x y yo yi")
    stored, sliding = [], []

    def func(name, value, args=(x, y)):
        made = hl.Func(name)
        made[args] = value
        return made

    def pyramid(name, dx, dy):
        pixels = np.sin((columns + dx) / 9) * np.cos((rows + dy) / 7)
        levels = [hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels.astype("f4")).copy())]
        for n in range(1, LEVELS):
            four = (levels[-1][2 * x + i, 2 * y + j] for j in (0, 1) for i in (0, 1))
            levels.append(func(f"{name}{n}", sum(four) * 0.25))
            stored.append(levels[-1])
        return levels

    def refined(n, first, second, u, v):
        left, top = hl.floor(u), hl.floor(v)
        px, py = x + hl.clamp(hl.i32(left), -4, 4), y + hl.clamp(hl.i32(top), -4, 4)
        pair = (hl.lerp(second[px, py + j], second[px + 1, py + j], u - left) for j in (0, 1))
        dt = hl.lerp(*pair, v - top) - first[x, y]
        dx = (first[x + 1, y] - first[x - 1, y]) * 0.5
        dy = (first[x, y + 1] - first[x, y - 1]) * 0.5
        terms = func(f"terms{n}", (dx * dx, dx * dy, dy * dy, dx * dt, dy * dt))
        window = range(-2, 3)
        down = func(f"down{n}", tuple(sum(terms[x, y + j][k] for j in window) for k in range(5)))
        xx, xy, yy, xt, yt = (sum(down[x + i, y][k] for i in window) for k in range(5))
        xx, yy = xx + 0.0625, yy + 0.0625
        scale = 1 / (xx * yy - xy * xy)
        return (u + (xy * yt - yy * xt) * scale, v + (xy * xt - xx * yt) * scale), terms, down

    firsts, seconds = pyramid("first", 0, 0), pyramid("second", 2.5, -1.25)
    u = v = hl.f32(0)
    for n in reversed(range(LEVELS)):
        moved, *parts = refined(n, firsts[n], seconds[n], u, v)
        flow = func(f"flow{n}", moved if n else tuple(hl.i16(hl.round(m * 16)) for m in moved))
        sliding.append((flow, parts))
        if n:
            u, v = (2 * flow[x // 2, y // 2][k] for k in range(2))

    if schedule == "cpu":
        for level in stored:
            level.compute_root().parallel(y, 16).vectorize(x, 16)
        for level, (terms, down) in sliding:
            level.compute_root().split(y, yo, yi, 45).parallel(yo).vectorize(x, 16)
            terms.store_at(level, yo).compute_at(level, yi).align_bounds(x, 2).vectorize(x, 16)
            down.compute_at(level, yi).vectorize(x, 16)
    return hl.Pipeline(flow), [hl.Buffer(hl.Int(16), [width, height]) for _ in range(2)]
