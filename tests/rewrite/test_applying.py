import subprocess
import sys
import textwrap

import pytest
from lanescope.profiler.findings.fixes import Steps
from lanescope.rewrite.idioms import shortened
from lanescope.schedule.directive import LoopArg

SCRIPT = """\
import halide as hl

x, y = hl.Var("x"), hl.Var("y")
ramp, out = hl.Func("ramp"), hl.Func("out")
ramp[x, y] = hl.f32(x + y)
out[x, y] = ramp[x, y] + ramp[x, y + 1]  # the algorithm

# The schedule.
strip = hl.Var("strip")
ramp.compute_root()
if hl.get_jit_target_from_environment().has_gpu_feature():
    out.gpu_blocks(y)
else:
    out.bound(y, 0, 32).split(y, strip, y, 4)  # in strips
with open("results.txt", "a") as results:
    print(out.realize([128, 32])[1, 1], file=results)
"""
SCHEDULE = """\
import halide as hl


def schedule(funcs):
    out, ramp = funcs["out"], funcs["ramp"]
    x, y = out.args()
    xi, yi, xv, guard = hl.Var("xi"), hl.Var("yi"), hl.Var("xv"), hl.TailStrategy.GuardWithIf
    out.split(x, x, xi, 64, guard).split(y, y, yi, 8, guard).reorder(xi, yi, x, y).parallel(y)
    ramp.compute_at(out, x).split(x, x, xv, 16).vectorize(xv)
"""


