import halide
import lanescope.halide
import numpy as np
import pytest

from tests.support.reference import evaluating


def blends(hl, weights):
    x, weight = hl.Var("x"), hl.Buffer(weights)
    ends = [(hl.u8(0), hl.u8(255)), (hl.i16(-32768), hl.i16(32767)), (hl.u32(0), ~hl.u32(0))]
    f = hl.Func()
    f[x] = tuple(hl.lerp(zero, one, weight[x]) for zero, one in ends)
    return [np.array(result).tolist() for result in f.realize([len(weights)])]


@pytest.mark.parametrize(
    "weights",
    [
        np.array([0, 256, 257, 513, 514, 65280, 65535], np.uint16),
        np.array([0, 65536, 65537, 2**24, 16843009, 2**32 - 2**24, 2**32 - 1], np.uint32),
        np.array([0, 0.1, 0.25, 0.5, 0.75, 0.999], np.float32),
    ],
    ids=lambda weights: weights.dtype.name,
)
def test_a_weight_of_another_width_is_rescaled_as_in_halide(weights):
    wanted = blends(halide, weights)
    assert blends(lanescope.halide, weights) == wanted
    with evaluating():
        assert blends(lanescope.halide, weights) == wanted
