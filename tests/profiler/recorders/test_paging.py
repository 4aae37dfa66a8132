from types import SimpleNamespace

import numpy as np
import pytest
from lanescope.base import system
from lanescope.base.source import Site
from lanescope.profiler.recorders.threads.paging import FaultCounter
from lanescope.profiler.recorders.threads.sampling import Samples
from lanescope.profiler.recorders.threads.shares import SampleShares

SIZES = {"large": 3 << 18, "half": 3 << 17, "small": 4096, "inlined": None}
ROWS = {name: SimpleNamespace(peak_bytes=size) for name, size in SIZES.items()}


def counted(pages, runs=3):
    counter = FaultCounter()
    for _ in range(runs):
        with counter.run():
            np.frombuffer(system.zeroed_pages(4096 * pages), np.uint8)[::4096] = 1
    return counter.by_func(ROWS)


@pytest.mark.skipif(not system.IS_LINUX, reason="only Linux counts them")
def test_page_faults_go_to_the_large_buffers_by_their_size():
    paging = counted(300)
    assert paging.keys() == {"large", "half"}
    assert paging["large"].faults == pytest.approx(2 * paging["half"].faults, abs=2)
    assert paging["large"].faults >= 200
    assert counted(300, runs=1) == {}, "a first run finds every page new"


@pytest.mark.parametrize(
    ("has_kernel_time", "wanted"), [(False, [30, 10, 20]), (True, [15, 5, 20])]
)
def test_a_func_pays_for_its_page_faults_once(has_kernel_time, wanted):
    code = SimpleNamespace(owners=lambda *_: [Site(None, name, name) for name in "ggf"])
    samples = Samples(np.array([15, 5, 20]), 1e-3, "", has_kernel_time)
    shares = SampleShares(code, samples, "fg", "f")
    shares.add_kernel_time({"g": 0.02})
    assert shares.weighted_hits.tolist() == pytest.approx(wanted)
