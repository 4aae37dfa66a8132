"""The writer, on Python."""

import subprocess
import sys
import textwrap

import pytest
from lanescope.base.errors import LanescopeError
from lanescope.base.source import Span
from lanescope.profiler.findings.fixes import Steps
from lanescope.profiler.options import Options
from lanescope.programs import Program, run_program
from lanescope.rewrite.captured import CapturedPipeline
from lanescope.rewrite.changes import ScheduleChange
from lanescope.rewrite.source import SourceWriter
from lanescope.rewrite.source.python import PythonLanguage
from lanescope.rewrite.source.removal import Removal
from lanescope.schedule.directive import FuncArg, LoopArg

HEAD = "import halide as hl\n\nx, y = hl.Var('x'), hl.Var('y')\nf = hl.Func('f')\n"
X, Y = LoopArg("x"), LoopArg("y")


@pytest.fixture
def written(tmp_path):
    """The files after the steps are added, once their lines have been checked."""

    def write(text, *steps, target="cpu", **others):
        path = tmp_path / "case.py"
        path.write_text(HEAD + textwrap.dedent(text), "utf-8")
        for name, other in others.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(other))
        capture = run_program(Program(path), Options(target, runs=1), timed=target != "cpu")
        capture.check()
        change = ScheduleChange(tuple(directive for each in steps for directive in each.directives))
        with capture.surroundings():
            writer = SourceWriter(capture, CapturedPipeline(capture.calls[0]))
            result = writer.write(change)
            writer.check(result, change)
        for file in result.edit.files:
            file.path.write_text(file.after, "utf-8")
        return path.read_text("utf-8")

    return write


def under_halide(path):
    pytest.importorskip("halide")
    return subprocess.run([sys.executable, path], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f.tile(é).unroll(x).parallel(y)\n", "f.tile(é).parallel(y)\n"),
        ("a = 1\nf.update().unroll(x)\n", "a = 1\n"),
        ("if a:\n    f.unroll(x)\n", "if a:\n    pass\n"),
        ("(f\n .unroll(x)\n .parallel(y))\n", "(f\n .parallel(y))\n"),
        ("(f.tile()  # why\n .unroll(x))\n", "(f.tile()  # why\n )\n"),
        ("f.unroll(x)  # why\ng = f\n", "# why\ng = f\n"),
        ("if a: f.unroll(x)\n", "if a: pass\n"),
        ("f.unroll(x); g = f\n", "pass; g = f\n"),
        ("g = f.unroll(x)\n", "g = f\n"),
    ],
)
def test_a_directive_is_taken_out_of_its_chain(text, expected):
    before = text[: text.index("unroll(x)")].split("\n")
    span = Span("a.py", len(before), len(before[-1]), len(before), len(before[-1]) + 9)
    source = PythonLanguage.parse("a.py", text)
    assert source.spliced(Removal(PythonLanguage(None, None), source, [span]).splices()) == expected


def test_realize_is_parted_from_the_directives_before_it(written):
    text = "def go():\n    f[x, y] = x\n    return str(f.parallel(y).realize([4, 4]))\ngo()"
    expected = "    f.parallel(y)\n    f.serial(y)\n    return str(f.realize([4, 4]))\n"
    assert expected in written(text, Steps("f").serial(Y))


def test_only_conditions_that_a_loop_cannot_change_guard_a_fix(written):
    text = """
    f[x, y], a, b = x, 0, 0
    for each in [f]:
        if a or b:
            pass
        elif each.defined():
            each.parallel(y)
    f.realize([4, 4])
    """
    assert "\nif not (a or b):\n    f.serial(y)\nf.realize" in written(text, Steps("f").serial(Y))


def test_the_lines_are_kept_from_a_branch_for_another_target(written):
    text = """
    f[x, y] = x
    if hl.get_jit_target_from_environment().has_gpu_feature():
        f.gpu_blocks(y)
    f.realize([4, 4])
    """
    guarded = "gpu_blocks(y)\nif not hl.get_jit_target_from_environment().has_gpu_feature():\n"
    assert f"{guarded}    f.parallel(y)\n" in written(text, Steps("f").parallel(Y))


