"""Turns the language's expressions into simplified ones over the operations that back ends know."""

from __future__ import annotations

from collections.abc import Callable

from ....base.source import Site
from ...ir import build
from ...ir.build import Args, add, cast, make, mul, select, shr, sub, xor
from ...ir.expr import Expr, Format, Op, const, node, rewrite
from ...ir.ranges import may_wrap
from ...ir.types import F64, I32, I64, U32, Type

_NAMED = (Op.VAR, Op.PARAM, Op.SHAPE, Op.CALL, Op.IMAGE)
_ROUNDED = (Op.ADD, Op.SUB, Op.MUL, Op.DIV)
_AVERAGES = ("halving_add", "rounding_halving_add", "halving_sub")
_ROUNDING_SHIFTS = ("rounding_shift_right", "rounding_shift_left")


class Translator:
    """`resolve(node, translated operands)` gives the meaning of variables and calls."""

    def __init__(
        self, resolve: Callable[[Expr, Args], Expr], func: str | None = None, strict: bool = False
    ) -> None:
        self.resolve, self.func, self.strict = resolve, func, strict
        self._done: dict[Expr, Expr] = {}
        self._strict_twin: Translator | None = None

    def translate(self, e: Expr) -> Expr:
        return rewrite(e, self._visit, self._done, self._enter)

    def site(self, e: Expr) -> Site | None:
        return e.site and Site(e.site.span, self.func, None, e.site.approximate)

    def _enter(self, e: Expr) -> bool:
        if e.op is Op.STRICT and not self.strict:
            self._strict_twin = self._strict_twin or Translator(self.resolve, self.func, True)
            self._done[e] = self._strict_twin.translate(e)
            return False
        return True

    def _visit(self, e: Expr, args: Args) -> Expr:
        op, site = e.op, self.site(e)
        if op is Op.CONST or op is Op.UNDEF:
            return e.plain
        if op in _NAMED:
            return self.resolve(e, args)
        if (
            op is Op.INTRINSIC
            and e.name == "rounding_shift_right"
            and (rounded := _rounded_product(args[1], args[2], site))
        ):
            return rounded
        if op is Op.INTRINSIC and (exact := _plain_form(e.name, *args)):
            return make(Op.PROMISE, e.type, (args[0], exact, exact), None, site)
        if op is Op.STRICT or op is Op.LIKELY or op is Op.INTRINSIC:
            return args[0]
        if op is Op.GT or op is Op.GE:
            return make(Op.LT if op is Op.GT else Op.LE, e.type, args[::-1], None, site)
        if op is Op.MUX:
            result = args[-1]
            for position in reversed(range(len(args) - 2)):
                result = select(build.eq(args[0], position, site), args[position + 1], result, site)
            return result
        if op is Op.LERP:
            return self._lerp(args[0], args[1], args[2], site)
        if op is Op.PRINT or op is Op.REQUIRE:
            if args[0] is (build.FALSE if op is Op.PRINT else build.TRUE):
                return args[1]
            return node(op, e.type, args, Format(e.message.parts, site and site.span), site)
        if op in _ROUNDED and e.type.is_float:
            return self._float(op, args[0], args[1], site, e.strict is True)
        if op is Op.MOD and e.type.is_float:
            whole = make(
                Op.MATH, e.type, (self._float(Op.DIV, args[0], args[1], site),), "floor", site
            )
            return self._float(Op.SUB, args[0], self._float(Op.MUL, args[1], whole, site), site)
        if op is Op.MATH and e.name == "pow" and not self.strict:
            return _whole_power(args[0], args[1], site) or make(op, e.type, args, e.payload, site)
        return make(op, e.type, args, e.payload, site)

    def _float(self, op: Op, a: Expr, b: Expr, site: Site | None, strict: bool = False) -> Expr:
        return make(op, a.type, (a, b), (strict or self.strict) or None, site)

    def _lerp(self, zero: Expr, one: Expr, weight: Expr, site: Site | None) -> Expr:
        type = zero.type
        if type.is_bool:
            half = 0.5 if weight.type.is_float else (weight.type.highest + 1) // 2
            return select(build.le(half, weight, site), one, zero, site)
        if weight.type.is_bool:
            return select(weight, one, zero, site)
        if not type.is_float:
            return _integer_lerp(zero, one, weight, site)
        fraction = cast(type, weight, site)
        if not weight.type.is_float:
            wide = cast(F64 if weight.type.bits >= 32 else type, weight, site)
            limit = const(wide.type, weight.type.highest)
            fraction = cast(type, self._float(Op.DIV, wide, limit, site), site)
        rest = self._float(Op.SUB, const(type, 1), fraction, site)
        parts = self._float(Op.MUL, zero, rest, site), self._float(Op.MUL, one, fraction, site)
        return self._float(Op.ADD, *parts, site)


