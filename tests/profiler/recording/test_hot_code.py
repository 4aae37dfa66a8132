import numpy as np
import pytest
from lanescope.profiler.recording import Listing
from lanescope.profiler.recording.hot_code import hottest_loop


@pytest.mark.parametrize("back", ["jne .L2", "b.ne .L2", "cbnz x3, .L2", "tbz w1, #3, .L2"])
def test_the_hottest_loop_is_the_innermost_around_the_samples(back):
    lines = [".L1:", "  nop", ".L2:", "  work", f"  {back}", "  nop", f"  {back[:-1]}1"]
    shares = np.array([0, 0.2, 0, 0.7, 0.1, 0, 0], np.float32)
    listing = Listing("Assembly", "\n".join(lines), np.zeros(7, np.int32), shares)
    assert hottest_loop(listing) == range(2, 5)
