"""`async_` and `ring_buffer` overlap work, and `memoize` skips it, with the same results."""

from itertools import pairwise

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.stmt import Allocate, For, Produce

from tests.support.lowering import lowered, noise, result, statements

x, y, xo, xi = hl.vars("x y xo xi")


def forks(program):
    return [loop for loop in statements(program, For) if loop.is_fork]


def produced(stmt):
    return list(dict.fromkeys(each.func for each in statements(stmt, Produce)))


def printed(capfd):
    return "".join(capfd.readouterr()).split()


def test_independent_producers_run_side_by_side():
    a, b, c, out = (hl.Func(name) for name in ("a", "b", "c", "out"))
    a[x] = x
    b[x], c[x] = a[x] * 2, a[x] * 3
    out[x] = b[x] + c[x]
    a.compute_root()
    b.compute_root().async_()
    c.compute_root().async_()
    (fork,) = forks(lowered(out, [64]))
    assert sorted(produced(fork)) == ["b", "c"]
    assert result(out, [64]).tolist() == list(range(0, 320, 5))


def test_a_producer_never_runs_beside_its_reader():
    a, out = hl.Func("a"), hl.Func("out")
    a[x] = x
    out[x] = a[63 - x]
    a.compute_root().async_()
    assert not forks(lowered(out, [64]))


@pytest.mark.parametrize("step", [1, 2, -1, 5])
@pytest.mark.parametrize("rows", [1, 2, 40])
def test_a_chain_of_sliding_producers_runs_as_a_pipeline(step, rows):
    values = noise((500, 160), np.int32) >> 8
    a, b, out = hl.Func("a"), hl.Func("b"), hl.Func("out")
    a[x, y] = hl.Buffer(values)[x, y + 250] + 1
    b[x, y] = a[x, y - 1] - a[x, y + 1]
    out[x, y] = b[x, step * y] + 2 * b[x, step * y + 2] + a[x, step * y]
    for func in (a, b):
        func.store_root().compute_at(out, y).vectorize(x, 8).async_()
    if rows > 2:
        (fork,) = forks(lowered(out, [160, rows]))
        assert fork.extent.integer == 3
    at = 250 + step * np.arange(rows)
    expected = values[at - 1] + values[at + 1] - 2 * values[at + 3] + values[at] + 1
    assert np.array_equal(result(out, [160, rows]), expected)


@pytest.mark.parametrize("slots", [2, 6])
def test_a_ring_buffer_holds_the_tiles_that_are_read_and_those_that_are_written(slots):
    tile, out = hl.Func("tile"), hl.Func("out")
    tile[x] = x
    tile[x] *= 3
    out[x] = tile[x] + 1
    out.split(x, xo, xi, 32, hl.TailStrategy.GuardWithIf)
    tile.compute_at(out, xo).hoist_storage_root().ring_buffer(slots).async_()
    program = lowered(out, [1000])
    assert [each.storage.size for each in statements(program, Allocate)] == [32 * slots]
    assert produced(forks(program)[0]) == ["tile"]
    assert result(out, [1000]).tolist() == list(range(1, 3001, 3))


def test_a_producer_that_cannot_run_ahead_says_why_at_its_line():
    f, g = hl.Func("f"), hl.Func("g")
    f[x, y] = x + y
    g[x, y] = f[x, y] + f[x, y + 1]
    f.store_root().compute_at(g, x).async_()
    with pytest.warns(RuntimeWarning, match="`f` slides over a loop outside `x`") as caught:
        assert result(g, [2, 2]).tolist() == [[1, 3], [3, 5]]
    assert caught[0].filename == __file__


def test_each_branch_of_a_fork_is_a_block_of_its_own_func():
    a, b, out = hl.Func("a"), hl.Func("b"), hl.Func("out")
    a[x], b[x] = hl.sqrt(x), hl.sqrt(x + 1)
    out[x] = a[x] + b[x]
    a.compute_root().async_()
    b.compute_root()
    with lanescope.profile(runs=1) as profile:
        out.realize([100_000])
    (recording,) = profile.recordings
    tasks = {kind.name for kind in recording.kinds if kind.category == "task"}
    assert tasks == {"a", "b"}


def test_a_memoized_func_is_computed_again_only_when_what_it_reads_changes(capfd):
    gain, offset = hl.Param(hl.Float(32), "gain", 2.0), hl.Param(hl.Int(32), "offset", 0)
    values = np.array([1, 2], np.float32)
    helper, table, out = hl.Func("helper"), hl.Func("table"), hl.Func("out")
    helper[x] = hl.print_when(x == 0, hl.i32(hl.Buffer(values)[x] * gain))
    table[x] = helper[x] + 1
    out[x] = table[x] + offset
    helper.compute_root()
    table.compute_root().memoize()

    def run():
        return result(out, [2]).tolist(), printed(capfd)

    assert run() == ([3, 5], ["2"])
    offset.set(10)
    assert run() == ([13, 15], [])
    gain.set(3.0)
    assert run() == ([14, 17], ["3"])
    values[1] = 5
    assert run() == ([14, 26], ["3"])
    assert result(out, [1]).tolist() == [14]
    printed(capfd)
    assert run()[0] == [14, 26]


def test_later_stages_do_not_take_a_memoized_funcs_memory():
    stages = [hl.Func(f"s{n}") for n in range(4)]
    stages[0][x] = x
    for before, after in pairwise(stages):
        after[x] = before[x] + 1
        before.compute_root()
    stages[0].memoize()
    for _ in range(2):
        assert result(stages[-1], [5000]).tolist() == list(range(3, 5003))


def test_a_memoized_func_inside_a_loop_says_that_it_is_computed_again():
    f, g = hl.Func("f"), hl.Func("g")
    f[x] = x
    g[x] = f[x] + 1
    f.compute_at(g, x).memoize()
    with pytest.warns(RuntimeWarning, match="`f` is computed again on every run"):
        assert result(g, [3]).tolist() == [1, 2, 3]


@pytest.mark.parametrize(("fold", "meetings"), [(None, 256), (8, 683), (64, 67), (512, 32)])
def test_a_deep_fold_lets_the_threads_meet_less_often(fold, meetings):
    f, out = hl.Func("f"), hl.Func("out")
    f[x, y] = x + y * y
    out[x, y] = f[x, y + 1] - f[x, y]
    f.store_root().compute_at(out, y).async_()
    if fold:
        f.fold_storage(y, fold)
    loops = statements(lowered(out, [8, 2048]), For)
    assert (
        abs(
            next(each for each in loops if not each.is_fork and forks(each)).extent.integer
            - meetings
        )
        <= 2
    )
    assert np.array_equal(result(out, [8, 2048])[:, 3], 2 * np.arange(2048) + 1)
