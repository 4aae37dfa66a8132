"""A vector store under a condition is masked, unless nobody can tell that it writes back."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.expr import Op
from lanescope.engine.ir.stmt import Store, walk

from tests.support.lowering import lowered, nodes, noise, result

x, y, c, xo, xi, yi, lane, task = hl.vars("x y c xo xi yi lane task")
GUARD = hl.TailStrategy.GuardWithIf


def writes_back(func, sizes):
    return any(node.type.lanes > 1 for node in nodes(lowered(func, sizes), Op.SELECT))


def is_masked(func, sizes):
    return any(isinstance(each, Store) and each.mask for each in walk(lowered(func, sizes).body))


def in_strided_lanes(stage):
    """The tail's guard is `4 * lane + xi < extent`, which no loop's bounds can take over."""
    return stage.split(x, x, xi, 4, GUARD).split(x, xo, lane, 8, GUARD).vectorize(lane)


def test_the_elements_beside_a_crop_are_left_alone():
    f, r = hl.Func("f"), hl.RDom([(1, 3)])
    f[x, y] = x > y
    f[x, r.x] = ~f[x, r.x]
    in_strided_lanes(f.update()).reorder(xi, r.x, lane, xo)
    whole = np.full((9, 48), 100, np.uint8)  # written back as a bool, 100 would become 1
    f.realize(hl.Buffer(whole.view(bool)[:, :5]))
    assert (whole[:, 5:] == 100).all()
    assert whole[:4, :5].tolist() == [[0, 1, 1, 1, 1], *np.tri(4, 5)[1:].tolist()]


def test_the_next_tasks_elements_are_left_alone():
    f, out, r = hl.Func("f"), hl.Func("out"), hl.RDom([(0, 200_000)])
    f[x, y] = 0
    f[x, y] += 1 + r.x % 2
    out[x, y] = f[x, y]
    stage = f.compute_root().align_storage(x, 64).update().split(x, task, x, 5, GUARD)
    in_strided_lanes(stage).reorder(xi, lane, r.x, xo, task).parallel(task)
    assert is_masked(out, [10, 1]) and not writes_back(out, [10, 1])
    assert (result(out, [10, 1]) == 300_000).all()


def test_the_next_tasks_row_is_left_alone():
    f, r = hl.Func("f"), hl.RDom([(0, 200_000), (0, 2)])
    f[x, y] = 0
    f[x, r.y] += 1 + r.x % 2
    in_strided_lanes(f.update()).reorder(xi, lane, r.x, xo, r.y).parallel(r.y)
    assert not writes_back(f, [5, 9])
    assert (result(f, [5, 9])[:2] == 300_000).all()


SCHEDULES = {
    "serial": lambda stage: stage,
    "rows": lambda stage: stage.parallel(y),
    "rows in planes": lambda stage: stage.parallel(y).parallel(c),
    "fused rows": lambda stage: stage.fuse(y, c, task).parallel(task),
    "strips": lambda stage: stage.reorder(x, c, y).split(y, y, yi, 4).unroll(c).parallel(y),
    "tiles": lambda stage: stage.tile(x, y, xo, y, x, yi, 16, 4).fuse(xo, y, task).parallel(task),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("width", [32, 40])
def test_an_rdoms_condition_is_vectorized(schedule, width):
    values = noise((3, 8, 33), np.uint8)
    image, f, r = hl.Buffer(values), hl.Func("f"), hl.RDom([(0, 2)])
    r.where(image[x + r.x, y, c] > 100)
    f[x, y, c] = 0
    f[x, y, c] += hl.i32(image[x + r.x, y, c])
    SCHEDULES[schedule](f.update()).vectorize(x, 8)
    assert writes_back(f, [32, 8, 3])
    whole, bright = np.full((3, 8, width), -1, np.int32), (values * (values > 100)).astype(int)
    f.realize(hl.Buffer(whole[..., :32]))
    assert np.array_equal(whole[..., :32], bright[..., :-1] + bright[..., 1:])
    assert (whole[..., 32:] == -1).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64, bool])
@pytest.mark.parametrize("width", [32, 40])
def test_an_rdoms_condition_is_vectorized_in_uneven_strips(dtype, width):
    values = noise((11, 33), np.uint8)
    image, f, r = hl.Buffer(values), hl.Func("f"), hl.RDom([(0, 2)])
    whole = np.ones((12, width), dtype)
    output = hl.Buffer(whole[:11, :32])
    r.where(image[x + r.x, y] > 100)
    f[x, y] = hl.cast(output.type(), 0)
    f[x, y] = hl.cast(output.type(), image[x, y] % 2 + 0 * hl.u8(r.x))
    f.update().split(y, y, yi, 4, GUARD).parallel(y).vectorize(x, 8)
    assert writes_back(f, [32, 11])
    f.realize(output)
    is_bright = (values[:, :-1] > 100) | (values[:, 1:] > 100)
    assert np.array_equal(whole[:11, :32], is_bright * (values[:, :32] % 2))
    assert (whole[:, 32:] == 1).all() and (whole[11] == 1).all()


def test_a_dense_masked_store_keeps_the_other_tasks_elements():
    f, r = hl.Func("f"), hl.RDom([(0, 100_000), (0, 2)])
    r.where(x % 2 == r.y)  # the two tasks take alternate lanes of the same vectors
    f[x] = 0
    f[x] += 1 + r.x % 2
    f.update().allow_race_conditions().vectorize(x, 8).reorder(x, r.x, r.y).parallel(r.y)
    assert is_masked(f, [16])
    assert (result(f, [16]) == 150_000).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32])
@pytest.mark.parametrize(
    ("combine", "truth"), [(lambda a, b: a + b, np.add), (hl.min, np.minimum), (hl.max, np.maximum)]
)
def test_a_reduction_across_lanes_leaves_out_those_that_fail(combine, truth, dtype):
    values = noise((5, 43), np.uint8).astype(dtype)
    values[2] = 7  # so that no lane of this row holds
    image, f, r = hl.Buffer(values), hl.Func("f"), hl.RDom([(0, 43)])
    r.where(image[r.x, y] > 100)
    f[y] = hl.cast(image.type(), 150)
    f[y] = combine(f[y], image[r.x, y])
    f.update().atomic().vectorize(r.x, 8).parallel(y)
    assert nodes(lowered(f, [5]), Op.REDUCE)
    wanted = truth.reduce(values, 1, dtype, initial=150, where=values > 100)
    assert np.array_equal(result(f, [5]), wanted)
