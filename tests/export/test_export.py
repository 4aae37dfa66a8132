import runpy
import shutil
import subprocess
from pathlib import Path

import halide
import numpy as np
import pytest
from lanescope.cli import main
from lanescope.profiler.replay import Replay

from tests.support.cpp import captured, outputs_of
from tests.support.languages import EXAMPLES

# Awkward names, types, constants, layouts and directives, all in one pipeline.
SCRIPT = """\
import halide as hl
import numpy as np
x, y, xi, u = hl.Var("x"), hl.Var("class"), hl.Var("x i"), hl.Var("u")
pixels = np.random.default_rng(0).integers(0, 255, (9, 21), np.uint8)
source = hl.Buffer(pixels[::-1])
source.set_min([-2, 1])
image = hl.BoundaryConditions.mirror_interior(source)
gain = hl.Param(hl.Float(32), "int", 0.25)
gain.set_range(0.0, 1.0)
edge = hl.Func('caf\\u00e9 "edge"')
step = hl.absd(image[x + 1, y], image[x - 1, y])
edge[x, y] = hl.select((step > 9) & hl.logical_not(x == 3), step - (step >> 1), ~step)
r = hl.RDom([(0, 7), (-1, 2)])
r.where(r.x != r.y)
total = hl.Func("max")
total[x, y] = hl.require(gain < 2, hl.i64(2**40), "gain (too high):", gain)
total[x, y] += hl.i64(edge[x - (r.x - 2), y + r.y]) * -3
total[hl.scatter([0, 1]), y] = total[hl.gather([1, 0]), y]
near, far = hl.funcs("near far")
near[x, y], far[x, y] = x * y, hl.cast(hl.BFloat(16), x * 37 - y)
near.compute_root()
far.compute_root().compute_with(near, x, [(y, hl.LoopAlignStrategy.AlignEnd)])
out = hl.Func("out")
scaled = hl.strict_float(hl.f64(hl.f32(edge[x // 2, y]) * gain) * hl.f64(0.1))
whole = total[x, y] % 1000 + near[x, y + 1] + hl.i64(far[x + 2, y])
out[x, y] = (whole, scaled, hl.argmax(edge[x + r.x, y])[0])
ro, ri = hl.RVar("ro"), hl.RVar("ri")
partial = total.compute_root().update().split(r.x, ro, ri, 3).rfactor(ro, u)
partial.compute_at(total, y).update().reorder(x, ri).unroll(ri)
total.update(1).unscheduled()
out.split(x, x, xi, 4, hl.TailStrategy.GuardWithIf).specialize(gain > 0.5).vectorize(xi)
edge.compute_root().reorder_storage(y, x).parallel(y)
np.savez("wanted", *map(np.array, out.realize([19, 5])))
"""


@pytest.fixture(autouse=True)
def _script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("script.py").write_text(SCRIPT)


def export(*flags, script="script.py", to="python", out="exported.py"):
    return main(["export", str(script), "--to", f"halide-{to}", "--out", out, *flags])


def assert_outputs_are_ours():
    wanted = list(np.load("wanted.npz").values())
    assert len(wanted) == 3
    for index, ours in enumerate(wanted):
        theirs = np.fromfile(f"data/out_output{index}.raw", ours.dtype).reshape(ours.shape)
        np.testing.assert_array_equal(theirs, ours)


def test_the_python_gives_our_results_under_halide(capsys):
    assert export("--data", "data") == 0
    exported = runpy.run_path("exported.py")
    assert exported["hl"] is halide
    exported["main"]("data")
    assert_outputs_are_ours()
    text = Path("exported.py").read_text()
    assert "step = hl.absd(" in text and ".specialize(" in text and ".parallel(class_2)" in text
    assert "(class_2, hl.LoopAlignStrategy.AlignEnd)" in text
    assert ".dim(1).set_bounds(1, 9).set_stride(-21)" in text


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_the_cpp_builds_against_the_wheel_and_gives_our_results():
    assert export("--data", "data", to="cpp", out="exported.cpp") == 0
    wheel = Path(halide.__file__).parent
    library = next(wheel.glob("lib*/libHalide.so")).parent
    flags = [f"-I{wheel / 'include'}", f"-L{library}", "-lHalide", f"-Wl,-rpath,{library}"]
    subprocess.run(["g++", "-std=c++17", "exported.cpp", *flags, "-o", "exported"], check=True)
    ran = subprocess.run(["./exported", "data"], check=True, capture_output=True, text=True)
    assert ran.stdout.startswith("out: ")
    assert_outputs_are_ours()


@pytest.mark.parametrize(("to", "out"), [("python", "made.py"), ("cpp", "made.cpp")])
def test_a_generator_pins_no_shape_and_gives_our_results(to, out):
    assert export("--generator", to=to, out=out) == 0
    text = Path(out).read_text()
    assert "set_bounds" not in text and "using_autoscheduler()" in text
    original, made = (captured(Path(name).absolute()).calls[0] for name in ("script.py", out))
    made = made.with_arrays(Replay(original).call.arrays, original.values).kept()
    for ours, theirs in zip(outputs_of(original), outputs_of(made), strict=True):
        np.testing.assert_array_equal(theirs, ours)


@pytest.mark.parametrize("flags", [(), ("--generator",)])
def test_an_offset_from_an_input_stays_a_read(flags):
    Path("script.py").write_text("""
import halide as hl, numpy as np
x, f = hl.Var("x"), hl.Func("f")
source = hl.Buffer(np.arange(20, dtype=np.int32), name="source")
offsets = hl.Buffer(np.array([2, 0, 9], np.int32), name="offsets")
f[x] = source[x + offsets[offsets[hl.Expr(0)]]]
f.realize([4])
""")
    assert export(*flags) == 0
    text = Path("exported.py").read_text()
    assert "f[x] = source[x + offsets[offsets[" in text and "element" not in text
    if flags:  # its inputs are made up, but must still fit each other
        (call,) = captured(Path("exported.py").absolute()).calls
        assert call.values == [0, 0]
    else:
        assert export("--data", "data") == 0
        runpy.run_path("exported.py")["main"]("data")
        assert np.fromfile("data/f_output.raw", np.int32).tolist() == [9, 10, 11, 12]


def test_it_takes_a_schedule_file():
    Path("s.py").write_text("def schedule(funcs):\n    funcs['max'].compute_root()\n")
    assert export("--schedule", "s.py") == 0
    schedule = Path("exported.py").read_text().split("# The schedule.")[1].split("#")[0]
    assert schedule.split() == ["max_2.compute_root()"]


def test_an_example_reads_as_it_was_written():
    assert export(script=EXAMPLES / "blur.py") == 0
    text = Path("exported.py").read_text()
    assert "blur[x, y] = (across[x, y - 1] + across[x, y] + across[x, y + 1]) // 3" in text
    assert "across.compute_at(blur, yi).store_at(blur, y)" in text


def test_one_of_several_pipelines_must_be_chosen(capsys):
    Path("script.py").write_text(SCRIPT + "edge.realize([4, 4])\n")
    assert export() == 1
    assert "--pipeline" in capsys.readouterr().err and not Path("exported.py").exists()
    assert export("--pipeline", "out") == 0


def test_nothing_to_export_and_nothing_lost(capsys):
    assert export(out="script.py") == 2
    assert Path("script.py").read_text() == SCRIPT
    Path("script.py").write_text("import halide\n")
    assert export() == 1
    assert "realised no pipeline" in capsys.readouterr().err
