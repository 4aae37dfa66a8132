"""float32 exp, log, pow, sin, cos, tanh and atan as polynomials, since libm has no vector form.

The coefficients are minimax fits, highest power first. Each function is within 4 ulp of the true
value, except pow, whose error grows with |y log x|, and sin and cos close to their zeros, where
the absolute error is below 1e-7.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ...ir.expr import round_to
from ...ir.types import BOOL, F32, I32, Type
from .text import literal, spell
from .writer import Writer

_EXP = (0.00139504862, 0.00836888786, 0.0416662059, 0.166665189, 0.50000001)
_LOG = (
    -0.0786155766, 0.128837964, -0.131290236, 0.141809119, -0.166245013, 0.20002297, -0.25000812,
    0.333333166,
)  # fmt: skip
_SIN = (2.60574397e-06, -0.000198095872, 0.00833306604, -0.166666595)
_TANH = (-0.00571477262, 0.0206486461, -0.053742934, 0.133314849, -0.333332837)
_ATAN = (
    0.00297454312, -0.0165809971, 0.0435532399, -0.0758055325, 0.106789289, -0.142142063,
    0.199941369, -0.33333167,
)  # fmt: skip
_LARGEST_ANGLE = 4096.0  # beyond it, multiples of pi's parts are no longer exact
Number = str | float


def _parts(value: float, count: int) -> list[float]:
    """Terms of 12 bits each, so that a small multiple of each is exact, then the rest."""
    if count == 1:
        return [value]
    mantissa, exponent = math.frexp(value)
    head = math.ldexp(round(mantissa * 4096), exponent - 12)
    return [head, *_parts(value - head, count - 1)]


class Polynomials:
    """Each public method emits one function, for a float32 scalar or vector."""

    NAMES = frozenset({"exp", "log", "pow", "sin", "cos", "tanh", "atan", "atan2"})

    def __init__(self, w: Writer, type: Type, libm: Callable[[], str]) -> None:
        self.w, self.type, self.libm = w, type, libm
        self.real, self.whole = spell(type), spell(I32.with_lanes(type.lanes))

    def exp(self, x: str) -> str:
        x = self._select(self._test("olt", x, -104.0), -104.0, x)
        x = self._select(self._test("ogt", x, 89.0), 89.0, x)
        k, power = self._nearest(self._op("fmul", x, 1 / math.log(2)))
        r = self._less_multiple(x, k, _parts(math.log(2), 2))
        tail = self._op("fmul", self._polynomial(r, _EXP), self._op("fmul", r, r))
        near_one = self._op("fadd", self._op("fadd", tail, r), 1.0)
        # In two steps, since 2^k itself may not be a normal number.
        half = self._bits("ashr", power, 1)
        for step in (half, self._bits("sub", power, half)):
            scale = self._bits("shl", self._bits("add", step, 127), 23)
            near_one = self._op("fmul", near_one, self._as_real(scale))
        return near_one

    def log(self, x: str) -> str:
        below = self._select(self._test("oeq", x, 0.0), -math.inf, math.nan)
        return self._select(self._test("ole", x, 0.0), below, self._log_of_positive(x))

    def _log_of_positive(self, x: str) -> str:
        is_tiny = self._test("olt", x, 2.0**-126)
        bits = self._as_whole(self._select(is_tiny, self._op("fmul", x, 2.0**23), x))
        power = self._bits("ashr", self._bits("sub", bits, 0x3F3504F3), 23)  # from sqrt(1/2)
        mantissa = self._as_real(self._bits("sub", bits, self._bits("shl", power, 23)))
        f = self._op("fsub", mantissa, 1.0)
        k = self.w.let(f"sitofp {self.whole} {power} to {self.real}")
        k = self._op("fsub", k, self._select(is_tiny, 23.0, 0.0))
        tail = self._op("fmul", self._polynomial(f, (*_LOG, -0.5)), self._op("fmul", f, f))
        result = self._op("fadd", tail, f)
        result = self._less_multiple(result, k, [-part for part in _parts(math.log(2), 2)[::-1]])
        return self._select(self._test("ueq", x, math.inf), x, result)

    def pow(self, x: str, y: str) -> str:
        magnitude = self._call("fabs", x)
        logarithm = self._log_of_positive(magnitude)
        logarithm = self._select(self._test("oeq", x, 0.0), -math.inf, logarithm)
        result = self.exp(self._op("fmul", logarithm, y))
        half = self._op("fmul", y, 0.5)
        sign = self._select(self._test("one", self._call("floor", half), half), -1.0, 1.0)
        sign = self._select(self._test("oeq", self._call("floor", y), y), sign, math.nan)
        result = self._op("fmul", result, self._select(self._test("olt", x, 0.0), sign, 1.0))
        return self._select(self._test("oeq", y, 0.0), 1.0, result)

    def sin(self, x: str) -> str:
        k, turns = self._nearest(self._op("fmul", x, 1 / math.pi))
        return self._sine_after(x, k, turns)

    def cos(self, x: str) -> str:
        k, turns = self._nearest(self._op("fadd", self._op("fmul", x, 1 / math.pi), 0.5))
        return self._sine_after(x, self._op("fsub", k, 0.5), turns)

    def _sine_after(self, x: str, k: str, turns: str) -> str:
        """The sine of x - k pi, negated for odd `turns`."""
        w = self.w
        r = self._less_multiple(x, k, _parts(math.pi, 4))
        quick = self._flip(self._odd_series(r, _SIN), self._bits("shl", turns, 31))
        is_large = self._test("ugt", self._call("fabs", x), _LARGEST_ANGLE)
        if self.type.lanes > 1:
            lanes = spell(BOOL.with_lanes(self.type.lanes))
            is_large = w.call(
                "i1", f"llvm.vector.reduce.or.v{self.type.lanes}i1", (lanes, is_large)
            )
        name = w.fresh("angle")
        w.do(f"br label %{name}")
        w.do(f"{name}:")
        w.do(f"br i1 {is_large}, label %{name}.large, label %{name}.end")
        w.do(f"{name}.large:")
        slow = self.libm()
        w.do(f"br label %{name}.end")
        w.do(f"{name}.end:")
        return w.let(f"phi {self.real} [{quick}, %{name}], [{slow}, %{name}.large]")

    def tanh(self, x: str) -> str:
        size = self._call("fabs", x)
        grown = self._op("fadd", self.exp(self._op("fmul", size, 2.0)), 1.0)
        far = self._call("copysign", self._op("fsub", 1.0, self._op("fdiv", 2.0, grown)), x)
        return self._select(self._test("olt", size, 0.625), self._odd_series(x, _TANH), far)

    def atan(self, x: str) -> str:
        return self.atan2(x, self._number(1.0))

    def atan2(self, y: str, x: str) -> str:
        rise, run = self._call("fabs", y), self._call("fabs", x)
        is_steep = self._test("ogt", rise, run)
        slope = self._op(
            "fdiv", self._select(is_steep, run, rise), self._select(is_steep, rise, run)
        )
        on_diagonal = self._select(self._test("oeq", run, 0.0), 0.0, 1.0)  # 0/0 and inf/inf
        angle = self._odd_series(
            self._select(self._test("oeq", rise, run), on_diagonal, slope), _ATAN
        )
        angle = self._select(is_steep, self._op("fsub", math.pi / 2, angle), angle)
        points_left = self.w.let(f"icmp slt {self.whole} {self._as_whole(x)}, zeroinitializer")
        return self._call(
            "copysign", self._select(points_left, self._op("fsub", math.pi, angle), angle), y
        )

    def _number(self, value: Number) -> str:
        return value if isinstance(value, str) else literal(self.type, round_to(F32, value))

    def _op(self, name: str, a: Number, b: Number) -> str:
        return self.w.let(f"{name} contract {self.real} {self._number(a)}, {self._number(b)}")

    def _bits(self, name: str, a: str, b: str | int) -> str:
        operand = b if isinstance(b, str) else literal(I32.with_lanes(self.type.lanes), b)
        return self.w.let(f"{name} {self.whole} {a}, {operand}")

    def _call(self, name: str, *args: str) -> str:
        return self.w.intrinsic(name, self.type, *args)

    def _test(self, relation: str, a: str, b: Number) -> str:
        return self.w.let(f"fcmp {relation} {self.real} {a}, {self._number(b)}")

    def _select(self, condition: str, a: Number, b: Number) -> str:
        arms = ", ".join(f"{self.real} {self._number(arm)}" for arm in (a, b))
        return self.w.let(f"select {spell(BOOL.with_lanes(self.type.lanes))} {condition}, {arms}")

    def _as_whole(self, x: str) -> str:
        return self.w.let(f"bitcast {self.real} {x} to {self.whole}")

    def _as_real(self, bits: str) -> str:
        return self.w.let(f"bitcast {self.whole} {bits} to {self.real}")

    def _flip(self, x: str, sign: str) -> str:
        return self._as_real(self._bits("xor", self._as_whole(x), sign))

    def _nearest(self, x: str) -> tuple[str, str]:
        """The nearest whole number, as a float and as an int: adding 1.5 * 2^23 rounds to it."""
        shifted = self._op("fadd", x, 1.5 * 2**23)
        return self._op("fsub", shifted, 1.5 * 2**23), self._bits(
            "sub", self._as_whole(shifted), 0x4B400000
        )

    def _less_multiple(self, x: str, k: str, parts: Sequence[float]) -> str:
        for part in parts:
            x = self._op("fsub", x, self._op("fmul", k, part))
        return x

    def _polynomial(self, x: str, coefficients: Sequence[float]) -> str:
        """The odd and even powers apart, which halves the chain of dependent steps."""
        square, rising = self._op("fmul", x, x), coefficients[::-1]
        even, odd = (self._horner(square, rising[n::2][::-1]) for n in (0, 1))
        return self._op("fadd", self._op("fmul", odd, x), even)

    def _horner(self, x: str, coefficients: Sequence[float]) -> str:
        total = self._number(coefficients[0])
        for coefficient in coefficients[1:]:
            total = self._op("fadd", self._op("fmul", total, x), coefficient)
        return total

    def _odd_series(self, x: str, coefficients: Sequence[float]) -> str:
        square = self._op("fmul", x, x)
        cube = self._op("fmul", square, x)
        return self._op("fadd", self._op("fmul", self._polynomial(square, coefficients), cube), x)
