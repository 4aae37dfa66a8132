"""Each operation in OpenCL C, on awkward values, against the reference evaluator."""

import lanescope.halide as hl
import numpy as np
import pytest

from tests.support.fuzz.gpu_arithmetic import arithmetic_case
from tests.support.fuzz.gpu_batch import verdicts
from tests.support.opencl import assert_right, by_reference, on_device

x, y, xi = hl.vars("x y xi")
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = [
    hl.Int(8),
    hl.UInt(8),
    hl.Int(16),
    hl.UInt(16),
    hl.Int(32),
    hl.UInt(32),
    hl.Int(64),
    hl.UInt(64),
]


def pairs_of(values):
    """Every value with every other."""
    buffer = hl.Buffer(values)
    return buffer[x], buffer[y], [len(values)] * 2


def kernel_of(values):
    f = hl.Func("f")
    f[x, y] = tuple(values)
    return f.gpu_blocks(y).gpu_threads(x)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(dtype):
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, limits.bits - 1, limits.bits, 100, limits.max - 1, limits.max]
    values += [-1, -2, -7, -limits.bits, limits.min + 1, limits.min] if limits.min else []
    a, b, sizes = pairs_of(np.array(values, dtype))
    results = [a & b, a | b, a ^ b, ~a, a < b, a == b, a >> 3, a // 7, a % 7, a // 8, a % 8]
    results += [hl.min(a, b), hl.max(a, b), hl.absd(a, b), hl.select(a <= b, a, b), a % b]
    results += [hl.popcount(a), hl.count_leading_zeros(a), hl.count_trailing_zeros(a)]
    results += [hl.f32(a), hl.cast(hl.Bool(), a), hl.abs(a) if limits.min else a]
    results += [convert(type, a) for type in TYPES for convert in (hl.cast, hl.saturating_cast)]
    if limits.min and limits.bits >= 32:  # these are assumed not to overflow
        a, b = a % 1000 - 500, b % 41 - 20
    results += [a + b, a - b, a * b, a // b, (a * b + a) // 3]
    count = b % (2 * limits.bits - 1) - (limits.bits - 1) if limits.min else b % limits.bits
    results.append(hl.absd(b, hl.cast(a.type(), 0) - a))
    signed = hl.cast(hl.Int(limits.bits), y % 8 - 4)
    results += [a << count, a >> count, a << signed, a >> signed]
    assert_right(kernel_of(results), sizes)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats(dtype):
    values = np.array([0, 0.5, 1.5, 2.5, -0.5, -2.5, 0.1, 3, -7.25, 100.7, 127], dtype)
    a, b, sizes = pairs_of(values)
    b = hl.select(b == 0, hl.cast(b.type(), 4), b)
    results = [hl.strict_float(e) for e in (a * b + a, a - b * b, a / b, a % b, hl.sqrt(hl.abs(a)))]
    results += [
        hl.min(a, b),
        hl.max(a, 1),
        hl.absd(a, b),
        a < b,
        hl.i32(a),
        hl.i8(a),
        hl.u64(hl.abs(a)),
    ]
    results += [hl.round(a), hl.floor(a), hl.ceil(a), hl.trunc(a)]
    results += [hl.cast(hl.Float(bits), a) for bits in (16, 32, 64)]
    results += [hl.saturating_cast(type, a * 3) for type in TYPES]
    results.append(hl.reinterpret(hl.UInt(a.type().bits()), a))
    assert_right(kernel_of(results), sizes)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_infinities_and_nans(dtype):
    a, _, sizes = pairs_of(np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 1], dtype))
    results = [hl.strict_float(test(a)) for test in (hl.is_nan, hl.is_inf, hl.is_finite)]
    results += [hl.saturating_cast(type, a) for type in TYPES]
    assert_right(kernel_of(results), sizes)


