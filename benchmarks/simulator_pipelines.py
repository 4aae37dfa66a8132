"""Small pipelines of varied kinds, on which the simulator's model was worked out.

Each takes a width and a height, and gives its output and that output's extents. Vectors are as wide
as the host's.
"""

from __future__ import annotations

import itertools
from typing import Any

import lanescope.halide as hl
import numpy as np

Output = tuple[Any, list[int]]
x, y, c, xi, yi = hl.vars("x y c xi yi")


def lanes(dtype: type) -> int:
    return hl.get_host_target().natural_vector_size(hl.UInt(8)) // np.dtype(dtype).itemsize


def image(dtype: type, *extents: int, seed: int = 0, high: float = 255) -> Any:
    pixels = np.random.default_rng(seed).uniform(0, high, extents[::-1])
    return hl.Buffer(pixels.astype(dtype)).copy()


def _rank_of_nine(width: int, height: int) -> Output:
    """The third smallest byte of a cross, by a whole sorting network."""
    source, ranked = image(np.uint8, width + 4, height + 4), hl.Func("ranked")
    taps = [source[x + d, y + 2] for d in range(5)] + [source[x + 2, y + d] for d in (0, 1, 3, 4)]
    for turn in range(9):
        for at in range(turn % 2, 8, 2):
            taps[at : at + 2] = hl.min(*taps[at : at + 2]), hl.max(*taps[at : at + 2])
    ranked[x, y] = taps[2]
    return ranked.vectorize(x, lanes(np.uint8)), [width, height]


def _top_hat(width: int, height: int) -> Output:
    source = image(np.uint8, width + 8, height + 8)
    stages, last = [hl.Func(name) for name in ("low_y", "low_x", "high_y", "high_x")], source
    for stage, (pick, down) in zip(
        stages, itertools.product((hl.min, hl.max), (1, 0)), strict=True
    ):
        stage[x, y] = pick(*(last[x + d * (1 - down), y + d * down] for d in range(5)))
        last = stage
    hat = hl.Func("hat")
    hat[x, y] = source[x + 4, y + 4] - last[x, y]
    hat.tile(x, y, xi, yi, 256, 32).vectorize(xi, lanes(np.uint8))
    for stage in stages[:3]:
        stage.compute_at(hat, x).vectorize(x, lanes(np.uint8))
    return hat, [width, height]


def _rotate(width: int, height: int) -> Output:
    source, turned = image(np.float32, width, height), hl.Func("turned")
    cos, sin = hl.f32(0.96), hl.f32(0.28)
    u, v = cos * x + sin * y - hl.f32(0.12 * height), cos * y - sin * x + hl.f32(0.16 * width)
    i, j = hl.clamp(hl.i32(u), 0, width - 2), hl.clamp(hl.i32(v), 0, height - 2)
    rows = [hl.lerp(source[i, j + d], source[i + 1, j + d], hl.fract(u)) for d in (0, 1)]
    turned[x, y] = hl.lerp(*rows, hl.fract(v))
    return turned.tile(x, y, xi, yi, 64, 16).vectorize(xi, lanes(np.float32)), [width, height]


def _colour_cube(width: int, height: int) -> Output:
    source, cube = image(np.uint8, width, height, 3), image(np.int32, 32, 32, 32)
    graded = hl.Func("graded")
    graded[x, y] = hl.u8(cube[tuple(hl.i32(source[x, y, n]) >> 3 for n in range(3))])
    return graded.vectorize(x, lanes(np.int32)), [width, height]


