"""Calls for the installed Halide to compile, made in our language."""

import lanescope.halide as hl
import numpy as np
from lanescope.engine.launcher import Launcher
from lanescope.halide.internal import call_of
from lanescope.profiler.calls import Call

WIDTH, HEIGHT = 48, 20


def call_for(func, *outputs):
    pipeline, arrays, values = call_of(func, outputs)
    return Call(Launcher(pipeline, frozenset({"host"})), arrays, values)


def everything(traced=False):
    """Stages, a Tuple, fused loops, a window under `async_`, `memoize`, the heap and libm."""
    x, y = hl.vars("x y")
    image, r = hl.ImageParam(hl.Float(32), 2, "image"), hl.RDom([(0, 3)])
    image.set(hl.Buffer(np.random.default_rng(0).random((HEIGHT + 2, WIDTH + 2), np.float32)))
    names = "table", "rows", "pair", "plus", "mixed", "wave", "out"
    table, rows, pair, plus, mixed, wave, out = funcs = [hl.Func(name) for name in names]
    table[x] = hl.cos(x)
    rows[x, y] = image[x, y] * 2
    rows[x, y] += image[x + r, y]
    pair[x, y] = (image[x, y] + 1, image[x, y] + 2)
    plus[x, y] = image[x, y] + 5
    mixed[x, y] = rows[x, y] + rows[x, y + 1] + pair[x, y][0] * pair[x, y][1] + plus[x, y]
    wave[x, y] = hl.sin(mixed[x, y] + table[x % 8])
    out[x, y] = wave[x, y] + wave[x, y + 1]
    table.compute_root().memoize()
    mixed.compute_root().parallel(y)
    rows.compute_at(mixed, y).vectorize(x, 8).update().unscheduled()
    pair.compute_root()
    plus.compute_root().compute_with(pair, x)
    wave.store_root().compute_at(out, y).fold_storage(y, 4).async_()
    out.vectorize(x, 8)
    for func in funcs if traced else ():
        func.trace_stores()
    return call_for(out, hl.Buffer(hl.Float(32), [WIDTH, HEIGHT]))
