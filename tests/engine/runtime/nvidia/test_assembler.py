import pytest
from lanescope.engine.runtime.nvidia.assembler import occupancy, read_log
from lanescope.engine.runtime.nvidia.driver import Multiprocessor

H100 = Multiprocessor(2048, 32, 65536, 233472, 1024, 128)
LOG = """\
ptxas info    : 0 bytes gmem
ptxas info    : Compiling entry function 'small' for 'sm_90'
ptxas info    : Function properties for small
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 10 registers, used 0 barriers
ptxas info    : Compiling entry function 'large' for 'sm_90'
ptxas info    : Function properties for large
ptxas         .     344 bytes stack frame, 720 bytes spill stores, 736 bytes spill loads
ptxas info    : Used 255 registers, used 1 barriers, 344 bytes cumulative stack size
ptxas info    : Function properties for helper
    8 bytes stack frame, 4 bytes spill stores, 4 bytes spill loads
"""


def test_the_assemblers_log():
    assert read_log(LOG) == {"small": (10, 0, 0), "large": (255, 720, 344)}


@pytest.mark.parametrize(
    ("threads", "registers", "local_bytes", "expected"),
    [
        (256, 32, 0, (8, 1, None)),
        (256, 33, 0, (6, 0.75, "registers")),
        (128, 255, 0, (2, 0.125, "registers")),
        (256, 24, 32768, (6, 0.75, "local memory")),
        (1, 16, 0, (32, 0.5, "work-group size")),
        (768, 16, 0, (2, 0.75, "work-group size")),
    ],
)
def test_occupancy_and_its_limit(threads, registers, local_bytes, expected):
    assert occupancy(H100, threads, registers, local_bytes) == expected
