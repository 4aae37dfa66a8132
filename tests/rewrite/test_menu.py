import textwrap
from pathlib import Path

import pytest
from lanescope.base.errors import LanescopeError
from lanescope.base.source import Span
from lanescope.programs import Program
from lanescope.worker.messages import Context
from lanescope.worker.requests import ProfileScript
from lanescope.worker.rewriting import DraftSchedule, FindDirectives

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


def request(text, target="cpu"):
    return ProfileScript(Program(PATH, {str(PATH): HEAD + textwrap.dedent(text)}), target)


def offered(text, func, loop="", target="cpu"):
    run, context, is_last, found = request(text, target), Context(print, print), False, {}
    while not is_last:
        legal, is_last = FindDirectives(run, func, loop).perform(context)
        found.update({entry.title: entry for entry in legal})
    return found


def text_of(entry):
    return entry.edit.files[0].after


def test_only_legal_directives_are_offered_in_the_scripts_own_names():
    lines = offered(SCAN, "scan")
    assert {"total.compute_root()", "total.update(0).parallel(y)"} <= lines.keys()
    assert "total.update(0).unroll(r.x)" in lines
    assert "total.update(0).parallel(r.x)" not in lines, "a race"
    assert "total.update(0).vectorize(r.x)" not in lines
    assert "total.store_at(out, x)" not in lines, "inside the loop that computes it"
    assert "total.compute_at(out, y)" not in lines, "it is there already"
    added = "        total.compute_at(out, y)\n        total.compute_root()\n    else:"
    assert added in text_of(lines["total.compute_root()"])


def test_an_inlined_func_is_offered_places_and_no_loops():
    lines = offered(SCAN, "ramp")
    assert {directive.group for directive in lines.values()} == {"", "Copy or clone"}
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
    written = text_of(offered(text, "level1")["levels[1].compute_root()"])
    assert "[2 * x]\nlevels[1].compute_root()\nfor _ in" in written


def test_a_func_of_a_helper_that_runs_twice_is_found_by_its_name():
    text = """
    def doubled(source, name):
        f = hl.Func(name)
        f[x] = source * 2
        return f[x]
    out = hl.Func("out")
    out[x] = doubled(doubled(x, "one"), "two")
    out.realize([4])
    """
    written = text_of(offered(text, "one")["one.compute_root()"])
    assert '[one] = funcs_named("one", hl.Pipeline(out))\none.compute_root()\nout.' in written
    helper = text.replace("return f[x]", "return f").partition("    out =")[0]
    with pytest.raises(LanescopeError, match="no place where these Funcs can be scheduled"):
        offered(helper + "    doubled(doubled(x, 'one')[x], 'two').realize([4])", "one")


SUM = """
ramp = hl.Func("ramp")
ramp[x, y] = x + y
r = hl.RDom([(0, 64), (0, 4)])
total = hl.Func("total")
total[y] = 0
total[y] += ramp[r.x, y + r.y]
"""
STENCIL = """
ramp, out = hl.Func("ramp"), hl.Func("out")
ramp[x, y] = x + y
out[x, y] = ramp[x, y] + ramp[x, y + 5]
"""


def test_a_reduction_is_offered_the_ways_round_its_order():
    lines = offered(SUM + "total.realize([8])", "total")
    assert "total.update(0).atomic().parallel(r.y)" in lines
    assert any(line.startswith("total.update(0).rfactor(r.y, ") for line in lines)
    assert not any("rfactor" in line or "atomic" in line for line in offered(SCAN, "scan"))


def test_a_fold_is_offered_only_where_it_holds_the_window():
    text = STENCIL + "ramp.store_root().compute_at(out, y)\nout.realize([32, 32])"
    folds = [line for line in offered(text, "ramp") if "fold_storage(y" in line]
    assert folds == ["ramp.fold_storage(y, 8)", "ramp.fold_storage(y, 16)"]


def test_the_target_decides_what_is_offered():
    text = STENCIL + "ramp.compute_at(out, y)\nout.realize([{}, 2])"
    tile = "ramp.store_in(hl.MemoryType.VTCM)"
    lines = offered(text.format(64), "ramp", target="npu")
    assert {tile, "ramp.hoist_storage_root().ring_buffer(2).async_()"} <= lines.keys()
    assert tile not in offered(text.format(64), "ramp")
    assert tile not in offered(text.format(20_000), "ramp", target="npu"), "it would not fit"


def test_a_func_is_found_by_the_line_that_defines_it():
    assert "ramp.compute_root()" in offered(SCAN, Span(str(PATH), 6, 0, 6, 0))
    with pytest.raises(LanescopeError, match="line 5 defines no Func"):
        offered(SCAN, Span(str(PATH), 5, 0, 5, 0))


def drafted(text):
    """The schedule's directives, and its caveats. It checks itself against the script's loops."""
    draft = DraftSchedule(request(text)).perform(Context(print, print))
    body = draft.text.partition("def schedule(funcs):\n")[2]
    return textwrap.dedent(body).strip().split("\n\n"), draft.caveats


def test_a_new_schedule_starts_as_the_present_one():
    (_, directives), caveats = drafted(SCAN)
    assert (directives, caveats) == ("scan.compute_at(out, y)", [])


def test_a_new_schedule_has_the_funcs_that_directives_make():
    text = """
    u, outer = hl.Var(), hl.RVar("outer")
    part = total.update().split(r.x, outer, r.x, 16).rfactor(outer, u)
    part.compute_root().update().parallel(u)
    ramp.in_(part).compute_at(part, u).vectorize(x, 4, hl.TailStrategy.GuardWithIf)
    total.bound(y, 0, 8).realize([8])
    """
    (_, directives), caveats = drafted(SUM + textwrap.dedent(text))
    assert caveats == []
    assert directives.splitlines() == [
        "total_intm = total.update(0).split(rx, outer, rx, 16).rfactor(outer, u)",
        "total_intm.compute_root()",
        "total_intm.update(0).parallel(u)",
        "ramp_in_total_intm = ramp.in_(total_intm)",
        "ramp_in_total_intm.compute_at(total_intm, u).vectorize(x, 4, hl.TailStrategy.GuardWithIf)",
    ]


def test_a_new_schedule_keeps_specializations_on_what_it_can_name():
    text = """
    wide = hl.Param(hl.Bool(), "wide", True)
    out.specialize(wide & (out.output_buffer().width() > 8)).vectorize(x, 8)
    out.realize([32, 32])
    """
    (bindings, directives), caveats = drafted(STENCIL + textwrap.dedent(text))
    assert caveats == []
    assert "from __main__ import wide" in bindings
    assert directives.endswith(".width() > 8)\nout.specialize(condition).vectorize(x, 8)")


def test_a_param_out_of_reach_is_taken_at_its_value_with_a_caveat():
    text = """
    def schedule():
        mode = hl.Param(hl.Int(32), "mode", 2)
        out.specialize(mode == 1).unroll(x, 2)
        out.specialize(mode == 2).vectorize(x, 8)
    schedule()
    out.realize([32, 32])
    """
    (_, directives), caveats = drafted(STENCIL + textwrap.dedent(text))
    assert len(caveats) == 2
    assert "unroll" not in directives
    assert directives.endswith("specialize(hl.Expr(True)).vectorize(x, 8)")


def test_a_line_stands_for_the_func_that_it_defines_and_not_for_an_inline_reduction():
    text = "f, r = hl.Func(), hl.RDom([(0, 4)])\nf[x] = hl.sum(x + r)\nf.realize([8])\n"
    assert "f.parallel(x)" in offered(text, Span(str(PATH), 4, 0, 4, 0))
