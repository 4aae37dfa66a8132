"""Random expressions, as Python text, whose results are defined bit for bit.

Each value carries a bound on its size. So int32 and int64 never overflow, and float arithmetic is
exact however it is reassociated or fused. What must round is quantised, or is under strict_float.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
TYPES = [*SIGNED, *UNSIGNED, *FLOATS, "bool"]

# The types whose size is tracked, with the bits that they hold exactly...
CAPACITY = {"int32": 30, "int64": 62, "float16": 10, "float32": 23, "float64": 52}
# ...and the bits, before and after the point, to which a Func's values are cut.
STORED = {
    "int32": (12, 0),
    "int64": (28, 0),
    "float16": (3, 1),
    "float32": (7, 2),
    "float64": (18, 4),
}
HEADROOM = 2  # bits that updates may add to a stored value

SMOOTH_FUNCTIONS = [
    *("hl.sin({a})", "hl.cos({a})", "hl.tan({a})", "hl.asin({a})", "hl.acos({a})", "hl.atan({a})"),
    *("hl.sinh({a})", "hl.cosh({a})", "hl.tanh({a})", "hl.asinh({a})"),
    *("hl.exp({a})", "hl.log({a} + 2)", "hl.sqrt({a} + 2)", "hl.acosh({a} + 3)"),
    *("hl.atanh({a} / 2)", "hl.pow({a} + 2, {b})", "hl.atan2({a} + 2, {b})", "{a} / ({b} + 2)"),
    "hl.hypot({a}, {b})",
]
NARROW_FUNCTIONS = [
    "saturating_add", "saturating_sub", "halving_add", "halving_sub", "rounding_halving_add",
]  # fmt: skip


class Value(NamedTuple):
    text: str
    type: str
    bits: int  # its magnitude is at most 2 ** bits
    fraction: int = 0  # it is a multiple of 2 ** -fraction

    def __str__(self):
        return self.text


def width(dtype):
    return 1 if dtype == "bool" else 8 * np.dtype(dtype).itemsize


def halide_type(dtype):
    if dtype == "bool":
        return "hl.Bool()"
    return f"hl.{ {'i': 'Int', 'u': 'UInt', 'f': 'Float'}[dtype[0]] }({width(dtype)})"


def cast_text(dtype, text):
    if dtype in ("bool", "float16"):
        return f"hl.cast({halide_type(dtype)}, {text})"
    return f"hl.{dtype[0]}{width(dtype)}({text})"


def anything(text, dtype):
    """A value that may lie anywhere in an integer type's range."""
    return Value(text, dtype, width(dtype) - (dtype in SIGNED))


def loaded(text, dtype):
    """A value that an input or a Func holds."""
    if dtype not in STORED:
        return anything(text, dtype)
    bits, fraction = STORED[dtype]
    return Value(text, dtype, bits + HEADROOM, fraction)


