"""Sliding, folding, partitioning and tails: the shape of the code, and its results."""

import inspect

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.expr import Op
from lanescope.engine.ir.pipeline import LoopKind
from lanescope.engine.ir.stmt import Allocate, For, If, walk

from tests.support.lowering import lowered, nodes, noise, result, statements

x, y, xi, yi = hl.vars("x y xi yi")


def test_a_sliding_window_computes_each_row_once_in_folded_storage(capfd):
    f, g = hl.Func("f"), hl.Func("g")
    f[x, y] = hl.print(y) + x
    g[x, y] = f[x, y - 1] + f[x, y + 1]
    f.store_root().compute_at(g, y)
    (allocation,) = statements(lowered(g, [1, 9]), Allocate)
    assert (allocation.storage.extents, allocation.storage.folded) == ((1, 4), {1})
    assert result(g, [1, 9]).ravel().tolist() == [2 * row for row in range(9)]
    assert "".join(capfd.readouterr()).split() == [str(row) for row in range(-1, 10)]


@pytest.mark.parametrize("scale", [1, 2])
def test_a_chain_of_windows_keeps_only_the_rows_that_one_step_needs(scale):
    expected = noise((200, 160), np.int32) >> 16
    stages = [hl.Buffer(expected.copy())]
    for n in range(6):
        step = scale if n == 3 else 1
        stages.append(hl.Func(f"stage{n}"))
        stages[-1][x, y] = stages[-2][x, y * step] - stages[-2][x, y * step + 2]
        expected = (expected[:-2] - expected[2:])[::step]
    last = stages[-1].split(y, y, yi, 16).parallel(y)
    for stage in stages[1:-1]:
        stage.store_at(last, y).compute_at(last, yi).vectorize(x, 8)
    allocations = statements(lowered(last, [160, 70]), Allocate)
    assert [each.storage.extents[1] for each in allocations] == [2 + scale] * 2 + [3] * 3
    assert np.array_equal(result(last, [160, 70]), expected[:70])


@pytest.mark.parametrize(
    ("plain", "rows"), [(2, [3, 3, 1, 3, 3, 1]), (3, None)], ids=["one row", "three rows"]
)
def test_a_chain_of_windows_may_hold_funcs_that_do_not_slide(plain, rows):
    expected = noise((60, 170), np.int32) >> 16
    stages = [hl.Buffer(expected.copy())]
    for n, (dx, dy) in enumerate([(0, 0), (0, 2), (0, 2), (2, 0), (0, 2), (0, 2), (2, 0)]):
        stages.append(hl.Func(f"stage{n}"))
        stages[-1][x, y] = 3 * stages[-2][x, y] - stages[-2][x + dx, y + dy]
        expected = 3 * expected - np.roll(expected, (-dy, -dx), (0, 1))
    last = stages[-1].split(y, y, yi, 16).parallel(y)
    for n, stage in enumerate(stages[1:-1]):
        stage.compute_at(last, yi).vectorize(x, 8)
        if n not in (plain, 5):
            stage.store_at(last, y)
    allocations = statements(lowered(last, [160, 40]), Allocate)
    held = {each.storage.name: each.storage.extents[1] for each in allocations}
    if rows:
        assert [held[f"stage{n}"] for n in range(6)] == rows
    else:  # its three rows are computed for each row of the output, as the schedule says
        assert not any("warm_up" in loop.var.name for loop in statements(allocations[0], For))
    assert np.array_equal(result(last, [160, 40]), expected[:40, :160])


def test_a_window_that_cannot_slide_says_why():
    f, g = hl.Func("f"), hl.Func("g")
    f[x, y] = x + y
    g[x, y] = f[x + y, y] + f[x + y, y + 1]
    f.store_root().compute_at(g, y)
    (remark,) = lowered(g, [8, 8]).remarks
    assert remark.rule == "no-sliding"
    assert "more than one of its dimensions" in remark.message


def test_the_steady_state_has_no_clamps():
    pixels = noise(200, np.uint8)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels))
    f = hl.Func("f")
    f[x] = image[x - 2] ^ image[x + 3]
    f.vectorize(x, 16)
    steady = max(statements(lowered(f, [200]), For), key=lambda loop: loop.extent.integer)
    assert steady.extent.integer == 11
    assert not nodes(steady, Op.MIN) + nodes(steady, Op.MAX) + nodes(steady, Op.SHUFFLE)
    padded = np.pad(pixels, (2, 3), "edge")
    assert np.array_equal(result(f, [200]), padded[:-5] ^ padded[5:])


