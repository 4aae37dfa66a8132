import numpy as np
import pytest
from softmax import softmax


@pytest.mark.parametrize(("rows", "columns"), [(128, 1024), (37, 300), (1, 5)])
def test_softmax(rows, columns):
    values = 10 * np.random.default_rng(3).standard_normal((rows, columns), np.float32)
    powers = np.exp(values.astype(np.float64) - values.max(axis=1, keepdims=True))
    expected = powers / powers.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(softmax(values), expected, 1e-4, 1e-12)
