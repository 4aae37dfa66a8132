import lanescope.halide as hl
import numpy as np
import pytest
from lanescope import LanescopeError

from tests.support.npu import GUARD, VTCM, blocks, realized, source_text, table

x, y, xi, yi = hl.vars("x y xi yi")
RNG = np.random.default_rng(0)


def finding(recording, words):
    (found,) = [each for each in recording.findings if words in each.message]
    return found


def line_of(span):
    with open(span.file) as file:
        return file.readlines()[span.line - 1]


@pytest.mark.parametrize("tail", [GUARD, hl.TailStrategy.ShiftInwards])
def test_a_split_and_its_tail_are_one_instruction(tail):
    values, f = RNG.random(1000, np.float32), hl.Func("f")
    f[x] = hl.Buffer(values)[x] * 3
    result, recording = realized(f.vectorize(x, 64, tail), [1000])
    np.testing.assert_array_equal(result, values * 3)
    assert len(blocks(recording, "VECTOR", "v.")) == 1


def test_rows_are_cut_to_what_fits():
    values, f = RNG.random((64, 1024), np.float32), hl.Func("f")
    f[x, y] = hl.Buffer(values)[x, y] * 3
    result, recording = realized(f.vectorize(x, 64), [1024, 64])
    np.testing.assert_array_equal(result, values * 3)
    assert len(blocks(recording, "VECTOR", "v.")) == 64


def test_an_overflowing_tile_is_refused_at_its_directive():
    first, second, f = hl.Func("first"), hl.Func("second"), hl.Func("f")
    first[x] = hl.f32(x)
    second[x] = first[x] + 1
    f[x] = second[x]
    f.split(x, x, xi, 20000)
    first.compute_at(f, x).store_in(VTCM)
    second.compute_at(f, x).store_in(VTCM).hoist_storage_root().ring_buffer(2)
    with pytest.raises(LanescopeError) as raised:
        realized(f, [40000])
    error = raised.value
    assert "holds 196,608 bytes: 240,000 are needed" in error.cause
    assert "first: 80,000 bytes" in error.remedy
    assert "second: 160,000 bytes (2 slots of 80,000)" in error.remedy
    assert line_of(error.span).strip().startswith("second.compute_at")


def test_an_overflowing_vector_is_refused_at_its_directive():
    f = hl.Func("f")
    f[x] = hl.Buffer(np.ones(40000, np.float32))[x] + 1
    f.vectorize(x, 40000)
    with pytest.raises(LanescopeError, match=r"f\.out: 160,000 bytes") as raised:
        realized(f, [40000])
    assert "f.vectorize" in line_of(raised.value.span)


def test_a_tile_that_does_not_insist_stays_in_global_memory():
    tile, f = hl.Func("tile"), hl.Func("f")
    tile[x, y] = hl.f32(x + y)
    f[x, y] = tile[x, y] * 2
    f.split(y, y, yi, 50).vectorize(x, 64)
    tile.compute_at(f, y).vectorize(x, 64)
    result, recording = realized(f, [1024, 100])
    np.testing.assert_array_equal(result, 2 * np.add.outer(np.arange(100), np.arange(1024)))
    assert table(recording, "Buffers")["tile"]["Memory"] == "GM"
    assert "204,800 bytes" in finding(recording, "is in global memory").message


def test_a_scatter_says_why_it_is_scalar():
    values, r = RNG.integers(0, 8, 64, np.uint8), hl.RDom([(0, 64)])
    counts = hl.Func("counts")
    counts[x] = 0
    counts[hl.i32(hl.Buffer(values)[r.x]) % 8] += 1
    counts.vectorize(x, 8)
    counts.update().atomic().vectorize(r.x, 16)
    result, recording = realized(counts, [8])
    np.testing.assert_array_equal(result, np.bincount(values))
    found = finding(recording, "do not write at evenly spaced addresses")
    assert source_text(recording, found.site) == "vectorize(r.x, 16)"


def test_atomic_updates_stay_on_one_core():
    r, total = hl.RDom([(0, 40)]), hl.Func("total")
    total[x] = 0
    total[r.x % 2] += r.x
    total.update().atomic().parallel(r.x)
    result, recording = realized(total, [2])
    assert result.tolist() == [380, 400]
    assert recording.facts["cores"] == "1" and finding(recording, "runs on one core")