def test_the_inner_tiles_of_a_fused_loop_have_no_edges():
    pixels = noise((100, 381), np.int32)
    image = hl.BoundaryConditions.mirror_image(hl.Buffer(pixels))
    f, tile, guard = hl.Func("f"), hl.Var("tile"), hl.TailStrategy.GuardWithIf
    f[x, y] = image[x - 2, y]
    f.tile(x, y, xi, yi, 32, 8, guard).fuse(x, y, tile).parallel(tile).vectorize(xi, 8, guard)
    program = lowered(f, [381, 100])
    inner_tiles = statements(program, If)[0].body
    assert [type(stmt) for stmt in walk(inner_tiles)].count(If) == 0
    assert not nodes(inner_tiles, Op.SELECT)
    assert max(e.type.lanes for e in nodes(program.body, Op.LOAD)) == 8
    assert np.array_equal(
        result(f, [381, 100]), np.pad(pixels, ((0, 0), (2, 0)), "symmetric")[:, :-2]
    )


def test_partition_never_keeps_one_loop():
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(noise(200, np.uint8)))
    f = hl.Func("f")
    f[x] = image[x - 2]
    f.vectorize(x, 16).partition(x, hl.Partition.Never)
    assert [loop.extent.integer for loop in statements(lowered(f, [200]), For)] == [13]


@pytest.mark.parametrize("size", [1, 7, 8, 9, 37])
def test_a_guarded_tail_becomes_a_narrower_vector(size):
    f = hl.Func("f")
    f[x] = x * x
    f.vectorize(x, 8, hl.TailStrategy.GuardWithIf)
    assert not statements(lowered(f, [size]), If)
    assert result(f, [size]).tolist() == [n * n for n in range(size)]


def test_a_condition_that_differs_by_lane_becomes_a_select():
    values = noise(16, np.int32) % 5
    r = hl.RDom([(0, 3)])
    r.where(hl.Buffer(values)[x] > r.x)
    f = hl.Func("f")
    f[x] = 0
    f[x] += r.x + 1
    f.update().vectorize(x, 8)
    assert not statements(lowered(f, [16]), If)
    assert np.array_equal(result(f, [16]), sum((values > n) * (n + 1) for n in range(3)))


def test_a_condition_still_protects_its_loads():
    values = noise(16, np.int32) % 5
    r = hl.RDom([(0, 3)])
    r.where(x + r.x < 16)
    r.where(hl.Buffer(values)[x] > 1)
    f = hl.Func("f")
    f[x] = 0
    f[x] += hl.Buffer(values)[x + r.x]
    f.update().vectorize(x, 8).never_partition_all()
    expected = [values[n : n + 3].sum() * (values[n] > 1) for n in range(16)]
    assert result(f, [16]).tolist() == expected


def test_a_vector_loop_that_prints_says_why_it_is_serial():
    f = hl.Func("f")
    f[x] = hl.print(x)
    f.vectorize(x, 8)
    program = lowered(f, [16])
    assert [remark.rule for remark in program.remarks] == ["not-vectorized"]
    assert {loop.kind for loop in statements(program, For)} == {LoopKind.SERIAL}


@pytest.mark.parametrize("limited", [False, True])
def test_a_reduction_inside_a_vector_loop_is_cut_alike_for_all_lanes(limited):
    values = noise(100, np.uint8)
    r = hl.RDom([(-6, 13)])
    if limited:
        r.where(x + r.x >= 0)
    f = hl.Func("f")
    f[x] = hl.u8(0)
    f[x] = hl.max(f[x], hl.BoundaryConditions.repeat_edge(hl.Buffer(values))[x + r.x])
    f.update().vectorize(x, 8)
    assert not lowered(f, [96]).remarks
    assert result(f, [96]).tolist() == [values[max(n - 6, 0) : n + 7].max() for n in range(96)]


