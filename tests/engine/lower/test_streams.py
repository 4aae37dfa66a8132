"""Rows of large buffers are requested before they are needed."""

import lanescope.halide as hl
import numpy as np
from lanescope.engine.ir.build import substitute
from lanescope.engine.ir.expr import const
from lanescope.engine.ir.linear import terms_of
from lanescope.engine.ir.stmt import Fetch, variables_in
from lanescope.engine.ir.types import I32

from tests.support.lowering import AVX2, lowered, noise, result, statements

x, y, xi = hl.vars("x y xi")
WIDTH = 1024


def stencil(height):
    pixels = noise((height + 2, WIDTH), np.int32) >> 2
    image, f = hl.Buffer(pixels, name="image"), hl.Func("f")
    f[x, y] = image[x, y] + image[x, y + 1] + image[x, y + 2]
    return f, image, pixels[:-2] + pixels[1:-1] + pixels[2:]


def requested(func, height):
    """Each buffer's rows that the very first iteration asks for."""
    found = set()
    for fetch in statements(lowered(func, [WIDTH, height], AVX2), Fetch):
        at = fetch.load.args[0]
        first = substitute(at, {var: const(I32, var.low) for var in variables_in(at)})
        found.add((fetch.load.storage.name, first.integer // WIDTH))
    return found


def test_a_stencil_asks_only_for_the_rows_that_are_new_next_time():
    f, _, wanted = stencil(300)
    assert requested(f.vectorize(x, 16), 300) == {("image", 3), ("f", 1)}
    assert np.array_equal(result(f, [WIDTH, 300]), wanted)


def test_a_walk_down_a_column_asks_well_ahead():
    f, _, wanted = stencil(300)
    rows = requested(f.split(x, x, xi, 16).reorder(xi, y, x).vectorize(xi), 300)
    assert {name for name, _ in rows} == {"image", "f"}
    assert min(row for _, row in rows) > 8
    assert np.array_equal(result(f, [WIDTH, 300]), wanted)


def test_buffers_that_stay_in_the_cache_are_not_requested():
    assert not requested(stencil(30)[0].vectorize(x, 16), 30)


def test_a_schedule_that_prefetches_is_left_as_it_is():
    f, image, _ = stencil(300)
    f.vectorize(x, 16).prefetch(image, y, y, 2)
    assert {name for name, _ in requested(f, 300)} == {"image"}


def test_a_tall_tile_that_moves_sideways_asks_for_the_lines_beside_it():
    pixels, f = noise((512, 512), np.float32), hl.Func("f")
    f[x, y] = hl.Buffer(pixels)[x, y] * 2
    f.tile(x, y, hl.Var("xi"), hl.Var("yi"), 16, 32).vectorize(hl.Var("xi"))
    fetches = statements(lowered(f, [512, 512], AVX2), Fetch)
    assert [terms_of(each.load.args[0])[0] for each in fetches] == [32, 32]
    assert np.array_equal(result(f, [512, 512]), pixels * 2)
