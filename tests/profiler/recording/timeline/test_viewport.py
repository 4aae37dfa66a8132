import pytest
from lanescope.profiler.recording.timeline.viewport import MIN_SPAN, Viewport


@pytest.mark.parametrize("origin", [1000, 2**61 + 1])
def test_zooming_keeps_the_time_under_the_pointer(origin):
    view = Viewport.between(origin, origin + 1000)
    for _ in range(12):
        view = view.zoomed(1.35, 0.25)
    assert view.position_of(origin + 250) == pytest.approx(0.25)
    assert view.span == pytest.approx(1000 / 1.35**12)


def test_zooming_in_stops_at_a_few_ticks():
    assert Viewport.between(0, 100).zoomed(1e9).span == MIN_SPAN


def test_a_view_stays_within_the_run():
    view = Viewport.between(10, 40)
    assert view.panned(-5).within(100) == Viewport.between(0, 30)
    assert view.panned(5).within(100) == Viewport.between(70, 100)
    assert view.zoomed(0.01).within(100) == Viewport.between(0, 100)


def test_edges_are_whole_ticks():
    assert Viewport.between(2**60, 2**60 + 2).edges(4).tolist() == [
        2**60 + n for n in (0, 0, 1, 1, 2)
    ]


def test_ticks_are_round():
    assert list(Viewport.between(130, 1100).ticks(5)) == [0, 200, 400, 600, 800, 1000]
    assert Viewport.between(0, 3).ticks(20).step == 1