def test_a_small_window_is_unrolled():
    values = noise(34, np.int32)
    r = hl.RDom([(0, 3)])
    f = hl.Func("f")
    f[x] = hl.maximum(hl.Buffer(values)[x + r.x])
    assert [loop.var.name for loop in statements(lowered(f, [32]), For)] == ["f.x"]
    assert result(f, [32]).tolist() == [values[n : n + 3].max() for n in range(32)]


@pytest.mark.parametrize(
    ("alignment", "order"),
    [
        ("Auto", "f0 f1 f2 g2 f3 g3 g4"),
        ("AlignStart", "f0 g2 f1 g3 f2 g4 f3"),
        ("AlignEnd", "f0 f1 g2 f2 g3 f3 g4"),
    ],
)
def test_fused_loops_line_up_as_asked(alignment, order, capfd):
    f, g, out = hl.Func("f"), hl.Func("g"), hl.Func("out")
    f[x], g[x] = hl.print(x, "f"), hl.print(x, "g")
    out[x] = f[x] + f[x + 1] + 10 * g[x + 2]
    f.compute_root()
    g.compute_root().compute_with(f, x, getattr(hl.LoopAlignStrategy, alignment))
    assert result(out, [3]).tolist() == [21, 33, 45]
    lines = "".join(capfd.readouterr()).splitlines()
    assert ["".join(line.split()[::-1]) for line in lines] == order.split()


def test_an_unroll_too_large_to_be_meant_is_refused_at_its_line():
    f = hl.Func("f")
    f[x] = x
    f.unroll(x)
    with pytest.raises(hl.HalideError, match=r"test_loops.py:\d+: unrolling `f.x` 1,000,000 times"):
        f.realize([1_000_000])


@pytest.mark.parametrize(
    ("directive", "limit"), [("unroll", "operations.* 200,000"), ("vectorize", "lanes.* 131,072")]
)
def test_a_wide_vector_cannot_be_repeated_many_times(directive, limit):
    f = hl.Func("f")
    f[x, y] = (x + y) * (x - y)
    getattr(f.vectorize(x, 4096), directive)(y, 1024)
    with pytest.raises(hl.HalideError, match=limit):
        f.realize([4096, 1024])


def test_an_allocation_too_large_is_blamed_on_the_directive_that_made_it_so():
    f, g = hl.Func("f"), hl.Func("g")
    f[x, y] = x + y
    g[x, y] = f[x, y]
    f.compute_root()
    f.align_storage(x, 2**30)
    line = inspect.currentframe().f_lineno - 1
    with pytest.raises(hl.HalideError, match=f":{line}: `f` would need 1,073,741,824 x 8 elements"):
        g.realize([8, 8])


@pytest.mark.parametrize(
    "index",
    [
        lambda: hl.print(x + 1),
        lambda: x + hl.print(hl.Expr(1)),
        lambda: hl.require(x < 9, x + 1, "too far"),
        lambda: hl.i32(hl.reinterpret(hl.UInt(32), x)) + 1,
    ],
)
def test_an_index_keeps_its_bounds_through_what_does_not_change_it(index):
    f, g = hl.Func("f"), hl.Func("g")
    f[x] = hl.Buffer(np.arange(4))[x]
    g[x] = f[index()]
    f.compute_root()
    assert result(g, [3]).tolist() == [1, 2, 3]


def test_the_taps_of_a_padded_convolution_test_no_border_in_the_steady_state():
    pixels, c, r = noise((20, 32), np.int16), hl.Var("c"), hl.RDom([(-3, 7)])
    padded = hl.BoundaryConditions.constant_exterior(hl.Buffer(pixels), 0, [(0, 32), (0, 20)])
    total, f = hl.Func("total"), hl.Func("f")
    total[c, x] += padded[c, x + r.x]
    f[c, x] = total[c, x]
    total.compute_at(f, x).vectorize(c, 2).unroll(c).update().reorder(c, r.x).vectorize(
        c, 2
    ).unroll(c)
    loops = [loop for loop in statements(lowered(f, [32, 20]), For) if loop.var.name == "f.x"]
    (steady,) = [loop for loop in loops if loop.var.high - loop.var.low > 9]
    assert not [e for e in nodes(steady, Op.SELECT) if e.reads]
    wide = np.pad(pixels, ((3, 3), (0, 0)))
    assert np.array_equal(result(f, [32, 20]), sum(wide[n : n + 20] for n in range(7)))
