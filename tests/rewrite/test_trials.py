import re
import subprocess
import sys

import numpy as np
import pytest
from lanescope.libhalide.compiler import CompileJob
from lanescope.measure.outputs import compare_outputs
from lanescope.profiler.findings.fixes import Steps, constraint, fix
from lanescope.profiler.recording import Fix
from lanescope.profiler.recording.compare import Estimate
from lanescope.rewrite.results import Measurement
from lanescope.schedule.directive import BufferArg, Directive, ExprArg, FuncArg, LoopArg, ShapeArg

from tests.support.findings import Case

SUM = """
image = hl.Buffer(np.random.default_rng({seed}).random((64, 64), np.float32))
r = hl.RDom([(0, 64)], "r")
f[y] = hl.f32(0)
f[y] += image[r.x, y]
f.realize([64])
"""
GAIN = """
im = hl.ImageParam(hl.Float(32), 2, "im")
f[x, y] = hl.sqrt(im[x, y]) * 4
"""
X, Y = LoopArg("x"), LoopArg("y")
UNROLL = fix("Unroll", Steps("f").unroll(Y, 2))
GUARDED = fix("Guarded", Steps("f").vectorize(X, 8))
SHIFTED = Fix("Shifted", directives=[Directive("vectorize", "f", 0, (X, 8))])


@pytest.fixture(autouse=True)
def _in_the_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def by_title(trial):
    return {attempt.title: attempt.here for attempt in trial.attempts}


def test_outputs_are_the_same_rounded_or_different():
    floats = np.array([1, np.nan, 1000], np.float32)
    assert compare_outputs([floats], [floats.copy()])[0] == "same"
    assert compare_outputs([floats], [floats + np.float32(1e-3)])[0] == "rounding"
    assert compare_outputs([floats], [floats + 1])[0] == "different"
    assert compare_outputs([floats], [np.nan_to_num(floats)])[0] == "different"
    assert compare_outputs([np.array([10**9])], [np.array([10**9 + 1])])[0] == "different"


@pytest.mark.parametrize(
    ("ratio", "verdict", "helps"),
    [
        ((2, 1.5, 2.75), "2.00. faster", True),
        ((1.11, 0.9, 1.4), "Not certain: 1.11.*within the noise", False),
        ((1.01, 0.8, 1.2), "did not help.*too near", False),
        ((0.5, 0.4, 0.6), "did not help: 2.00. slower", False),
    ],
)
def test_a_gain_must_stand_clear_of_the_noise(ratio, verdict, helps):
    found = Measurement("cpu", "same", ratio=Estimate(*ratio))
    assert re.search(verdict, found.verdict)
    assert found.helps == helps


def test_a_wrong_or_illegal_fix_cannot_be_applied_and_the_script_runs_only_once(tmp_path):
    text = "b = hl.Buffer(np.random.default_rng().random((4, 13), np.float32))\nim.set(b)\n"
    case = Case(tmp_path, f"print(file=open('runs', 'a')){GAIN}{text}f.realize(b)", "cpu")
    wrong = Fix("Wrong", directives=SHIFTED.directives)
    trial = case.try_fixes([wrong, fix("Illegal", Steps("f").parallel(LoopArg("z"))), UNROLL])
    assert (trial.best.title, trial.best.here.outputs) == ("Unroll", "same")
    assert by_title(trial)["Wrong"].verdict == "Wrong: it changes the output"
    assert "cannot be built" in by_title(trial)["Illegal"].figures
    assert not case.try_fixes([wrong]).can_apply
    assert case.path.read_text() == case.text
    assert (tmp_path / "runs").read_text() == "\n"


def test_a_directive_that_others_depend_on_stays(tmp_path):
    case = Case(tmp_path, "f[x] = x\nf.split(x, x, xi, 4).realize([8])", "cpu")
    drops = [directive.span for directive in case.capture.calls[0].schedule]
    assert "by hand" in case.try_fixes([Fix("Drop", drops=drops)]).best.here.figures


def test_a_tail_that_computes_pixels_twice_is_refused_in_place_even_where_this_size_hides_it(
    tmp_path,
):
    text = "b = hl.Buffer(np.ones((16, 64), np.float32))\nim.set(b)\nf.realize(b)"
    trial = Case(tmp_path, GAIN + text, "cpu").try_fixes([SHIFTED, GUARDED])
    assert (trial.best.title, trial.can_apply) == ("Guarded", True)
    assert by_title(trial)["Shifted"].outputs == "different"


def test_a_fix_must_suit_every_call_of_the_script(tmp_path):
    calls = "for n in (64, 6):\n    im.set(data(n, n))\n    f.realize([n, n])"
    case = Case(tmp_path, GAIN + calls, "cpu", recordings=2)
    trial = case.try_fixes([SHIFTED, GUARDED])
    assert "refused" in by_title(trial)["Shifted"].detail
    assert "+f.vectorize(x, 8, hl.TailStrategy.GuardWithIf)" in trial.diff()


