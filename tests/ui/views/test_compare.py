import pytest
from lanescope.profiler.recording.timeline.index import BlockRef
from lanescope.profiler.recording.timeline.viewport import Viewport
from lanescope.ui.views.compare import CompareView, diff_sources
from lanescope.ui.views.timeline.drawing import Lettering

from tests.support.timelines import SOURCE, TASK, blur_run, lane, with_lanes


@pytest.fixture
def view(show, selection, qtbot):
    old = blur_run(2e-3)
    old.length, old.output_digest = 2000, "other"
    old.sources["blur.py"] = SOURCE.replace("parallel(y)", "unroll(y, 2)")
    selection.compare_with(old)
    view = show(CompareView, blur_run(1e-3))
    qtbot.waitUntil(lambda: view.old_timeline.is_ready and view.new_timeline.is_ready)
    return view


def test_it_needs_two_runs(show):
    view = show(CompareView, blur_run())
    assert view.is_empty and "two runs" in view.message.text()


def test_it_gives_the_change_its_uncertainty_and_the_outputs(view):
    for part in (
        "2.00 ms → 1.00 ms",
        "2.00\N{MULTIPLICATION SIGN} faster",
        "-50.0% (-51.0% to -49.0%)",
        "outputs differ",
    ):
        assert part in view.verdict.text()
    row = [view.table.rows.text(0, column) for column in range(6)]
    assert row == ["across", "600 µs", "300 µs", "-50.0%", "faster", "-51.0% to -49.0%"]


def test_it_shows_how_the_schedule_changed(view):
    changed = [line for line in view.source_diff.toPlainText().split("\n") if line[0] in "+-"]
    assert changed == ["-blur.unroll(y, 2)", "+blur.parallel(y)"]


def test_the_timelines_share_one_scale_until_told_not_to(view):
    old, new = view.old_timeline, view.new_timeline
    assert old.state.viewport == new.state.viewport == Viewport.between(0, 2000)
    assert old.canvas.frame().x_of(500) == new.canvas.frame().x_of(500)
    old.state.zoom(4)
    assert new.state.viewport == old.state.viewport != Viewport.between(0, 2000)
    view.together.click()
    new.state.show_all()
    assert new.state.viewport != old.state.viewport


def test_a_block_of_the_old_run_leads_to_the_old_text(view, requests):
    view.old_timeline.state.select_block(BlockRef(0, 1))
    view.old_timeline.state.go_to_source()
    assert view.old_source.isVisible() and requests == []
    assert view.old_source.textCursor().selectedText() == "blur.unroll(y, 2)"


def test_the_old_source_is_coloured_as_its_own_language(view, selection):
    old = blur_run()
    old.sources = {"blur.cpp": "/* a\nb */ #if"}
    selection.compare_with(old)
    second_line = view.old_source.document().findBlockByNumber(1)
    assert list(view.old_source._tokens(second_line)) == [(0, 4, "comment"), (5, 3, "keyword")]


def test_a_script_that_was_renamed_is_still_paired():
    old, new = blur_run(), blur_run()
    new.sources = {"/elsewhere/faster.py": SOURCE + "across.compute_root()\n"}
    assert [line for line in diff_sources(old, new).splitlines() if line[0] in "+-"] == [
        "+across.compute_root()"
    ]


def test_the_shorter_run_is_not_idle_after_its_end(show, selection, monkeypatch):
    selection.compare_with(with_lanes(lane("Thread 0", [(0, 1000, TASK)])))
    view = show(CompareView, with_lanes(lane("Thread 0", [(0, 400, TASK)])))
    assert view.new_timeline.state.viewport.end == 1000
    drawn = []
    monkeypatch.setattr(Lettering, "draw", lambda _, x, y, text, *rest: drawn.append(text))
    view.new_timeline.canvas.image()
    assert [text for text in drawn if text.endswith("%")] == ["100%"]
