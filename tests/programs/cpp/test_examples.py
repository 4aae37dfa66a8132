"""The examples in C++. The window's tests run the templates."""

from tests.support.cpp import captured, loop_nest_of
from tests.support.languages import EXAMPLES


def test_the_tile_metric_in_one_pass_agrees_with_its_first_draft_on_the_cpu_and_a_gpu(capfd):
    captured(EXAMPLES / "cpp/tile_metric_first_draft.cpp").check()
    draft = capfd.readouterr().out
    assert draft.startswith("checksum ")
    for target, loop in (("cpu", "vectorized"), ("opencl", "gpu_thread")):
        (call,) = captured(EXAMPLES / "cpp/tile_metric.cpp", target=target).calls
        assert capfd.readouterr().out == draft
        assert loop in loop_nest_of(call)
