"""Pipelines that judge the simulator. No prediction for them has been used to change the model.

They take the form of those in `simulator_pipelines.py`. Move any that you work on there, and write
another.
"""

from __future__ import annotations

import itertools

import lanescope.halide as hl
import numpy as np
from simulator_pipelines import Output, c, image, lanes, x, xi, y, yi

STRIP = 16  # rows of a parallel task


def _to_luma_and_chroma(width: int, height: int) -> Output:
    """From interleaved bytes to planes, in fixed point."""
    packed, planes = image(np.uint8, 3 * width, height), hl.Func("planes")
    red, green, blue = (hl.i16(packed[3 * x + n, y]) for n in range(3))
    luma = (38 * red + 75 * green + 15 * blue) >> 7
    chroma = [((part - luma) * gain >> 7) + 128 for part, gain in ((blue, 72), (red, 91))]
    planes[x, y, c] = hl.u8_sat(hl.mux(c, [luma, *chroma]))
    planes.bound(c, 0, 3).reorder(c, x, y).unroll(c).vectorize(x, lanes(np.uint8))
    return planes.parallel(y, STRIP), [width, height, 3]


def _thin_edges(width: int, height: int) -> Output:
    """Gradients that slide down each strip, and then only their local maxima."""
    source = image(np.uint8, width + 4, height + 4)
    strength, edges = hl.Func("strength"), hl.Func("edges")
    across = hl.i16(source[x + 2, y + 1]) - hl.i16(source[x, y + 1])
    down = hl.i16(source[x + 1, y + 2]) - hl.i16(source[x + 1, y])
    strength[x, y] = hl.abs(across) + hl.abs(down)
    here = strength[x + 1, y + 1]
    in_row = here > hl.max(strength[x, y + 1], strength[x + 2, y + 1])
    in_column = here > hl.max(strength[x + 1, y], strength[x + 1, y + 2])
    edges[x, y] = hl.select(in_row | in_column, hl.u8_sat(here), hl.u8(0))
    edges.split(y, y, yi, STRIP).parallel(y).vectorize(x, lanes(np.uint16))
    strength.store_at(edges, y).compute_at(edges, yi).vectorize(x, lanes(np.uint16))
    return edges, [width, height]


def _displace(width: int, height: int) -> Output:
    """Each word comes from a few columns and rows away, as a map says."""
    source, shift = image(np.uint16, width + 8, height + 8), image(np.uint8, width, height, seed=1)
    moved, by = hl.Func("moved"), hl.i32(shift[x, y])
    moved[x, y] = source[x + (by & 7), y + (by >> 6)]
    return moved.vectorize(x, lanes(np.int32)).parallel(y, STRIP), [width, height]


def _filmic(width: int, height: int) -> Output:
    source, toned = image(np.float32, width, height), hl.Func("toned")
    light = source[x, y] / 64 + hl.f32(0.01)
    curve = light * (hl.f32(2.5) * light + hl.f32(0.03)) / (light * (2 * light + hl.f32(0.6)) + 1)
    toned[x, y] = hl.u16_sat(hl.fast_exp(hl.fast_log(curve) * hl.f32(0.45)) * 65535)
    return toned.vectorize(x, lanes(np.float32)).parallel(y, STRIP), [width, height]


def _smooth_columns(width: int, height: int) -> Output:
    """A recursive filter down narrow bands, whose rows lie far apart."""
    source, r = image(np.float32, width, height), hl.RDom([(1, height - 1)])
    running, smooth = hl.Func("running"), hl.Func("smooth")
    running[x, y] = hl.undef(hl.Float(32))
    running[x, 0] = source[x, 0]
    running[x, r.x] = hl.lerp(running[x, r.x - 1], source[x, r.x], hl.f32(0.25))
    smooth[x, y] = hl.u8(running[x, y])
    smooth.split(x, x, xi, 128).reorder(xi, y, x).parallel(x).vectorize(xi, lanes(np.float32))
    running.compute_at(smooth, x).update(0).vectorize(x, lanes(np.float32))
    running.update(1).reorder(x, r.x).vectorize(x, lanes(np.float32))
    return smooth, [width, height]


