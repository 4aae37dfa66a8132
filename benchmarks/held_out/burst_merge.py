"""Merging a burst of raw frames: align each tile at half size, and average the tiles that match."""

import halide as hl
import numpy as np

FRAMES, TILE, REACH = 4, 16, 2


def build(schedule="cpu", width=2048, height=1536):
    rng = np.random.default_rng(54)
    scene = rng.integers(0, 3800, (height, width), np.uint16)
    burst = [np.roll(scene, (2 * (n % 3), -2 * (n % 2)), (0, 1)) for n in range(FRAMES)]
    burst = np.array(burst) + rng.integers(0, 256, (FRAMES, height, width), np.uint16)
    raw = hl.BoundaryConditions.mirror_interior(hl.Buffer(burst).copy(), [(0, width), (0, height)])
    x, y, n, tx, ty, dx, dy, lane = hl.vars("x y n tx ty dx dy lane")
    names = "half", "columns", "distance", "best", "weight", "shares", "merged"
    half, columns, distance, best, weight, shares, merged = (hl.Func(name) for name in names)
    rows, lanes = hl.RDom([(0, TILE)]), hl.RDom([(0, TILE)])
    search = hl.RDom([(-REACH, 2 * REACH + 1)] * 2)

    half[x, y, n] = (sum(raw[2 * x + i, 2 * y + j, n] for j in (0, 1) for i in (0, 1)) + 2) >> 2
    px, py = TILE * tx + lane, TILE * ty + rows.x
    columns[lane, dx, dy, tx, ty, n] = hl.u16(0)
    columns[lane, dx, dy, tx, ty, n] += hl.absd(half[px, py, 0], half[px + dx, py + dy, n])
    distance[dx, dy, tx, ty, n] = hl.u32(0)
    distance[dx, dy, tx, ty, n] += hl.u32(columns[lanes.x, dx, dy, tx, ty, n])
    best[tx, ty, n] = (hl.u32(1 << 30), 0, 0)
    found, so_far = distance[search.x, search.y, tx, ty, n], best[tx, ty, n]
    best[tx, ty, n] = tuple(
        hl.select(found < so_far[0], new, so_far[at])
        for at, new in enumerate((found, search.x, search.y))
    )
    weight[tx, ty, n] = hl.clamp(2 - hl.f32(best[tx, ty, n][0]) / (100 * TILE * TILE), 0, 1)
    others = [weight[tx, ty, frame] for frame in range(1, FRAMES)]
    shares[tx, ty] = tuple(hl.u16(w * 255 / (1 + sum(others))) for w in others)

    tile = x // (2 * TILE), y // (2 * TILE)
    total = hl.u32(raw[x, y, 0]) * (256 - sum(shares[tile][k] for k in range(FRAMES - 1)))
    for frame in range(1, FRAMES):
        ox, oy = (2 * hl.clamp(best[*tile, frame][at], -REACH, REACH) for at in (1, 2))
        total += hl.u32(raw[x + ox, y + oy, frame]) * shares[tile][frame - 1]
    merged[x, y] = hl.u16(total >> 4)
    merged.bound(x, 0, width).bound(y, 0, height)

    if schedule == "cpu":
        merged.tile(x, y, tx, ty, x, y, 2 * TILE, 2 * TILE).vectorize(x).parallel(ty)
        half.compute_root().reorder(x, n, y).parallel(y, 16).vectorize(x, 32)
        for func in (best, shares):
            func.compute_at(merged, ty)
        distance.compute_at(best, search.y).unroll(dx)
        distance.update().atomic().vectorize(lanes.x).unroll(dx)
        columns.compute_at(best, search.y).vectorize(lane).unroll(dx)
        columns.update().reorder(lane, dx, rows.x).vectorize(lane).unroll(dx)
    return hl.Pipeline(merged), [hl.Buffer(hl.UInt(16), [width, height])]
