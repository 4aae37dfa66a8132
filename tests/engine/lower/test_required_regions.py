"""Bounds must hold every read, and be tight enough for the programs that Halide accepts."""

import lanescope.halide as hl
import numpy as np
import pytest

from tests.support.lowering import lowered, result
from tests.support.reference import evaluating

x = hl.Var("x")
INDICES = {
    "guarded below": (lambda: hl.select(x > 0, x - 1, 0), (0, 6)),
    "guarded above": (lambda: hl.select((x < 7) & (x > 1), x + 1, 3), (3, 7)),
    "arm never taken": (lambda: hl.select(x < 100, x, 1000), (0, 7)),
    "rounded down": (lambda: x - x % 4, (0, 4)),
    "remainder": (lambda: x - x // 3 * 3, (0, 2)),
    "both": (lambda: (x - x % 3) - (x - x % 3) // 2 * 2, (0, 1)),
    "excess": (lambda: x - hl.min(x, 3), (0, 4)),
    "complement": (lambda: ~hl.Expr(x), (-8, -1)),
    "neighbour": (lambda: x ^ 1, (0, 7)),
    "distance": (lambda: hl.i32(hl.abs(x - 10)), (3, 10)),
}


@pytest.mark.parametrize("name", INDICES)
def test_an_index_needs_exactly_what_it_reads(name):
    index, wanted = INDICES[name]
    with evaluating():
        read = np.array(hl.lambda_func(x, index()).realize([8]))
    assert (read.min(), read.max()) == wanted
    image = hl.ImageParam(hl.Int(32), 1)
    hl.lambda_func(x, image[index()]).infer_input_bounds([8])
    assert (image.get().dim(0).min(), image.get().dim(0).max()) == wanted


def halvings(count):
    level = hl.lambda_func(x, hl.u32(x))
    for _ in range(count):
        level = hl.lambda_func(x, level[2 * x] + level[2 * x + 1])
    return level


def test_too_much_inlining_is_stored_instead_and_announced(monkeypatch):
    monkeypatch.setattr("lanescope.engine.lower.model.inline.INLINE_BUDGET", 500)
    with pytest.warns(RuntimeWarning, match="computed at the root"):
        assert halvings(10).realize([1])[0] == sum(range(1024))


def test_inlining_too_large_to_be_meant_is_refused():
    with pytest.raises(
        hl.HalideError, match=r"(?s)test_required_regions.py:\d+: inl.*compute_root"
    ):
        halvings(40).realize([1])


def test_a_loop_that_may_be_empty_needs_no_input_when_it_is():
    image, r = hl.ImageParam(hl.Int(32), 1), hl.RDom([(1, 17)])
    r.where(r.x * r.x + r.x < 9)
    producer, total = hl.lambda_func(x, image[x]), hl.lambda_func(x, x)
    total[x] += producer[x - r.x]
    producer.compute_at(total, r.x)
    total.infer_input_bounds([4])
    assert image.get().dim(0).max() == 2


def test_terms_cancel_in_an_index_that_is_loaded():
    image, loaded = hl.ImageParam(hl.Int(32), 1), hl.i32(hl.Buffer(np.zeros(8, np.uint8))[x])
    hl.lambda_func(x, image[loaded - loaded // 2 * 2]).infer_input_bounds([8])
    assert (image.get().dim(0).min(), image.get().dim(0).max()) == (0, 1)


def test_alignment_counts_from_what_an_update_reads():
    image, r = hl.ImageParam(hl.Int(32), 1), hl.RDom([(-1, 3)])
    aligned = hl.lambda_func(x, image[x])
    aligned[r.x] += 1
    aligned.compute_root().align_extent(x, 8)
    hl.lambda_func(x, aligned[x]).infer_input_bounds([7])
    assert (image.get().dim(0).min(), image.get().dim(0).max()) == (-1, 6)


def test_a_predicate_that_fails_at_the_ends_of_a_domain_needs_no_input_there():
    image, r, total = hl.ImageParam(hl.Int(32), 1), hl.RDom([(1, 7)]), hl.lambda_func(x, x)
    r.where(r.x % 2 == 0)
    total[x] += image[r.x]
    total.infer_input_bounds([4])
    assert (image.get().dim(0).min(), image.get().dim(0).max()) == (2, 6)


def test_nor_does_a_producer_that_is_computed_in_those_iterations():
    image, r, total = hl.ImageParam(hl.Int(32), 1), hl.RDom([(-1, 4)]), hl.lambda_func(x, x)
    r.where(r.x % 2 == 0)
    producer = hl.lambda_func(x, image[x])
    total[x] += producer[x + r.x] + producer[x]
    producer.compute_at(total, r.x)
    image.set(hl.Buffer(np.arange(6, dtype=np.int32)))
    assert np.array(total.realize([4])).tolist() == [2, 7, 12, 17]


@pytest.mark.parametrize("width", [4, 32])
@pytest.mark.parametrize("level", ["row", "root"])
def test_bound_extent_asks_nothing_of_a_producer_from_further_out(level, width):
    y, xo, xi = hl.vars("y xo xi")
    data = np.arange(3 * (width + 1), dtype=np.int32).reshape(3, width + 1)
    doubled = hl.lambda_func(x, y, hl.Buffer(data)[x, y] * 2)
    tile = hl.lambda_func(x, y, doubled[x, y] + 1)
    result = hl.lambda_func(x, y, tile[x, y] + tile[x + 1, y]).split(x, xo, xi, 4)
    tile.compute_at(result, xo).bound_extent(x, 8)
    doubled.compute_at(hl.LoopLevel(result, y) if level == "row" else hl.LoopLevel.root())
    wanted = 2 * (data[:, :-1] + data[:, 1:]) + 2
    assert np.array(result.realize([width, 3])).tolist() == wanted.tolist()


@pytest.mark.parametrize("is_direct", [True, False], ids=["itself", "its producer"])
@pytest.mark.parametrize(("extent", "slides"), [(2, True), (16, False)])
def test_rows_that_bound_extent_adds_are_not_kept_for_later(extent, slides, is_direct):
    x, y, xi = hl.vars("x y xi")
    far, near, padded, out = map(hl.Func, ("far", "near", "padded", "out"))
    far[x, y] = x + 10 * y
    near[x, y] = far[x, y] + 1
    padded[x, y] = near[x, y] + 1
    out[x, y] = padded[x, y] + padded[x, y + 1]
    out.split(x, x, xi, 2)
    far.compute_at(out, y)
    padded.compute_at(out, x).bound_extent(y, extent)
    (padded if is_direct else near.compute_at(out, x)).store_root()
    remarks = [each.rule for each in lowered(out, [4, 5]).remarks]
    assert ("no-sliding" not in remarks) == slides
    wanted = 2 * np.arange(4) + 20 * np.arange(5)[:, None] + 14
    assert np.array_equal(result(out, [4, 5]), wanted)
