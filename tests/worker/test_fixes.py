import ast
import re

import numpy as np
import pytest
from lanescope.base.errors import LanescopeError
from lanescope.base.source import Span
from lanescope.profiler.recording import Fix
from lanescope.profiler.recording.compare import Change, Estimate
from lanescope.worker.fixes import Measurement
from lanescope.worker.fixes.edits import with_realize_apart, without_directives
from lanescope.worker.fixes.outputs import compare_outputs
from lanescope.worker.insertion import conditions_around

from tests.support.findings import Case

SUM = """
image = hl.Buffer(np.random.default_rng({seed}).random((64, 64), np.float32))
r = hl.RDom([(0, 64)])
f[y] = hl.f32(0)
f[y] += image[r.x, y]
f.realize([64])
"""
UNROLL = Fix("Unroll", ["{func|f}.unroll({loop|f|0|y}, 2)"])


def span_of(text, call):
    before = text[: text.index(call)].split("\n")
    return Span("a.py", len(before), len(before[-1]), len(before), len(before[-1]) + len(call))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f.tile(é).unroll(x).parallel(y)\n", "f.tile(é).parallel(y)\n"),
        ("a = 1\nf.update().unroll(x)\n", "a = 1\n"),
        ("if a:\n    f.unroll(x)\n", "if a:\n    pass\n"),
        ("(f\n .unroll(x)\n .parallel(y))\n", "(f\n\n .parallel(y))\n"),
    ],
)
def test_a_directive_is_taken_out_of_its_chain(text, expected):
    assert without_directives(text, "a.py", [span_of(text, "unroll(x)")]) == expected


def test_a_directive_that_others_depend_on_stays():
    text = "f.split(x, x, xi, 4)\n"
    with pytest.raises(LanescopeError, match="by hand"):
        without_directives(text, "a.py", [span_of(text, "split(x, x, xi, 4)")])


def test_realize_is_parted_from_the_directives_before_it():
    text = "def go():\n    return np.array(f.parallel(y).realize([4]))\nhl.Pipeline(f).realize()\n"
    assert with_realize_apart(text) == text.replace(
        "return np.array(f.parallel(y)", "f.parallel(y)\n    return np.array(f"
    )


def test_only_conditions_that_a_loop_cannot_change_guard_a_fix():
    text = "for f in fs:\n if a or b:\n  pass\n elif f.big:\n  f.unroll(x)\n"
    assert conditions_around(text, ast.parse(text).body[0], 5) == ["not (a or b)"]


def test_outputs_are_the_same_rounded_or_different():
    floats = np.array([1, np.nan, 1000], np.float32)
    assert compare_outputs([floats], [floats.copy()])[0] == "same"
    assert compare_outputs([floats], [floats + np.float32(1e-3)])[0] == "rounding"
    assert compare_outputs([floats], [floats + 1])[0] == "different"
    assert compare_outputs([floats], [np.nan_to_num(floats)])[0] == "different"
    assert compare_outputs([np.array([10**9])], [np.array([10**9 + 1])])[0] == "different"


@pytest.mark.parametrize(
    ("new", "verdict", "helps"),
    [
        ((5, 4, 6), "2.00. faster", True),
        ((9, 8, 10), "Not certain: 1.11.*within the noise", False),
        ((9.9, 9, 11), "did not help.*too near", False),
        ((20, 19, 21), "did not help: 2.00. slower", False),
    ],
)
def test_a_gain_must_stand_clear_of_the_noise(new, verdict, helps):
    found = Measurement("cpu", Change("", Estimate(10, 9, 11), Estimate(*new)), "same")
    assert re.search(verdict, found.verdict)
    assert found.helps == helps


def test_a_wrong_or_illegal_fix_cannot_be_applied_and_random_inputs_are_no_excuse(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    case = Case(tmp_path, SUM.format(seed=None), "cpu")
    wrong = Fix("Wrong", ["{func|f}[y] += 1"])
    illegal = Fix("Illegal", ["{func|f}.update(0).parallel(r.x)"])
    trial = case.try_fixes([wrong, illegal, UNROLL])
    by_title = {attempt.title: attempt.here for attempt in trial.attempts}
    assert (trial.best.title, trial.best.here.outputs) == ("Unroll", "same")
    assert by_title["Wrong"].verdict == "Wrong: it changes the output"
    assert "cannot be built" in by_title["Illegal"].figures
    assert not case.try_fixes([wrong]).can_apply
    assert case.path.read_text() == case.text


def test_the_best_fix_is_measured_under_halide(tmp_path, monkeypatch):
    pytest.importorskip("halide")
    monkeypatch.chdir(tmp_path)
    trial = Case(tmp_path, SUM.format(seed=1), "cpu").try_fixes([UNROLL], under_halide=True)
    assert (trial.halide.outputs, trial.halide.detail) == ("same", "")
    assert trial.halide.gain > 0
    assert "+f.unroll(y, 2)" in trial.diff()
