"""The pipelines on which benchmarks/simulator.py compares the simulator with measurement."""

from __future__ import annotations

import random
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lanescope.halide as hl
import numpy as np
import simulator_kept_out as kept_out
import simulator_pipelines as varied
from lanescope.halide.internal import funcs_by_key

sys.modules["halide"] = hl
EXAMPLES = Path(__file__).parent.parent / "resources" / "examples"
Built = tuple[Any, list[Any]]  # a Pipeline and its outputs

# Sizes at which the buffers fit a 512 KiB L2.
SMALL = {
    "blur": (320, 192),
    "sharpen": (128, 80),
    "matmul": (128, 96),
    "equalize": (320, 256),
    "column_scan": (192, 96),
    "tile_metric": (256, 128),
    "conv_relu": (20, 8),
    "corners": (256, 120),
    "demosaic": (256, 128),
    "pyramid": (160, 96),
    "tile_metric_first_draft": (256, 128),
    "transpose": (192, 192),
    "dilate": (512, 256),
    "resize": (256, 128),
    "integral": (256, 128),
    "to_rgb": (320, 192),
}
MORE = """bilateral blend convolve gaussian grey int_matmul integral median resize softmax tone
    transpose"""
SMALL |= {f"pipelines/{name}": (256, 128) for name in MORE.split()}
# No prediction for these has been used to change the model. Replace any that you work on.
KEPT_OUT = set(kept_out.PIPELINES)
VARIED = varied.PIPELINES | kept_out.PIPELINES
SMALL |= dict.fromkeys(VARIED, varied.IN_CACHE)
KEPT_OUT |= {"median", "gamma", "to float", "hash", "distance", "running maximum"}
KEPT_OUT_SEEDS = range(100, 130)  # of random schedules; work on the model with those below 100
RANKED = {"blur": (768, 512), "sharpen": (384, 256), "corners": (384, 256)}


def _image(dtype: type, *extents: int) -> Any:
    return hl.Buffer(np.random.default_rng(2).uniform(0, 255, extents[::-1]).astype(dtype)).copy()


def _transpose(x: Any, y: Any, xi: Any, yi: Any, width: int, height: int) -> tuple[Any, list[int]]:
    turned = hl.Func("turned")
    turned[x, y] = _image(np.float32, height, width)[y, x]
    return turned.tile(x, y, xi, yi, 16, 16).vectorize(xi, 8), [width, height]


def _dilate(x: Any, y: Any, xi: Any, yi: Any, width: int, height: int) -> tuple[Any, list[int]]:
    image = _image(np.uint8, width + 64, height + 6)
    down, dilated = hl.Func("down"), hl.Func("dilated")
    down[x, y] = hl.max(*(image[x, y + offset] for offset in range(7)))
    dilated[x, y] = hl.max(*(down[x + offset, y] for offset in range(7)))
    down.compute_at(dilated, y).vectorize(x, 32)
    return dilated.vectorize(x, 32), [width, height]


def _resize(x: Any, y: Any, xi: Any, yi: Any, width: int, height: int) -> tuple[Any, list[int]]:
    image = _image(np.float32, width, height)
    down, resized = hl.Func("down"), hl.Func("resized")
    row, column = 2 * y // 3, 2 * x // 3
    down[x, y] = hl.lerp(image[x, row], image[x, row + 1], hl.f32(2 * y % 3) / 3)
    resized[x, y] = hl.lerp(down[column, y], down[column + 1, y], hl.f32(2 * x % 3) / 3)
    down.compute_at(resized, y).vectorize(x, 8)
    return resized.vectorize(x, 8), [width, height]


def _integral(x: Any, y: Any, xi: Any, yi: Any, width: int, height: int) -> tuple[Any, list[int]]:
    across, down, total = hl.RDom([(1, width - 1)]), hl.RDom([(1, height - 1)]), hl.Func("total")
    total[x, y] = hl.u32(_image(np.uint8, width, height)[x, y])
    total[across.x, y] += total[across.x - 1, y]
    total[x, down.x] += total[x, down.x - 1]
    total.vectorize(x, 16).update(0).unscheduled()
    total.update(1).reorder(x, down.x).vectorize(x, 16)
    return total, [width, height]


