import numpy as np
import pytest
from matmul_f16 import matmul


@pytest.mark.parametrize(("m", "k", "n"), [(256, 512, 256), (130, 70, 200), (40, 130, 24)])
def test_matmul(m, k, n):
    rng = np.random.default_rng(4)
    a, b = rng.random((m, k)).astype(np.float16), rng.random((k, n)).astype(np.float16)
    np.testing.assert_allclose(matmul(a, b), a.astype(np.float64) @ b.astype(np.float64), 1e-3)
