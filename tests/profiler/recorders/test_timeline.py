import itertools
import math

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.profiler import formats
from lanescope.profiler.recorders import events, threads
from lanescope.profiler.recorders.threads import descheduled, probed_runs
from lanescope.profiler.recording import Timing

x, y, yo, yi = hl.vars("x y yo yi")


@pytest.fixture(autouse=True)
def _three_threads(monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "3")
    monkeypatch.setattr(descheduled, "SHORTEST", math.inf)  # other work must not cut blocks up


@pytest.fixture
def shortest(monkeypatch):
    """Decides what is too short to time, in place of the machine's speed."""
    return lambda seconds: monkeypatch.setattr(events, "SHORTEST_BLOCK", seconds)


def two_stages():
    inner, outer = hl.Func("inner"), hl.Func("outer")
    inner[x, y] = hl.sqrt(hl.f32(x + y))
    outer[x, y] = inner[x, y] / (inner[x + 1, y] + 1)
    return inner, outer


def record(func, size=(2000, 120)):
    with lanescope.profile(runs=3) as profile:
        func.realize(list(size))
    (recording,) = profile.recordings
    formats.validate(recording)
    return recording


def blocks(recording, name, category):
    """Each as (lane, start, end, index in the lane)."""
    return [
        (number, start, start + duration, index)
        for number, lane in enumerate(recording.lanes)
        for index, (start, duration, kind) in enumerate(
            zip(lane.starts, lane.durations, lane.kinds, strict=True)
        )
        if (recording.kinds[kind].name, recording.kinds[kind].category) == (name, category)
    ]


def column(recording, found, title):
    return [recording.lanes[lane].columns[title].values[index] for lane, _, _, index in found]


def lies_in_one_of(block, around):
    return any(a[0] == block[0] and a[1] <= block[1] and block[2] <= a[2] for a in around)


def test_a_task_holds_the_funcs_that_it_produces(shortest):
    shortest(0)
    inner, outer = two_stages()
    inner.compute_at(outer.split(y, yo, yi, 10).parallel(yo), yi)
    recording = record(outer)
    tasks, nested = blocks(recording, "outer", "task"), blocks(recording, "inner", "produce")
    assert [lane.name for lane in recording.lanes] == ["Thread 0", "Thread 1", "Thread 2"]
    assert sorted(column(recording, tasks, "Loop index")) == list(range(12))
    assert len(nested) == 120
    assert all(lies_in_one_of(block, tasks) for block in nested)
    assert all(0 <= start <= end <= recording.length for _, start, end, _ in tasks)


def test_a_block_leads_to_its_definition_and_to_one_of_its_instructions():
    inner, outer = two_stages()
    inner.compute_at(outer.parallel(y), y)
    recording = record(outer)
    assembly = recording.listings["assembly"]
    for kind in recording.kinds:
        site = recording.sites[kind.site]
        line = recording.sources[site.span.file].split("\n")[site.span.line - 1]
        assert line.strip().startswith(f"{site.func}[x, y] =")
        assert kind.listing == "assembly"
        assert recording.sites[assembly.sites[kind.code_line - 1]].within == site.func
    assert {recording.sites[kind.site].func for kind in recording.kinds} == {"inner", "outer"}


def test_short_productions_are_merged_and_say_so(shortest):
    shortest(math.inf)
    inner, outer = two_stages()
    inner.compute_at(outer.split(y, yo, yi, 10).parallel(yo), yi)
    recording = record(outer)
    tasks, merged = (
        blocks(recording, "outer", "task"),
        blocks(recording, "inner (merged)", "produce"),
    )
    assert len(tasks) == len(merged) == 12
    assert all(lies_in_one_of(block, tasks) and block[2] > block[1] for block in merged)
    (kind,) = (kind for kind in recording.kinds if kind.name == "inner (merged)")
    assert "too short to time" in kind.note


