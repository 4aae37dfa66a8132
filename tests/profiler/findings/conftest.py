from functools import partial

import pytest

from tests.support.findings import Case, use_avx2


@pytest.fixture
def case(tmp_path, monkeypatch):
    use_avx2(monkeypatch)
    monkeypatch.chdir(tmp_path)
    return partial(Case, tmp_path)
