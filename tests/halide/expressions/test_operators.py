"""Every operator and function has Halide's type and Halide's values."""

import itertools
import math
import operator
import subprocess
import sys

import lanescope.halide as ours
import numpy as np
import pytest

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
TYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]
OPERATORS = "add sub mul truediv floordiv mod pow lt le gt ge eq ne and_ or_ xor lshift rshift"
FUNCTIONS = "min max absd atan2 hypot"
FIXED_POINT = (
    "saturating_add saturating_sub halving_add halving_sub rounding_halving_add"
    " widening_add widening_sub widening_mul"
)


def operands(hl):
    x = hl.Var("x")
    types = [make(bits) for bits in (8, 16, 32, 64) for make in (hl.UInt, hl.Int)]
    types += [hl.Bool(), hl.Float(16), hl.Float(32), hl.Float(64)]
    return {str(type): hl.cast(type, x) for type in types}


def outcome(hl, function, *args):
    try:
        return str(function(*args).type())
    except hl.HalideError:
        return "error"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", (OPERATORS + " " + FUNCTIONS).split())
def test_promotion(name, wheel):
    def table(hl):
        function = getattr(hl if name in FUNCTIONS.split() else operator, name)
        values = operands(hl) | {repr(each): each for each in (1, -1, 300, 2**33, 0.5)}
        bitwise = name in ("and_", "or_", "xor", "lshift", "rshift")
        return {
            (a, b): outcome(hl, function, values[a], values[b])
            for a, b in itertools.product(values, repeat=2)
            if (a in TYPES or b in TYPES)
            and not (bitwise and ("float" in a + b or "0.5" in a + b))  # Halide fails later
            and not (name == "pow" and b == str(2**33))
        }

    assert table(ours) == table(wheel)


