"""Changes of schedule that each relieve one limit, for `benchmarks/simulator.py gains`.

Each function gives its output and that output's extents, before or after the change.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import lanescope.halide as hl
import numpy as np
from simulator_pipelines import Output, image, lanes, x, xi, y, yi

FLOATS = lanes(np.float32)


def _fuse(dtype: type, width: int, height: int, after: bool) -> Output:
    """Four light stages, at the root and then in pieces of a row."""
    stages, wide = [hl.Func(f"stage{n}") for n in range(4)], lanes(dtype)
    seed = image(dtype, width)
    stages[0][x, y] = seed[x % 1024] + hl.cast(seed.type(), y)
    for number in range(1, 4):
        stages[number][x, y] = stages[number - 1][x, y] + stages[(number - 1) // 2][x, y]
    r, total = hl.RDom([(0, height)]), hl.Func("total")
    total[x] = hl.cast(seed.type(), 0)
    total[x] += stages[3][x, r.x] - stages[0][x, r.x]
    total.vectorize(x, wide).update().split(x, x, xi, 1024).reorder(xi, x, r.x).vectorize(xi, wide)
    for stage in stages:
        (stage.compute_at(total, x) if after else stage.compute_root()).vectorize(x, wide)
    return total, [width]


def _strips(width: int, taps: int, after: bool) -> Output:
    """Rows that leave L1, and then strips whose rows stay in it."""
    source, summed = image(np.float32, width, 16 + taps), hl.Func("summed")
    summed[x, y] = sum(source[x, y + d] for d in range(taps))
    if after:
        return summed.split(x, x, xi, 128).reorder(xi, y, x).vectorize(xi, FLOATS), [width, 16]
    return summed.vectorize(x, FLOATS), [width, 16]


def _by_rows(width: int, height: int, after: bool) -> Output:
    source, scaled = image(np.float32, width, height), hl.Func("scaled")
    scaled[x, y] = source[x, y] * 3 + 1
    scaled.vectorize(x, FLOATS)
    return scaled if after else scaled.reorder(y, x), [width, height]


def _interleave(step: Callable[[Any, Any], Any], dtype: type, wide: int, after: bool) -> Output:
    """One long chain at a time, and then four together."""
    source, r = image(dtype, 2048 + 64, high=2), hl.RDom([(0, 2048)])
    chain, result = hl.Func("chain"), hl.Func("result")
    chain[x, y] = hl.cast(source.type(), y + 1)
    chain[x, y] = step(chain[x, y], source[r.x + y])
    result[x, y] = chain[x, y]
    result.split(y, y, yi, 4 if after else 1).unroll(yi).vectorize(x, wide)
    chain.compute_at(result, y).vectorize(x, wide).unroll(y)
    chain.update().reorder(x, y, r.x).vectorize(x, wide).unroll(y)
    return result, [wide, 16]


def _scan_rows(after: bool) -> Output:
    source, r, scan = image(np.float32, 1024, 8), hl.RDom([(1, 1023)]), hl.Func("scan")
    scan[x, y] = source[x, y]
    scan[r.x, y] = scan[r.x - 1, y] * 0.75 + source[r.x, y]
    scan.vectorize(x, FLOATS).update().unscheduled()
    if after:
        scan.update().split(y, y, yi, 2).reorder(yi, r.x, y).unroll(yi)
    return scan, [1024, 8]


def _count(after: bool) -> Output:
    """Nearly all in one bin, so that each count awaits the store before it."""
    source, r = image(np.uint8, 4096, 4, high=1.02), hl.RDom([(0, 4096)])
    counts = hl.Func("counts")
    counts[x, y] = 0.0
    counts[hl.i32(source[r.x, y]), y] += 1.0
    counts.vectorize(x, FLOATS).update().unscheduled()
    if after:
        counts.update().split(y, y, yi, 4).reorder(yi, r.x, y).unroll(yi)
    return counts, [256, 4]


def _hoist(value: Callable[[Any], Any], after: bool) -> Output:
    """A costly factor of the column alone, for each point and then once."""
    source, row = image(np.float32, 256, 64), image(np.int32, 256, seed=1)
    factor, result = hl.Func("factor"), hl.Func("result")
    factor[x] = value(row[x])
    result[x, y] = source[x, y] * factor[x]
    if after:
        factor.compute_root().vectorize(x, FLOATS)
    return result.vectorize(x, FLOATS), [256, 64]


def _vectorize(dtype: type, value: Callable[[Any, Any], Any], wide: int, after: bool) -> Output:
    source, result = image(dtype, 1024, 4), hl.Func("result")
    result[x, y] = value(source[x, y], source[x, 3 - y])
    return result.vectorize(x, wide * (4 if after else 1)), [1024, 4]


def _powers(value: Any, other: Any) -> Any:
    for _ in range(3):
        value, other = value * other, value * value
    return value + other


def _network(value: Any, other: Any) -> Any:
    for shift in (3, 5, 7):
        value, other = hl.min(value, other + shift), hl.max(value ^ shift, other)
    return value - other


CHANGES: dict[str, Callable[[bool], Output]] = {
    "fuse floats, from L2": partial(_fuse, np.float32, 2048, 16),
    "fuse floats, from L3": partial(_fuse, np.float32, 2048, 128),
    "fuse floats, from DRAM": partial(_fuse, np.float32, 4096, 2048),
    "fuse words, from L3": partial(_fuse, np.uint16, 4096, 128),
    "fuse words, from DRAM": partial(_fuse, np.uint16, 8192, 2048),
    "strips of 7 rows": partial(_strips, 4160, 7),
    "strips of 15 rows": partial(_strips, 2112, 15),
    "by rows, in L2": partial(_by_rows, 512, 128),
    "by rows, in DRAM": partial(_by_rows, 4000, 3000),
    "interleave sums": partial(_interleave, lambda old, new: old + new, np.float32, 8),
    "interleave filters": partial(_interleave, lambda old, new: old * 0.5 + new, np.float32, 8),
    "interleave hashes": partial(_interleave, lambda old, new: old * 40503 ^ new, np.uint32, 8),
    "interleave scans": _scan_rows,
    "interleave counts": _count,
    "hoist a division": partial(_hoist, lambda v: 7 / hl.sqrt(hl.f32(v) + 1)),
    "hoist an exponential": partial(_hoist, lambda v: hl.exp(hl.f32(v) / 99)),
    "hoist a look-up": partial(_hoist, lambda v: image(np.float32, 256)[v & 255]),
    "widen multiplies": partial(_vectorize, np.float32, _powers, 2),
    "widen a network": partial(_vectorize, np.uint8, _network, 16),
    "widen a copy": partial(_vectorize, np.uint16, lambda value, other: value + other, 8),
}
