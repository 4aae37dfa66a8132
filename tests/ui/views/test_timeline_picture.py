"""What the timeline's pixels say."""

from itertools import product

import numpy as np
import pytest
from lanescope.profiler.recording import INSTANT, BlockKind, Counter, Lane, Shares
from lanescope.profiler.recording.timeline.index import BlockRef
from lanescope.profiler.recording.timeline.viewport import Viewport
from lanescope.ui import theme
from lanescope.ui.views.timeline import ParallelAnalysis
from lanescope.ui.views.timeline.picture import TimelinePainter
from lanescope.ui.views.timeline.strips import DRAFT, FULL
from lanescope.ui.views.timeline.tip import place_beside
from PySide6.QtCore import QPoint, QRect, QSize
from PySide6.QtGui import QColor, QImage, QPainter

from tests.support.sample_recordings import full_recording
from tests.support.timelines import (
    ACROSS,
    ACROSS_LOAD,
    PRODUCE_ACROSS,
    PRODUCE_BLUR,
    TASK,
    blur_run,
    lane,
    links,
    with_lanes,
)

ACROSS_COLOUR, BLUR_COLOUR, WHITE = (
    theme.series_colour(0),
    theme.series_colour(1),
    QColor("white"),
)
qualities = pytest.mark.parametrize("quality", [FULL, DRAFT], ids=["full", "draft"])


