"""Points, allocations and bytes, worked out on paper."""

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest

x, y, yo, yi = hl.vars("x y yo yi")
WIDTH, HEIGHT = 64, 32


def rows_of(func, size=(WIDTH, HEIGHT)):
    with lanescope.profile(runs=1) as profile:
        func.realize(list(size))
    return {row.name: row for row in profile.recordings[0].funcs}


def stencil():
    producer, consumer = hl.Func("producer"), hl.Func("consumer")
    producer[x, y] = x * y
    consumer[x, y] = producer[x, y] + producer[x, y + 1] + producer[x, y + 2]
    return producer, consumer


@pytest.mark.parametrize(
    ("schedule", "rows_computed", "allocations"),
    [
        (lambda p, c: None, 3 * HEIGHT, 0),
        (lambda p, c: p.compute_root().vectorize(x, 8), HEIGHT + 2, 1),
        (lambda p, c: p.compute_at(c, y), 3 * HEIGHT, HEIGHT),
        (lambda p, c: p.store_root().compute_at(c, y), HEIGHT + 2, 1),
        (lambda p, c: p.store_at(c.split(y, yo, yi, 8), yo).compute_at(c, yi), 4 * 10, 4),
    ],
)
def test_points_computed_against_needed(schedule, rows_computed, allocations):
    producer, consumer = stencil()
    schedule(producer, consumer)
    rows = rows_of(consumer)
    assert rows["producer"].points_needed == WIDTH * (HEIGHT + 2)
    assert rows["producer"].points_computed == WIDTH * rows_computed
    assert rows["producer"].allocations == allocations
    assert rows["consumer"].points_computed == rows["consumer"].points_needed == WIDTH * HEIGHT


@pytest.mark.parametrize(
    ("tail", "points"), [(hl.TailStrategy.ShiftInwards, 24), (hl.TailStrategy.GuardWithIf, 19)]
)
def test_a_tail_counts_as_it_runs(tail, points):
    f = hl.Func("f")
    f[x] = x
    assert rows_of(f.vectorize(x, 8, tail), [19])["f"].points_computed == points


def test_an_inlined_func_needs_no_more_points_than_it_computes():
    sparse, f = hl.Func("sparse"), hl.Func("f")
    sparse[x] = x * x
    f[x] = sparse[100 * x]
    assert rows_of(f, [10])["sparse"].points_needed == 10


def test_work_that_depends_on_the_data_is_counted():
    values = np.random.default_rng(3).integers(0, 100, 500).astype(np.int32)
    image = hl.Buffer(values)
    level, square, total = hl.Func("level"), hl.Func("square"), hl.Func("total")
    level[x] = image[x] + 1
    square[x] = x * x
    r = hl.RDom([(0, 500)])
    r.where(level[r.x] > 70)
    total[x] = 0
    total[x] += square[r.x]
    level.compute_root()
    assert rows_of(total, [1])["square"].points_computed == (values >= 70).sum()


def test_each_thread_holds_its_own_scratch_buffer(monkeypatch):
    peaks = []
    for threads in ("1", "3"):
        monkeypatch.setenv("HL_NUM_THREADS", threads)
        producer, consumer = stencil()
        producer.compute_at(consumer.parallel(y), y)
        peaks.append(rows_of(consumer)["producer"].peak_bytes)
    assert 3 * WIDTH * 4 <= peaks[0] < 2 * 3 * WIDTH * 4
    assert peaks[1] == 3 * peaks[0]


def test_a_buffer_inside_a_vector_loop_is_allocated_for_all_lanes_at_once():
    rows = []
    for lanes in (1, 8):
        r, f = hl.RDom([(0, 5)]), hl.Func("f")
        f[x] = hl.sum(x * r.x)
        rows.append(rows_of(f.vectorize(x, lanes), [64])["sum"])
    assert [(row.allocations, row.peak_bytes) for row in rows] == [(64, 4), (8, 32)]
