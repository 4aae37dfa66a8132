"""Sums of small products and of distances use x86's instructions for them, and stay exact."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.codegen.llvm import emit_llvm
from lanescope.engine.ir.expr import Op
from lanescope.engine.runtime.isa import Isa
from lanescope.engine.runtime.jit import compile_object

from tests.support.lowering import AVX2, AVX512, SSE4, lowered, nodes, noise, result

x = hl.Var("x")
X86 = "x86_64-unknown-linux-gnu"


def extreme(count, dtype, seed):
    values, limits = noise(count, dtype, seed), np.iinfo(dtype)
    values[:12], values[20:32] = limits.min, limits.max
    return values


def fixed(func, size):
    return [e.name for e in nodes(lowered(func, [size], AVX2).body, Op.FIXED)]


def filter_of(signal, taps, lanes):
    r, f = hl.RDom([(0, len(taps))]), hl.Func("f")
    f[x] = hl.sum(hl.i32(hl.Buffer(signal)[x + r.x]) * hl.Buffer(taps)[r.x])
    return f.vectorize(x, lanes)


@pytest.mark.parametrize(
    ("signal_type", "tap_type", "count", "lanes"),
    [("int16", "int16", 8, 16), ("uint8", "int8", 7, 8), ("int8", "int16", 3, 4)],
)
def test_a_reduction_adds_two_products_at_a_time(signal_type, tap_type, count, lanes):
    signal, taps = extreme(47 + count, signal_type, 1), extreme(32, tap_type, 2)[10 : 10 + count]
    f = filter_of(signal, taps, lanes)
    assert "dot_product" in fixed(f, 48)
    expected = np.correlate(signal.astype(np.int64), taps.astype(np.int64)).astype(np.int32)
    assert np.array_equal(result(f, [48]), expected)


def test_a_written_sum_is_paired_however_long_it_is():
    signal, weights = extreme(104, np.int16, 3), [3 * n - 61 for n in range(41)]
    f = hl.Func("f")
    f[x] = sum(hl.i32(hl.Buffer(signal)[x + n]) * weight for n, weight in enumerate(weights))
    f.vectorize(x, 16)
    unshifted = [weight for weight in weights if abs(weight).bit_count() > 1]
    assert fixed(f, 64).count("dot_product") == len(unshifted) // 2
    assert np.array_equal(result(f, [64]), np.correlate(signal.astype(np.int64), weights))


def test_numbers_that_may_pass_15_bits_are_not_paired():
    signal, taps = extreme(55, np.uint16, 4), np.full(8, 3, np.int16)
    f = filter_of(signal, taps, 16)
    assert not fixed(f, 48)
    assert np.array_equal(result(f, [48]), np.correlate(signal.astype(np.int64), taps))


def test_a_sum_that_fits_16_bits_is_narrowed_instead():
    pixels, f = hl.Buffer(noise(34, np.uint8)), hl.Func("f")
    f[x] = (77 * hl.i32(pixels[x]) + 150 * hl.i32(pixels[x + 1]) + 29 * hl.i32(pixels[x + 2])) >> 8
    assert not fixed(f.vectorize(x, 16), 32)


def total_of(term, count, lanes):
    r, f = hl.RDom([(0, count)]), hl.Func("f")
    f[x] = hl.cast(term(r.x).type(), 0)
    f[x] += term(r.x)
    f.update().atomic().vectorize(r.x, lanes)
    return f


@pytest.mark.parametrize(
    ("term", "truth"),
    [
        (lambda a, b: hl.u16(hl.absd(a, b)), lambda a, b: abs(a - b).sum() % 65536),
        (lambda a, b: hl.i32(hl.abs(hl.i32(a) - hl.i32(b))), lambda a, b: abs(a - b).sum()),
        (lambda a, b: hl.u64(a), lambda a, b: a.sum()),
    ],
)
def test_bytes_are_summed_eight_at_a_time(term, truth):
    a, b = extreme(1024, np.uint8, 5), extreme(1024, np.uint8, 6)[::-1].copy()
    f = total_of(lambda r: term(hl.Buffer(a)[r], hl.Buffer(b)[r]), 1024, 32)
    assert fixed(f, 1) == ["sum_of_distances"]
    assert result(f, [1]).tolist() == [truth(a.astype(np.int64), b.astype(np.int64))]


def test_an_unrolled_reduction_folds_its_lanes_once():
    values = noise(64, np.uint8)
    f = total_of(lambda r: hl.u32(hl.Buffer(values)[r]), 64, 16)
    assert len(nodes(lowered(f, [9], AVX2).body, Op.REDUCE)) == 1
    assert result(f, [9]).tolist() == [values.sum()] * 9


def test_signed_bytes_are_not_taken_for_unsigned_ones():
    values = extreme(256, np.int8, 7)
    f = total_of(lambda r: hl.u32(hl.Buffer(values)[r]), 256, 32)
    assert result(f, [1]).tolist() == [int(values.sum(dtype=np.int64)) % 2**32]


@pytest.mark.parametrize(
    ("features", "triple", "cpu"),
    [
        (SSE4, X86, "penryn"),
        (AVX512, X86, "cannonlake"),
        (frozenset({"neon"}), "aarch64-unknown-linux-gnu", "generic"),
    ],
)
def test_they_compile_for_other_cpus(features, triple, cpu):
    values = hl.Buffer(noise(1024, np.uint8))
    for f in (
        filter_of(noise(71, np.int16), noise(8, np.int16), 32),
        total_of(lambda r: hl.u32(values[r]), 1024, 64),
        total_of(lambda r: hl.i32(values[r]) * values[1023 - r], 1024, 64),
    ):
        text = emit_llvm(lowered(f, [64], features), triple, features).whole.text
        assert ("llvm.x86" in text) == (triple == X86)
        object_code, _ = compile_object(text, Isa(triple, cpu, features))
        assert b"llvm.x86" not in object_code  # an unknown intrinsic would be left as a call
