import textwrap
from pathlib import Path

import pytest
from lanescope.engine.errors import LanescopeError
from lanescope.worker.messages import Context
from lanescope.worker.requests import ProfileScript
from lanescope.worker.scheduling import DraftSchedule, FindDirectives
from lanescope.worker.scripts import Script

PATH = Path("/nowhere/script.py")
HEAD = "import halide as hl\nx, y = hl.Var(), hl.Var('y')\n"
SCAN = """
def build(fast):
    ramp = hl.Func("ramp")
    ramp[x, y] = x + y
    r = hl.RDom([(1, 7)])
    total = hl.Func("scan")
    total[x, y] = ramp[x, y]
    total[r, y] += total[r - 1, y]
    out = hl.Func("out")
    out[x, y] = total[x, y]
    if fast:
        total.compute_at(out, y)
    else:
        total.compute_root()
    return hl.Pipeline(out)

build(True).realize([8, 4])
"""


@pytest.fixture(autouse=True)
def _keep_the_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def request(text):
    return ProfileScript(Script(PATH, {str(PATH): HEAD + textwrap.dedent(text)}))


def offered(text, func, loop=""):
    run, context, start, found = request(text), Context(print, print), 0, {}
    while start is not None:
        legal, start = FindDirectives(run, func, loop, start).perform(context)
        found.update({directive.line: directive for directive in legal})
    return found


def test_only_legal_directives_are_offered_in_the_scripts_own_names():
    lines = offered(SCAN, "scan")
    assert {"total.compute_root()", "total.update(0).parallel(y)"} <= lines.keys()
    assert "total.update(0).unroll(r.x)" in lines
    assert "total.update(0).parallel(r.x)" not in lines, "a race"
    assert "total.update(0).vectorize(r.x)" not in lines
    assert "total.store_at(out, x)" not in lines, "inside the loop that computes it"
    assert "total.compute_at(out, y)" not in lines, "it is there already"
    added = "        total.compute_at(out, y)\n        total.compute_root()\n    else:"
    assert added in lines["total.compute_root()"].text


def test_an_inlined_func_is_offered_places_and_no_loops():
    lines = offered(SCAN, "ramp")
    assert {directive.group for directive in lines.values()} == {"Compute"}
    assert "ramp.compute_at(total, x)" in lines
    assert "ramp.compute_at(total, r.x)" not in lines, "the update does not use it"
    assert "ramp.compute_at(out, x)" not in lines, "its consumer is computed further out"
    assert "ramp.compute_at(out, y)" in offered(SCAN, "out", "y")


def test_a_func_from_a_loop_is_scheduled_after_it_by_its_place_in_the_list():
    text = """
    levels = [hl.Func(f"level{n}") for n in range(3)]
    levels[0][x] = x
    for n in (1, 2):
        levels[n][x] = levels[n - 1][2 * x]
    for _ in range(3):
        levels[2].realize([4])
    """
    written = offered(text, "level1")["levels[1].compute_root()"].text
    assert "[2 * x]\nlevels[1].compute_root()\nfor _ in" in written


def test_a_func_of_a_helper_that_runs_twice_is_reached_through_the_pipeline_or_not_at_all():
    text = """
    def doubled(source, name):
        f = hl.Func(name)
        f[x] = source * 2
        return f[x]
    out = hl.Func("out")
    out[x] = doubled(doubled(x, "one"), "two")
    out.realize([4])
    """
    with pytest.raises(LanescopeError, match="one has no name"):
        offered(text, "one")


def test_a_new_schedule_starts_as_the_present_one():
    text, problem = DraftSchedule(request(SCAN)).perform(Context(print, print))
    assert (text.splitlines()[-1], problem) == ("    scan.compute_at(out, y)", "")
    wrapped = SCAN.replace("if fast:", "if ramp.in_():")
    text, problem = DraftSchedule(request(wrapped)).perform(Context(print, print))
    assert (text.splitlines()[-1], problem) == ("    pass", "ramp uses in_, which cannot be copied")
