"""A small producer's vectors reach a consumer that reads them shifted, without memory."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.expr import Op

from tests.support.lowering import AVX2, lowered, nodes, noise, result

x, xo = hl.vars("x xo")


def loads_of(name, func, sizes):
    return [e for e in nodes(lowered(func, sizes, AVX2).body, Op.LOAD) if e.storage.name == name]


@pytest.mark.parametrize(
    ("dtype", "wide"), [(np.uint8, hl.u16), (np.int16, hl.i32), (np.float32, hl.f32)]
)
def test_shifted_vectors_come_from_the_stored_values(dtype, wide):
    pixels, f, g = noise(70, dtype), hl.Func("f"), hl.Func("g")
    f[x] = hl.max(hl.Buffer(pixels)[x], hl.Buffer(pixels[::-1].copy())[x])
    g[x] = wide(f[x]) + wide(f[x + 1]) + wide(f[x + 6])
    f.compute_at(g.split(x, xo, x, 16).vectorize(x), xo).vectorize(x, 16)
    got = result(g, [64])
    values = np.maximum(pixels, pixels[::-1]).astype(got.dtype)
    assert not loads_of("f", g, [64])
    assert np.array_equal(got, values[:64] + values[1:65] + values[6:])


def test_a_value_is_not_named_again_once_its_source_has_changed():
    pixels, f, g = noise(65, np.int16), hl.Func("f"), hl.Func("g")
    f[x] = hl.Buffer(pixels)[x]
    f[x] = f[x] * 3
    g[x] = f[x + 1] - f[x]
    f.compute_at(g.split(x, xo, x, 16).vectorize(x), xo).vectorize(x, 16).update().vectorize(x, 16)
    assert loads_of("f", g, [64])
    assert np.array_equal(result(g, [64]), np.diff(pixels * 3))


def test_an_output_may_overwrite_the_input_that_was_staged():
    pixels, f, g = noise(65, np.int16), hl.Func("f"), hl.Func("g")
    wanted = np.diff(pixels)
    f[x] = hl.Buffer(pixels)[x]
    g[x] = f[x + 1] - f[x]
    f.compute_at(g.split(x, xo, x, 32).vectorize(x, 16).unroll(x), xo).vectorize(x, 16)
    assert loads_of("f", g, [64])
    g.realize(hl.Buffer(pixels[:64]))
    assert np.array_equal(pixels[:64], wanted)
