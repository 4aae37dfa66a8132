"""A stencil's overlapping vectors come out of aligned ones."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.expr import Op
from lanescope.engine.lower import machine_passes
from lanescope.engine.runtime import compiled

from tests.support.lowering import AVX2, AVX512, lowered, nodes, noise, result

x, y = hl.vars("x y")


@pytest.fixture(autouse=True)
def planned_for_avx512(monkeypatch):
    """The shuffles are plain IR, so any CPU can run them."""
    monkeypatch.setattr(compiled, "machine_passes", lambda _: machine_passes(AVX512))


def stencil(dtype, lanes, taps, width):
    pixels, f, g = noise((3, width + max(taps)), dtype), hl.Func("f"), hl.Func("g")
    f[x, y] = hl.Buffer(pixels)[x, y]
    g[x, y] = sum(f[x + n, y] for n in taps[1:]) - f[x + taps[0], y]
    f.compute_at(g.vectorize(x, lanes), y).vectorize(x, lanes)
    shifted = [pixels[:, n : n + width] for n in taps]
    return g, sum(shifted[1:]) - shifted[0]


@pytest.mark.parametrize("spare", [0, 5], ids=["whole", "tail"])
@pytest.mark.parametrize(
    ("dtype", "lanes", "taps"),
    [
        (np.float32, 16, range(9)),
        (np.float32, 32, (0, 3, 17, 40)),
        (np.float64, 8, range(3)),
        (np.int16, 32, range(1, 6)),
        (np.uint8, 64, range(3)),
    ],
)
def test_results_are_those_of_unaligned_loads(dtype, lanes, taps, spare):
    g, wanted = stencil(dtype, lanes, taps, 7 * lanes + spare)
    sizes = wanted.shape[::-1]
    assert nodes(lowered(g, sizes, AVX512).body, Op.SHUFFLE)
    assert np.array_equal(result(g, sizes), wanted)


@pytest.mark.parametrize(("level", "count"), [(AVX512, 2), (AVX2, 9)], ids=["avx512", "avx2"])
def test_nine_taps_take_two_loads_where_a_register_fills_a_line(level, count):
    g, _ = stencil(np.float32, 16, range(9), 320)
    loads = nodes(lowered(g, [320, 3], level).body, Op.LOAD)
    assert len({e.plain for e in loads if e.storage.name == "f"}) == count