def product(dtype, sum_type, m=24, k=40, n=20):
    a, b = RNG.integers(-9, 9, (m, k)).astype(dtype), RNG.integers(-9, 9, (k, n)).astype(dtype)
    r, dot = hl.RDom([(0, k)]), hl.Func("dot")
    dot[x, y] = hl.cast(sum_type, 1)
    dot[x, y] += hl.cast(sum_type, hl.Buffer(a)[r.x, y]) * hl.cast(sum_type, hl.Buffer(b)[x, r.x])
    return dot, 1 + a.astype(np.int64) @ b.astype(np.int64)


@pytest.mark.parametrize(("dtype", "sum_type"), [("float16", hl.Float(32)), ("int8", hl.Int(32))])
@pytest.mark.parametrize("home", ["GM", "UB", "L0C"])
def test_the_cube_sums_into_any_memory(dtype, sum_type, home):
    f, expected = product(dtype, sum_type)
    if home != "GM":
        dot, f = f, hl.Func("f")
        f[x, y] = dot[x, y]
        f.split(y, y, yi, 16, GUARD)
        dot.compute_at(f, y)
        if home == "L0C":  # the scalar unit cannot reach it
            dot.vectorize(x, 4, GUARD).update().unscheduled()
    result, recording = realized(f, [20, 24])
    np.testing.assert_array_equal(result, expected)
    assert blocks(recording, "CUBE", "mmad")
    assert home == "GM" or table(recording, "Buffers")["dot"]["Memory"] == home


def test_a_convolution_is_a_product():
    image = RNG.integers(-9, 9, (6, 7, 8)).astype(np.float16)
    weights = RNG.integers(-9, 9, (3, 3, 8, 16)).astype(np.float16)
    c, r, conv = hl.Var("c"), hl.RDom([(0, 8), (0, 3), (0, 3)]), hl.Func("conv")
    conv[c, x, y] = hl.f32(0)
    tap = hl.Buffer(image)[r.x, x + r.y, y + r.z]
    conv[c, x, y] += hl.f32(hl.Buffer(weights)[c, r.x, r.y, r.z]) * hl.f32(tap)
    result, recording = realized(conv, [16, 5, 4])
    windows = np.lib.stride_tricks.sliding_window_view(image.astype(int), (3, 3), (0, 1))
    np.testing.assert_array_equal(
        result, np.einsum("yxirs,rsic->yxc", windows, weights.astype(int))
    )
    assert len(blocks(recording, "CUBE", "mmad")) == 1


def test_float32_is_told_why_it_misses_the_cube():
    dot, expected = product("float32", hl.Float(32))
    dot.vectorize(x, 4).update().vectorize(x, 4)
    result, recording = realized(dot, [20, 24])
    np.testing.assert_array_equal(result, expected)
    assert "only float16" in finding(recording, "does not run on the cube").message
    assert blocks(recording, "VECTOR", "v.mul")


def test_prints_and_requirements(capsys):
    limit, f = hl.Param(hl.Int(32), "limit", 9), hl.Func("f")
    f[x] = hl.require(x < limit, hl.print(x * 2, "at", x), "too far:", x)
    assert realized(f, [2])[0].tolist() == [0, 2]
    assert capsys.readouterr().out == "0 at 0\n2 at 1\n"
    limit.set(1)
    with pytest.raises(LanescopeError, match="too far: 1"):
        realized(f, [2])


def test_a_broken_promise_is_reported():
    places, f = hl.Buffer(np.array([0, 1, 99, 2], np.int32)), hl.Func("f")
    f[x] = hl.Buffer(np.ones(4, np.float32), "table")[hl.unsafe_promise_clamped(places[x], 0, 3)]
    for _ in ("scalar", "vector"):
        with pytest.raises(LanescopeError, match="outside `table"):
            realized(f, [4])
        f.vectorize(x, 4)


def test_flipped_and_strided_buffers():
    values, f = RNG.random((6, 64), np.float32), hl.Func("f")
    f[x, y] = hl.Buffer(values[::-2])[63 - 2 * x, y] + 1
    result, _ = realized(f.vectorize(x, 8), [32, 3])
    np.testing.assert_array_equal(result, values[::-2, ::-2] + 1)


def test_a_gather_from_a_flipped_buffer():
    values, places = RNG.random((6, 8), np.float32), RNG.integers(0, 256, 16, np.uint8)
    f = hl.Func("f")
    f[x] = hl.Buffer(values[::-1])[3, hl.i32(hl.Buffer(places)[x] % 6)]
    result, recording = realized(f.vectorize(x, 16), [16])
    np.testing.assert_array_equal(result, values[::-1][places % 6, 3])
    assert blocks(recording, "VECTOR", "v.gather")
