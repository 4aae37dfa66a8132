import numpy as np
import pytest
from lanescope.profiler.differences import subtract
from lanescope.ui.views.images import ImageView, planes
from PySide6.QtCore import QPointF
from PySide6.QtGui import QImage

from tests.support.timelines import blur_run


def pick(box, text):
    box.setCurrentText(text)
    box.activated.emit(box.currentIndex())


def point_at(qtbot, view, x, y):
    picture = view.picture
    picture.grab()  # lays it out
    point = picture.mapFromScene(picture.box.mapViewToScene(QPointF(x + 0.5, y + 0.5)))
    qtbot.mouseMove(picture.viewport(), point)


def test_the_pointer_reads_a_pixel(show, qtbot):
    view = show(ImageView, blur_run())
    point_at(qtbot, view, 3, 2)
    qtbot.waitUntil(lambda: view.readout.text() == "[3, 2] = 95")
    assert "uint8, values 0 to 235" in view.status.text()


def test_the_difference_from_the_baseline(show, selection, qtbot):
    old = blur_run()
    old.images["blur"][1, 2] += 3
    view = show(ImageView, blur_run())
    selection.compare_with(old)
    pick(view.minus, "Minus the baseline run")
    qtbot.waitUntil(lambda: "1 of 48 values differ, by up to 3 at [2, 1]" in view.status.text())
    assert np.argwhere(view.picture.pixels.any(axis=2)).tolist() == [[1, 2]]
    assert view.picture.values[1, 2, 0] == -3
    selection.compare_with(blur_run())
    qtbot.waitUntil(lambda: view.status.text() == "Identical")


def test_an_intermediate_func_is_asked_for(show, qtbot, selection):
    view = show(ImageView, blur_run())
    with qtbot.waitSignal(view.func_requested) as request:
        pick(view.name, "across")
    assert request.args == ["across"]
    selection.recording.images["across"] = np.full((5, 7, 6, 9), 1.5, np.float32)
    view.refresh()
    assert view.picture.values.shape == (6, 9, 1) and view.plane.maximum() == 34


def test_export(show, save_to, tmp_path):
    path = save_to(tmp_path / "blur.png")
    show(ImageView, blur_run()).export()
    assert QImage(str(path)).pixelColor(3, 2).getRgb() == (95, 95, 95, 255)


@pytest.mark.parametrize("shape", [(3, 10, 20), (10, 20, 3)])
def test_colour_may_be_planar_or_interleaved(shape):
    image = planes.Planes(np.zeros(shape))
    assert image.is_colour and image.plane(None).shape == (10, 20, 3)


@pytest.mark.parametrize("shape", [(), (5,), (1, 1)])
def test_buffers_of_few_dimensions_show(show, shape):
    recording = blur_run()
    recording.images = {"sum": np.full(shape, 7, np.int32)}
    assert show(ImageView, recording).picture.values[0, 0, 0] == 7


def test_values_that_are_not_finite_stand_out_and_leave_the_range_alone():
    values = np.array([[[-2.0], [np.nan], [6.0], [np.inf]]], np.float32)
    assert planes.value_range(values) == (-2, 6)
    magenta = list(planes.NOT_FINITE)
    assert planes.to_pixels(values, -2, 6)[0].tolist() == [[0] * 3, magenta, [255] * 3, magenta]


@pytest.mark.parametrize(
    ("new", "old", "kind", "expected"),
    [
        (1, 255, np.uint8, -254),
        (2**63 + 1, 2**63, np.uint64, 1),
        (-(2**63), 2**63 - 1, np.int64, -(2.0**64)),
        (np.nan, np.nan, np.float32, 0),
        (np.inf, np.inf, np.float32, 0),
        (True, False, bool, 1),
    ],
)
def test_a_difference_is_zero_just_where_values_are_equal(new, old, kind, expected):
    assert subtract(np.array([new], kind), np.array([old], kind))[0] == expected
