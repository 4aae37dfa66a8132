import textwrap

import pytest
from lanescope.profiler import formats
from lanescope.profiler.options import Options
from lanescope.workspace.locations import line_shares, lines_of_site

from tests.support.scripts import profile_script

HELPERS = """
    import halide as hl
    x = hl.Var("x")

    def waves(value, count):
        for _ in range(count):
            value = hl.sin(value)
        return value

    def stage(source, count):
        made = hl.Func()
        made[x] = waves(source[x], count)
        return made.compute_root()
"""
SCRIPT = """
    import halide as hl
    from helpers import stage, waves, x

    ramp = hl.Func("ramp")
    ramp[x] = hl.f32(x)
    light = stage(ramp, 1)
    heavy = stage(light, 9)
    first = waves(heavy[x], 2)
    second = waves(heavy[x] + 1, 2)
    left, out = hl.Func("left"), hl.Func("out")
    left[x] = first
    out[x] = left[x] + second
    out.realize([20000])
"""


@pytest.mark.parametrize("target", ["cpu", "halide"])
def test_a_line_that_calls_a_helper_has_the_share_of_what_that_call_made(tmp_path, target):
    script, helpers = tmp_path / "main.py", tmp_path / "helpers.py"
    for path, text in ((script, SCRIPT), (helpers, HELPERS)):
        path.write_text(textwrap.dedent(text))
    recordings = profile_script(script, Options(target, runs=1, is_quick=True)).recordings
    (recording,) = formats.decode(formats.encode(recordings))
    lines, inner = (line_shares(recording, str(path)) for path in (script, helpers))
    funcs = {func.name: func.share for func in recording.funcs}
    light, heavy = lines[7], lines[8]
    assert light.func != heavy.func and light.share < heavy.share
    assert (light.share, heavy.share) == pytest.approx(
        (funcs[light.func], funcs[heavy.func]), abs=0.02
    )
    assert sum(each.share for each in lines.values()) == pytest.approx(1, abs=0.02)
    assert inner[12].share == pytest.approx(light.share + heavy.share, abs=0.05)
    (site,) = (func.site for func in recording.funcs if func.name == heavy.func)
    assert [lines_of_site(recording, str(path), site) for path in (script, helpers)] == [[8], [12]]
    if target == "cpu":  # Halide leaves no mark of an inlined Func
        assert (lines[9].func, lines[10].func) == ("left", "out")
