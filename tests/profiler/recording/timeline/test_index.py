"""The index against slow, obvious answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lanescope.profiler.recording import Column
from lanescope.profiler.recording.timeline import index as index_module
from lanescope.profiler.recording.timeline import queries
from lanescope.profiler.recording.timeline.index import BlockRef, build_index
from lanescope.profiler.recording.timeline.queries import (
    count_matches,
    find_block,
    kinds_matching,
    range_statistics,
)
from lanescope.profiler.recording.timeline.relations import (
    Relation,
    critical_path,
    links_among,
    related_blocks,
)
from lanescope.profiler.recording.timeline.rows import MAX_ROWS, count_up_to
from lanescope.profiler.recording.timeline.steps import finish

from tests.support.timelines import SET_UP, TASK, WAIT, blur_run, lane, links, with_lanes

blocks = st.lists(st.tuples(st.integers(0, 80), st.integers(0, 25), st.integers(0, 4)), max_size=40)


@pytest.fixture(autouse=True, scope="module")
def _short_chunks():
    """So that small lanes cross the borders between chunks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index_module, "CHUNK", 7)
        patch.setattr(queries, "CHUNK", 7)
        yield


def indexed(*lanes, hide_internal=False, **fields):
    return finish(build_index(with_lanes(*lanes, **fields), hide_internal))


def listed(each):
    return list(
        zip(each.starts.tolist(), each.durations.tolist(), each.kinds.tolist(), strict=True)
    )


@given(blocks, st.booleans())
def test_each_block_goes_in_the_first_free_row(items, hide_internal):
    index = indexed(lane("a", items), hide_internal=hide_internal).lanes[0]
    free_at, expected = [], []
    for start, duration, kind in listed(index.lane):
        if hide_internal and kind == SET_UP:
            expected.append(-1)
            continue
        depth = next((n for n, time in enumerate(free_at) if time <= start), len(free_at))
        free_at[depth : depth + 1] = [start + duration]
        expected.append(depth)
    assert index.rows_of(np.arange(len(items))[::-1]).tolist() == expected[::-1]
    assert len(index.rows) == len(free_at)


