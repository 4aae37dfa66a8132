"""Each way that lanes can address memory gives NumPy's result, without a gather."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.codegen.llvm import emit_llvm
from lanescope.engine.ir.expr import Op
from lanescope.engine.ir.stmt import For, Store
from lanescope.engine.ir.vectors import is_dense_load
from lanescope.engine.lower import machine_passes
from lanescope.engine.runtime import compiled

from tests.support.lowering import (
    AVX2,
    AVX512,
    SSE4,
    instructions,
    lowered,
    nodes,
    noise,
    result,
    run_at_level,
    statements,
)

x, y, c, xi, yi = hl.vars("x y c xi yi")


@pytest.fixture(params=[SSE4, AVX2, AVX512 - {"avx512vbmi"}], ids=["sse4", "avx2", "avx512"])
def any_register_width(request, monkeypatch):
    """Shuffles planned for any CPU are plain IR, so this one can run them."""
    monkeypatch.setattr(compiled, "machine_passes", lambda _: machine_passes(request.param))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_planned_steps_keep_every_bit_through_their_fences(dtype, monkeypatch):
    """The fences are on floats, and these bits are NaNs among others."""
    run_at_level(AVX2, monkeypatch)
    pixels, f = noise((64, 3), dtype) | noise((64, 3), dtype, 1), hl.Func("f")
    f[c, x] = hl.mux(c, [hl.Buffer(pixels)[n, x] for n in (2, 0, 1)])
    f.bound(c, 0, 3).unroll(c).vectorize(x, 32)
    assert (
        "fence" in emit_llvm(lowered(f, [3, 64], AVX2), "x86_64-unknown-linux-gnu", AVX2).whole.text
    )
    assert np.array_equal(result(f, [3, 64]), pixels[:, [2, 0, 1]])


def gathers(program):
    return [e for e in nodes(program.body, Op.LOAD) if e.type.lanes > 1 and not is_dense_load(e)]


@pytest.mark.parametrize(
    ("dtype", "stride", "lanes"),
    [
        *[(np.uint8, *each) for each in ((2, 32), (3, 32), (4, 8), (8, 16), (16, 16), (5, 6))],
        *[(np.uint16, *each) for each in ((3, 16), (4, 32), (8, 4))],
        *[(np.int32, *each) for each in ((2, 16), (4, 8), (8, 8))],
    ],
)
def test_strided_loads_with_clamped_neighbours(dtype, stride, lanes):
    count = 3 * lanes
    values = noise(count * stride, dtype)
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(values))
    offsets = range(-1, stride + 1)
    f = hl.Func("f")
    f[x] = sum(image[x * stride + n] >> (n + 1) % 7 for n in offsets)
    f.vectorize(x, lanes)
    at = np.arange(count) * stride
    expected = sum(values.take(at + n, mode="clip") >> (n + 1) % 7 for n in offsets)
    assert not gathers(lowered(f, [count]))
    assert np.array_equal(result(f, [count]), expected)


@pytest.mark.parametrize(
    "position",
    [
        lambda i: 99 - i,
        lambda i: i // 2,
        lambda i: (i + 1) // 3,
        lambda i: i * 3 + 2,
        lambda i: i ^ 1,
    ],
    ids=["reversed", "halved", "thirds", "one phase", "swapped"],
)
def test_other_regular_loads(position):
    values = noise(100, np.uint16)
    f = hl.Func("f")
    f[x] = hl.Buffer(values)[hl.clamp(position(x), 0, 99)]
    f.vectorize(x, 8)
    assert np.array_equal(result(f, [33]), values[position(np.arange(33))])


@pytest.mark.parametrize("stride", [3, 4])
def test_wide_strided_loads(stride, any_register_width):
    values = noise((128, stride), np.uint8)
    f = hl.Func("f")
    f[x] = hl.Buffer(values)[0, x] - hl.Buffer(values)[2, x]
    f.vectorize(x, 64)
    assert np.array_equal(result(f, [128]), values[:, 0] - values[:, 2])


def test_an_edge_at_an_unknown_place_slides_a_window():
    values = noise(40, np.int16)
    shift = hl.Param(hl.Int(32), "shift", 0)
    f = hl.Func("f")
    f[x] = hl.Buffer(values)[hl.clamp(x + hl.clamp(shift, -99, 99), 0, 39)]
    f.vectorize(x, 8)
    program = lowered(f, [48])
    assert nodes(program.body, Op.SLIDE)
    assert not gathers(program)
    assert not program.baked
    for amount in (-60, -9, -1, 0, 5, 37, 60):
        shift.set(amount)
        assert np.array_equal(result(f, [48]), values.take(np.arange(48) + amount, mode="clip"))


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, 3), (np.uint8, 6), (np.int32, 4)])
def test_strided_stores_become_one_dense_store(dtype, channels, any_register_width):
    planes = noise((channels, 64), dtype)
    f = hl.Func("f")
    f[c, x] = hl.Buffer(planes)[x, c]
    f.bound(c, 0, channels).unroll(c).vectorize(x, 64)
    (store,) = statements(lowered(f, [channels, 64]), Store)
    assert store.writes[0].index[0].stride == 1
    assert np.array_equal(result(f, [channels, 64]), planes.T)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("along", [xi, yi], ids=["loads", "stores"])
def test_a_transpose_moves_whole_rows(dtype, along):
    values = noise((24, 40), dtype)
    f = hl.Func("f")
    f[x, y] = hl.Buffer(values)[y, x]
    f.tile(x, y, xi, yi, 8, 8).vectorize(along).unroll(yi if along is xi else xi)
    program = lowered(f, [24, 40])
    assert not gathers(program)
    assert {store.writes[0].index[0].stride for store in statements(program, Store)} == {1}
    assert np.array_equal(result(f, [24, 40]), values.T)


@pytest.mark.parametrize("entries", [5, 16, 100, 129, 256])
def test_a_table_of_bytes(entries):
    table, at = noise(entries, np.int8), np.arange(320).astype(np.uint8)
    f = hl.Func("f")
    f[x] = hl.Buffer(table)[hl.clamp(hl.i32(hl.Buffer(at)[x]) - 3, 0, entries - 1)]
    f.vectorize(x, 64)
    assert np.array_equal(result(f, [320]), table.take(at.astype(int) - 3, mode="clip"))


def test_a_dot_product_folds_its_lanes_after_the_loop():
    a, b = noise(200, np.uint8), noise(200, np.int8)
    r = hl.RDom([(0, 200)])
    f = hl.Func("f")
    f[x] = 7
    f[x] += hl.i32(hl.Buffer(a)[r.x]) * hl.i32(hl.Buffer(b)[r.x])
    f.update().atomic().vectorize(r.x, 16)
    (loop,) = statements(lowered(f, [1], AVX2), For)
    assert not nodes(loop, Op.REDUCE)
    assert [e.type.lanes for e in nodes(loop, Op.FIXED)] == [8]
    assert result(f, [1])[0] == 7 + a.astype(int) @ b.astype(int)


@pytest.mark.parametrize(("weight", "bits"), [(150, {8, 16}), (180, {8, 32})])
def test_int32_arithmetic_is_narrowed_only_where_it_fits(weight, bits):
    a, b = np.full(64, 255, np.uint8), noise(64, np.uint8)
    f = hl.Func("f")
    f[x] = hl.u8_sat((weight * hl.i32(hl.Buffer(a)[x]) + 100 * hl.i32(hl.Buffer(b)[x])) >> 8)
    f.vectorize(x, 32)
    shifts = nodes(lowered(f, [64], AVX2).body, Op.SHR)
    assert {8} | {e.type.bits for e in shifts} == bits
    expected = np.minimum((weight * a.astype(int) + 100 * b.astype(int)) >> 8, 255)
    assert np.array_equal(result(f, [64]), expected)


@pytest.mark.parametrize("lanes", [8, 32])
@pytest.mark.parametrize(
    ("name", "dtype", "formula"),
    [
        (
            "rounding_mul_q15",
            np.int16,
            lambda a, b, clip: clip((a * b + 16384) >> 15, -32768, 32767),
        ),
        ("mul_high", np.int16, lambda a, b, clip: (a * b) >> 16),
        ("mul_high", np.uint16, lambda a, b, clip: (a * b) // 65536),
        ("rounding_halving_add", np.int16, lambda a, b, clip: (a + b + 1) >> 1),
        ("halving_add", np.uint16, lambda a, b, clip: (a + b) // 2),
        ("saturating_add", np.int16, lambda a, b, clip: clip(a + b, -32768, 32767)),
        ("saturating_sub", np.uint16, lambda a, b, clip: clip(a - b, 0, 65535)),
        (None, np.int16, lambda a, b, clip: clip(a + b, -32768, 30000)),
        (None, np.int16, lambda a, b, clip: clip(a + b, 0, 65535)),
    ],
)
def test_fixed_point_idioms_take_one_instruction(name, dtype, formula, lanes):
    limits = np.iinfo(dtype)
    edges = [limits.min, limits.min + 1, 0, 1, 12345, 32767, limits.max - 1, limits.max]
    a, b = (grid.ravel().astype(dtype) for grid in np.meshgrid(edges, edges))
    f = hl.Func("f")
    f[x] = formula(hl.i64(hl.Buffer(a)[x]), hl.i64(hl.Buffer(b)[x]), hl.clamp)
    f.vectorize(x, lanes)
    found = {e.name for e in nodes(lowered(f, [64], AVX2).body, Op.FIXED)}
    assert found == {name} - {None}
    assert np.array_equal(result(f, [64]), formula(a.astype(int), b.astype(int), np.clip))


def test_fused_loops_over_dense_storage_give_dense_vectors():
    pixels = noise((40, 3), np.uint8)
    f = hl.Func("f")
    f[c, x] = ~hl.Buffer(pixels)[c, x]
    f.fuse(c, x, xi).vectorize(xi, 16)
    program = lowered(f, [3, 40])
    assert not gathers(program) + nodes(program.body, Op.SHUFFLE) + nodes(program.body, Op.MOD)
    assert np.array_equal(result(f, [3, 40]), ~pixels)


def test_nested_vector_loops_over_pixels_become_one():
    pixels = noise((16, 4), np.uint8)
    f = hl.Func("f")
    f[c, x] = hl.Buffer(pixels)[c, x] & hl.Buffer(pixels)[3, x]
    f.bound(c, 0, 4).vectorize(c).vectorize(x, 8)
    assert [e.type.lanes for e in nodes(lowered(f, [4, 16]).body, Op.AND)] == [32]
    assert np.array_equal(result(f, [4, 16]), pixels & pixels[:, 3:])


def test_partial_sums_lie_along_their_vectors():
    rows = noise((4, 64), np.int32) >> 8
    r, outer, inner = hl.RDom([(0, 64)]), hl.RVar("outer"), hl.RVar("inner")
    f = hl.Func("f")
    f[y] += hl.Buffer(rows)[r.x, y]
    partial = f.update().split(r.x, outer, inner, 8).rfactor(inner, c)
    partial.compute_root().update().reorder(c, y, outer).vectorize(c).unroll(y)
    program = lowered(f, [4])
    assert not gathers(program) + nodes(program.body, Op.SHUFFLE)
    assert np.array_equal(result(f, [4]), rows.sum(axis=1))


def product(left, right):
    k = hl.RDom([(0, left.shape[1])])
    dot, f = hl.Func("dot"), hl.Func("f")
    dot[x, y] += hl.Buffer(left)[k.x, y] * hl.Buffer(right)[x, k.x]
    f[x, y] = dot[x, y]
    dot.compute_root().update().reorder(x, y, k.x).vectorize(x, 16).unroll(x).unroll(y)
    return f


@pytest.mark.parametrize(("features", "loops"), [(AVX2, 4), (AVX512, 1)])
def test_accumulators_are_blocked_only_where_they_would_spill(features, loops):
    left, right = noise((6, 20), np.int32), noise((20, 64), np.int32)
    program = lowered(product(left, right), [64, 6], features)
    assert sum(loop.is_reduction for loop in statements(program, For)) == loops
    assert np.array_equal(result(product(left, right), [64, 6]), left @ right)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_look_ups_of_adjacent_elements_share_one_load(dtype):
    table, where = noise(1000, dtype), noise(64, np.uint16) % 997
    where[:2] = 0, 996
    at, f = hl.clamp(hl.i32(hl.Buffer(where)[x]), 0, 996), hl.Func("f")
    entries = hl.Buffer(table)
    f[x] = hl.max(entries[at] - entries[at + 1], entries[at + 3])
    f.vectorize(x, 16)
    assert sorted(e.type.lanes for e in gathers(lowered(f, [64], AVX2))) == [16, 32]
    wanted = np.maximum(table[where] - table[where + 1], table[where + 3])
    assert np.array_equal(result(f, [64]), wanted)


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 16), (np.uint16, 32), (np.uint8, 32)])
def test_a_transpose_on_avx512_shuffles_only_within_blocks(dtype, size, monkeypatch):
    pixels, f = noise((size, 2 * size), dtype), hl.Func("f")
    f[x, y] = hl.Buffer(pixels)[y, x]
    f.vectorize(x, size).unroll(y, 16)
    assert not [name for name in instructions(f, [size, 2 * size], AVX512) if "vpermt2" in name]
    monkeypatch.setattr(compiled, "machine_passes", lambda _: machine_passes(AVX512))
    assert np.array_equal(result(f, [size, 2 * size]), pixels.T)


def test_interleaved_rgb_is_taken_apart_by_byte_permutes_where_there_are_any():
    pixels, f = noise((64, 3), np.uint8), hl.Func("f")
    f[x] = hl.max(*(hl.Buffer(pixels)[n, x] for n in range(3)))
    assert not instructions(f.vectorize(x, 32), [64], AVX512)["vpalignr"]
    assert np.array_equal(result(f, [64]), pixels.max(axis=1))
