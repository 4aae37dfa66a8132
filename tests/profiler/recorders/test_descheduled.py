import contextlib
import os

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.profiler import formats
from lanescope.profiler.recorders.events import ProbedRun, Spans
from lanescope.profiler.recorders.threads import descheduled
from lanescope.profiler.recorders.threads.descheduled import INFERRED, Pause, without


def spans(*blocks):
    starts, ends = np.array(blocks).T
    return Spans(np.ones(len(blocks), int), starts, ends - starts, np.arange(len(blocks)))


def test_pauses_are_cut_out_of_blocks_at_every_depth():
    pauses = [Pause(20, 40, ""), Pause(60, 70, ""), Pause(100, 120, "")]
    cut, is_resumed = without(spans((0, 100), (10, 50), (50, 60), (120, 130)), pauses)
    pieces = zip(cut.values, cut.starts, cut.starts + cut.durations, is_resumed, strict=True)
    assert list(pieces) == [
        (0, 0, 20, False),
        (0, 40, 60, True),
        (0, 70, 100, True),
        (1, 10, 20, False),
        (1, 40, 50, True),
        (2, 50, 60, False),
        (3, 120, 130, False),
    ]


@pytest.mark.parametrize(
    ("waited", "pauses"), [(0.04, [Pause(33_000, 32_027_000, INFERRED)]), (0, [])]
)
def test_without_perf_events_a_long_row_is_a_pause_only_if_its_thread_waited(
    monkeypatch, waited, pauses
):
    totals = iter([{"7": 1.0}, {"7": 1.0 + waited}])
    monkeypatch.setattr(descheduled.system, "IS_LINUX", False)
    monkeypatch.setattr(descheduled, "seconds_waited", lambda: next(totals))
    rows = spans(*((n * 6000, n * 6000 + 6000) for n in range(5)), (30_000, 32_030_000))
    with descheduled.watching([7]) as watcher:
        assert watcher.of(ProbedRun(32_030_000, 32_030_000, [rows], [rows])) == [pauses]


@contextlib.contextmanager
def on_one_core():
    cores = os.sched_getaffinity(0)

    def move(to):
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(OSError):
                os.sched_setaffinity(int(thread), to)

    move({min(cores)})
    try:
        yield
    finally:
        move(cores)


@pytest.mark.parametrize("target", ["cpu", "halide"])
def test_threads_that_share_one_core_are_not_drawn_as_working_at_once(monkeypatch, target):
    monkeypatch.setenv("HL_NUM_THREADS", "3")
    x, y, wave = hl.Var("x"), hl.Var("y"), hl.Func("wave")
    wave[x, y] = hl.sin(hl.f32(x + y))
    with on_one_core(), lanescope.profile(target=target, runs=1) as profile:
        wave.parallel(y).realize([6000, 600])
    (recording,) = profile.recordings
    formats.validate(recording)
    drawn = [recording.kinds[kind] for lane in recording.lanes for kind in lane.kinds]
    assert sum(kind.category == "task" for kind in drawn) == 600
    assert "Descheduled" in {kind.name for kind in drawn}
    lanes = formats.json_report([recording])["recordings"][0]["lanes"]
    assert sum(lane["busy"] > 0 for lane in lanes) > 1
    assert sum(lane["busy"] for lane in lanes) < 1.3
