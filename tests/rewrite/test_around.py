"""Fixes from the tuner's space, and the order in which a trial lists its fixes."""

import pytest
from lanescope.profiler.executable import Hardware
from lanescope.profiler.recording import Fix
from lanescope.profiler.recording.compare import Estimate
from lanescope.rewrite.around import schedules_around
from lanescope.rewrite.captured import CapturedPipeline
from lanescope.rewrite.results import Attempt, FixTrial, Measurement, SourceEdit

from tests.support.findings import Case, use_avx2

CHAIN = """
image, h, far, last = data(140, 136), *map(hl.Func, ("h", "far", "last"))
u, v = hl.Var(), hl.Var()
h[u, v] = hl.sqrt(image[u, v])
g[u, v] = hl.exp(h[u, v]) + h[u + 1, v]
f[u, v] = g[u, v] + g[u, v + 1] + g[u, v + 2]
far[u] = hl.f32(u)
last[u, v] = f[u, v] * far[u]
for each in (h, g, f, far):
    each.compute_root()
last.vectorize(u, 4)
last.realize([128, 128])
"""
SUM = """
image, r = data(64, 512), hl.RDom([(0, 64)])
f[x, y] = hl.f32(0)
f[x, y] += image[x, r.x] * hl.f32(y)
f.realize([512, 8])
"""


@pytest.fixture
def case(tmp_path, monkeypatch):
    use_avx2(monkeypatch)
    monkeypatch.chdir(tmp_path)
    return lambda text, *target: Case(tmp_path, text, *target)


def candidates(found, key):
    with found.capture.surroundings():
        pipeline = CapturedPipeline(found.capture.calls[0])
        return schedules_around(pipeline, [], [key], Hardware("cpu", "", 2, 32))


def test_a_title_says_slide_only_where_a_window_is_kept_and_far_funcs_are_left_alone(case):
    offered = candidates(case(CHAIN, "cpu"), "g")
    assert len({each.title for each in offered}) == len(offered) > 1
    assert any("lide `g`" in each.title for each in offered), [e.title for e in offered]
    for title, change, _ in offered:
        assert ("lide `" in title) == any(d.name.startswith("store_") for d in change.added)
        assert {directive.func for directive in change.added} <= {"f", "g", "h"}
        assert not change.dropped, "the loop also serves other Funcs"


def test_a_title_names_each_func_that_moves_and_the_likeliest_is_first(case):
    text = """
    image, table = data(64, 256, type=np.uint8), hl.Func("table")
    table[x] = hl.pow(hl.f32(x), hl.f32(0.45))
    g[x, y] = hl.sqrt(table[image[x, y]])
    f[x, y] = g[x, y] + g[x, y + 1] + g[x, y + 2]
    f.realize([256, 62])
    """
    offered = candidates(case(text, "cpu"), "table")
    assert [each.estimate for each in offered] == sorted(each.estimate for each in offered)
    assert offered[0].title.startswith("Compute `table` at the root; ")
    for title, change, _ in offered:
        moved = {each.func for each in change.added if each.name.startswith("compute_")}
        assert all(f"`{key}`" in title for key in moved), title


def test_they_are_written_in_the_scripts_names_and_keep_the_output(case):
    found = case(CHAIN)
    trial = found.try_fixes([Fix("Others", around=["g"])])
    assert all(map(trial.may_apply, trial.attempts)), [a.here.figures for a in trial.attempts]
    assert trial.best.here.gain > 3
    assert "last.vectorize(u, 4)" in trial.best.text


def test_no_empty_specialization_is_left_where_a_schedule_is_replaced(case):
    text = """
    f[x, y] = hl.sqrt(data(8, 64)[x, y])
    is_wide = f.output_buffer().width() >= 8
    f.specialize(is_wide).split(y, y, yi, 2)
    f.specialize(is_wide).unroll(yi)
    f.realize([64, 8])
    """
    trial = case(text).try_fixes([Fix("Others", around=["f"])])
    assert trial.can_apply
    assert "specialize(is_wide)" not in trial.best.text


def test_a_reductions_loops_may_move_outwards(case):
    titles = [each.title for each in candidates(case(SUM, "cpu"), "f")]
    assert any("ove the reduction of `f` outwards" in title for title in titles), titles


@pytest.mark.parametrize(
    ("simple", "first"),
    [((1.98, 1.98, 1.98), "simple"), ((1.9, 1.8, 2.0), "simple"), ((1.8, 1.7, 1.85), "long")],
)
def test_the_simplest_fix_wins_a_tie(simple, first):
    def attempt(title, ratio, size):
        here = Measurement("cpu", "same", ratio=Estimate(*ratio))
        return Attempt(title, here, SourceEdit(()), size)

    attempts = [attempt("idle", (1, 1, 1), 1), attempt("simple", simple, 2)]
    trial = FixTrial([*attempts, attempt("long", (2, 1.95, 2.05), 9)], is_complete=True)
    trial.rank()
    assert (trial.best.title, trial.attempts[-1].title) == (first, "idle")
    assert all(map(trial.may_apply, trial.attempts))
