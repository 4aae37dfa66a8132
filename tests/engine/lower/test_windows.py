"""Reductions over adjacent windows run along the row, and give the reference's values."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.stmt import Allocate

from tests.support import reference
from tests.support.lowering import lowered, noise, result, statements

x, y = hl.vars("x y")


def pooled(update, width, stride, dtype=np.uint8):
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(noise((14, 27 * stride), dtype)).copy())
    r, f, out = hl.RDom([(-1, width), (0, 7)]), hl.Func("f"), hl.Func("out")
    pixel = image[stride * x + r.x, 7 * y + r.y]
    f[x, y] = hl.cast(image.type(), x + 100)
    f[x, y] = update(f[x, y], pixel, r.x)
    out[x, y] = f[x, y]
    out.vectorize(x, 8)
    f.compute_at(out, x).vectorize(x).update().vectorize(x)
    return out


@pytest.mark.parametrize(
    ("case", "runs_along"),
    [
        ((lambda so_far, pixel, _: so_far + pixel // 3, 8, 8), True),
        ((lambda so_far, pixel, _: hl.max(pixel, so_far), 6, 6, np.int16), True),
        ((lambda so_far, pixel, _: hl.min(so_far, pixel), 3, 3), True),
        ((lambda so_far, pixel, _: so_far + pixel, 4, 2), False),
        ((lambda so_far, pixel, r: so_far + (pixel ^ hl.u8(r)), 4, 4), False),
        ((lambda so_far, pixel, _: so_far // 2 + pixel, 4, 4), False),
        ((lambda so_far, pixel, _: so_far + hl.floor(pixel * 8), 4, 4, np.float32), False),
    ],
)
def test_only_integer_reductions_of_windows_that_tile_the_row_are_reordered(case, runs_along):
    out = pooled(*case)
    names = {each.storage.name for each in statements(lowered(out, [27, 2]), Allocate)}
    assert ("f.lanes" in names) == runs_along
    with reference.evaluating():
        wanted = np.array(out.realize([27, 2]))
    assert np.array_equal(result(out, [27, 2]), wanted)