def test_coordinates_below_zero_divide_downwards():
    results = [e for k in (2, 3, 8, 21) for e in (-x // k, (y - x) // k, (y * 5 - x) % k)]
    assert_right(kernel_of(results), [24, 3])


def test_a_negation_is_kept_among_three_extremes():
    a, b, sizes = pairs_of(np.arange(-4, 5, dtype=np.int32))
    results = [pick(pick(a, -b), x - 3) for pick in (hl.min, hl.max)]
    results.append(hl.max(hl.select(a > b, a - b, 0), -b, y - 4))
    assert_right(kernel_of(results), sizes)


def test_a_clamp_is_compared_with_its_own_limit():
    a, b, sizes = pairs_of(np.arange(-4, 5, dtype=np.int32))
    clamped = hl.clamp(a, 0, 2)
    results = [
        hl.select(clamped == 2, b, 9) + clamped,
        hl.max(a, b, 0) == a,
        -hl.i32(hl.abs(a)) < -2,
    ]
    assert_right(kernel_of(results), sizes)


def test_a_magnitude_is_compared_with_the_counter_of_a_short_loop():
    data, r, f = hl.Buffer(np.arange(8, dtype=np.uint8)), hl.RDom([(0, 34)]), hl.Func("f")
    r.where(hl.i32(hl.abs(6 - hl.i32(data[x]))) != 6 - r.x * 3)
    f[x] = 0
    f[x] += r.x + 1
    f.update().gpu_tile(x, xi, 8)
    assert_right(f, [8])


def test_a_clamp_of_the_counter_of_a_short_loop():
    rows, f = hl.Buffer(np.arange(32, dtype=np.uint8).reshape(4, 8)), hl.Func("f")
    f[x, y] = hl.BoundaryConditions.repeat_image(rows)[x, (y + 1) // 3 - 1]
    assert_right(f.split(x, x, xi, 4).reorder(y, xi, x).gpu_threads(xi).gpu_blocks(x), [8, 17])


def test_random_arithmetic_in_a_loop():
    assert list(verdicts([0], make_case=arithmetic_case)) == [(0, "passed", "")]


def test_library_functions():
    a, b, sizes = pairs_of(np.linspace(0.05, 0.95, 7, dtype=np.float32))
    names = ["exp", "log", "sin", "cos", "tan", "asin", "acos", "atan"]
    names += ["sinh", "cosh", "tanh", "asinh", "atanh"]
    results = [getattr(hl, name)(a) for name in names] + [hl.pow(a, b), hl.atan2(a, b)]
    f = kernel_of([*results, hl.acosh(a + 1), hl.fast_inverse(a), hl.fast_inverse_sqrt(a)])
    np.testing.assert_allclose(on_device(f, sizes), by_reference(f, sizes), rtol=1e-5)


def test_params_of_every_type():
    params = [hl.Param(type, f"p{n}", 100 + n) for n, type in enumerate(TYPES)]
    params[0].set(-5)
    params += [hl.Param(hl.Bool(), "on", True), hl.Param(hl.Float(32), "half", 0.25)]
    params += [hl.Param(hl.Float(64), "double", 1.5)]
    f = kernel_of(hl.select(x < 2, param, hl.cast(param.type(), y)) for param in params)
    assert_right(f, [4, 2])
    params[4].set(-77)
    assert_right(f, [4, 2])


def test_atomic_updates_of_every_width():
    data = hl.Buffer(np.random.default_rng(0).integers(0, 200, 3000, np.int32))
    r, block, thread = hl.RDom([(0, 3000)]), hl.RVar("block"), hl.RVar("thread")
    level, sample = hl.clamp(data[r.x] % 7, 0, 6), data[2999 - r.x]
    tables = []
    for type in [*TYPES[:2], *TYPES[3:7], hl.Float(32), hl.Float(64)]:
        for combine in (lambda old, new: old + new, hl.max):
            table = hl.Func()
            table[x] = hl.cast(type, 1)
            table[level] = combine(table[level], hl.cast(type, sample))
            table.compute_root().update().atomic().gpu_tile(r.x, block, thread, 64)
            tables.append(table[x])
    out = hl.Func("out")
    out[x] = tuple(tables)
    assert_right(out, [7])
