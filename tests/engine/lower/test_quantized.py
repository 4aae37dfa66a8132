"""Byte products, rounding multiplies, packs and tables match the reference at each level."""

import lanescope.halide as hl
import numpy as np
import pytest

from tests.support import reference
from tests.support.lowering import AVX2, SSE4, VNNI, instructions, noise, result, run_at_level

x = hl.Var("x")


@pytest.fixture(params=[SSE4, AVX2, VNNI], ids=["sse4", "avx2", "avx512"])
def any_level(request, monkeypatch):
    run_at_level(request.param, monkeypatch)


def extremes(count, dtype, seed):
    """Any two of these meet in every pairing of their least and greatest values."""
    values, limits = noise(count, dtype, seed), np.iinfo(dtype)
    values[:16] = np.where(np.arange(16) >> (seed % 2 + 2) & 1, limits.max, limits.min)
    return hl.Buffer(values).copy()


def agrees(func, size):
    with reference.evaluating():
        wanted = np.array(func.realize([size]))
    return np.array_equal(result(func, [size]), wanted)


def pointwise(value, lanes):
    f = hl.Func("f")
    f[x] = value
    return f.vectorize(x, lanes)


def layer(first, second, depth, is_packed):
    a, b = extremes(max(depth, 16), first, 0), extremes(32 * (depth + 3), second, 1)
    r, f = hl.RDom([(0, 4), (0, depth // 4)] if is_packed else [(0, depth)]), hl.Func("f")
    k, at = (4 * r.y + r.x, r.x + 4 * x + 128 * r.y) if is_packed else (r.x, x + 32 * r.x)
    f[x] = hl.sum(hl.i32(a[k]) * hl.i32(b[at]))
    return f.vectorize(x, 16)


@pytest.mark.parametrize(
    "case",
    [
        ("u1", "i1", 32, True),
        ("i1", "u1", 23, False),
        ("i1", "i1", 32, True),
        ("u1", "u1", 9, False),
    ],
)
def test_products_of_bytes(any_level, case):
    assert agrees(layer(*case), 32)


def test_bytes_that_are_loaded_as_one_word_survive_register_blocking(any_level):
    a, b = extremes(64, np.int8, 0), extremes(160 * 64, np.int8, 1)
    r, f, out = hl.RDom([(0, 64)]), hl.Func("f"), hl.Func("out")
    f[x] += hl.i32(a[r.x]) * hl.i32(b[x + 160 * r.x])
    out[x] = f[x]
    f.compute_at(out.vectorize(x, 160), x).update().reorder(x, r.x).vectorize(x, 8).unroll(x)
    wanted = np.array(a).astype(np.int32) @ np.array(b).reshape(64, 160)
    assert np.array_equal(result(out, [160]), wanted)


def test_with_vnni_only_unsigned_times_signed_bytes_go_four_at_a_time():
    assert instructions(layer("u1", "i1", 32, True), [32], VNNI)["vpdpbusd"]
    assert instructions(layer("i1", "u1", 23, False), [32], VNNI)["vpdpbusd"]
    assert not instructions(layer("i1", "i1", 32, True), [32], VNNI)["vpdpbusd"]


def test_rounding_multiplies_and_shifts(any_level):
    for dtype in (np.int32, np.uint32):
        a, b = extremes(32, dtype, 0)[x], extremes(32, dtype, 1)[x]
        for value in (
            hl.rounding_mul_shift_right(a, b, 31),
            hl.rounding_mul_shift_right(a, b, 32) ^ hl.mul_shift_right(a, b, 31),
            hl.rounding_mul_shift_right(a, b, 30) ^ hl.cast(a.type(), hl.widening_mul(a, b) >> 7),
            hl.rounding_shift_right(a, 9) ^ hl.rounding_shift_right(b, 2),
        ):
            assert agrees(pointwise(value, 16), 32), value


def test_a_rounding_multiply_with_avx512_neither_widens_nor_narrows():
    a, b = extremes(32, np.int32, 0), extremes(32, np.int32, 1)
    found = instructions(pointwise(hl.rounding_mul_shift_right(a[x], b[x], 31), 16), [16], VNNI)
    assert found["vpmuldq"] == 2
    assert not any(name.startswith("vpmov") for name in found)


@pytest.mark.parametrize(
    ("source", "narrowed"),
    [
        (np.int32, lambda a: hl.u8_sat(a >> 22)),
        (np.int32, lambda a: hl.i8_sat(a >> 22) ^ hl.i8_sat(a)),
        (np.int32, lambda a: hl.u16_sat(a >> 14) ^ hl.u16(hl.i16_sat(a >> 14))),
        (np.int32, lambda a: hl.u8(hl.clamp(a >> 22, 3, 255))),
        (np.uint32, lambda a: hl.u8_sat(a) ^ hl.u8(a >> 24)),
        (np.int16, lambda a: hl.u8_sat(a >> 6) ^ hl.u8(hl.i8_sat(a >> 6))),
        (np.uint16, lambda a: hl.u8_sat(a) ^ hl.u8_sat(hl.i16(a))),
    ],
)
def test_saturating_casts_with_avx512_are_packs(source, narrowed, monkeypatch):
    f = pointwise(narrowed(extremes(128, source, 0)[x]), 128)
    assert any(name.startswith("vpack") for name in instructions(f, [128], VNNI))
    run_at_level(VNNI, monkeypatch)
    assert agrees(f, 128)


@pytest.mark.parametrize("rounding", [0, 1])
def test_averages_of_signed_numbers(any_level, rounding):
    a, b = extremes(32, np.int16, 0), extremes(32, np.int16, 1)
    assert agrees(pointwise(hl.i16((hl.i32(a[x]) + b[x] + rounding) >> 1), 32), 32)


def look_up(dtype, size, lanes, first=0):
    table = hl.Buffer(noise(size + first, dtype)).copy()
    indices = np.concatenate([np.arange(size), noise(128, np.int16) % (2 * size) - 9])
    at = hl.Buffer(indices.astype(np.int32)).copy()
    return pointwise(table[hl.clamp(at[x] + first, first, first + size - 1)], lanes), len(indices)


@pytest.mark.parametrize(
    "case",
    [("u1", 1024, 64), ("i1", 300, 48, 5), ("u1", 256, 128), ("u2", 200, 32), ("f4", 21, 8, 300)],
)
def test_tables(any_level, case):
    assert agrees(*look_up(*case))


@pytest.mark.parametrize(
    ("case", "level"),
    [
        (("u1", 1024, 64), VNNI),
        (("i2", 256, 32), VNNI),
        (("f4", 128, 16), VNNI),
        (("i4", 32, 8), AVX2),
    ],
)
def test_a_small_table_is_permuted_and_not_loaded_lane_by_lane(case, level):
    f, count = look_up(*case)
    found = instructions(f, [count], level)
    assert any(name.startswith("vperm") for name in found)
    assert not any(name.startswith(("vpextr", "vpinsr", "vinsertps")) for name in found)


@pytest.mark.parametrize("lanes", [16, 64])
def test_a_dot_product_across_lanes_takes_four_bytes_at_a_time(lanes, monkeypatch):
    a, b = noise((5, 128), np.uint8), noise((5, 128), np.int8)
    a[0], b[0] = 255, -128
    r, dot = hl.RDom([(0, 128)]), hl.Func("dot")
    dot[x] += hl.i32(hl.Buffer(b)[r.x, x]) * hl.i32(hl.Buffer(a)[r.x, x])
    dot.update().atomic().vectorize(r.x, lanes)
    assert instructions(dot, [5], VNNI)["vpdpbusd"]
    run_at_level(VNNI, monkeypatch)
    assert np.array_equal(result(dot, [5]), (a.astype(int) * b).sum(axis=1))


@pytest.mark.parametrize(
    ("dtype", "function", "instruction"),
    [
        (np.int16, lambda a, b: hl.rounding_mul_shift_right(a, b, 15), "vpmulhrsw"),
        (np.uint16, lambda a, b: hl.rounding_mul_shift_right(a, b, 15), "vpmulld"),
        (np.int8, lambda a, b: hl.rounding_mul_shift_right(a, b, 7), "vpmullw"),
        (np.int16, lambda a, b: hl.rounding_shift_right(a * b, 3), "vpmullw"),  # which wraps
        (np.uint8, hl.saturating_add, "vpaddusb"),
        (np.uint8, lambda a, b: hl.u8_sat(hl.i32(a) + b), "vpaddusb"),
        (np.uint8, lambda a, b: hl.u8(hl.min(hl.u16(a + b), 255)), "vpaddb"),  # so does this
        (np.uint8, hl.saturating_sub, "vpsubusb"),
    ],
)
def test_fixed_point_functions_of_whole_ranges(dtype, function, instruction, any_level):
    f = hl.Func("f")
    f[x] = function(extremes(128, dtype, 0)[x], extremes(128, dtype, 1)[x])
    f.vectorize(x, 32)
    assert instructions(f, [128], AVX2)[instruction]
    assert agrees(f, 128)
