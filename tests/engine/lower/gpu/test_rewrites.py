"""The passes that reshape a kernel for speed: where each applies, and that results stay right."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.stmt import Fetch, For, walk, written_in
from lanescope.engine.lower.gpu.limits import DeviceLimits

from tests.support.opencl import OPENCL, assert_right, commands, opencl_c, planned

x, y, xi, yi, xv, yv = hl.vars("x y xi yi xv yv")
GUARD = hl.TailStrategy.GuardWithIf


def pixels(width, height, name="image", dtype=np.uint8):
    return hl.Buffer(np.random.default_rng(width).integers(0, 256, (height, width), dtype), name)


def scans(height, read=lambda g: g[x, y], up=True):
    image, r, g, f = pixels(16, height), hl.RDom([(2, height - 2)]), hl.Func("g"), hl.Func("f")
    g[x, y] = hl.u32(image[x, y])
    g[x, r.x] += g[x, r.x - 1] * 3 + g[x, r.x - 2]
    if up:
        g[x, height - 1 - r.x] += g[x, height - r.x]
    f[x, y] = read(g) >> 2
    f.split(x, x, xi, 8).reorder(y, xi, x).gpu_threads(xi).gpu_blocks(x)
    g.compute_at(f, xi)
    return f


def long_loops(func, sizes):
    """What each writes, beyond registers."""
    (kernel,) = planned(func, sizes).kernels
    loops = (s for s in walk(kernel.body) if isinstance(s, For) and s.var.high > 8)
    return [sorted(s.name for s in written_in(each) - kernel.private.keys()) for each in loops]


@pytest.mark.parametrize(
    ("options", "sweeps"),
    [
        ({}, [["g"], ["f"]]),
        ({"up": False}, [["f"]]),
        ({"read": lambda g: g[x, y] + g[x, 7]}, [["g"], ["g"], ["f"]]),
    ],
)
def test_scans_take_in_the_loops_on_either_side(options, sweeps):
    assert long_loops(scans(1100, **options), [16, 1100]) == sweeps
    assert_right(scans(20, **options), [16, 20])


def test_a_long_line_lies_in_global_memory_and_is_fetched_ahead():
    (kernel,) = planned(scans(1100), [16, 1100]).kernels
    assert [storage.name for storage in kernel.scratch] == ["g"]
    assert any(isinstance(stmt, Fetch) for stmt in walk(kernel.body))
    assert "prefetch.global.L2" in opencl_c(scans(1100), [16, 1100], DeviceLimits(runs_ptx=True))
    assert_right(scans(1091, up=False), [16, 1091])


def product(depth, tail=hl.TailStrategy.Auto):
    a, b = pixels(depth, 20, "a", np.int32), pixels(64, depth, "b", np.int32)
    r, g, f = hl.RDom([(0, depth)]), hl.Func("g"), hl.Func("f")
    g[x, y] += a[r.x, y] * b[x, r.x]
    f[x, y] = g[x, y]
    f.tile(x, y, xv, yv, 8, 2, tail).unroll(xv).unroll(yv).gpu_tile(x, y, xi, yi, 4, 8, tail)
    g.compute_at(f, xi).unroll(x).unroll(y).update().reorder(x, y, r.x).unroll(x).unroll(y)
    return f


def test_a_products_operands_are_shared_through_local_memory():
    plan = planned(product(37), [64, 20])
    assert sorted(storage.name for storage in plan.kernels[0].local) == ["a_tile", "b_tile"]
    assert "shares tiles of a and b" in plan.scheduled.remarks[0].message
    assert_right(product(37), [64, 20])


def test_a_short_or_guarded_product_is_left_alone():
    assert not planned(product(20), [64, 20]).kernels[0].local
    assert not planned(product(37, GUARD), [64, 20]).kernels[0].local


def reduction(term):
    image, r, g, f = pixels(72, 6), hl.RDom([(0, 7), (0, 3)]), hl.Func("g"), hl.Func("f")
    a, b = (hl.i32(image[8 * x + r.x + d, y + r.y + d]) for d in (0, 1))
    g[x, y] = (0, 9999)
    g[x, y] = (g[x, y][0] + term(a, b), hl.min(g[x, y][1], term(b, a)))
    f[x, y] = (g[x, y][0], g[x, y][1])
    g.compute_at(f.gpu_tile(x, y, xi, yi, 4, 2), xi).update().unroll(r.x).unroll(r.y)
    return f


@pytest.mark.parametrize(
    ("term", "is_paired"),
    [
        (lambda a, b: hl.select(a > b, a + b // 2, b + a // 2), True),
        (lambda a, b: hl.i32(hl.abs(a - b)) * 200 + hl.i32(hl.absd(a * 3, b)), True),
        (lambda a, b: a - b, False),  # it may be negative
        (lambda a, b: a * 300, False),  # and this may not fit
    ],
)
def test_reductions_over_pixels_take_two_terms_at_once(term, is_paired):
    assert ("ls_min2" in opencl_c(reduction(term), [8, 2])) == is_paired
    assert "ls_min2" not in opencl_c(reduction(term), [8, 2], DeviceLimits(has_packed_halves=False))
    assert_right(reduction(term), [8, 2])


def small_groups(shared=False):
    image, g, f = hl.BoundaryConditions.repeat_edge(pixels(257, 200)), hl.Func("g"), hl.Func("f")
    g[x, y] = image[x, y] + hl.u8(y)
    f[x, y] = g[x, y - 1] + g[x + 1, y // 2]
    f.gpu_tile(x, y, xi, yi, 2, 3)
    if shared:
        g.compute_at(f, x).gpu_threads(x)
    return f


def test_a_large_grid_of_small_groups_is_merged():
    plan = planned(small_groups(), [257, 200])
    assert [groups.integer for groups in plan.kernels[0].grid] == [129, 17, 1]
    assert "does the work of 4 blocks" in plan.scheduled.remarks[0].message
    assert_right(small_groups(), [257, 200])


def test_a_small_grid_and_groups_that_share_memory_are_not():
    assert planned(small_groups(), [64, 200]).kernels[0].merged == 1
    assert planned(small_groups(shared=True), [257, 200]).kernels[0].merged == 1


def looked_up(taps):
    image, table, r, f = pixels(64, 40), pixels(256, 1, "table"), hl.RDom([(0, taps)]), hl.Func("f")
    f[x] = hl.sum(hl.i32(table[hl.i32(image[x, r.x]), 0]))
    return f.gpu_tile(x, xi, 32)


def test_a_table_that_a_group_reads_often_is_copied_to_local_memory():
    assert [each.name for each in planned(looked_up(40), [64]).kernels[0].local] == ["table_table"]
    assert not planned(looked_up(20), [64]).kernels[0].local
    assert_right(looked_up(40), [64])


def test_a_last_term_that_fits_no_half_is_added_by_itself():
    image, r, g, f = pixels(16, 2), hl.RDom([(0, 4)]), hl.Func("g"), hl.Func("f")
    g[x, y] += hl.i32(image[x + r.x, y])
    g[x, y] += hl.i32(image[x, y]) * 1000
    f[x, y] = g[x, y]
    g.compute_at(f.gpu_tile(x, y, xi, yi, 4, 2), xi).update(0).unroll(r.x)
    g.update(1).unscheduled()
    assert "ls_pick" in opencl_c(f, [8, 2])
    assert_right(f, [8, 2])


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_kernel_in_place_reads_the_input_as_it_was(is_turned):
    image, r, g, f = pixels(8, 129, dtype=np.int32), hl.RDom([(1, 128)]), hl.Func("g"), hl.Func("f")
    g[x, y] = image[x, y] * 2
    wanted = np.array(image) * 2
    if is_turned:
        g[x, r.x] += g[x, r.x - 1]
        wanted = wanted.cumsum(axis=0)[::-1]
    f[x, y] = g[x, 128 - y if is_turned else y]
    f.split(x, x, xi, 8).reorder(y, xi, x).gpu_threads(xi).gpu_blocks(x)
    if is_turned:
        g.compute_at(f, xi)
    with commands() as seen:
        f.realize(image, OPENCL)
    np.testing.assert_array_equal(np.array(image), wanted)
    assert ("copy image" in seen) == is_turned