def painted(view, quality=FULL):
    image = QImage(view.canvas.viewport().size(), QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        TimelinePainter(painter, view.canvas.frame(), view.state, quality).paint()
    return image


def on_screen(view):
    view.canvas.refine()
    return view.canvas.viewport().grab().toImage()


def colour_of(view, block):
    box = view.canvas.rectangle_of(block)
    return on_screen(view).pixelColor(box.right() - 12, box.bottom() - 2)


def first_row(view, quality=FULL):
    """As [y, x, RGB], without the ends of the plot."""
    image, frame = painted(view, quality), view.canvas.frame()
    pixels = np.array(image.constBits()).reshape(image.height(), -1, 4)[:, :, 2::-1]
    placed = frame.track_of(0)
    rows = slice(placed.rows_top, placed.rows_top + placed.track.row_height - 1)
    return pixels[rows, frame.plot.left() + 20 : frame.plot.right() - 20].astype(int)


def rgb(colour):
    return np.array(colour.getRgb()[:3])


def repeating(pattern, period, count=30_000):
    """From (start, duration, kind) within one period."""
    starts, durations, kinds = np.array(pattern).T
    starts = (starts + period * np.arange(count)[:, None]).ravel()
    kinds = np.tile(kinds, count).astype(np.uint16)
    return with_lanes(Lane("crowd", starts, np.tile(durations, count), kinds))


def test_blocks_have_their_funcs_colours_in_their_rows(show):
    view = show(ParallelAnalysis, blur_run())
    assert colour_of(view, BlockRef(0, 2)) == ACROSS_COLOUR
    assert colour_of(view, BlockRef(0, 3)) == colour_of(view, BlockRef(0, 1)) == BLUR_COLOUR
    assert colour_of(view, BlockRef(0, 0)) == QColor(theme.LIGHT.internal)
    task, nested = (
        view.canvas.rectangle_of(BlockRef(0, 1)),
        view.canvas.rectangle_of(BlockRef(0, 2)),
    )
    assert task.bottom() < nested.top() and task.left() == nested.left()


def test_a_wait_is_hatched(show):
    view = show(ParallelAnalysis, blur_run())
    box, image = view.canvas.rectangle_of(BlockRef(0, 4)), on_screen(view)
    colours = {image.pixel(box.right() - x, box.bottom() - 2) for x in range(5, 25)}
    assert len(colours) >= 2 and BLUR_COLOUR.rgb() not in colours


@qualities
def test_a_crowd_is_shaded_evenly_by_how_busy_it_is(show, selection, qtbot, quality):
    view = show(ParallelAnalysis, repeating([(0, 100, TASK)], 100))
    assert (first_row(view, quality) == rgb(BLUR_COLOUR)).all()  # no gaps that are not there
    selection.show(repeating([(0, 25, TASK)], 100))
    qtbot.waitUntil(lambda: view.is_ready)
    expected = rgb(theme.mix(WHITE, BLUR_COLOUR, 0.35 + 0.65 * 0.25))
    assert np.abs(first_row(view, quality) - expected).max() < 20


@qualities
def test_a_crowds_colours_are_stacked_by_time_and_not_by_count(show, quality):
    view = show(ParallelAnalysis, repeating([(0, 25, PRODUCE_ACROSS), (25, 75, PRODUCE_BLUR)], 100))
    row = first_row(view, quality)
    shares = (row == rgb(ACROSS_COLOUR)).all(axis=2).mean(axis=0)
    assert shares == pytest.approx(0.25, abs=0.06)


@qualities
def test_the_shortest_blocks_still_show(show, quality):
    blocks = [(10**8, 1, TASK), (5 * 10**8, 0, TASK)]
    view = show(ParallelAnalysis, with_lanes(lane("rare", blocks), length=10**9))
    red, _, blue = first_row(view, quality)[2].T
    assert np.count_nonzero(red - blue > 50) == 2


def test_selecting_an_expression_lights_up_its_funcs_blocks(show, selection):
    view = show(ParallelAnalysis, blur_run())
    selection.select([ACROSS_LOAD])
    assert colour_of(view, BlockRef(0, 2)) == ACROSS_COLOUR
    assert colour_of(view, BlockRef(0, 3)).lightness() > BLUR_COLOUR.lightness() + 60
    selection.select([])
    assert colour_of(view, BlockRef(0, 3)) == BLUR_COLOUR


def test_colours_by_line_and_by_kind(show):
    view = show(ParallelAnalysis, blur_run())
    task, across, blur = BlockRef(0, 1), BlockRef(0, 2), BlockRef(0, 3)
    view.colour_by.setCurrentText("By Line")
    assert len({colour_of(view, block).rgb() for block in (task, across, blur)}) == 3
    assert "blur.py:3" in view.details.text.toPlainText()
    view.colour_by.setCurrentText("By Kind")
    assert colour_of(view, across) == colour_of(view, blur) != colour_of(view, task)


def test_the_critical_path_stands_out(show):
    recording = blur_run()
    recording.links.append(links([((0, 2), (1, 2))], "critical path"))
    view = show(ParallelAnalysis, recording)
    view.state.look_at(Viewport.between(0, 50))
    view.critical_path.click()
    assert view.state.block == BlockRef(0, 2)  # none of it was in sight
    view.state.show_all()
    assert (colour_of(view, BlockRef(0, 2)), colour_of(view, BlockRef(1, 2))) == (
        ACROSS_COLOUR,
        BLUR_COLOUR,
    )
    assert colour_of(view, BlockRef(0, 3)) != BLUR_COLOUR


def test_arrows_join_linked_blocks(show):
    view = show(ParallelAnalysis, blur_run())
    tail, head = view.canvas.rectangle_of(BlockRef(0, 2)), view.canvas.rectangle_of(BlockRef(1, 2))
    x, y = (3 * tail.right() + head.left()) // 4, (3 * tail.center().y() + head.center().y()) // 4
    with_arrows = on_screen(view).copy(x - 3, y - 3, 7, 7)
    view.state.show_all_arrows(False)
    assert on_screen(view).copy(x - 3, y - 3, 7, 7) != with_arrows


def curve_heights(view, title):
    image, frame = painted(view), view.canvas.frame()
    placed = next(p for p in frame.placed if p.track.title == title)
    pixels = np.array(image.constBits()).reshape(image.height(), -1, 4).astype(int)
    track = pixels[placed.top : placed.top + placed.track.height - 1]
    return (np.ptp(track[:, :, :3], axis=2) > 25).sum(axis=0) / (placed.track.height - 4)


def test_the_curve_counts_the_lanes_at_work(show):
    view = show(ParallelAnalysis, blur_run())
    heights, frame = curve_heights(view, "Lanes at work"), view.canvas.frame()
    at = [heights[frame.x_of(time)] for time in (250, 650, 850)]
    assert at == pytest.approx([0.5, 1, 0.5], abs=0.05)


def test_a_counter_keeps_a_peak_narrower_than_a_pixel(show):
    peak = Counter("Memory", "bytes", np.array([0, 500_000, 500_001]), np.array([1.0, 4, 1]))
    view = show(ParallelAnalysis, with_lanes(lane("a", [(0, 10**6, TASK)]), counters=[peak]))
    heights = curve_heights(view, "Memory")[view.canvas.name_width :]
    assert np.count_nonzero(heights > 0.9) == 1 and np.median(heights) == pytest.approx(
        0.25, abs=0.05
    )


def test_it_follows_the_theme(show):
    view = show(ParallelAnalysis, blur_run())
    theme.apply("dark")
    try:
        plot = view.canvas.frame().plot
        assert on_screen(view).pixelColor(plot.left() + 9, plot.bottom()) == QColor(theme.DARK.base)
        assert colour_of(view, BlockRef(0, 2)) == ACROSS_COLOUR
    finally:
        theme.apply("light")


@pytest.mark.parametrize(
    "recording",
    [
        full_recording(),
        with_lanes(lane("empty", [])),
        with_lanes(lane("instant", [(0, 0, TASK)])),
        with_lanes(lane("far", [(0, 1, TASK), (2**61, 3, TASK)])),
        with_lanes(lane("deep", [(n, 500, n % 5) for n in range(200)])),
    ],
    ids=["full", "empty", "instant", "far", "deep"],
)
def test_odd_recordings_paint_and_pick_at_any_zoom(show, recording):
    view = show(ParallelAnalysis, recording, size=(300, 200))
    state = view.state
    for span in (state.length, 1000, 4):
        state.look_at(Viewport.between(max(state.length - span, 0), state.length))
        assert painted(view, DRAFT).size() == painted(view).size()
    for number, each in enumerate(recording.lanes):
        if len(each.starts):
            view.canvas.reveal(BlockRef(number, 0))
            assert recording.kinds[each.kinds[0]].name in view.details.text.toPlainText()
            assert not on_screen(view).isNull()


def test_a_folded_lane_has_the_colour_of_a_block_that_is_running(show):
    blocks = [(0, 300, PRODUCE_ACROSS), (200, 800, PRODUCE_BLUR), (400, 100, PRODUCE_ACROSS)]
    view = show(ParallelAnalysis, with_lanes(lane("SM 0", blocks)))
    view.state.toggle_fold(view.canvas.frame().track_of(0).track)
    frame, image = view.canvas.frame(), painted(view)
    y = frame.track_of(0).rows_top + 3
    colours = [image.pixelColor(frame.x_of(time), y) for time in (100, 350, 450, 700)]
    assert colours == [ACROSS_COLOUR, BLUR_COLOUR, ACROSS_COLOUR, BLUR_COLOUR]


@qualities
def test_an_instant_is_a_marker_that_can_be_picked_and_is_not_work(show, quality):
    recording = with_lanes(lane("Events", [(0, 0, 5), (500, 0, 5), (1000, 0, 5)]))
    recording.kinds.append(BlockKind("vsync", INSTANT, ACROSS))
    view = show(ParallelAnalysis, recording)
    frame, image = view.canvas.frame(), painted(view, quality)
    y = frame.track_of(0).rows_top + 11
    for time, side in ((0, 2), (500, -2), (500, 2), (1000, -3)):
        assert image.pixelColor(frame.x_of(time) + side, y) == ACROSS_COLOUR
    assert image.pixelColor(frame.x_of(500) + 8, y) == WHITE
    assert frame.block_at(QPoint(frame.x_of(500) + 4, y)) == BlockRef(0, 1)
    tip = view.canvas.tip_at(QPoint(frame.x_of(500), y))
    assert ("3 events" in tip, "Duration" in tip) == (True, False)
    assert not view.state.index.can_work(0)


def curve_lane(name, *stretches, **more):
    """From (start, duration, kind, share)."""
    starts, durations, kinds, values = np.array(stretches).T
    columns = (column.astype(np.int64) for column in (starts, durations, kinds))
    none = np.zeros(0, np.int64)
    return Lane(name, none, none, none.astype(np.uint16), shares=Shares(*columns, values), **more)


@qualities
def test_share_curves_are_stacked_to_their_height(show, quality):
    stretches = (0, 1000, PRODUCE_ACROSS, 0.25), (500, 500, PRODUCE_BLUR, 0.5)
    view = show(ParallelAnalysis, with_lanes(curve_lane("DRAM", *stretches)))
    pixels = first_row(view, quality)
    for column, expected in ((100, (0.25, 0)), (-100, (0.25, 0.5))):
        heights = [
            (pixels[:, column] == rgb(colour)).all(axis=1).mean()
            for colour in (ACROSS_COLOUR, BLUR_COLOUR)
        ]
        assert heights == pytest.approx(expected, abs=0.05)
    frame = view.canvas.frame()
    y = frame.track_of(0).rows_top + 3
    assert "<b>75.0%</b>" in view.canvas.tip_at(QPoint(frame.x_of(800), y))
    assert "<b>50.0%</b>" in view.canvas.tip_at(QPoint(30, y))  # on its name: the mean


def test_nested_lanes_start_folded_beneath_their_parent(show):
    parts = [lane(f"SM {n}", [(n, 500, PRODUCE_BLUR)]) for n in range(40)]
    for part in parts:
        part.parent = "SMs"
    looped = curve_lane("Its own parent", (0, 9, TASK, 1), group=parts[0].group)
    looped.parent = looped.name
    whole = curve_lane("SMs", (0, 1000, PRODUCE_BLUR, 0.5), group=parts[0].group)
    view = show(ParallelAnalysis, with_lanes(*parts, whole, looped))

    def lanes():
        return [
            each.track.title for each in view.canvas.frame().placed if each.track.kind == "lane"
        ]

    assert lanes() == ["SMs", "Its own parent"]
    view.canvas.reveal(BlockRef(39, 0))
    assert lanes() == ["SMs", *(part.name for part in parts), "Its own parent"]
    painted(view)
    assert view.canvas.frame().block_at(view.canvas.rectangle_of(BlockRef(39, 0)).center())
    view.state.toggle_fold(view.canvas.frame().track_of(40).track)
    assert len(lanes()) == 2
    view.state.filter_lanes("SM 7")
    assert lanes() == ["SM 7"]


def test_the_tip_never_lies_under_the_pointer(show, qtbot):
    screen = QRect(0, 0, 1366, 768)
    for x, y, width, height in product((2, 683, 1360), (2, 384, 760), (200, 900), (90, 700)):
        pointer, size = QPoint(x, y), QSize(width, height)
        box = QRect(place_beside(pointer, size, screen), size)
        assert not box.adjusted(-8, -8, 8, 8).contains(pointer)
        assert screen.contains(box) or width > 600
    canvas = show(ParallelAnalysis, blur_run()).canvas
    point = canvas.rectangle_of(BlockRef(0, 0)).center()
    qtbot.mouseMove(canvas.viewport(), point)
    qtbot.waitUntil(canvas.tip.isVisible)
    assert not canvas.tip.geometry().contains(canvas.viewport().mapToGlobal(point))
    canvas.hide()
    assert not canvas.tip.isVisible()
