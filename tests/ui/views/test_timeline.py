"""The Parallel Analysis view, driven with the mouse and the keys."""

from dataclasses import replace

import numpy as np
import pytest
from lanescope.profiler.recording import BlockKind
from lanescope.profiler.recording.timeline.index import BlockRef
from lanescope.profiler.recording.timeline.viewport import Viewport
from lanescope.ui.jobs import SteppedJob
from lanescope.ui.views.text import format_time, parse_time
from lanescope.ui.views.timeline import ParallelAnalysis
from PySide6.QtCore import QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QImage, QTextDocumentFragment, QWheelEvent
from PySide6.QtWidgets import QApplication

from tests.support.timelines import ACROSS, TASK, blur_run, lane, with_lanes

LEFT, SHIFT = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier
FIRST_ACROSS, SET_UP_BLOCK = BlockRef(0, 2), BlockRef(0, 0)


@pytest.fixture
def view(show):
    return show(ParallelAnalysis, blur_run())


def seen(view):
    return view.state.viewport.start, view.state.viewport.end


def centre(view, block):
    return view.canvas.rectangle_of(block).center()


def titles(view):
    return [placed.track.title for placed in view.canvas.frame().placed]


def name_of(view, title):
    placed = next(p for p in view.canvas.frame().placed if p.track.title == title)
    return QPoint(30, placed.top + 3)


def plain(markup):
    return " ".join(QTextDocumentFragment.fromHtml(markup).toPlainText().split())


def item(menu, title):
    return next(action for action in menu.actions() if action.text().startswith(title))


def drag(qtbot, widget, start, end, keys=Qt.KeyboardModifier.NoModifier):
    qtbot.mousePress(widget, LEFT, keys, start)
    qtbot.mouseMove(widget, end)
    qtbot.mouseRelease(widget, LEFT, keys, end)


def test_it_says_what_to_do_until_there_is_a_run(show, selection):
    view = show(ParallelAnalysis, None)
    assert view.is_empty and "F5" in view.message.text()
    selection.show(with_lanes())
    assert view.is_empty and "no timeline" in view.message.text()


def test_both_go_to_actions(view, requests):
    menu = view.canvas.menu_at(centre(view, FIRST_ACROSS))
    item(menu, "Go to Source").trigger()
    item(menu, "Go to Generated Code").trigger()
    assert requests == [ACROSS, ("assembly", 3)]


def test_an_internal_block_leads_nowhere(view):
    menu = view.canvas.menu_at(centre(view, SET_UP_BLOCK))
    assert not item(menu, "Go to Source").isEnabled()
    assert not item(menu, "Go to Generated Code").isEnabled()


def test_a_click_selects_and_a_double_click_goes_to_source(view, qtbot, selection, requests):
    qtbot.mouseClick(view.canvas.viewport(), LEFT, pos=centre(view, FIRST_ACROSS))
    assert (view.state.block, selection.sites, requests) == (FIRST_ACROSS, {ACROSS}, [])
    assert "across[x, y] = image" in view.details.text.toPlainText()
    qtbot.mouseDClick(view.canvas.viewport(), LEFT, pos=centre(view, FIRST_ACROSS))
    assert requests == [ACROSS]


def test_hover_gives_duration_columns_and_related_blocks(view):
    tip = plain(view.canvas.tip_at(centre(view, FIRST_ACROSS)))
    for part in ("Duration 200 ns", "Rows 34", "Served by L1", "blur on Thread 1", "Inside task"):
        assert part in tip
    tip = plain(view.canvas.tip_at(centre(view, SET_UP_BLOCK)))
    assert "too short to time" in tip and "Rows" not in tip and "Served by" not in tip
    assert "blur.py:4 (approximate)" in plain(view.canvas.tip_at(centre(view, BlockRef(0, 1))))


def test_names_are_never_markup(show):
    recording, markup = blur_run(), "<img src=x><b>a&amp;b"
    recording.kinds[1] = replace(recording.kinds[1], name=markup, note=markup, category=markup)
    recording.lanes[0].name = markup
    view = show(ParallelAnalysis, recording)
    assert plain(view.canvas.tip_at(centre(view, FIRST_ACROSS))).count(markup) == 5
    view.state.select_block(FIRST_ACROSS)
    assert view.details.text.toPlainText().count(markup) == 5


def test_a_link_in_the_details_selects_the_related_block(view):
    view.state.select_block(FIRST_ACROSS)
    assert 'href="block/1/2"' in view.details.text.toHtml()
    view.details.text.anchorClicked.emit(QUrl("block/1/2"))
    assert view.state.block == BlockRef(1, 2)


