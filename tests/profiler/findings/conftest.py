from functools import partial

import pytest

from tests.support import gpu_findings
from tests.support.findings import Case, use_avx2


@pytest.fixture
def case(tmp_path, monkeypatch):
    use_avx2(monkeypatch)
    monkeypatch.chdir(tmp_path)
    return partial(Case, tmp_path)


@pytest.fixture
def compiled(tmp_path):
    return partial(gpu_findings.compiled, tmp_path)


@pytest.fixture
def fixed(tmp_path):
    return partial(gpu_findings.fixed, tmp_path)