def test_a_variable_that_is_assigned_again_is_not_taken_for_its_former_func(written):
    text = """
    def doubled(source, name):
        made = hl.Func(name)
        made[x, y] = source[x, y] * 2
        return made
    f[x, y] = x
    f = doubled(f, "one")
    f = doubled(f, "two")
    f.realize([4, 4])
    """
    after = written(text, Steps("one").compute_at(FuncArg("two"), Y))
    assert '[one] = funcs_named("one", hl.Pipeline(f))\none.compute_at(f, y)\n' in after


def test_a_loops_leftover_variable_is_not_preferred_to_its_list(written):
    text = """
    levels = [f]
    f[x, y] = x
    for n in (1, 2):
        small = hl.Func(f"level{n}")
        small[x, y] = levels[-1][2 * x, y]
        levels.append(small)
    for each in levels:
        each.compute_root().parallel(y)
    levels[-1].realize([4, 4])
    """
    assert "\nlevels[2].serial(y)\n" in written(text, Steps("level2").serial(Y))


def test_a_function_that_builds_one_pipeline_each_time_takes_the_lines(written):
    text = """
    def build(gain):
        out = hl.Func("out")
        out[x, y] = x * gain
        return out
    build(1).realize([4, 4]), build(2).realize([4, 4])
    """
    assert "    out.parallel(y)\n    return out" in written(text, Steps("out").parallel(Y))


def test_a_function_that_is_given_any_pipeline_does_not(written):
    text = """
    def run(out):
        out.parallel(y)
        out.realize([4, 4])
    g = hl.Func("g")
    f[x, y], g[x, y] = x, y
    run(f), run(g)
    """
    with pytest.raises(LanescopeError, match=r"no place|no name"):
        written(text, Steps("f").serial(Y))


STAGES = """
import halide as hl
def blurred(source):
    u, v, made = hl.Var(), hl.Var(), hl.Func()
    made[u, v] = hl.sum(source[u + hl.RDom([(0, 3)]), v])
    return made
"""
CAMERA = """
from stages import blurred
image = hl.Buffer(hl.Int(32), [8, 8])
image.fill(1)
f[x, y] = blurred(blurred(hl.BoundaryConditions.repeat_edge(image)))[x, y]
print(f.realize([8, 8])[0, 0])
"""


@pytest.mark.parametrize("target", ["cpu", "halide"])
def test_funcs_of_helpers_and_boundary_conditions_are_found_by_name(written, tmp_path, target):
    pytest.importorskip("halide")
    steps = [Steps(key).compute_root() for key in ("repeat_edge", "f1", "sum#2")]
    after = written(
        CAMERA, *steps, Steps("sum#2", 1).parallel(LoopArg("v3")), stages=STAGES, target=target
    )
    assert "get_func(len(funcs))" in after and "[_, f_sum] = funcs_named(" in after
    assert 'hl.Func("made")' in (tmp_path / "stages.py").read_text()
    assert under_halide(tmp_path / "case.py").stdout.endswith("9\n")


def test_such_a_line_survives_a_new_stage_and_fails_on_a_new_namesake(written, tmp_path):
    after, path = (
        written(CAMERA, Steps("sum#2").compute_root(), stages=STAGES),
        tmp_path / "case.py",
    )
    edged = "hl.BoundaryConditions.repeat_edge(image)"
    path.write_text(
        after.replace(edged, f"hl.BoundaryConditions.repeat_edge({edged}, [(0, 8)] * 2)")
    )
    assert under_halide(path).stdout == "9\n"
    path.write_text(after.replace(edged, f"blurred({edged})"))
    assert "too many values to unpack" in under_halide(path).stderr


def test_a_func_that_cannot_be_reached_is_named_in_the_error(written):
    text = "make = hl.Func\ndef one():\n    g = make()\n    g[x] = x\n    return g[x]\n"
    with pytest.raises(LanescopeError, match="g has no name in the program"):
        written(text + "f[x] = one() + one()\nf.realize([4])", Steps("f0").compute_root())