def test_a_fix_must_not_break_another_pipeline_that_shares_a_func(tmp_path):
    text = """
    h = hl.Func("h")
    g[x, y] = x * y
    f[x, y], h[x, y] = g[x, y] + g[x + 1, y], g[x, y] * 2
    f.realize([8, 8]), h.realize([8, 8])
    """
    case = Case(tmp_path, text, "cpu", recordings=2)
    inside = fix("Inside", Steps("g").compute_at(FuncArg("f"), Y))
    trial = case.try_fixes([inside, fix("Root", Steps("g").compute_root())])
    assert "breaks the pipeline h" in by_title(trial)["Inside"].detail
    assert (trial.best.title, trial.can_apply) == ("Root", True)


def test_a_fix_may_be_a_constraint_a_bound_or_a_specialization(tmp_path):
    case = Case(tmp_path, GAIN + "im.set(data(8, 16))\nf.realize([16, 8])", "cpu")
    is_wide = ExprArg("ge", (ShapeArg(BufferArg("f", 0), 0, "extent"), 8))
    fixes = [
        fix("Constraint", constraint(BufferArg("im"), 0, "set_min", 0)),
        fix("Bound", Steps("f").bound(Y, 0, 8)),
        fix("Specialize", Steps("f").specialize(is_wide).unroll(X, 2)),
    ]
    attempts = {attempt.title: attempt for attempt in case.try_fixes(fixes).attempts}
    assert attempts["Constraint"].edit.lines == ("im.dim(0).set_min(0)",)
    assert attempts["Specialize"].edit.lines[-1].startswith("f.specialize(is_large).unroll(x, 2")
    assert attempts["Constraint"].here.is_right and attempts["Specialize"].here.is_right
    assert not attempts["Bound"].here.is_right, "the script was right at other heights"


def test_the_best_fix_is_measured_under_halide(tmp_path):
    pytest.importorskip("halide")
    trial = Case(tmp_path, SUM.format(seed=1), "cpu").try_fixes([UNROLL], under_halide=True)
    assert (trial.halide.outputs, trial.halide.detail) == ("same", "")
    assert trial.halide.gain > 0
    assert "+f.unroll(y, 2, hl.TailStrategy.GuardWithIf)" in trial.diff()


def test_each_fix_is_published_as_soon_as_it_is_checked(tmp_path):
    case, seen = Case(tmp_path, GAIN + "im.set(data(8, 16))\nf.realize([16, 8])", "cpu"), []
    trial = case.try_fixes(
        [UNROLL, GUARDED, fix("Unroll", Steps("f").unroll(X, 2))], publish=seen.append
    )
    assert [each.waiting for each in seen] == [
        ["Guarded", "Unroll (variant 2)"],
        ["Unroll (variant 2)"],
        [],
    ]
    assert [len(each.attempts) for each in seen] == [1, 2, 3]
    assert seen[0].best.here.is_right and not any(each.is_complete for each in seen)
    assert trial.is_complete


def test_a_fix_that_halide_is_slow_to_compile_is_given_up(tmp_path, monkeypatch):
    pytest.importorskip("halide")
    case = Case(tmp_path, GAIN + "im.set(data(8, 16))\nf.realize([16, 8])", "cpu")
    case.target, has_ended = "halide", iter([True])
    monkeypatch.setattr(CompileJob, "wait", lambda job, seconds: next(has_ended, False))
    found = by_title(case.try_fixes([UNROLL, GUARDED]))
    assert found["Unroll"].outputs == "same"
    assert found["Guarded"].verdict == "Not measured"
    assert "Halide had not compiled it" in found["Guarded"].figures


def test_a_script_for_halide_is_judged_by_halides_code_and_then_runs_without_us(tmp_path):
    pytest.importorskip("halide")
    script = tmp_path / "edges.py"
    script.write_text(
        "import halide as hl\nx, y, r = hl.Var(), hl.Var(), hl.RDom([(0, 4)])\nf = hl.Func()\n"
        "f[x, y] = hl.sum(hl.sqrt(hl.f32(x * y + r)))\nprint(f.realize([256, 64])[3, 0])\n"
    )
    command = [sys.executable, "-m", "lanescope", "fix", "edges.py", "--threads", "1", "--apply"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "On Halide:" in done.stdout and "On cpu" not in done.stdout
    plain = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert plain.stdout.startswith("4.146")


def test_the_fixes_of_older_files_are_shown_without_their_blanks():
    old = Fix("Old", ["{func|f}.split({loop|f|0|y}, {var|strip}, 8, {hl}.TailStrategy.Auto)"])
    assert old.text == "f.split(y, strip, 8, hl.TailStrategy.Auto)"
