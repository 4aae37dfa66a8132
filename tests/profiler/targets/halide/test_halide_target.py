import sys

import halide
import lanescope
import numpy as np
import pytest
from lanescope.cli import main
from lanescope.profiler.targets.halide.report import ProfilerTotals

SCRIPT = """\
import halide as hl
x, y = hl.vars("x y")
r = hl.RDom([(0, 400)])
heavy = hl.Func()
heavy[x, y] = hl.u32(x + y)
heavy[x, y] = heavy[x, y] / hl.u32(r.x % 3 + 1) + hl.u32(x * r.x)
light = hl.Func("light")
light[x, y] = heavy[x, y] + 1
heavy.compute_root()
output = hl.Buffer(hl.UInt(32), [64, 32])
for _ in range(3):
    light.realize(output)
"""


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_run_can_be_compared_with_ours(tmp_path, capsys):
    (tmp_path / "s.py").write_text(SCRIPT)
    realize = vars(halide.Func)["realize"]
    for target in ("halide", "cpu"):
        assert main(f"run s.py --target {target} --runs 7 --save {target}.lanes".split()) == 0
    assert vars(halide.Func)["realize"] is realize

    (recording,) = lanescope.load("halide.lanes").recordings
    assert (recording.name, recording.runs, recording.compiler) == ("light", 7, "halide")
    assert recording.seconds.compile > recording.seconds.min > 0
    heavy = next(func for func in recording.funcs if func.name == "heavy")
    assert heavy.share > 0.5 and recording.sites[heavy.site].span.line == 5
    (loops,) = (table for table in recording.tables if "loop" in table.title)
    assert loops.rows[0][0].startswith("heavy.") and loops.rows[0][1] > 50
    listing = recording.listings["loop nest"]
    lines = listing.text.splitlines()
    stores = [site for site, line in zip(listing.sites, lines, strict=True) if "] = " in line]
    assert {recording.sites[site].span.line for site in stores} == {5, 6, 8}
    capsys.readouterr()
    assert main(["compare", "halide.lanes", "cpu.lanes"]) == 0
    assert "The outputs match" in capsys.readouterr().out


def test_a_run_uses_the_target_that_was_compiled_for():
    x, f = halide.Var("x"), halide.Func("chosen")
    f[x] = halide.target_has_feature(halide.TargetFeature.StrictFloat)
    with lanescope.profile(target="halide", runs=2) as profile:
        f.compile_jit(halide.Target("host-strict_float"))
        assert f.realize([1])[0]
    (recording,) = profile.recordings
    assert "strict_float" in recording.facts["halide target"]
    assert recording.seconds.compile > recording.seconds.min


def test_a_callable_has_shares_and_prints_only_for_its_own_calls(capfd):
    x, r, f = halide.Var("x"), halide.RDom([(0, 20000)]), halide.Func("called")
    f[x] = halide.print_when(x == 0, halide.sum(x / (r + 1)), "tick")
    with lanescope.profile(target="halide", runs=3) as profile:
        f.compile_to_callable([])(np.zeros(64, np.int32))
    assert capfd.readouterr().out == "0 tick\n"
    assert sum(func.share or 0 for func in profile.recordings[0].funcs) == pytest.approx(1)


def test_the_script_sees_only_its_own_calls(capsys):
    x, counter = halide.Var("x"), halide.Func("counter")
    counter[x] = halide.undef(halide.Int(32))
    counter[x] += halide.print_when(x == 0, x + 1, "tick")
    output = halide.Buffer(halide.Int(32), [4])
    output.fill(10)
    with lanescope.profile(target="halide", runs=5) as profile:
        counter.realize(output)
        counter.realize(output)
    assert [output[i] for i in range(4)] == [12, 14, 16, 18]
    assert capsys.readouterr().out.count("tick") == 2
    assert [recording.runs for recording in profile.recordings] == [5]


def test_shapes_schedules_and_callables_have_recordings_of_their_own():
    x, scale, f = halide.Var("x"), halide.Param(halide.Int(32), "scale", 2), halide.Func("scaled")
    f[x] = x * scale
    output = halide.Buffer(halide.Int(32), [8])
    with lanescope.profile(target="halide", runs=2) as profile:
        assert f.realize([3])[2] == f.realize([3])[2] == f.realize([5])[2] == 4
        assert f.vectorize(x, 4).realize([3])[2] == 4  # Halide rounds this one up, and crops it
        f.compile_to_callable([scale])(5, output)
    assert output[7] == 35
    assert [recording.runs for recording in profile.recordings] == [2] * 4


def test_reports_add_up_by_samples():
    totals = ProfilerTotals()
    for samples, share in ((1, 100), (3, 0), (0, 0)):
        totals.add(
            f"p\n total time: 1.5 ms  samples: {samples}  runs: 1  time per run: 1.5 ms\n"
            f"    a b:   0.5ms ({share:4.1f}%)  threads: 2.000  peak: 64  num: 2  avg: 32\n"
            f"    p:     1.0ms ({100 - share:4.1f}%)  threads: 1.000  stack: 16\n"
        )
    assert {name: row.samples for name, row in totals.rows.items()} == {"a b": 1, "p": 3}
    assert (totals.runs, totals.rows["a b"].peak_bytes, totals.rows["a b"].allocations) == (
        3,
        64,
        2,
    )


def test_without_halide_it_says_how_to_get_it(tmp_path, monkeypatch, capsys):
    (tmp_path / "s.py").write_text(SCRIPT)
    monkeypatch.setitem(sys.modules, "halide", None)
    assert main(["run", "s.py", "--target", "halide"]) == 1
    assert "pip install" in capsys.readouterr().err


GENERATOR = """\
import halide as hl
x, y = hl.vars("x y")

@hl.generator(name="brighten")
class Brighten:
    twice = hl.GeneratorParam(True)
    image = hl.InputBuffer(None, 2)
    spare = hl.InputScalar(hl.Int(32))
    offset = hl.InputScalar(hl.UInt(8))
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        g.output[x, y] = hl.u8(g.image[x, y]) + g.offset * (2 if g.twice else 1)

hl.main()
"""


def test_a_file_of_generators_gets_the_same_inputs_each_time(tmp_path):
    (tmp_path / "g.py").write_text(GENERATOR)
    pixels = np.arange(12, dtype=np.uint16).reshape(3, 4)
    np.save("in.npy", pixels)
    for twice, added in (("false", 5), ("true", 10)):
        command = "run g.py --target halide --runs 2 --images --save g.lanes -- image=in.npy"
        assert main([*command.split(), "output=4x3", "offset=5", f"twice={twice}"]) == 0
        (recording,) = lanescope.load("g.lanes").recordings
        assert recording.name == "brighten"
        assert recording.images["output"].tolist() == (pixels + added).tolist()
