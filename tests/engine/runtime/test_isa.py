import pytest
from lanescope.base.errors import HalideError
from lanescope.engine.runtime.isa import Isa, restrict

AVX2 = "sse sse2 sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 fma f16c bmi bmi2 lzcnt"
AVX512 = f"{AVX2} avx512f avx512cd avx512bw avx512dq avx512vl avx512vbmi avx512ifma"
ZEN3 = Isa("x86_64-unknown-linux-gnu", "znver3", frozenset(AVX2.split()))
ZEN4 = Isa("x86_64-unknown-linux-gnu", "znver4", frozenset(AVX512.split()))


def for_target(host, target):
    return restrict(host, frozenset(target.split("-")))


@pytest.mark.parametrize("target", ["host", "", "host-profile", "x86-64-linux-avx-avx2-sse41"])
def test_the_whole_host(target):
    assert for_target(ZEN3, target) is ZEN3


@pytest.mark.parametrize(
    ("target", "has", "lacks"),
    [
        ("x86-64-linux", "sse2", "sse4.1"),
        ("x86-64-linux-sse41", "sse4.1", "avx"),
        ("x86-64-linux-sse41-avx", "avx", "fma"),
        ("x86-64-linux-avx2", "fma", "avx512f"),
        ("x86-64-linux-avx512_skylake", "avx512bw", "avx512vbmi"),
    ],
)
def test_a_lower_level(target, has, lacks):
    isa = for_target(ZEN4, target)
    assert has in isa.features
    assert lacks not in isa.features
    assert isa.cpu != ZEN4.cpu


@pytest.mark.parametrize(
    ("target", "cause"), [("host-avx512", "avx512, which this CPU lacks"), ("arm-64-linux", "arm")]
)
def test_code_that_could_not_run_is_refused(target, cause):
    with pytest.raises(HalideError, match=cause):
        for_target(ZEN3, target)