def _plain_form(name: str, value: Expr, *operands: Expr) -> Expr | None:
    """An average or a rounding shift as if nothing could overflow, for bounds inference alone.

    The forms that do avoid overflow use each operand twice, which intervals cannot follow.
    """
    if value.type.bits == 64 or name not in _AVERAGES + _ROUNDING_SHIFTS:
        return None
    a, b = (cast(I64 if value.type is U32 else I32, each) for each in operands)
    if name in _AVERAGES:
        total = sub(a, b) if name == "halving_sub" else add(add(a, b), name != "halving_add")
        return cast(value.type, shr(total, 1))
    count = (build.as_int(b) or 0) * (1 if name == "rounding_shift_right" else -1)
    fits = 0 < count < min(value.type.bits, 31)
    return cast(value.type, shr(add(a, 1 << count - 1), count)) if fits else None


def _rounded_product(value: Expr, count: Expr, site: Site | None) -> Expr | None:
    """A widened product has room for the half, and in that form it can be one instruction."""
    bits = build.as_int(count) or 0
    if value.op is not Op.MUL or not value.reads or not 0 < bits < value.type.bits <= 32:
        return None
    total = add(value, 1 << bits - 1, site)
    return None if may_wrap(total) or may_wrap(value) else shr(total, bits, site)


def _whole_power(base: Expr, exponent: Expr, site: Site | None) -> Expr | None:
    if exponent.op is not Op.CONST or exponent.value not in range(1, 9):
        return None
    result = base
    for bit in bin(int(exponent.value))[3:]:
        result = mul(result, result, site)
        if bit == "1":
            result = mul(result, base, site)
    return result


def _integer_lerp(zero: Expr, one: Expr, weight: Expr, site: Site | None) -> Expr:
    """A fixed-point blend, rounded to nearest. Signed values are biased to unsigned first."""
    type = zero.type
    unsigned = type.with_kind("uint")
    bits, wide = type.bits, unsigned.with_bits(min(type.bits * 2, 64))
    bias = -type.lowest
    zero, one = (xor(cast(unsigned, end, site), bias, site) for end in (zero, one))
    weight = _fixed_point_weight(weight, unsigned, site)
    total = add(
        mul(cast(wide, zero, site), cast(wide, sub(unsigned.highest, weight, site), site), site),
        mul(cast(wide, one, site), cast(wide, weight, site), site),
        site,
    )
    total = add(total, 1 << (bits - 1), site)
    blended = shr(add(total, shr(total, bits, site), site), bits, site)
    return cast(type, xor(cast(unsigned, blended, site), bias, site), site)


def _fixed_point_weight(weight: Expr, type: Type, site: Site | None) -> Expr:
    if weight.type.is_float:
        scaled = cast(F64, weight, site) if type.bits >= 32 else weight
        return cast(type, mul(scaled, type.highest, site), site)
    if weight.type.bits >= type.bits:
        return cast(type, build.div(weight, weight.type.highest // type.highest, site), site)
    return mul(cast(type, weight, site), type.highest // weight.type.highest, site)
