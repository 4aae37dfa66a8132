"""Pipelines that are right at every size as written, for our language or Halide's.

Each takes the module, and gives its output, its inputs, and their shapes for an output's size.
"""

import importlib
from typing import NamedTuple

import numpy as np
from lanescope.schedule.files import ScheduleFile, schedule_names


class Sized(NamedTuple):
    output: object
    inputs: list
    shapes: object  # (width, height) -> the inputs' shapes, and last the output's
    is_in_place: bool = False  # the output is written over the first input


def _start(hl, *dimensions):
    images = [hl.ImageParam(hl.Int(32), count, f"in{n}") for n, count in enumerate(dimensions)]
    return hl.Var("x"), hl.Var("y"), hl.Func("out"), *images


def gain(hl):
    x, y, out, image = _start(hl, 2)
    out[x, y] = image[x, y] * 3 + 1
    return Sized(out, [image], lambda w, h: [(w, h)] * 2, True)


def _blur(hl, source, x, y, out):
    across = hl.Func("across")
    across[x, y] = source[x, y] * source[x + 1, y] + source[x + 2, y]
    out[x, y] = across[x, y] + across[x, y + 1] * across[x, y + 2]
    return across


def clamped_blur(hl):
    x, y, out, image = _start(hl, 2)
    _blur(hl, hl.BoundaryConditions.mirror_image(image), x, y, out)
    return Sized(out, [image], lambda w, h: [(w, h)] * 2)


def unclamped_blur(hl):
    x, y, out, image = _start(hl, 2)
    _blur(hl, image, x, y, out)
    return Sized(out, [image], lambda w, h: [(w + 2, h + 2), (w, h)])


def loosely_clamped_blur(hl):
    x, y, out, image = _start(hl, 2)
    _blur(hl, hl.BoundaryConditions.repeat_edge(image, [(0, 4096), (0, 4096)]), x, y, out)
    return Sized(out, [image], lambda w, h: [(w + 2, h + 2), (w, h)])


def blur_in_place(hl):
    x, y, out, image = _start(hl, 2)
    _blur(hl, hl.BoundaryConditions.repeat_edge(image), x, y, out).compute_root()
    return Sized(out, [image], lambda w, h: [(w, h)] * 2, True)


def accumulated_product(hl):
    x, y, out, old, left, right = _start(hl, 2, 2, 2)
    k = hl.RDom([(0, left.width())], "k")
    out[x, y] = old[x, y] + hl.sum(left[k.x, y] * right[x, k.x])
    return Sized(out, [old, left, right], lambda w, h: [(w, h), (32, h), (w, 32), (w, h)], True)


def upsample(hl):
    x, y, out, image = _start(hl, 2)
    square = hl.Func("square")
    square[x, y] = image[x, y] * image[x, y]
    out[x, y] = square[x // 2, y // 2] + square[(x + 1) // 2, (y + 1) // 2]
    return Sized(out, [image], lambda w, h: [(w // 2 + 1, h // 2 + 1), (w, h)])


def interleaved(hl):
    x, y, out, image = _start(hl, 3)
    c = hl.Var("c")
    out[c, x, y] = image[c, x, y] + image[c, x + 1, y]
    return Sized(out, [image], lambda w, h: [(3, w + 1, h), (3, w, h)])


def row_sums(hl):
    x, y, out, image = _start(hl, 2)
    total, r = hl.Func("total"), hl.RDom([(0, image.width())], "r")
    total[y] += image[r.x, y]
    out[x, y] = image[x, y] - total[y]
    total.compute_root()
    return Sized(out, [image], lambda w, h: [(w, h)] * 2)


def pooled(hl):
    x, y, out, image = _start(hl, 2)
    r = hl.RDom([(0, 4), (0, 2)], "r")
    source = hl.BoundaryConditions.repeat_edge(image)
    out[x, y] = hl.maximum(source[4 * x + r.x, 2 * y + r.y] * 3)
    return Sized(out, [image], lambda w, h: [(4 * w, 2 * h), (w, h)])


def gradients(hl):
    x, y, out, image = _start(hl, 2)
    gx, gy = hl.Func("gx"), hl.Func("gy")
    gx[x, y] = image[x + 1, y] * image[x, y + 1] - image[x, y]
    gy[x, y] = image[x, y + 1] * image[x + 1, y + 1] - image[x, y]
    out[x, y] = sum(gx[x + i, y + j] * gy[x + i, y] + gy[x, y + j] for i in (0, 1) for j in (0, 2))
    return Sized(out, [image], lambda w, h: [(w + 2, h + 3), (w, h)])


PIPELINES = (
    gain, clamped_blur, unclamped_blur, loosely_clamped_blur, blur_in_place, accumulated_product,
    upsample, interleaved, row_sums,
)  # fmt: skip


def realized(hl, sized, width, height, is_in_place):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 9, s[::-1], np.int32) for s in sized.shapes(width, height)]
    buffers = [hl.Buffer(array) for array in arrays]
    for image, buffer in zip(sized.inputs, buffers, strict=False):
        buffer.set_host_dirty(True)
        image.set(buffer)
    index = 0 if is_in_place else -1
    sized.output.realize(buffers[index])
    buffers[index].copy_to_host()
    return arrays[index]


def under_schedule(module, build, text):
    """Halide cannot clear a schedule, but the only directive here is a `compute_root`."""
    hl = importlib.import_module(module)
    sized, funcs = build(hl), []
    pipeline = hl.Pipeline(sized.output)
    while not funcs or funcs[-1].name() != sized.output.name():
        funcs.append(pipeline.get_func(len(funcs)).compute_inline())
    by_key = dict(zip(schedule_names(func.name() for func in funcs), funcs, strict=True))
    ScheduleFile(text, hl).apply("out", by_key)
    return hl, sized