def test_the_wheel_zooms_at_the_pointer(view):
    point = QPointF(view.canvas.frame().x_of(250), 100)
    buttons, keys = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    phase = Qt.ScrollPhase.NoScrollPhase
    wheel = QWheelEvent(point, point, QPoint(), QPoint(0, 480), buttons, keys, phase, False)
    QApplication.sendEvent(view.canvas.viewport(), wheel)
    assert view.state.viewport.span == pytest.approx(1000 / 1.35**4)
    assert view.canvas.frame().time_at(point.x()) == pytest.approx(250, abs=2)


def test_the_keys_zoom_pan_and_fit(view, qtbot):
    qtbot.keyClicks(view.canvas, "www")
    start, end = seen(view)
    assert end - start == pytest.approx(1000 / 1.35**3, abs=2)
    qtbot.keyClicks(view.canvas, "d")
    assert seen(view)[0] > start
    qtbot.keyClicks(view.canvas, "asss")
    assert seen(view) == (0, 1000)
    view.state.select_block(FIRST_ACROSS)
    qtbot.keyClicks(view.canvas, "f")
    assert seen(view) == (50, 350)
    qtbot.keyClick(view.canvas, Qt.Key.Key_Right)
    assert view.state.block == BlockRef(0, 3)
    qtbot.keyClick(view.canvas, Qt.Key.Key_Home)
    assert seen(view) == (0, 1000)


def test_shift_and_drag_pans(view, qtbot):
    view.state.look_at(Viewport.between(400, 600))
    frame = view.canvas.frame()
    start, end = QPoint(frame.x_of(550), 100), QPoint(frame.x_of(450), 100)
    drag(qtbot, view.canvas.viewport(), start, end, SHIFT)
    assert seen(view) == pytest.approx((500, 700), abs=1)


def test_the_start_and_end_fields(view, qtbot):
    def enter(field, text):
        field.selectAll()
        qtbot.keyClicks(field, text)
        qtbot.keyClick(field, Qt.Key.Key_Return)

    enter(view.start_field, "0.2us")
    enter(view.end_field, "450 ns")
    assert seen(view) == (200, 450)
    enter(view.end_field, "soon")
    assert (seen(view), view.end_field.text()) == ((200, 450), "450 ns")
    enter(view.start_field, "600")
    assert seen(view) == (600, 850)


@pytest.mark.parametrize(
    ("ticks", "unit"), [(0, "ns"), (1_234_567, "ns"), (2**61 + 1, "ns"), (9876, "cycles")]
)
def test_a_time_reads_back_as_it_is_shown(ticks, unit):
    assert parse_time(format_time(ticks, unit), unit) == ticks


def test_a_drag_selects_a_range_and_gives_its_statistics(view, qtbot):
    frame = view.canvas.frame()
    drag(qtbot, view.canvas.viewport(), QPoint(frame.x_of(550), 90), QPoint(frame.x_of(200), 90))
    assert view.state.range == pytest.approx((200, 550), abs=1)
    view.state.select_range(200, 550)
    qtbot.waitUntil(lambda: len(view.details.table.rows.entries) == 3)
    rows = [entry.cells[:3] for entry in view.details.table.rows.entries]
    assert rows == [["task", 2, 400], ["blur", 1, 250], ["across", 2, 150]]
    assert "At work 1.14 of 2 lanes" in plain(view.details.range_text.text())