def _mix_channels(width: int, height: int) -> Output:
    """A small dense layer at each point, with its sums in registers."""
    source, weights = image(np.float32, width // 8, height, 8), image(np.float32, 8, 8, high=1)
    r, total, mixed = hl.RDom([(0, 8)]), hl.Func("total"), hl.Func("mixed")
    total[x, y, c] += weights[r.x, c] * source[x, y, r.x]
    mixed[x, y, c] = hl.max(total[x, y, c] - 400, 0)
    wide = lanes(np.float32)
    mixed.bound(c, 0, 8).split(x, x, xi, wide).reorder(xi, c, x, y).vectorize(xi).unroll(c)
    total.compute_at(mixed, x).vectorize(x, wide).unroll(c)
    total.update().reorder(x, c, r.x).vectorize(x, wide).unroll(c)
    return mixed.parallel(y, STRIP), [width // 8, height, 8]


def _row_histograms(width: int, height: int) -> Output:
    """Scalar updates at places that the data chooses."""
    source, r = image(np.uint8, width, height), hl.RDom([(0, width)])
    counts = hl.Func("counts")
    counts[x, y] = 0
    counts[hl.i32(source[r.x, y] >> 2), y] += 1
    counts.vectorize(x, lanes(np.int32)).update().parallel(y, STRIP)
    return counts, [64, height]


def _wavelet(width: int, height: int) -> Output:
    """Lifting steps on even and odd columns, each at the root."""
    source = image(np.int16, width + 8, height)
    high, low, bands = hl.Func("high"), hl.Func("low"), hl.Func("bands")
    high[x, y] = source[2 * x + 1, y] - ((source[2 * x, y] + source[2 * x + 2, y]) >> 1)
    low[x, y] = source[2 * x + 2, y] + ((high[x, y] + high[x + 1, y] + 2) >> 2)
    bands[x, y] = hl.select(x % 2 == 0, low[x // 2, y], high[x // 2, y] >> 2 << 2)
    for stage in (high, low):
        stage.compute_root().vectorize(x, lanes(np.int16)).parallel(y, STRIP)
    return bands.vectorize(x, 2 * lanes(np.int16)).parallel(y, STRIP), [width, height]


def _correlate(width: int, height: int) -> Output:
    """A 5 x 5 patch of bytes, in tiles that read a widened copy."""
    source, patch = image(np.uint8, width + 4, height + 4), image(np.int16, 5, 5, high=5)
    widened, score = hl.Func("widened"), hl.Func("score")
    widened[x, y] = hl.i16(source[x, y])
    taps = itertools.product(range(5), repeat=2)
    score[x, y] = sum(patch[i, j] * widened[x + i, y + j] for i, j in taps)
    score.tile(x, y, xi, yi, 128, STRIP).parallel(y).vectorize(xi, lanes(np.int16))
    widened.compute_at(score, x).vectorize(x, lanes(np.int16))
    return score, [width, height]


def _advect(width: int, height: int) -> Output:
    """Doubles, with the side that each difference takes chosen by the data."""
    field, speed = image(np.float64, width // 2 + 2, height + 2), image(np.float32, width, height)
    stepped, wind = hl.Func("stepped"), hl.f64(speed[x, y]) / 256 - 0.5
    here = field[x + 1, y + 1]
    slope = hl.select(wind > 0, here - field[x, y + 1], field[x + 2, y + 1] - here)
    stepped[x, y] = here - wind * slope + (field[x + 1, y] + field[x + 1, y + 2] - 2 * here) / 8
    return stepped.vectorize(x, lanes(np.float64)).parallel(y, STRIP), [width // 2, height]


_ALL = (_to_luma_and_chroma, _thin_edges, _displace, _filmic, _smooth_columns, _mix_channels)
_ALL += (_row_histograms, _wavelet, _correlate, _advect)
PIPELINES = {function.__name__[1:]: function for function in _ALL}
