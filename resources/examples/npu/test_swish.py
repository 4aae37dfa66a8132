import numpy as np
import pytest
from swish import swish


@pytest.mark.parametrize("slots", [1, 2], ids=["single", "double"])
@pytest.mark.parametrize(
    ("size", "dtype", "tolerance"),
    [(65536, "float32", 1e-5), (10001, "float32", 1e-5), (65536, "float16", 4e-3)],
    ids=["65536-float32", "10001-float32", "65536-float16"],
)
def test_swish(size, dtype, tolerance, slots):
    values = np.random.default_rng(1).standard_normal(size).astype(dtype)
    exact = values.astype(np.float64)
    expected = exact / (1 + np.exp(-exact))
    np.testing.assert_allclose(swish(values, slots), expected, tolerance, tolerance / 100)