def test_the_overview_moves_the_view(view, qtbot):
    area = view.overview.area()

    def at(time):
        return QPoint(area.left() + area.width() * time // 1000, 10)

    drag(qtbot, view.overview, at(100), at(300))
    assert seen(view) == pytest.approx((100, 300), abs=3)
    drag(qtbot, view.overview, at(200), at(500))
    assert seen(view) == pytest.approx((400, 600), abs=3)
    qtbot.mouseClick(view.overview, LEFT, pos=at(800))
    assert seen(view) == pytest.approx((700, 900), abs=3)


def test_search_steps_through_the_matches(view, qtbot):
    qtbot.keyClicks(view.search.field, "across")
    assert view.search.count.text() == "2 blocks"
    for keys, expected in ((None, FIRST_ACROSS), (None, BlockRef(1, 1)), (SHIFT, FIRST_ACROSS)):
        qtbot.keyClick(view.search.field, Qt.Key.Key_Return, keys or Qt.KeyboardModifier.NoModifier)
        qtbot.waitUntil(lambda expected=expected: view.state.block == expected)


def test_hide_internal_is_off_at_first_and_keeps_the_view(view, qtbot):
    view.state.look_at(Viewport.between(0, 500))
    point = centre(view, SET_UP_BLOCK)
    assert view.canvas.frame().block_at(point) == SET_UP_BLOCK
    view.hide_internal.click()
    qtbot.waitUntil(lambda: view.is_ready)
    assert view.canvas.frame().block_at(point) is None
    assert seen(view) == (0, 500)


def test_lanes_pin_fold_and_filter_and_stay_so_after_a_run(view, qtbot, selection):
    item(view.canvas.menu_at(name_of(view, "Thread 1")), "Pin").trigger()
    assert titles(view) == ["Thread 1", "Lanes at work", "Thread 0", "Memory"]
    qtbot.mouseClick(view.canvas.viewport(), LEFT, pos=name_of(view, "Thread 0"))
    assert view.canvas.frame().track_of(0).track.rows == 1
    assert view.canvas.frame().block_at(centre(view, FIRST_ACROSS)) == FIRST_ACROSS
    qtbot.mouseClick(view.canvas.viewport(), LEFT, pos=name_of(view, "Lanes at work"))
    selection.show(blur_run())
    qtbot.waitUntil(lambda: view.is_ready)
    assert titles(view) == ["Thread 1", "Lanes at work", "Memory"]
    qtbot.keyClicks(view.filter, "nothing, MEM")
    assert titles(view) == ["Thread 1", "Memory"]


def test_a_lanes_name_gives_its_busy_share_of_the_view(view):
    view.state.look_at(Viewport.between(600, 1000))
    tip = plain(view.canvas.tip_at(name_of(view, "Thread 0")))
    assert "Busy in view 25.0%" in tip and "Busy overall 70.0%" in tip


def test_many_multiprocessors_fit_on_screen_and_unfold(show, qtbot):
    lanes = [lane(f"SM {n}", [(0, 50, TASK), (10, 80, TASK)], "GPU") for n in range(132)]
    view = show(ParallelAnalysis, with_lanes(*lanes), size=(1300, 700))
    assert len(view.canvas.frame().visible()) == 133
    assert view.canvas.frame().block_at(centre(view, BlockRef(131, 1))) == BlockRef(131, 1)
    qtbot.mouseClick(view.canvas.viewport(), LEFT, pos=name_of(view, "SM 7") - QPoint(0, 2))
    assert view.canvas.frame().track_of(7).track.rows == 2


def window_of_a_long_run(start, end):
    held = lane("Load", [(time, 1, TASK) for time in range(start, end, 2)])
    held.overview = np.full(10, 0.5, np.float32)
    return with_lanes(held, target="sim", unit="cycles", length=10**10, detail=(start, end))


def test_zooming_outside_the_detail_asks_for_more_once(show, qtbot, selection):
    view = show(ParallelAnalysis, window_of_a_long_run(5000, 6000))
    assert 5000 <= seen(view)[0] < seen(view)[1] <= 6000 and view.detail_bar.isHidden()
    far = 9 * 10**9
    view.state.look_at(Viewport.between(far, far + 100))
    assert "Run again" in view.detail_bar.label.text()
    with qtbot.waitSignal(view.detail_requested) as request:
        view.set_can_request_detail(True)
    start, end = request.args
    assert start <= far and far + 100 <= end
    with qtbot.assertNotEmitted(view.detail_requested, wait=600):
        selection.show(window_of_a_long_run(start, far + 50))  # an answer that falls short
    qtbot.waitUntil(lambda: view.is_ready)
    assert seen(view) == (far, far + 100)


def test_a_large_run_is_indexed_between_events(view, qtbot, selection, monkeypatch):
    monkeypatch.setattr(SteppedJob, "SLICE_SECONDS", 0)
    view.state.select_block(FIRST_ACROSS)
    selection.show(with_lanes(lane("other", [(0, 5, TASK)])))
    assert not view.is_ready and view.state.block is None and titles(view) == []
    qtbot.waitUntil(lambda: view.is_ready)
    assert titles(view) == ["other"]


def test_export_holds_the_lanes_that_are_scrolled_away(show, save_to, tmp_path):
    lanes = [lane(f"Thread {n}", [(0, 50, TASK)]) for n in range(30)]
    view = show(ParallelAnalysis, with_lanes(*lanes), size=(1000, 200))
    path = save_to(tmp_path / "timeline.png")
    view.canvas.export_image()
    image = QImage(str(path))
    assert image.height() > 2 * 30 * view.fontMetrics().height()
    last_lane = image.pixelColor(image.width() - 20, image.height() - 12)
    assert last_lane == view.state.func_colours["blur"]


def test_runs_laid_end_to_end_open_on_the_last_and_their_titles_are_not_work(show):
    titles = lane("Runs", [(0, 9000, 5), (9000, 1000, 5)], "Host")
    recording = with_lanes(titles, lane("Host", [(9000, 500, TASK)], "Host"))
    recording.kinds.append(BlockKind("Run", "run"))
    view = show(ParallelAnalysis, recording)
    assert 8900 < seen(view)[0] <= 9000
    assert "At work 0.5 of 1 lane" in plain(view.canvas.tip_at(name_of(view, "Host")))