def corners(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = {low, low + 1, low // 2, -7, -2, -1, 0, 1, 2, 7, high // 2, high - 1, high}
    values = sorted(value for value in values if value >= low)
    code = "Q" if dtype == "uint64" else dtype  # the only spelling that Halide's Buffer accepts
    return np.array(list(itertools.product(values, repeat=2)), code).T.copy()


def over(hl, inputs, build):
    """Realises the expressions that `build` makes of the rows of `inputs`."""
    buffer, x, f = hl.Buffer(inputs).copy(), hl.Var("x"), hl.Func()
    f[x] = tuple(build(*(buffer[x, row] for row in range(len(inputs)))))
    return f.realize([inputs.shape[1]])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_fixed_point(dtype, same_as_halide):
    bits = np.dtype(dtype).itemsize * 8

    def program(hl):
        def build(a, b):
            for name in FIXED_POINT.split():
                if bits < 64 or not name.startswith("widen"):
                    yield getattr(hl, name)(a, b)
            count = hl.cast(hl.Int(bits), b % 7) - 3
            yield from (hl.rounding_shift_right(a, 2), hl.rounding_shift_right(a, count))
            yield from (hl.rounding_shift_left(a, count), hl.rounding_shift_right(a, 0))
            safe = hl.select((b == 0) | (b + 1 == 0), 3, b)
            yield from (hl.div_round_to_zero(a, safe), hl.mod_round_to_zero(a, safe))
            yield from (hl.popcount(a), hl.count_leading_zeros(a), hl.count_trailing_zeros(a))
            yield from (hl.absd(a, b), hl.i8_sat(a), hl.u16_sat(a))
            yield hl.extract_bits(hl.UInt(8), a, 3)
            if bits < 64:
                yield from (
                    hl.mul_shift_right(a, b, 5),
                    hl.rounding_mul_shift_right(a, b, bits - 1),
                )
                yield from (hl.widening_shift_left(a, 3), hl.widening_shift_right(a, 3))
                yield hl.concat_bits([a, b])
                yield hl.widen_right_mul(hl.widening_add(a, b) / 4, b)

        return over(hl, corners(dtype), build)

    same_as_halide(program)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_of_floats(dtype, same_as_halide):
    names = "sqrt exp log sin cos tan asin acos atan sinh cosh tanh asinh atanh"

    def program(hl):
        def build(a, b):
            yield from (getattr(hl, name)(a) for name in names.split())
            for name in ("floor", "ceil", "round", "trunc", "fract", "abs"):
                yield getattr(hl, name)(b)
            yield from (hl.acosh(a + 1), hl.pow(a, b), hl.atan2(a, b), b % a, b // a, a**-3)
            yield from (hl.is_nan(hl.sqrt(b)), hl.is_inf(a / b), hl.is_finite(a / b))
            yield from (hl.lerp(a, b, a), hl.lerp(hl.u8(3), hl.u8(250), a), hl.u8_sat(b * 100))

        rows = np.array([np.linspace(0.0625, 0.9375, 15), np.arange(-7, 8) / 2], dtype)
        return over(hl, rows, lambda a, b: map(hl.strict_float, build(a, b)))

    same_as_halide(program)


@pytest.mark.parametrize(
    ("name", "exact", "low", "high", "relative", "absolute"),
    [
        ("fast_exp", np.exp, -80, 80, 1e-5, 0),
        ("fast_log", np.log, 1e-6, 1e3, 1e-6, 1e-6),
        ("fast_sin", np.sin, -50, 50, 0, 1e-5),
        ("fast_cos", np.cos, -50, 50, 0, 1e-5),
        ("erf", np.vectorize(math.erf), -6, 6, 1e-6, 0),
    ],
)
def test_approximations_keep_their_promises(name, exact, low, high, relative, absolute):
    inputs = np.linspace(low, high, 20001, dtype=np.float32)[None]
    found = over(ours, inputs, lambda value: [getattr(ours, name)(value)])
    np.testing.assert_allclose(np.array(found), exact(inputs[0].astype(float)), relative, absolute)


def test_fast_pow_and_evaluate():
    found = ours.evaluate((ours.fast_pow(2.0, 0.5), ours.fast_pow(0.0, 1.5), ours.u8(200) + 100))
    assert found == (pytest.approx(math.sqrt(2), 1e-5), 0, 44)


def test_float_literals_are_float32_unless_cast():
    with pytest.warns(RuntimeWarning, match="0.10000000000000001 will be interpreted") as caught:
        rounded = ours.f64(0) + 0.1
    assert caught[0].filename == __file__
    assert ours.evaluate((rounded, ours.f64(0.1))) == (float(np.float32(0.1)), 0.1)


RANDOM = """
import sys, importlib, numpy as np
hl = importlib.import_module(sys.argv[1])
x, y = hl.vars("x y")
edge = hl.BoundaryConditions.repeat_edge(hl.ImageParam(hl.UInt(8), 1))
f, r = hl.Func(), hl.RDom([(0, 2)])
f[x, y] = (hl.random_float(), hl.random_int(x), hl.random_uint(7))
f[x, r] = (f[x, r][0] * hl.random_float(r), hl.random_int(), f[x, r][2])
print([np.array(each).tolist() for each in f.realize([3, 3])], f.name(), edge.value())
"""


def test_a_fresh_process_has_halides_random_numbers_and_names():
    found, expected = (
        subprocess.run([sys.executable, "-c", RANDOM, module], capture_output=True, check=True)
        for module in ("lanescope.halide", "halide")
    )
    assert found.stdout == expected.stdout


@pytest.mark.parametrize(
    "source",
    [
        "x + 1 - y * 2 / 3 % 4",
        "hl.select((x > 0) & (y != 2), hl.u8(x) << 2, 300)",
        "hl.clamp(hl.f32(x) * 1.5, 0, 1) // 2",
        "hl.lerp(0, hl.u8_sat(x), hl.sqrt(y))",
        "hl.ImageParam(hl.Int(8), 2, 'image').dim(1).max()",
        "hl.Param(hl.UInt(16), 'gain') | 1",
        "hl.RDom([(0, 10), (1, 5)], 'box')",
        "[x, hl.Expr(), hl.Expr(2**40), hl.Float(32, 4), hl.Handle(), hl.Tuple((x, y))]",
        "[hl.Int(8).max(), hl.Float(32).min(), hl.TailStrategy.RoundUp, hl.Buffer()]",
        "hl.Buffer.make_interleaved(hl.Float(16), 4, 3, 2)",
    ],
)
def test_repr(source, wheel):
    found, expected = (
        repr(eval(source, {"hl": hl, "x": hl.Var("x"), "y": hl.Var("y")})) for hl in (ours, wheel)
    )
    assert found == expected


def test_types_answer_as_halides(wheel):
    def answers(hl):
        types = [each.type() for each in operands(hl).values()] + [hl.BFloat(16), hl.Handle()]
        queries = "bits bytes lanes is_bool is_float is_bfloat is_int is_uint is_handle is_scalar"
        return [
            [str(a), a.code().name if not a.is_bfloat() else "", str(a.with_lanes(4))]
            + [getattr(a, query)() for query in queries.split()]
            + [(a == b, a.can_represent(b)) for b in types[:-1]]
            for a in types
        ]

    assert answers(ours) == answers(wheel)


def test_an_expr_has_no_truth_value():
    with pytest.raises(ValueError, match=r"hl\.select"):
        bool(ours.Var("x") > 0)


def test_a_cast_to_bool_keeps_the_lowest_bit(same_as_halide):
    def program(hl):
        x, f = hl.Var("x"), hl.Func()
        whole = hl.Buffer(np.array([0, 1, 2, 3, -1, -2, 128, 255], np.int32))
        values = (whole[x], hl.u8(whole[x]), hl.f32(x % 4) * 0.5, hl.Expr(1) + 1, x)
        f[x] = tuple(hl.u8(hl.cast(hl.Bool(), value)) for value in values)
        return f.vectorize(x, 4).realize([8])

    same_as_halide(program)
