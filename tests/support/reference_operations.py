"""What each operation means, on Python's exact integers and its doubles."""

import math
import operator

import numpy as np
from lanescope.engine.ir.expr import Op

SKIP = object()  # the value of `undef`


class Undefined(Exception):
    """The program does something to which Halide gives no meaning."""


def operation(expr):
    """A function from the values of the node's operands to its own."""
    op, kind = expr.op, expr.type
    source = expr.args[0].type if expr.args else kind
    if op is Op.CONST:
        value = expr.value
        return lambda: value
    if op in _EXACT:
        return _EXACT[op]
    if op is Op.CAST:
        return _cast(source, kind)
    if op is Op.SATURATE:
        return _saturate(source, kind)
    if op is Op.REINTERPRET:
        return lambda a: _numpy(source)(a).view(_numpy(kind)).item()
    if op is Op.MATH:
        return _math(expr.name, source)
    if op is Op.LERP:
        return _lerp(kind, expr.args[2].type)
    return _float_operation(op, kind) if kind.is_float else _integer_operation(op, kind)


def _promise(value, low, high):
    if not low <= value <= high:
        raise Undefined(f"{value} was promised to lie in [{low}, {high}]")
    return value


_EXACT = {
    Op.MIN: min,
    Op.MAX: max,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.GT: operator.gt,
    Op.GE: operator.ge,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.ABS: abs,
    Op.MUX: lambda index, *choices: choices[index if 0 <= index < len(choices) else -1],
    Op.STRICT: lambda value: value,
    Op.LIKELY: lambda value: value,
    Op.INTRINSIC: lambda value, *operands: value,
    Op.PRINT: lambda condition, result, *values: result,
    Op.PROMISE: _promise,
    Op.UNDEF: lambda: SKIP,
}


def _numpy(kind):
    return np.dtype(repr(kind)).type


def _wrap(kind):
    lowest, count = kind.lowest, 2**kind.bits
    return lambda value: (value - lowest) % count + lowest


def _fit(kind):
    """Narrow and unsigned types wrap; int32 and int64 must not overflow."""
    if not kind.is_signed or kind.bits < 32:
        return _wrap(kind)

    def checked(value):
        if not kind.lowest <= value <= kind.highest:
            raise Undefined(f"{kind} overflows")
        return value

    return checked


def _round(kind):
    convert, largest = _numpy(kind), float(np.finfo(_numpy(kind)).max)

    def rounded(value):
        if abs(value) <= largest:
            return float(convert(value))
        with np.errstate(over="ignore"):
            return float(convert(value))

    return rounded


def _truncate(value, kind):
    if not math.isfinite(value) or not kind.lowest <= int(value) <= kind.highest:
        raise Undefined(f"{value} does not fit {kind}")
    return int(value)


def _cast(source, kind):
    if kind.is_float and source.is_float:
        return _round(kind)
    if kind.is_float:  # not by way of a double, which would round a 64-bit integer twice
        return lambda a: _numpy(source)(a).astype(_numpy(kind)).item()
    return (lambda a: _truncate(a, kind)) if source.is_float else _wrap(kind)


def _saturate(source, kind):
    if kind.is_float:
        largest, convert = float(np.finfo(_numpy(kind)).max), _cast(source, kind)
        return lambda a: convert(min(max(a, -largest), largest))
    return lambda a: 0 if math.isnan(a) else int(min(max(a, kind.lowest), kind.highest))


def _integer_operation(op, kind):
    fit, wrap = _fit(kind), _wrap(kind)

    def remainder(a, b):
        return a % abs(b) if b else 0

    def shift_left(a, count):
        if abs(count) >= kind.bits:
            raise Undefined(f"{kind} is shifted by {count}")
        return wrap(a << count) if count >= 0 else a >> -count

    return {
        Op.ADD: lambda a, b: fit(a + b),
        Op.SUB: lambda a, b: fit(a - b),
        Op.MUL: lambda a, b: fit(a * b),
        Op.DIV: lambda a, b: fit((a - remainder(a, b)) // b) if b else 0,
        Op.MOD: remainder,
        Op.NOT: lambda a: wrap(-1 - a),
        Op.SHL: shift_left,
        Op.SHR: lambda a, count: shift_left(a, -count),
        Op.ABSD: lambda a, b: abs(a - b),
    }[op]


def _float_operation(op, kind):
    fit = _round(kind)

    def divide(a, b):
        return fit(a / b if b else _on_doubles(np.divide, a, b))

    return {
        Op.ADD: lambda a, b: fit(a + b),
        Op.SUB: lambda a, b: fit(a - b),
        Op.MUL: lambda a, b: fit(a * b),
        Op.DIV: divide,
        Op.MOD: lambda a, b: fit(a - fit(b * _on_doubles(np.floor, divide(a, b)))),
        Op.ABSD: lambda a, b: fit(abs(a - b)),
    }[op]


def _on_doubles(function, *values):
    with np.errstate(all="ignore"):
        return function(*map(np.float64, values)).item()


_NUMPY_FUNCTIONS = {
    "round": np.rint,
    "fast_inverse": np.reciprocal,
    "fast_inverse_sqrt": lambda a: 1 / np.sqrt(a),
}


def _math(name, kind):
    size = 2**kind.bits
    exact = {
        "is_nan": math.isnan,
        "is_inf": math.isinf,
        "is_finite": math.isfinite,
        "popcount": lambda a: (a % size).bit_count(),
        "count_leading_zeros": lambda a: kind.bits - (a % size).bit_length(),
        "count_trailing_zeros": lambda a: (a & -a).bit_length() - 1 if a else kind.bits,
    }
    if name in exact:
        return exact[name]
    function, fit = _NUMPY_FUNCTIONS.get(name) or getattr(np, name), _round(kind)
    return lambda *values: fit(_on_doubles(function, *values))


def _lerp(kind, weight_type):
    if kind.is_float:
        fit = _round(kind)

        def blend_floats(zero, one, weight):
            share = fit(weight if weight_type.is_float else weight / weight_type.highest)
            return fit(fit(zero * fit(1 - share)) + fit(one * share))

        return blend_floats

    full = 2**kind.bits - 1

    def rescaled(weight):
        """The weight as a fraction of `full`."""
        if weight_type.is_float:
            if not 0 <= weight <= 1:
                raise Undefined(f"lerp with a weight of {weight}")
            if kind.bits == 32:
                return int(weight * full)
            return int(_round(weight_type)(weight * full))
        if weight_type.bits > kind.bits:
            return weight // (weight_type.highest // full)
        return weight * (full // weight_type.highest)

    def blend_integers(zero, one, weight):
        if kind.is_bool:
            half = 0.5 if weight_type.is_float else weight_type.highest // 2
            return one if weight > half else zero
        share = rescaled(weight)
        return (2 * (zero * (full - share) + one * share) + full) // (2 * full)

    return blend_integers
