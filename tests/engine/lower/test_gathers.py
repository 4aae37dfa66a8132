"""Look-ups by data, where each lane loads from an address of its own."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.expr import Op
from lanescope.engine.ir.vectors import is_dense_load

from tests.support.lowering import AVX2, instructions, lowered, nodes, noise, result

x, c = hl.vars("x c")


def gathered_lanes(func, sizes):
    loads = nodes(lowered(func, sizes, AVX2).body, Op.LOAD)
    return [e.type.lanes for e in loads if e.type.lanes > 1 and not is_dense_load(e)]


@pytest.mark.parametrize("lanes", [3, 4, 16])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_indices_of_each_type_leave_their_vector_whole(dtype, lanes):
    where, limits = noise(48, dtype), np.iinfo(dtype)
    where[:2] = limits.min, limits.max
    entries = noise(limits.max - limits.min + 1, np.float64)
    table, f = hl.Buffer(entries), hl.Func("f")
    table.set_min([limits.min])
    f[x] = table[hl.i32(hl.Buffer(where)[x])]
    assert np.array_equal(
        result(f.vectorize(x, lanes), [48]), entries[where.astype(int) - limits.min]
    )


def test_indices_leave_their_vector_a_word_at_a_time():
    f = hl.Func("f")
    f[x] = hl.Buffer(noise(70000, np.float32))[hl.clamp(hl.Buffer(noise(8, np.int32))[x], 0, 69999)]
    found = instructions(f.vectorize(x, 8), [8], AVX2)
    assert (found["vmovq"] + found["vpextrq"], found["vpextrd"]) == (4, 0)


@pytest.mark.parametrize("layout", ["dense", "flipped"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_neighbours_under_a_clamp_share_one_load(dtype, layout):
    pixels = noise((2, 20, 30), dtype)[:, :: -1 if layout == "flipped" else 1]
    rows, columns = (each.ravel().astype(np.int32) for each in np.mgrid[-2:22, -3:33])
    image, f = hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels)), hl.Func("f")
    left, top = hl.Buffer(columns)[x], hl.Buffer(rows)[x]
    f[x, c] = image[left, top, c] - image[left + 1, top, c]
    f.bound(c, 0, 2).reorder(c, x).unroll(c).vectorize(x, 16)
    first, second = (pixels[:, rows.clip(0, 19), (columns + n).clip(0, 29)] for n in (0, 1))
    assert gathered_lanes(f, [rows.size, 2]) == [32, 32]
    assert np.array_equal(result(f, [rows.size, 2]), first - second)


def test_neighbours_that_move_with_the_lanes_share_one_load():
    values, moves, f = noise(700, np.float32), noise(640, np.int8), hl.Func("f")
    image, at = hl.BoundaryConditions.repeat_edge(hl.Buffer(values)), x + hl.Buffer(moves)[x]
    f[x] = image[at] - image[at + 1] + image[at + 3]
    first, second, fourth = (
        values.take(np.arange(640) + moves + n, mode="clip") for n in (0, 1, 3)
    )
    assert 16 in gathered_lanes(f.vectorize(x, 8), [640])
    assert np.array_equal(result(f, [640]), first - second + fourth)