def test_funcs_with_fused_loops_both_have_blocks():
    first, second, total = hl.Func("first"), hl.Func("second"), hl.Func("total")
    first[x, y] = hl.sqrt(hl.f32(x + y))
    second[x, y] = hl.sqrt(hl.f32(x * y))
    total[x, y] = first[x, y] + second[x, y]
    first.compute_root().parallel(y)
    second.compute_root().parallel(y).compute_with(first, y)
    recording = record(total, (2000, 12))
    drawn = [recording.kinds[kind] for lane in recording.lanes for kind in lane.kinds]
    funcs = [recording.sites[kind.site].func for kind in drawn]
    assert min(funcs.count("first"), funcs.count("second")) >= 12


def test_short_tasks_are_merged_and_counted(shortest):
    shortest(math.inf)
    recording = record(two_stages()[1].parallel(y), (8, 5000))
    batches = blocks(recording, "outer (tasks merged)", "task")
    assert sum(column(recording, batches, "Tasks")) == 5000
    assert len(batches) <= 3


def test_many_long_tasks_of_one_func_are_timed_one_by_one(shortest):
    shortest(1e-9)
    assert len(blocks(record(two_stages()[1].parallel(y)), "outer", "task")) == 120


@pytest.fixture
def probed_times(monkeypatch):
    """Gives a median of 1 ms to plain runs, and these milliseconds to runs with probes."""
    run = events.EventLogs.run

    def give(times):
        def timed(logs):
            run(logs)
            logs._seconds = next(times) / 1000
            return logs._seconds

        monkeypatch.setattr(events.EventLogs, "run", timed)
        monkeypatch.setattr(probed_runs, "_MOST_RUNS", 3)
        monkeypatch.setattr(threads.Crowding, "is_high", lambda _: False)
        monkeypatch.setattr(threads.ThreadRecorder, "_time", lambda *_: Timing(1e-3, 1e-3))

    return give


def test_the_timeline_is_the_run_nearest_to_the_median(probed_times):
    probed_times(iter([9, 0.5, 9, 0.6, 9, 1.04]))
    recording = record(two_stages()[1], (64, 8))
    assert recording.length == 1_040_000
    assert not any("timeline" in note for note in recording.notes)


def test_it_waits_for_a_typical_run(probed_times, monkeypatch):
    probed_times(iter([0.6] * 6 + [2, 0.7, 0.95]))
    monkeypatch.setattr(threads, "_patience", lambda *_: math.inf)
    assert record(two_stages()[1], (64, 8)).length == 950_000


def test_a_timeline_that_is_unlike_the_median_says_so(probed_times):
    probed_times(itertools.repeat(0.6))
    notes = " ".join(record(two_stages()[1], (64, 8)).notes)
    assert "a run of 600 µs, against a median of 1.00 ms" in notes


def test_waiting_for_a_parallel_loop_is_in_no_block(shortest):
    shortest(0)
    inner, outer = two_stages()
    inner.compute_at(outer.split(y, yo, yi, 40).parallel(yo), yo).parallel(y)
    recording = record(outer)
    nested = blocks(recording, "inner", "task")
    around = [
        block
        for name, category in (("outer", "task"), ("outer", "produce"), ("inner", "produce"))
        for block in blocks(recording, name, category)
    ]
    assert len(nested) == 120
    assert len(around) >= 3
    assert not any(lies_in_one_of(block, around) for block in nested)


def test_a_serial_pipeline_leaves_the_other_lanes_empty():
    inner, outer = two_stages()
    inner.compute_root()
    recording = record(outer)
    assert [len(lane.starts) for lane in recording.lanes] == [2, 0, 0]
    assert {row.threads for row in recording.funcs} == {1}

    (memory,), peak = recording.counters, recording.funcs[0].peak_bytes
    assert memory.values.max() == peak >= 2001 * 120 * 4
    assert memory.values[-1] == 0
    ((_, start, _, _),) = blocks(recording, "inner", "produce")
    assert memory.values[np.searchsorted(memory.times, start, side="right") - 1] == peak


def test_a_run_with_too_many_blocks_is_cut_short_and_says_so(shortest, monkeypatch):
    shortest(0)
    monkeypatch.setattr(events, "MAX_EVENTS", 1)
    inner, outer = two_stages()
    inner.compute_at(outer, x)
    recording = record(outer, (500, 200))
    assert 30_000 < len(blocks(recording, "inner", "produce")) <= 1 << 15
    assert any("too many blocks" in note for note in recording.notes)