class Expressions:
    """`leaf(depth)` gives a load, a variable or a Param, of any type."""

    def __init__(self, rng, types, leaf):
        self.rng, self.types, self.leaf = rng, types, leaf

    def any_type(self):
        return self.rng.choice(self.types)

    def make(self, dtype, depth):
        if depth <= 0:
            return self.convert(self.leaf(depth), dtype)
        if dtype == "bool":
            return self.condition(depth)
        own = [self.rounding, self.smooth, self.float_lerp, self.strict]
        if dtype not in FLOATS:
            own = [self.divide, self.shift, self.bitwise, self.narrow, self.widened]
        makers = [self.arithmetic] * 6 + [self.extreme, self.choice, self.cast, self.distance, *own]
        return self.rng.choice(makers)(dtype, depth - 1)

    def operand(self, dtype, depth):
        if self.rng.random() < 0.25:
            return self.constant(dtype)
        return self.make(dtype, self.rng.randint(0, depth))

    def constant(self, dtype):
        if dtype == "bool":
            return anything(cast_text(dtype, self.rng.randint(0, 1)), dtype)
        if dtype in FLOATS:
            return Value(cast_text(dtype, self.rng.randint(-8, 8) / 2), dtype, 2, 1)
        choices = [0, 1, 2, 3, 5, 7, 8, 16, 100, 127]
        choices += [-1, -2, -7, -128] if dtype in SIGNED else [128, 255]
        if width(dtype) == 16:
            choices += [np.iinfo(dtype).max, np.iinfo(dtype).min, 256]
        number = self.rng.choice(choices)
        return Value(cast_text(dtype, number), dtype, abs(number).bit_length())

    def limit(self, value, bits, fraction=0):
        """The value, or a smaller one made from it."""
        if value.type in FLOATS:
            if value.fraction > fraction:
                rounding = self.rng.choice(["floor", "ceil", "round", "trunc"])
                value = Value(f"hl.{rounding}({value})", value.type, max(value.bits, 0))
            if value.bits > bits:
                text = f"hl.clamp({value}, {-(2**bits)}, {2**bits})"
                value = Value(text, value.type, bits, value.fraction)
            return value
        if value.bits <= bits:
            return value
        most = 2 ** min(bits, 30) - 1
        forms = [f"({value} >> {value.bits - bits})", f"({value} % {most})"]
        forms.append(f"hl.clamp({value}, {-most if value.type in SIGNED else 0}, {most})")
        return Value(self.rng.choice(forms), value.type, bits)

    def storable(self, value):
        return self.limit(value, *STORED[value.type]) if value.type in STORED else value

    def halves(self, *values):
        """Operands small enough for their product to be exact."""
        room = CAPACITY[values[0].type] // 2 - 1
        kept = [min(value.fraction, 2) for value in values]
        return [self.limit(v, room - f, f) for v, f in zip(values, kept, strict=True)]

    def convert(self, value, dtype):
        if value.type == dtype:
            return value
        if dtype == "bool" and value.type not in FLOATS and self.rng.random() < 0.4:
            return anything(cast_text(dtype, value), dtype)
        if dtype == "bool":
            return anything(f"({value} > {self.constant(value.type)})", dtype)
        if dtype in FLOATS:
            room = CAPACITY[dtype]
            if value.bits + value.fraction > room:
                value = self.limit(value, min(room - 2, 30), 2)
            return value._replace(text=cast_text(dtype, value), type=dtype)
        confuses_halide = value.type == "float16" and width(dtype) >= 32
        if value.type != "bool" and self.rng.random() < 0.3 and not confuses_halide:
            text = f"hl.saturating_cast({halide_type(dtype)}, {value})"
            return Value(text, dtype, min(value.bits, anything("", dtype).bits))
        if value.type in FLOATS:
            value = self.limit(value, min(width(dtype) - 2, 30), value.fraction)
            value = value._replace(text=f"hl.abs({value})") if dtype in UNSIGNED else value
        elif dtype in CAPACITY:
            value = self.limit(value, CAPACITY[dtype])
        if dtype in CAPACITY:
            return Value(cast_text(dtype, value), dtype, value.bits)
        return anything(cast_text(dtype, value), dtype)

    def cast(self, dtype, depth):
        return self.convert(self.make(self.any_type(), depth), dtype)

    def pair(self, dtype, depth):
        pair = [self.make(dtype, depth), self.operand(dtype, depth)]
        return pair if self.rng.random() < 0.7 else pair[::-1]

    def combine(self, a, symbol, b):
        if a.type == "bool":
            return anything(f"({a} {dict(zip('+-*', '|^&', strict=True))[symbol]} {b})", a.type)
        if a.type not in CAPACITY:
            return anything(f"({a} {symbol} {b})", a.type)
        if symbol == "*":
            bits, fraction = a.bits + b.bits, a.fraction + b.fraction
        else:
            bits, fraction = max(a.bits, b.bits) + 1, max(a.fraction, b.fraction)
        if bits + fraction > CAPACITY[a.type]:
            a, b = self.halves(a, b)
            return self.combine(a, symbol, b)
        return Value(f"({a} {symbol} {b})", a.type, bits, fraction)

    def arithmetic(self, dtype, depth):
        a, b = self.pair(dtype, depth)
        return self.combine(a, self.rng.choice("++-*"), b)

    def either(self, form, *values):
        """An operation that gives one of its operands."""
        bits, fraction = max(v.bits for v in values), max(v.fraction for v in values)
        if values[0].type in FLOATS and bits + fraction > CAPACITY[values[0].type]:
            return self.either(form, *self.halves(*values))
        return Value(form.format(*values), values[0].type, bits, fraction)

    def extreme(self, dtype, depth):
        form = self.rng.choice(["hl.min({}, {})", "hl.max({}, {})", "hl.clamp({}, {}, {})"])
        if "clamp" not in form:
            return self.either(form, *self.pair(dtype, depth))
        low = self.rng.randint(0, 4)
        ends = [Value(str(end), dtype, 3) for end in (low, low + self.rng.randint(0, 4))]
        return self.either(form, self.make(dtype, depth), *ends)

    def choice(self, dtype, depth):
        arms = self.pair(dtype, depth)
        if arms[0].text.endswith("]"):  # between bare calls, Halide's select gives a tuple
            arms[0] = arms[0]._replace(text=cast_text(dtype, arms[0]))
        if self.rng.random() < 0.7:
            return self.either(f"hl.select({self.condition(depth)}, {{}}, {{}})", *arms)
        index = f"{self.make('int32', 0)} % 5 - 1"
        return self.either(f"hl.mux({index}, [{{}}, {{}}, {{}}])", *arms, self.operand(dtype, 0))

    def condition(self, depth):
        roll = self.rng.random()
        if roll > 0.92:
            return self.make("bool", 0)
        if depth > 0 and roll < 0.3:
            symbol = self.rng.choice(["&", "|", "^", "==", "!="])
            text = f"({self.condition(depth - 1)} {symbol} {self.condition(depth - 1)})"
        elif roll < 0.4:
            text = f"hl.logical_not({self.make('bool', depth - 1)})"
        else:
            a = self.leaf(depth - 1) if roll < 0.8 else self.make(self.any_type(), depth - 1)
            symbols = ["==", "!="] + ([] if a.type == "bool" else ["<", "<=", ">", ">="])
            text = f"({a} {self.rng.choice(symbols)} {self.operand(a.type, 0)})"
        return anything(text, "bool")

    def distance(self, dtype, depth):
        source = dtype if dtype in FLOATS else self.rng.choice(["u", ""]) + dtype.lstrip("u")
        a, b = self.pair(source, depth)
        if dtype in FLOATS:
            a, b = self.halves(a, b)
        text = f"hl.absd({a}, {b})"
        if source not in UNSIGNED and self.rng.random() < 0.5:
            text = f"hl.abs({a})"
        if dtype in FLOATS:
            return Value(text, dtype, max(a.bits, b.bits) + 1, max(a.fraction, b.fraction))
        return self.convert(anything(text, "u" + dtype.lstrip("u")), dtype)

    def divide(self, dtype, depth):
        a, b = self.make(dtype, depth), self.operand(dtype, depth)
        if dtype in CAPACITY:
            a = self.limit(a, CAPACITY[dtype])
        if self.rng.random() < 0.5:
            b = Value(str(self.rng.choice([2, 3, 4, 5, 7, 9, 16, 25, 127])), dtype, 7)
        symbol = self.rng.choice(["/", "//", "%"])
        bits = b.bits if symbol == "%" else a.bits
        text = f"({a} {symbol} {b})"
        return Value(text, dtype, bits) if dtype in CAPACITY else anything(text, dtype)

    def shift(self, dtype, depth):
        a, symbol = self.make(dtype, depth), self.rng.choice(["<<", ">>", ">>"])
        count = self.rng.randint(0, 7)
        if self.rng.random() < 0.4:
            count = f"({self.make(dtype, 0)} % 8)"
            if dtype in SIGNED and self.rng.random() < 0.5:
                count = f"({count} - 4)"
        if dtype not in CAPACITY:
            return anything(f"({a} {symbol} {count})", dtype)
        a = self.limit(a, CAPACITY[dtype] - 7)
        return Value(f"({a} {symbol} {count})", dtype, a.bits + 7)

    def bitwise(self, dtype, depth):
        a, b = self.pair(dtype, depth)
        other = dtype[1:] if dtype in UNSIGNED else "u" + dtype
        forms = ["({} & {})", "({} | {})", "({} ^ {})", "(~{})", "hl.popcount({})"]
        forms += ["hl.count_leading_zeros({})", "hl.count_trailing_zeros({})"]
        if self.rng.random() < 0.1:
            return anything(f"hl.reinterpret({halide_type(dtype)}, {self.make(other, 0)})", dtype)
        text = self.rng.choice(forms).format(a, b)
        bits = min(max(a.bits, b.bits, 6) + 1, width(dtype) - 1)
        return Value(text, dtype, bits) if dtype in CAPACITY else anything(text, dtype)

    def narrow(self, dtype, depth):
        """The fixed-point operations, which compilers map to special instructions."""
        if dtype in CAPACITY or dtype == "uint64":
            return self.divide(dtype, depth)
        a, b = self.pair(dtype, depth)
        roll, count = self.rng.random(), self.rng.randint(1, 7)
        if roll < 0.25:
            weight = self.make(self.rng.choice(["uint8", "uint16"]), 0)
            if self.rng.random() < 0.3 and width(dtype) < 32:
                weight = f"hl.f32({weight} % 9) * 0.125"
            return anything(f"hl.lerp({a}, {b}, {weight})", dtype)
        if roll < 0.35:
            return anything(f"hl.rounding_shift_right({a}, {count})", dtype)
        if roll < 0.5:
            name = self.rng.choice(["mul_shift_right", "rounding_mul_shift_right"])
            count = self.rng.choice([count, width(dtype) - 1, width(dtype)])
            return anything(f"hl.{name}({a}, {b}, {count})", dtype)
        return anything(f"hl.{self.rng.choice(NARROW_FUNCTIONS)}({a}, {b})", dtype)

    def widened(self, dtype, depth):
        """The same operations as people write them: widen, compute, narrow."""
        if width(dtype) == 32:
            products = [self.short_product(dtype) for _ in range(self.rng.randint(2, 3))]
            return reduce(lambda a, b: self.combine(a, "+", b), products)
        if width(dtype) > 16:
            return self.arithmetic(dtype, depth)
        sign = "uint" if dtype in UNSIGNED and self.rng.random() < 0.6 else "int"
        wide = f"{sign}{2 * width(dtype)}"
        a, b = (cast_text(wide, value) for value in self.pair(dtype, depth))
        forms = [f"({a} + {b} + 1) >> 1", f"({a} + {b}) / 2", f"{a} + {b}", f"{a} - {b}"]
        forms.append(f"({a} * 3 + {b} + 2) >> 2")
        if (dtype, wide) != ("uint16", "int32"):
            forms.append(f"({a} * {b}) >> {width(dtype)}")
        name = cast_text(dtype, "").removesuffix("()") + self.rng.choice(["", "_sat"])
        return anything(f"{name}({self.rng.choice(forms)})", dtype)

    def short_product(self, dtype):
        """Of two narrow values, as in an integer filter."""
        kinds = ["uint8"] if dtype in UNSIGNED else ["uint8", "int8", "int16"]
        a, b = self.make(self.rng.choice(kinds), 0), self.operand(self.rng.choice(kinds[:2]), 0)
        return self.combine(self.convert(a, dtype), "*", self.convert(b, dtype))

    def rounding(self, dtype, depth):
        (a,) = self.halves(self.make(dtype, depth))
        forms = ["hl.floor({} / 4)", "hl.ceil({} / 2)", "hl.round({} / 2)", "hl.trunc({} / 4)"]
        forms += ["({} % 4)", "hl.fract({})", "(-{})"]
        return a._replace(text=self.rng.choice(forms).format(a), bits=max(a.bits, 2))

    def smooth(self, dtype, depth):
        """Few distinct arguments and a coarse, offset grid hide the last bits of a library call."""
        if dtype == "float16":
            return self.rounding(dtype, depth)
        a, b = (f"({self.limit(value, 3, 0)} / 8)" for value in self.pair(dtype, depth))
        text = self.rng.choice(SMOOTH_FUNCTIONS).format(a=a, b=b)
        return Value(f"hl.floor({text} * 16 + 0.318)", dtype, 6)

    def float_lerp(self, dtype, depth):
        a, b = self.halves(*self.pair(dtype, depth))
        weight = cast_text(dtype, f"{self.make('uint8', 0)} % 3") + " / 2"
        bits, fraction = max(a.bits, b.bits) + 1, max(a.fraction, b.fraction) + 1
        return Value(f"hl.lerp({a}, {b}, {weight})", dtype, bits, fraction)

    def strict(self, dtype, depth):
        """Arithmetic that rounds, seen through the low bits of its result."""
        if dtype != "float32":
            return self.arithmetic(dtype, depth)
        a, b = (f"hl.f32({self.make('uint8', 0)})" for _ in range(2))
        forms = [f"{a} * 0.1 + {b} * 0.7", f"({a} + 0.3) / ({b} + 1.7)", f"{a} / 3 + 1e3 + 0.1"]
        text = f"hl.reinterpret(hl.UInt(32), hl.strict_float({self.rng.choice(forms)}))"
        return Value(f"hl.f32({text} % 32)", dtype, 5)
