import numpy as np
import pytest
from scatter_add import scatter_add


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(("height", "width", "count"), [(64, 512, 24), (3, 100, 20)])
def test_scatter_add(height, width, count, dtype):
    rng = np.random.default_rng(2)
    table = rng.integers(0, 1000, (height, width)).astype(dtype)
    updates = rng.integers(0, 1000, (count, width)).astype(dtype)
    rows = rng.integers(0, height, count, np.int32)
    expected = table.copy()
    np.add.at(expected, rows, updates)
    np.testing.assert_array_equal(scatter_add(table, rows, updates), expected)