def _block_transform(width: int, height: int) -> Output:
    source, basis = image(np.float32, width, height), image(np.float32, 16, 16, high=1)
    down, across = hl.Func("down"), hl.Func("across")
    down[x, y] = sum(basis[k, y % 8] * source[x, y // 8 * 8 + k] for k in range(8))
    across[x, y] = sum(basis[x % 16, k] * down[x // 16 * 16 + k, y] for k in range(16))
    across.tile(x, y, xi, yi, 16, 8, hl.TailStrategy.RoundUp).vectorize(xi)
    down.compute_at(across, x).vectorize(x, 16)
    return across, [width, height]


def _diffuse(width: int, height: int) -> Output:
    last, steps = image(np.float32, width + 6, height + 6), [hl.Func(f"step{n}") for n in range(3)]
    for step in steps:
        around = last[x, y + 1] + last[x + 2, y + 1] + last[x + 1, y] + last[x + 1, y + 2]
        step[x, y] = hl.f32(0.6) * last[x + 1, y + 1] + hl.f32(0.1) * around
        last = step
    last.tile(x, y, xi, yi, 32, 16).vectorize(xi, lanes(np.float32))
    for step in steps[:-1]:
        step.compute_at(last, x).vectorize(x, lanes(np.float32))
    return last, [width, height]


def _census(width: int, height: int) -> Output:
    source, bits, cost = image(np.uint8, width + 16, height + 2), hl.Func("bits"), hl.Func("cost")
    around = [place for place in itertools.product(range(3), repeat=2) if place != (1, 1)]
    bits[x, y] = sum(
        hl.select(source[x + i, y + j] > source[x + 1, y + 1], hl.u8(1 << n), hl.u8(0))
        for n, (i, j) in enumerate(around)
    )
    cost[x, y] = hl.min(*(hl.popcount(bits[x, y] ^ bits[x + d, y]) for d in (3, 5, 8, 13)))
    bits.compute_at(cost, y).vectorize(x, lanes(np.uint8))
    return cost.vectorize(x, lanes(np.uint8)), [width, height]


def _halve(width: int, height: int) -> Output:
    source = image(np.uint16, 2 * width + 4, 2 * height + 4)
    down, half, weights = hl.Func("down"), hl.Func("half"), (1, 4, 6, 4, 1)
    down[x, y] = sum(w * source[x, 2 * y + d] for d, w in enumerate(weights))
    half[x, y] = hl.u16(sum(w * hl.u32(down[2 * x + d, y]) for d, w in enumerate(weights)) >> 8)
    down.compute_at(half, y).vectorize(x, lanes(np.uint16))
    return half.vectorize(x, lanes(np.uint16)), [width, height]


def _normals(width: int, height: int) -> Output:
    depth, normal = image(np.float32, width + 2, height + 2), hl.Func("normal")
    dx, dy = depth[x + 2, y + 1] - depth[x, y + 1], depth[x + 1, y + 2] - depth[x + 1, y]
    normal[x, y, c] = hl.mux(c, [dx, dy, 1.0]) / hl.sqrt(dx * dx + dy * dy + 1)
    normal.bound(c, 0, 3).reorder(c, x, y).unroll(c).vectorize(x, lanes(np.float32))
    return normal, [width, height, 3]


def _guided(width: int, height: int) -> Output:
    """Every stage at the root."""
    source = image(np.float32, width + 8, height + 8)
    mean, square, gain, out = (hl.Func(name) for name in ("mean", "square", "gain", "out"))
    mean[x, y] = sum(source[x + d, y + d] for d in range(5)) / 5
    square[x, y] = sum(source[x + d, y + d] * source[x + d, y + d] for d in range(5)) / 5
    spread = square[x, y] - mean[x, y] * mean[x, y]
    gain[x, y] = spread / (spread + 50)
    out[x, y] = hl.lerp(mean[x + 1, y + 1], source[x + 3, y + 3], gain[x, y + 2] + gain[x + 2, y])
    for stage in (mean, square, gain, out):
        stage.compute_root().vectorize(x, lanes(np.float32))
    return out, [width, height]


def _row_statistics(width: int, height: int) -> Output:
    source, r = image(np.float32, width, height), hl.RDom([(0, width // 16)])
    parts, total, scaled = hl.Func("parts"), hl.Func("total"), hl.Func("scaled")
    parts[x, y] += source[16 * r.x + x, y] * source[16 * r.x + x, y]
    total[y] = hl.fast_inverse_sqrt(sum(parts[n, y] for n in range(16)))
    scaled[x, y] = source[x, y] * total[y]
    total.compute_at(scaled, y)
    parts.compute_at(scaled, y).vectorize(x, 16).update().vectorize(x, 16)
    return scaled.vectorize(x, lanes(np.float32)), [width, height]


def _dither(width: int, height: int) -> Output:
    """Scalar, with a chain along each row."""
    source, r = image(np.uint8, width, height), hl.RDom([(1, width - 1)])
    carried, dots = hl.Func("carried"), hl.Func("dots")
    carried[x, y] = hl.i16(source[x, y])
    before = carried[r.x - 1, y]
    carried[r.x, y] += (before - hl.select(before > 127, hl.i16(255), hl.i16(0))) * 7 >> 4
    dots[x, y] = hl.select(carried[x, y] > 127, hl.u8(255), hl.u8(0))
    carried.compute_at(dots, y).vectorize(x, lanes(np.int16)).update().unscheduled()
    return dots.vectorize(x, lanes(np.int16)), [width, height]


_ALL = (_rank_of_nine, _top_hat, _rotate, _colour_cube, _block_transform, _diffuse, _census)
_ALL += (_halve, _normals, _guided, _row_statistics, _dither)
PIPELINES = {function.__name__[1:]: function for function in _ALL}
IN_CACHE, FULL_SIZE = (256, 96), (3072, 1728)