@given(blocks, st.booleans(), st.integers(1, 9))
def test_busy_time_counts_overlaps_once_and_waits_never(items, hide_internal, step):
    index = indexed(lane("a", items), hide_internal=hide_internal)
    busy = np.zeros(108 // step * step + step)
    for start, duration, kind in items:
        busy[start : start + duration] += kind != WAIT
    shares = index.busy_shares(0, np.arange(0, len(busy) + 1, step))
    assert shares == pytest.approx((busy > 0).reshape(-1, step).mean(axis=1))


@given(blocks, st.integers(0, 100))
def test_a_pick_finds_the_blocks_that_run_at_a_time(items, time):
    index = indexed(lane("a", items)).lanes[0]
    picked = {index.block_at(depth, time) for depth in range(len(index.rows))} - {None}
    everything = listed(index.lane)
    running = {
        n for n, (start, length, _) in enumerate(everything) if start <= time < start + length
    }
    assert {n for n in picked if everything[n][1]} == running
    assert all(everything[n][0] == time for n in picked - running)


def test_a_pick_reaches_the_nearest_block_within_its_tolerance():
    index = indexed(lane("a", [(10, 1, TASK), (20, 1, TASK)])).lanes[0]
    assert [index.block_at(0, time, 3) for time in (5, 8, 12, 15, 18, 40)] == [
        *(None, 0, 0),
        *(None, 1, None),
    ]


@given(blocks, st.integers(0, 60), st.integers(1, 60))
def test_range_statistics(items, start, length):
    end = start + length
    index = indexed(lane("a", items), length=200)
    statistics = finish(range_statistics(index, [0], start, end))
    for kind in range(5):
        mine = [(at, n) for at, n, k in items if k == kind and at < end and at + max(n, 1) > start]
        assert statistics.counts[kind] == len(mine)
        assert statistics.times[kind] == sum(min(at + n, end) - max(at, start) for at, n in mine)
        assert statistics.longest[kind] == max((n for _, n in mine), default=0)


@settings(max_examples=40)
@given(blocks, blocks, st.booleans())
def test_search_visits_every_match_in_order_and_wraps(first, second, forwards):
    index = indexed(lane("a", first), lane("b", second))
    wanted = kinds_matching(index.recording, "PRODUCE")
    matches = sorted(
        (start, BlockRef(number, n))
        for number, each in enumerate(index.recording.lanes)
        for n, (start, _, kind) in enumerate(listed(each))
        if kind in (1, 2)
    )
    expected = [block for _, block in (matches if forwards else matches[::-1])]
    place, visited = 0 if forwards else 1000, []
    for _ in range(len(expected) + 1):
        visited.append(place := finish(find_block(index, [0, 1], wanted, place, forwards)))
    assert visited == ([*expected, expected[0]] if expected else [None])
    assert count_matches(index, wanted) == len(expected)


@pytest.mark.parametrize(
    ("query", "names"),
    [("blur", ["task", "blur", "join"]), ("blur produce", ["blur"]), ("blur.py:2", ["across"])],
)
def test_search_reads_names_funcs_kinds_and_places(query, names):
    recording = blur_run()
    assert [
        recording.kinds[n].name for n in np.flatnonzero(kinds_matching(recording, query))
    ] == names


@given(st.lists(st.integers(0, 300), max_size=150), st.sampled_from(["left", "right"]))
def test_the_quick_search_equals_numpys(items, side):
    items, keys = np.sort(np.array(items, np.int64)), np.arange(40, 240) // 2 * 2
    assert count_up_to(items, keys, side).tolist() == items.searchsorted(keys, side).tolist()


def test_blocks_too_deep_for_a_row_are_merged_and_still_count():
    index = indexed(lane("a", [(n, 1000, TASK) for n in range(MAX_ROWS + 20)]))
    rows = index.lanes[0].rows
    assert [row.merged for row in rows] == [False] * MAX_ROWS + [True]
    assert index.busy_share(0, 0, index.length) == 1
    assert finish(range_statistics(index, [0], 0, index.length)).counts[TASK] == MAX_ROWS + 20


def test_times_beyond_a_floats_precision_stay_exact():
    far = 2**60 + 1
    index = indexed(lane("a", [(0, 2**33, TASK), (far, 3, TASK), (far + 4, 1, TASK)]))
    assert index.busy_shares(0, far + np.arange(-1, 6)).tolist() == [0, 1, 1, 1, 0, 1]
    assert index.lanes[0].block_at(0, far + 4) == 2


def test_outside_the_detail_the_overview_gives_the_busy_share():
    held = lane("a", [(400, 50, TASK)])
    held.overview = np.array([1.0, 0.5, 0.25, 0.75], np.float32)
    index = indexed(held, length=800, detail=(400, 600))
    assert index.busy_shares(0, np.array([0, 200, 400, 450, 600, 800])).tolist() == pytest.approx(
        [1, 0.5, 1, 0, 0.75]
    )
    assert index.busy_share(0, 300, 500) == pytest.approx((50 + 50) / 200)


@pytest.mark.parametrize("duration", [1, 3], ids=["flat", "overlapping"])
def test_a_block_takes_at_most_32_bytes(duration):
    index = indexed(lane("a", [(n * 2, duration, TASK) for n in range(700)]))
    assert index.lanes[0].nbytes / 700 <= 32


def test_related_blocks_are_the_linked_ones_and_the_parent():
    index = finish(build_index(blur_run()))
    assert related_blocks(index, BlockRef(0, 2)) == [
        Relation("to", BlockRef(0, 3)),
        Relation("to", BlockRef(1, 2)),
        Relation("inside", BlockRef(0, 1)),
    ]
    assert related_blocks(index, BlockRef(1, 2))[0] == Relation("from", BlockRef(0, 2))
    assert related_blocks(index, BlockRef(0, 0)) == []


def test_the_critical_path_is_in_order_and_apart_from_other_links():
    recording = blur_run()
    recording.links.append(links([((0, 3), (1, 2)), ((0, 0), (0, 3))], "critical path"))
    assert critical_path(recording).starts.tolist() == [0, 300, 600]
    index, first, stop = finish(build_index(recording)), np.array([0, 0]), np.array([9, 9])
    tails, heads = links_among(index, first, stop, limit=2)
    assert (tails.starts.tolist(), heads.starts.tolist()) == ([100, 100], [300, 600])
    assert links_among(index, first, stop, limit=1) is None


def test_blocks_that_only_overlap_hold_nothing_and_relate_by_work_group():
    overlapping = lane("SM 0", [(0, 50, TASK), (10, 10, TASK), (20, 60, TASK), (200, 5, TASK)])
    assert related_blocks(indexed(overlapping), BlockRef(0, 1)) == []
    overlapping.columns["work-group"] = Column(np.array([0, 1, 1, 1]))
    assert related_blocks(indexed(overlapping), BlockRef(0, 1)) == [
        Relation("with", BlockRef(0, 2))
    ]
