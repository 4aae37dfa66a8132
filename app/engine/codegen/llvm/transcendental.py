"""float32 exp, log, pow, sin, cos, tanh and atan as polynomials, since libm has no vector form.

The coefficients are minimax fits, highest power first. Each function is within 4 ulp of the true
value, except pow, whose error grows with |y log x|, and sin and cos close to their zeros, where
the absolute error is below 1e-7.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ...ir.expr import round_to
from ...ir.ranges import Range
from ...ir.types import BOOL, F32, I32, Type
from .lanes import shuffle
from .text import literal, spell
from .writer import Writer

_EXP = (0.00139504862, 0.00836888786, 0.0416662059, 0.166665189, 0.50000001)
_LN2 = math.log(2)
_EXP2 = tuple(c * _LN2 ** (6 - n) for n, c in enumerate(_EXP))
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
# Adding 1.5 * 2^23 rounds to a whole number, which the low bits then hold.
_ROUNDER = 1.5 * 2**23 + 254
_SMALLEST_NORMAL = 2.0**-126
_ROOT_OF_HALF = 0x3F3504F3  # as the bits of a float
_TO_NEAREST, _POSITIVE_FROM_ONE = 8, 4  # immediates of vreduceps and vrndscaleps, and of vgetmantps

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

    def __init__(self, w: Writer, type: Type, libm: Callable[[], str], span: Range) -> None:
        """`span` bounds the first operand, which spares the tests for what it cannot be."""
        self.w, self.type, self.libm = w, type, libm
        self.real, self.whole = spell(type), spell(I32.with_lanes(type.lanes))
        self.low, self.high = span
        self._has_avx512 = "avx512dq" in w.module.features and type.lanes % 8 == 0

    def exp(self, x: str) -> str:
        return self._exp(x, self.low, self.high)

    def _exp(self, x: str, low: float, high: float) -> str:
        x = self._clamped(x, -104.0 if low < -104 else None, 89.0 if high > 89 else None)
        shifted = self._op("fadd", self._op("fmul", x, 1 / _LN2), _ROUNDER)
        r = self._less_multiple(x, self._op("fsub", shifted, _ROUNDER), _parts(_LN2, 2))
        tail = self._op("fmul", self._polynomial(r, _EXP), self._op("fmul", r, r))
        near_one = self._op("fadd", tail, self._op("fadd", r, 1.0))
        return self._scaled(near_one, shifted, is_normal=low > -87 and high < 88)

    def _exp2(self, x: str) -> str:
        if self._has_avx512:  # these need no clamp: an infinity leaves a remainder of 0
            r, k = (self._avx512(name, x, _TO_NEAREST) for name in ("reduce", "rndscale"))
            return self._avx512("scalef", self._exp2_near_zero(r), k)
        x = self._clamped(x, -151.0, 129.0)
        shifted = self._op("fadd", x, _ROUNDER)
        r = self._op("fsub", x, self._op("fsub", shifted, _ROUNDER))
        return self._scaled(self._exp2_near_zero(r), shifted, is_normal=False)

    def _exp2_near_zero(self, r: str) -> str:
        tail = self._op("fmul", self._polynomial(r, _EXP2), self._op("fmul", r, r))
        return self._op("fadd", tail, self._op("fadd", self._op("fmul", r, _LN2), 1.0))

    def _scaled(self, x: str, shifted: str, is_normal: bool) -> str:
        """x times 2^k, where the low bits of `shifted` hold k + 254."""
        if self._has_avx512:
            return self._avx512("scalef", x, self._op("fsub", shifted, _ROUNDER))
        bits = self._as_whole(shifted)
        both = self._bits("shl", bits, 23)
        if is_normal:
            return self._op("fmul", x, self._as_real(self._bits("sub", both, 127 << 23)))
        # In two steps, since 2^k itself may not be a normal number.
        half = self._bits("shl", self._bits("lshr", bits, 1), 23)
        x = self._op("fmul", x, self._as_real(half))
        return self._op("fmul", x, self._as_real(self._bits("sub", both, half)))

    def _clamped(self, x: str, low: float | None, high: float | None) -> str:
        """A NaN stays one."""
        for relation, limit in (("olt", low), ("ogt", high)):
            if limit is not None:
                x = self._select(self._test(relation, x, limit), limit, x)
        return x

    def log(self, x: str) -> str:
        k, fraction = self._log_parts(x)
        result = self._less_multiple(fraction, k, [-part for part in _parts(_LN2, 2)[::-1]])
        result = self._log_at_the_ends(x, result)
        return self._select(self._test("olt", x, 0.0), math.nan, result) if self.low < 0 else result

    def _log_parts(self, x: str) -> tuple[str, str]:
        """For x = m * 2^k, with m near 1: k and log m."""
        k, m = self._split_by_avx512(x) if self._has_avx512 else self._split_bits(x)
        f = self._op("fsub", m, 1.0)
        tail = self._op("fmul", self._polynomial(f, (*_LOG, -0.5)), self._op("fmul", f, f))
        return k, self._op("fadd", tail, f)

    def _split_by_avx512(self, x: str) -> tuple[str, str]:
        """It ignores the sign. Where x is 0, infinite or NaN, k is its logarithm."""
        k, m = self._avx512("getexp", x), self._avx512("getmant", x, _POSITIVE_FROM_ONE)
        is_large = self._test("oge", m, math.sqrt(2))
        k = self._select(is_large, self._op("fadd", k, 1.0), k)
        return k, self._select(is_large, self._op("fmul", m, 0.5), m)

    def _split_bits(self, x: str) -> tuple[str, str]:
        is_tiny = self._test("olt", x, _SMALLEST_NORMAL) if self.low < _SMALLEST_NORMAL else None
        if is_tiny:
            x = self._select(is_tiny, self._op("fmul", x, 2.0**23), x)
        bits = self._bits("sub", self._as_whole(x), _ROOT_OF_HALF)
        mantissa = self._bits("add", self._bits("and", bits, (1 << 23) - 1), _ROOT_OF_HALF)
        k = self.w.let(f"sitofp {self.whole} {self._bits('ashr', bits, 23)} to {self.real}")
        if is_tiny:
            k = self._op("fsub", k, self._select(is_tiny, 23.0, 0.0))
        return k, self._as_real(mantissa)

    def _log_at_the_ends(self, x: str, result: str) -> str:
        """Where x is 0, infinite or NaN."""
        if self.low <= 0:
            result = self._select(self._test("oeq", x, 0.0), -math.inf, result)
        if not math.isfinite(self.high - self.low):
            result = self._select(self._test("ueq", x, math.inf), x, result)
        return result

    def pow(self, x: str, y: str) -> str:
        magnitude = self._call("fabs", x) if self.low <= 0 and not self._has_avx512 else x
        k, fraction = self._log_parts(magnitude)
        if not self._has_avx512:
            k = self._log_at_the_ends(magnitude, k)  # here, where it delays nothing
        logarithm = self._op("fadd", self._op("fmul", fraction, 1 / _LN2), k)
        result = self._exp2(self._op("fmul", logarithm, y))
        if self.low < 0:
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
        grown = self._op("fadd", self._exp(self._op("fmul", size, 2.0), 0, math.inf), 1.0)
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

    def _avx512(self, name: str, x: str, *others: str | int) -> str:
        """One of AVX-512's instructions on floats, a register at a time. An int is an immediate."""
        w, lanes = self.w, self.type.lanes
        part = F32.with_lanes(8 if lanes % 16 else 16)
        function, results = f"llvm.x86.avx512.mask.{name}.ps.{32 * part.lanes}", []
        for first in range(0, lanes, part.lanes):
            taken = range(first, first + part.lanes)
            args = [
                (spell(part), shuffle(w, [self.type], [each], taken))
                if isinstance(each, str)
                else ("i32", str(each))
                for each in (x, *others)
            ]
            args += [args[0], (f"i{part.lanes}", "-1")]  # with no lane masked
            args += [("i32", "4")] * (part.lanes == 16)  # in the current rounding mode
            results.append(w.call(spell(part), function, *args))
        return shuffle(w, [part] * len(results), results, range(lanes))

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
        """The nearest whole number as a float, and an int whose lowest bit is that number's."""
        shifted = self._op("fadd", x, _ROUNDER)
        return self._op("fsub", shifted, _ROUNDER), self._as_whole(shifted)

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