def _to_rgb(x: Any, y: Any, xi: Any, yi: Any, width: int, height: int) -> tuple[Any, list[int]]:
    luma = hl.i16(_image(np.uint8, width, height)[x, y])
    chroma = _image(np.uint8, width // 2, height // 2, 2)
    u, v = (hl.i16(chroma[x // 2, y // 2, plane]) - 128 for plane in range(2))
    c, rgb = hl.Var("c"), hl.Func("rgb")
    shifts = [(90 * v) >> 6, (-22 * u - 46 * v) >> 6, (113 * u) >> 6]
    rgb[x, y, c] = hl.u8_sat(luma + hl.mux(c, shifts))
    return rgb.bound(c, 0, 3).reorder(c, x, y).unroll(c).vectorize(x, 32), [width, height, 3]


OWN_PIPELINES = {
    function.__name__[1:]: function
    for function in (_transpose, _dilate, _resize, _integral, _to_rgb)
}


def with_buffer(output: Any, extents: list[int]) -> Built:
    return hl.Pipeline(output), [hl.Buffer(output.type(), extents)]


def workload(name: str, schedule: str = "cpu", size: tuple[int, ...] = ()) -> Built:
    if name in VARIED:
        return with_buffer(*VARIED[name](*size or varied.FULL_SIZE))
    if name in OWN_PIPELINES:
        width, height = size or (2560, 1440)
        return with_buffer(*OWN_PIPELINES[name](*hl.vars("x y xi yi"), width, height))
    folder = Path(__file__).parent if name.startswith("pipelines/") else EXAMPLES
    return runpy.run_path(str(folder / f"{name}.py"))["build"](schedule, *size)


def random_schedule(name: str, seed: int) -> Built:
    """Tiles the output; each stage is then inline, at the root, in the tile or slid along it."""
    pipeline, outputs = workload(name, "none", RANKED[name])
    choose = random.Random(f"{name} {seed}").choice
    *stages, last = (f for key, f in funcs_by_key(pipeline).items() if "repeat_edge" not in key)
    x, y = last.args()[:2]
    xi, yi = hl.vars("xi yi")
    width = choose([16, 32, 64, 128, 256, RANKED[name][0]])
    lanes = min(width, choose([1, 4, 8, 8, 16, 16, 32]))
    last.tile(x, y, xi, yi, width, choose([2, 4, 8, 32, 128]))
    if last.dimensions() == 3 and choose([False, True]):
        last.reorder(xi, yi, last.args()[2], x, y)
    if choose([False, False, True]):
        last.reorder(y, x)
    if lanes > 1:
        last.vectorize(xi, lanes)
    places = ["root", "tile", "slide", "row"]
    for stage in reversed([stage for stage in stages if stage.dimensions() == 2]):
        place = choose([*places, "inline"])
        if place == "inline":
            continue
        # A producer may be computed no further in than its consumers.
        places = places[: {"root": 1, "tile": 2}.get(place, 4)]
        if place == "root":
            stage.compute_root()
        else:
            stage.compute_at(last, x if place == "tile" else yi)
        if place == "slide":
            stage.store_at(last, x)
        if (stage_lanes := choose([1, 8, 8, 16, 16])) > 1:
            stage.vectorize(stage.args()[0], stage_lanes)
    return pipeline, outputs


def _row(dtype: type, length: int, seed: int = 0) -> Any:
    values = np.random.default_rng(seed).uniform(1, 250, length + 16)
    return hl.Buffer(values.astype(dtype)).copy()


def _map(length: int, lanes: int, value: Callable[[Any], Any]) -> Built:
    x, result = hl.Var("x"), hl.Func("result")
    result[x] = value(x)
    if lanes > 1:
        result.vectorize(x, lanes)
    return hl.Pipeline(result), [hl.Buffer(result.type(), [length])]


def _scan(length: int, dtype: type, step: Callable[[Any, Any], Any]) -> Built:
    row, x, r, result = _row(dtype, length), hl.Var("x"), hl.RDom([(1, length - 1)]), hl.Func()
    result[x] = hl.undef(row.type())
    result[r.x] = step(result[r.x - 1], row[r.x])
    return hl.Pipeline(result), [_row(dtype, length - 16)]


def _histogram(length: int) -> Built:
    row, x, r, counts = _row(np.uint8, length), hl.Var("x"), hl.RDom([(0, length)]), hl.Func()
    counts[x] = 0
    counts[hl.i32(row[r.x])] += 1
    return hl.Pipeline(counts), [hl.Buffer(hl.Int(32), [256])]


def _matmul_tile(depth: int) -> Built:
    left, right = _row(np.float32, 4 * depth), _row(np.float32, 16 * depth)
    x, y, k = hl.Var("x"), hl.Var("y"), hl.RDom([(0, depth)])
    dot, tile = hl.Func("dot"), hl.Func("tile")
    dot[x, y] += left[4 * k.x + y] * right[16 * k.x + x]
    tile[x, y] = dot[x, y]
    dot.compute_root().vectorize(x).unroll(y).update().reorder(x, y, k.x).vectorize(x).unroll(y)
    return hl.Pipeline(tile.vectorize(x)), [hl.Buffer(hl.Float(32), [16, 4])]


def inner_loop(name: str, scale: int) -> Built:
    """One loop whose data fits L1. Its trip count is in proportion to `scale`, 1 or 2."""
    n = 1024 * scale
    f, g = _row(np.float32, n), _row(np.float32, n, 1)
    words, raw, other = _row(np.uint16, 4 * n), _row(np.uint8, 8 * n), _row(np.uint8, 4 * n, 1)

    def sobel(x: Any) -> Any:
        wide = [hl.i16(raw[x + offset]) for offset in range(6)]
        return hl.u8_sat(hl.absd(wide[0], wide[2]) + 2 * hl.absd(wide[3], wide[5]))

    def polynomial(x: Any) -> Any:
        total = f[x]
        for term in range(8):
            total = total * g[x] + hl.f32(1 / (term + 2))
        return total

    def grey(x: Any) -> Any:
        red, green, blue = (hl.u32(raw[3 * x + channel]) for channel in range(3))
        return hl.u8((77 * red + 150 * green + 29 * blue) >> 8)

    def blend(x: Any) -> Any:
        return hl.lerp(raw[x], other[x], other[x + 8])

    def median(x: Any) -> Any:
        a, b, c = (raw[x + offset] for offset in range(3))
        return hl.max(hl.min(a, b), hl.min(hl.max(a, b), c))

    def scramble(x: Any) -> Any:
        mixed = hl.u32(words[x]) * 40503 + hl.u32(x)
        return (mixed ^ (mixed >> 15)) * 7919

    loops = {
        "median": lambda: _map(4 * n, 32, median),
        "gamma": lambda: _map(n, 8, lambda x: hl.u8(hl.pow(f[x] / 256, hl.f32(0.45)) * 255)),
        "to float": lambda: _map(n, 16, lambda x: hl.f32(raw[x]) * 0.25 - 1),
        "hash": lambda: _map(n, 1, scramble),
        "distance": lambda: _map(n, 8, lambda x: hl.sqrt(f[x] * f[x] + g[x] * g[x])),
        "running maximum": lambda: _scan(n, np.float32, lambda old, new: hl.max(old - 1, new)),
        "16-bit blur": lambda: _map(2 * n, 16, lambda x: sum(words[x + i] for i in range(3)) // 3),
        "float stencil": lambda: _map(n, 8, lambda x: sum(f[x + i] * (i + 0.5) for i in range(5))),
        "matmul tile": lambda: _matmul_tile(128 * scale),
        "recursive filter": lambda: _scan(n, np.float32, lambda old, new: old * 0.875 + new / 8),
        "scalar RGB to grey": lambda: _map(n, 1, grey),
        "vector RGB to grey": lambda: _map(2 * n, 16, grey),
        "exp, sqrt, divide": lambda: _map(n, 8, lambda x: hl.exp(f[x] / 99) / hl.sqrt(g[x])),
        "table look-up": lambda: _map(n, 8, lambda x: f[hl.i32(raw[x])]),
        "histogram": lambda: _histogram(n),
        "integer divide": lambda: _map(n, 1, lambda x: hl.u32(words[x]) // hl.u32(other[x])),
        "sobel": lambda: _map(4 * n, 32, sobel),
        "polynomial": lambda: _map(n, 8, polynomial),
        "downsample": lambda: _map(n, 16, lambda x: (words[2 * x] + words[2 * x + 1]) >> 1),
        "blend": lambda: _map(4 * n, 32, blend),
        "prefix sum": lambda: _scan(n, np.int32, lambda old, new: old + new),
        "threshold": lambda: _map(n, 1, lambda x: hl.select(f[x] > g[x], f[x] * 2, g[x] - 1)),
    }
    return loops[name]()


INNER_LOOPS = (
    *("16-bit blur", "float stencil", "matmul tile", "recursive filter", "scalar RGB to grey"),
    *("vector RGB to grey", "exp, sqrt, divide", "table look-up", "histogram", "integer divide"),
    *("sobel", "polynomial", "downsample", "blend", "prefix sum", "threshold"),
    *("median", "gamma", "to float", "hash", "distance", "running maximum"),
)
