"""Pipelines of the size that products have. Each takes the `halide` module to build with."""

import numpy as np

WIDTH, HEIGHT = 768, 512


def _grey_input(hl, seed):
    pixels = np.random.default_rng(seed).random((HEIGHT, WIDTH), np.float32)
    return hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels).copy())


def tone_pyramid(hl, levels=10, tones=8):
    """Local tone mapping: pyramids of several tone curves, picked from by each pixel's value."""
    x, y, k, yi = hl.vars("x y k yi")
    grey = _grey_input(hl, 1)
    stored = []

    def func(name, args, value, store=False):
        made = hl.Func(name)
        made[args] = value
        if store:
            stored.append(made)
        return made

    def halve(source, name, rest):
        taps = [(-1, 0.125), (0, 0.375), (1, 0.375), (2, 0.125)]
        args = (x, y, *rest)
        rows = func(f"{name}_rows", args, sum(source[x, 2 * y + d, *rest] * w for d, w in taps))
        small = func(name, args, sum(rows[2 * x + d, y, *rest] * w for d, w in taps), store=True)
        rows.compute_at(small, yi).vectorize(x, 8)
        return small

    def double(source, name, rest):
        near, far = source[x // 2, y, *rest], source[x // 2 + 2 * (x % 2) - 1, y, *rest]
        wide = func(f"{name}_columns", (x, y, *rest), near * 0.75 + far * 0.25)
        near, far = wide[x, y // 2, *rest], wide[x, y // 2 + 2 * (y % 2) - 1, *rest]
        return func(name, (x, y, *rest), near * 0.75 + far * 0.25)

    distance = hl.f32(x) / 256
    curve = func("curve", (x,), distance * hl.exp(-distance * distance / 2) / tones)
    curve.compute_root()
    step = hl.clamp(hl.i32(grey[x, y] * (tones - 1) * 256), 0, (tones - 1) * 256)
    toned, plain = [func("toned0", (x, y, k), grey[x, y] + curve[step - 256 * k])], [grey]
    for level in range(1, levels):
        toned.append(halve(toned[-1], f"toned{level}", (k,)))
        plain.append(halve(plain[-1], f"plain{level}", ()))

    rebuilt = None
    for level in reversed(range(levels)):
        detail = toned[level]
        if rebuilt is not None:
            base = double(toned[level + 1], f"base{level}", (k,))
            detail = func(f"detail{level}", (x, y, k), detail[x, y, k] - base[x, y, k])
        tone = plain[level][x, y] * (tones - 1)
        below = hl.clamp(hl.i32(tone), 0, tones - 2)
        value = hl.lerp(detail[x, y, below], detail[x, y, below + 1], tone - hl.f32(below))
        picked = func(f"picked{level}", (x, y), value)[x, y]
        if rebuilt is not None:
            picked += double(rebuilt, f"coarse{level}", ())[x, y]
        rebuilt = func(f"rebuilt{level}", (x, y), picked, store=True)

    for stage in stored:
        stage.compute_root().split(y, y, yi, 8).parallel(y).vectorize(x, 8)
    return rebuilt


def edge_aware_grid(hl, cell=8, bins=10):
    """Edge-aware smoothing: scatter into a 4-D grid, blur it each way, and look values up."""
    x, y, z, c = hl.vars("x y z c")
    grey = _grey_input(hl, 2)

    r = hl.RDom([(0, cell), (0, cell)])
    sample = hl.clamp(grey[x * cell + r.x - cell // 2, y * cell + r.y - cell // 2], 0.0, 1.0)
    grid = hl.Func("grid")
    grid[x, y, z, c] = 0.0
    grid[x, y, hl.i32(sample * bins + 0.5), c] += hl.mux(c, [sample, hl.f32(1)])

    blurs = [grid]
    for axis in (2, 0, 1):
        blur, total = hl.Func(f"blur_{'xyz'[axis]}"), 0.0
        for offset, weight in zip(range(-2, 3), (1, 4, 6, 4, 1), strict=True):
            at = [v + offset if d == axis else v for d, v in enumerate((x, y, z, c))]
            total += blurs[-1][at] * weight
        blur[x, y, z, c] = total
        blurs.append(blur)

    height = hl.clamp(grey[x, y], 0.0, 1.0) * bins
    low, across, down = hl.i32(height), hl.f32(x % cell) / cell, hl.f32(y % cell) / cell

    def row(dy, dz):
        left, right = (blurs[-1][x // cell + dx, y // cell + dy, low + dz, c] for dx in (0, 1))
        return hl.lerp(left, right, across)

    sliced = hl.Func("sliced")
    planes = [hl.lerp(row(0, dz), row(1, dz), down) for dz in (0, 1)]
    sliced[x, y, c] = hl.lerp(*planes, height - hl.f32(low))
    smooth = hl.Func("smooth")
    smooth[x, y] = sliced[x, y, 0] / sliced[x, y, 1]

    grid.compute_at(blurs[1], y).update().reorder(c, r.x, r.y, x, y).unroll(c)
    blurs[1].compute_root().reorder(c, z, x, y).parallel(y).vectorize(x, 8).unroll(c)
    for blur in blurs[2:]:
        blur.compute_root().reorder(c, x, y, z).parallel(z).vectorize(x, 8).unroll(c)
    return smooth.parallel(y).vectorize(x, 8)


def stencil_chain(hl, length=32):
    """A chain of 5x5 stencils, in groups that slide down strips of the image."""
    x, y, yi = hl.vars("x y yi")
    pixels = np.random.default_rng(3).integers(0, 1 << 16, (HEIGHT, WIDTH), np.uint16)
    stages = [hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels).copy())]
    offsets = [(i, j) for i in range(-2, 3) for j in range(-2, 3)]
    for number in range(length):
        stage = hl.Func(f"stage{number}")
        stage[x, y] = sum(stages[-1][x + i, y + j] * (n + 1) for n, (i, j) in enumerate(offsets))
        stages.append(stage)
    for first in range(1, length, 8):
        *inner, last = stages[first : first + 8]
        last.compute_root().split(y, y, yi, 128).parallel(y).vectorize(x, 16)
        for stage in inner:
            stage.store_at(last, y).compute_at(last, yi).vectorize(x, 16)
    return stages[-1]


PIPELINES = {build.__name__: build for build in (tone_pyramid, edge_aware_grid, stencil_chain)}