def apply(folder, script, *arguments, schedule=SCHEDULE, name="case.py"):
    (folder / name).write_bytes(script.encode())
    (folder / "fast.py").write_text(schedule)
    command = [
        sys.executable,
        "-m",
        "lanescope",
        "apply",
        name,
        "--schedule",
        "fast.py",
        *arguments,
    ]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_a_schedule_replaces_the_scripts_own_and_the_check_leaves_its_results(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("HL_JIT_TARGET", "x86-64-linux-sse41")
    done = apply(tmp_path, SCRIPT.replace("\n", "\r\n"))
    assert done.returncode == 0, done.stderr
    assert "-ramp.compute_root()" in done.stdout and "the edited program ran" in done.stdout
    assert (tmp_path / "results.txt").read_text() == "5.0\n"
    head, _, rest = SCRIPT.partition('strip = hl.Var("strip")')
    expected = """\
    if hl.get_jit_target_from_environment().has_gpu_feature():
        ramp.compute_root()
        out.gpu_blocks(y)
    else:
        out.bound(y, 0, 32)  # in strips
        xi, yi = hl.Var("xi"), hl.Var("yi")
        vec = hl.get_jit_target_from_environment().natural_vector_size(hl.Float(32))
        out.tile(x, y, xi, yi, 64, 8, hl.TailStrategy.GuardWithIf).parallel(y)
        ramp.compute_at(out, x).vectorize(x, 4 * vec)
    """
    expected = head + textwrap.dedent(expected) + rest[rest.index("with open") :]
    assert (tmp_path / "case.py").read_bytes() == expected.replace("\n", "\r\n").encode()

    pytest.importorskip("halide")
    subprocess.run([sys.executable, "case.py"], cwd=tmp_path, check=True)
    assert (tmp_path / "results.txt").read_text() == "5.0\n5.0\n"


def test_a_narrow_outputs_width_is_that_of_the_type_that_it_is_computed_in(tmp_path, monkeypatch):
    monkeypatch.setenv("HL_JIT_TARGET", "x86-64-linux-sse41")
    script = SCRIPT.replace("ramp[x, y] + ramp[x, y + 1]", "hl.u8(ramp[x, y])")
    script = script.replace(".bound(y, 0, 32)", "")
    branch = "out.specialize(out.output_buffer().width() >= 8).vectorize(x, 8)\n"
    done = apply(tmp_path, script, schedule=SCHEDULE.partition("xi, yi, xv")[0] + branch)
    written = (tmp_path / "case.py").read_text()
    assert "natural_vector_size(hl.Float(32))" in written, done.stderr
    assert "width() >= 2 * vec\n" in written and ".vectorize(x, 2 * vec)" in written


def test_a_second_schedule_leaves_nothing_of_the_first(tmp_path):
    plain = SCRIPT.partition("# The schedule.")[0] + "out.realize([128, 32])\n"
    first = f"""{SCHEDULE.partition("out.split")[0]}shape = out.output_buffer()
    is_large = (shape.width() >= 16) & (shape.height() >= 8) & (shape.dim(0).min() == 0)
    out.specialize(is_large).vectorize(x, 16)
    ramp.compute_root().specialize(is_large).vectorize(x, 16)
    ramp.in_().compute_root()
    out.specialize(is_large).split(y, y, yi, 8).parallel(y)
    ramp.in_().parallel(y)
"""
    second = first.replace("    ramp.in_()", "    #")
    scripts = []
    for steps in ([first, second], [second]):
        script = plain
        for schedule in steps:
            done = apply(tmp_path, script, schedule=schedule)
            assert done.returncode == 0, done.stderr
            script = (tmp_path / "case.py").read_text()
        scripts.append(script)
    assert scripts[0] == scripts[1] and scripts[0].count("out.specialize(condition)") == 2


def test_the_check_leaves_no_file_of_its_own(tmp_path):
    named = SCRIPT.replace('"results.txt"', "f\"{__import__('os').getpid()}.txt\"")
    done = apply(tmp_path, named)
    assert "the edited program ran" in done.stdout, done.stderr
    assert [each.read_text() for each in tmp_path.glob("*.txt")] == ["5.0\n"]


@pytest.mark.parametrize(
    ("effect", "cause"),
    [
        ("import subprocess; subprocess.run('echo >> log', shell=True)", "starts another program"),
        ("import sqlite3; sqlite3.connect('log').close()", "opens a database"),
    ],
)
def test_the_check_repeats_no_effect_that_it_cannot_hold_back(tmp_path, effect, cause):
    done = apply(tmp_path, f"{effect}\n{SCRIPT}")
    assert f"not checked, since it {cause}" in " ".join(done.stdout.split()), done.stderr
    assert (tmp_path / "log").read_text() == "\n" * ("echo" in effect)
    assert "ramp.compute_at(out, x)" in (tmp_path / "case.py").read_text()


def test_a_generator_with_no_schedule_stays_open_to_autoschedulers(tmp_path):
    script = """\
    import halide as hl


    @hl.generator(name="pairs")
    class Pairs:
        out = hl.OutputBuffer(hl.Float(32), 2)

        def generate(self):
            x, y, ramp = hl.Var("x"), hl.Var("y"), hl.Func("ramp")
            ramp[x, y] = hl.f32(x + y)
            self.out[x, y] = ramp[x, y] + ramp[x, y + 1]
            self.out.set_estimates([(0, 128), (0, 32)])
    """
    done = apply(tmp_path, textwrap.dedent(script), "--out", "new.py")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "case.py").read_text() == textwrap.dedent(script)
    written = (tmp_path / "new.py").read_text()
    assert "        if not self.using_autoscheduler():\n            xi, yi = " in written
    assert "vec = self.natural_vector_size(hl.Float(32))" in written


def test_a_schedule_that_breaks_another_call_is_not_written(tmp_path):
    script = SCRIPT + "out.realize([8, 32])\n"
    done = apply(tmp_path, script, schedule=SCHEDULE.replace(", guard)", ")"))
    assert done.returncode == 1
    assert "this schedule would break the program" in done.stderr
    assert (tmp_path / "case.py").read_text() == script


def test_a_split_stays_where_another_directive_needs_its_inner_loop():
    x, xv, f = LoopArg("x"), LoopArg("xv"), Steps("f")
    plain = f.split(x, x, xv, 8).vectorize(xv)
    assert shortened(plain.directives) == list(f.vectorize(x, 8).directives)
    for more in (plain.reorder(x, xv), f.split(x, LoopArg("xo"), xv, 8).vectorize(xv)):
        assert shortened(more.directives) == list(more.directives)
