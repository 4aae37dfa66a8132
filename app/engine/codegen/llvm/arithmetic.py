"""Instructions for each operation on numbers, scalar or vector."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ...ir.expr import Expr, Op
from ...ir.ranges import bounds
from ...ir.types import BOOL, F32, I32, Type
from ...machines.cpu import CpuFeatures
from .lanes import lane_of, shuffle
from .text import literal, spell, suffix
from .transcendental import Polynomials
from .writer import Writer

_PLAIN = {Op.ADD: "add", Op.SUB: "sub", Op.MUL: "mul", Op.AND: "and", Op.OR: "or", Op.XOR: "xor"}
COMPARISONS = {Op.EQ: "eq", Op.NE: "ne", Op.LT: "lt", Op.LE: "le"}
_INTRINSICS = {
    "sqrt": "sqrt",
    "floor": "floor",
    "ceil": "ceil",
    "trunc": "trunc",
    "round": "roundeven",
}
_ESTIMATES = {"fast_inverse": "rcp", "fast_inverse_sqrt": "rsqrt"}
_BIT_COUNTS = {"count_leading_zeros": "ctlz", "count_trailing_zeros": "cttz"}


def emit_operation(w: Writer, e: Expr, args: list[str]) -> str:
    return _EMITTERS[e.op](w, e, *args)


def combine(w: Writer, op: Op, type: Type, a: str, b: str, flags: str = "") -> str:
    """One of the operations that reductions use, or a subtraction."""
    if op in _PLAIN:
        return w.let(f"{'f' * type.is_float}{_PLAIN[op]} {flags}{spell(type)} {a}, {b}")
    if not type.is_float:
        return w.intrinsic(("s" if type.is_signed else "u") + op.name.lower(), type, a, b)
    features = w.module.features
    if (
        b == literal(type, 0)
        and "sse2" in features
        and CpuFeatures(features).registers_for(type) > 1
    ):
        # Before it splits the vector, LLVM would make a compare and a mask of this one instruction.
        b = w.intrinsic("arithmetic.fence", type, b)
    return _select(w, type, compare(w, "lt" if op is Op.MIN else "gt", type, a, b), a, b)


def reduce_lanes(w: Writer, op: Op, type: Type, vector: str) -> str:
    """Folds all lanes into one, half against half."""
    spare = []
    while type.lanes > 1:
        half = type.lanes // 2
        if type.lanes % 2:
            spare.append(lane_of(w, type, vector, type.lanes - 1))
        low, high = (shuffle(w, [type], [vector], range(n, n + half)) for n in (0, half))
        type = type.with_lanes(half)
        vector = combine(w, op, type, low, high)
    for scalar in spare:
        vector = combine(w, op, type, vector, scalar)
    return vector


def compare(w: Writer, relation: str, type: Type, a: str, b: str) -> str:
    if type.is_float:
        return w.let(f"fcmp {'u' if relation == 'ne' else 'o'}{relation} {spell(type)} {a}, {b}")
    sign = "" if relation in ("eq", "ne") else "s" if type.is_signed else "u"
    return w.let(f"icmp {sign}{relation} {spell(type)} {a}, {b}")


def _select(w: Writer, type: Type, condition: str, a: str, b: str) -> str:
    spelled = spell(type)
    return w.let(
        f"select {spell(BOOL.with_lanes(type.lanes))} {condition}, {spelled} {a}, {spelled} {b}"
    )


def _float_flags(e: Expr) -> str:
    """Arithmetic on coordinates alone is never fused: bounds inference must get the same value."""
    return "contract nsz " if e.type.is_float and e.reads and not e.strict else ""


def _binary(w: Writer, e: Expr, a: str, b: str) -> str:
    return combine(w, e.op, e.type, a, b, _float_flags(e))


def _comparison(w: Writer, e: Expr, a: str, b: str) -> str:
    return compare(w, COMPARISONS[e.op], e.args[0].type, a, b)


def _choice(w: Writer, e: Expr, condition: str, a: str, b: str) -> str:
    spelled = spell(e.type)
    return w.let(f"select {spell(e.args[0].type)} {condition}, {spelled} {a}, {spelled} {b}")


def _not(w: Writer, e: Expr, a: str) -> str:
    return combine(w, Op.XOR, e.type, a, literal(e.type, -1))


def _division(w: Writer, e: Expr, a: str, b: str) -> str:
    type, spelled = e.type, spell(e.type)
    if type.is_float:
        return w.let(f"fdiv {spelled} {a}, {b}")
    zero, one = literal(type, 0), literal(type, 1)
    least, most = bounds(e.args[1])
    if least == most > 0 and least & least - 1 == 0:
        if e.op is Op.MOD:
            return combine(w, Op.AND, type, a, literal(type, least - 1))
        shift = "ashr" if type.is_signed else "lshr"
        return w.let(f"{shift} {spelled} {a}, {literal(type, least.bit_length() - 1)}")
    if least == most > 0:
        return _divide_by_positive(w, e, a, b)
    b = w.let(f"freeze {spelled} {b}")  # rounded-up iterations may load what nobody wrote
    magnitude = _absolute(w, type, b) if least < 0 else b
    divisor = w.intrinsic("umax", type, magnitude, one)
    result = _divide_by_positive(w, e, a, divisor)
    if e.op is Op.MOD or least > 0:
        return result
    if least < 0:
        negated = combine(w, Op.SUB, type, zero, result)
        result = _select(w, type, compare(w, "lt", type, b, zero), negated, result)
    return _select(w, type, compare(w, "eq", type, b, zero), zero, result)


def _divide_by_positive(w: Writer, e: Expr, a: str, b: str) -> str:
    """Rounds down: for negative a, a / b is ~(~a / b)."""
    type, spelled = e.type, spell(e.type)
    is_negative = bounds(e.args[0])[0] < 0
    sign = w.let(f"ashr {spelled} {a}, {literal(type, type.bits - 1)}") if is_negative else ""
    dividend = a
    if sign:  # once LLVM sees that the top bit is clear, it needs no correction after the multiply
        dividend = combine(w, Op.XOR, type, a, sign)
        dividend = combine(w, Op.AND, type, dividend, literal(type, type.highest))
    least, most = bounds(e.args[1])
    largest = max(map(abs, (*bounds(e.args[0]), least, most)))
    if type.lanes > 1 and least != most and largest < 2**52:
        # No vector instruction divides integers; a float quotient of small ones is exact enough.
        real = F32.with_lanes(type.lanes).with_bits(32 if largest < 2**23 else 64)
        ends = [convert(w, type.with_kind("uint"), real, each) for each in (dividend, b)]
        quotient = convert(
            w, real, type.with_kind("uint"), w.let(f"fdiv {spell(real)} {ends[0]}, {ends[1]}")
        )
    else:
        quotient = w.let(f"udiv {spelled} {dividend}, {b}")
    if sign:
        quotient = combine(w, Op.XOR, type, quotient, sign)
    if e.op is Op.DIV:
        return quotient
    return combine(w, Op.SUB, type, a, combine(w, Op.MUL, type, quotient, b))


def _shift(w: Writer, e: Expr, a: str, count: str) -> str:
    least, most = bounds(e.args[1])
    forwards = _shift_by(w, e.op, e.type, a, count, most if least >= 0 else e.type.bits)
    if least >= 0:
        return forwards
    type, zero = e.args[1].type, literal(e.args[1].type, 0)
    reverse = Op.SHL if e.op is Op.SHR else Op.SHR
    backwards = _shift_by(w, reverse, e.type, a, combine(w, Op.SUB, type, zero, count), -least)
    return _select(w, e.type, compare(w, "lt", type, count, zero), backwards, forwards)


def _shift_by(w: Writer, op: Op, type: Type, a: str, count: str, most: int) -> str:
    """A count of the type's width or more shifts everything out."""
    name = "shl" if op is Op.SHL else "ashr" if type.is_signed else "lshr"
    last = literal(type, type.bits - 1)
    if most >= type.bits and name == "ashr":
        count = w.intrinsic("umin", type, count, last)
    shifted = w.let(f"{name} {spell(type)} {a}, {count}")
    if most < type.bits or name == "ashr":
        return shifted
    return _select(
        w, type, compare(w, "le", type.with_kind("uint"), count, last), shifted, literal(type, 0)
    )


def _absolute(w: Writer, type: Type, a: str) -> str:
    if type.is_float:
        return w.intrinsic("fabs", type, a)
    if not type.is_signed:
        return a
    return w.call(spell(type), f"llvm.abs.{suffix(type)}", (spell(type), a), ("i1", "false"))


def _distance(w: Writer, e: Expr, a: str, b: str | None = None) -> str:
    type = e.args[0].type
    if b is None:
        return _absolute(w, type, a)
    if type.is_float:
        return _absolute(w, type, combine(w, Op.SUB, type, a, b))
    return combine(w, Op.SUB, type, combine(w, Op.MAX, type, a, b), combine(w, Op.MIN, type, a, b))


def convert(w: Writer, source: Type, type: Type, a: str) -> str:
    if source is type:
        return a
    if type.is_bool:
        return compare(w, "ne", source, a, literal(source, 0))
    single = F32.with_lanes(type.lanes)
    is_half = any(each.is_float and each.bits == 16 for each in (source, type))
    if is_half and single not in (source, type):
        return convert(w, single, type, convert(w, source, single, a))
    if source.is_float and not type.is_float:
        wide = I32.with_lanes(type.lanes) if type.bits < 32 else type
        whole = w.let(f"fpto{'s' if wide.is_signed else 'u'}i {spell(source)} {a} to {spell(wide)}")
        return convert(w, wide, type, w.let(f"freeze {spell(wide)} {whole}"))
    if source.is_float:
        name = "fpext" if type.bits > source.bits else "fptrunc"
    elif type.is_float:
        name = "sitofp" if source.is_signed else "uitofp"
    elif type.bits == source.bits:
        return a
    else:
        name = "trunc" if type.bits < source.bits else "sext" if source.is_signed else "zext"
    return w.let(f"{name} {spell(source)} {a} to {spell(type)}")


def _cast(w: Writer, e: Expr, a: str) -> str:
    source, type = e.args[0].type, e.type
    if type.is_float and source.bits >= 32 and not source.is_float:
        least, most = bounds(e.args[0])
        if I32.lowest <= least and most <= I32.highest:  # only int32 converts in one instruction
            whole = I32.with_lanes(type.lanes)
            a, source = convert(w, source, whole, a), whole
    return convert(w, source, type, a)


def _saturate(w: Writer, e: Expr, a: str) -> str:
    source, type = e.args[0].type, e.type
    if type.is_float:
        return convert(w, source, type, a)
    if source.bits == 16:
        a, source = convert(w, source, F32.with_lanes(type.lanes), a), F32.with_lanes(type.lanes)
    is_single = type.bits > 32 or (type.bits == 32 and type.lanes == 1)  # x86 has no vector form
    if is_single or ("neon" in w.module.features and not type.is_bool):
        name = f"llvm.fpto{'s' if type.is_signed else 'u'}i.sat.{suffix(type)}.{suffix(source)}"
        return w.call(spell(type), name, (spell(source), a))
    if type.is_signed:
        a = _select(w, source, compare(w, "eq", source, a, a), a, literal(source, 0))
    a = combine(w, Op.MAX, source, a, literal(source, type.lowest))
    if type.bits == 32:
        # No float32 is the highest value, so those past the last one that fits take it afterwards.
        last = type.highest if source.bits > 32 else type.highest - (type.highest >> 24)
        is_past = compare(w, "gt", source, a, literal(source, last))
        whole = convert(w, source, type, combine(w, Op.MIN, source, a, literal(source, last)))
        return _select(w, type, is_past, literal(type, type.highest), whole)
    a = combine(w, Op.MIN, source, a, literal(source, type.highest))
    wide = I32.with_lanes(type.lanes)
    whole = w.let(f"fptosi {spell(source)} {a} to {spell(wide)}")
    # An integer clamp, though idle, lets the narrowing use saturating packs.
    whole = combine(w, Op.MAX, wide, whole, literal(wide, type.lowest))
    return convert(w, wide, type, combine(w, Op.MIN, wide, whole, literal(wide, type.highest)))


def _reinterpret(w: Writer, e: Expr, a: str) -> str:
    source, type = spell(e.args[0].type), spell(e.type)
    return a if source == type else w.let(f"bitcast {source} {a} to {type}")


def _math(w: Writer, e: Expr, *args: str) -> str:
    name, type = e.name, e.args[0].type
    if name == "popcount":
        return w.intrinsic("ctpop", type, *args)
    if name in _BIT_COUNTS:
        function = f"llvm.{_BIT_COUNTS[name]}.{suffix(type)}"
        return w.call(spell(type), function, (spell(type), args[0]), ("i1", "false"))
    if name == "is_nan":
        return compare(w, "ne", type, args[0], args[0])
    if name in ("is_inf", "is_finite"):
        size = _absolute(w, type, args[0])
        return compare(
            w, "eq" if name == "is_inf" else "lt", type, size, literal(type, float("inf"))
        )
    wide = type.with_bits(max(type.bits, 32))
    operands = [convert(w, type, wide, arg) for arg in args]
    # A scalar on coordinates may be a bound, which was folded with the exact value.
    is_hot = wide.bits == 32 and (type.lanes > 1 or e.reads)
    if name in _INTRINSICS:
        result = w.intrinsic(_INTRINSICS[name], wide, *operands)
    elif name in _ESTIMATES and is_hot and "sse2" in w.module.features:
        result = _estimate(w, _ESTIMATES[name], wide, operands[0])
    elif name.startswith("fast_inverse"):
        divisor = w.intrinsic("sqrt", wide, *operands) if name.endswith("sqrt") else operands[0]
        result = w.let(f"fdiv {spell(wide)} {literal(wide, 1)}, {divisor}")
    else:
        libm = partial(_call_libm, w, name + "f" * (wide.bits == 32), wide, operands)
        if is_hot and name in Polynomials.NAMES:
            result = getattr(Polynomials(w, wide, libm, bounds(e.args[0])), name)(*operands)
        else:
            result = libm()
    return convert(w, wide, type, result)


def _estimate(w: Writer, name: str, type: Type, a: str) -> str:
    """x86's 12-bit estimates, which Halide uses too."""
    is_wide = "avx" in w.module.features and type.lanes > 4
    part = F32.with_lanes(8 if is_wide else 4)
    function = f"llvm.x86.avx.{name}.ps.256" if is_wide else f"llvm.x86.sse.{name}.ps"
    results = []
    for first in range(0, type.lanes, part.lanes):
        taken = [n if n < type.lanes else 0 for n in range(first, first + part.lanes)]
        results.append(w.call(spell(part), function, (spell(part), shuffle(w, [type], [a], taken))))
    return shuffle(w, [part] * len(results), results, range(type.lanes))


def _call_libm(w: Writer, function: str, type: Type, operands: list[str]) -> str:
    scalar, spelled = spell(type.scalar), spell(type)
    types = ", ".join([scalar] * len(operands))
    declaration = f"declare {scalar} @{function}({types}) nounwind willreturn memory(none)"
    w.declarations[function] = declaration
    if type.lanes == 1:
        return w.call(scalar, function, *[(scalar, each) for each in operands])
    result = "poison"
    for lane in range(type.lanes):
        args = [
            (scalar, w.let(f"extractelement {spelled} {each}, i32 {lane}")) for each in operands
        ]
        value = w.call(scalar, function, *args)
        result = w.let(f"insertelement {spelled} {result}, {scalar} {value}, i32 {lane}")
    return result


_EMITTERS: dict[Op, Callable[..., str]] = {
    **dict.fromkeys((*_PLAIN, Op.MIN, Op.MAX), _binary),
    **dict.fromkeys(COMPARISONS, _comparison),
    **dict.fromkeys((Op.DIV, Op.MOD), _division),
    **dict.fromkeys((Op.SHL, Op.SHR), _shift),
    **dict.fromkeys((Op.ABS, Op.ABSD), _distance),
    Op.SELECT: _choice,
    Op.NOT: _not,
    Op.CAST: _cast,
    Op.SATURATE: _saturate,
    Op.REINTERPRET: _reinterpret,
    Op.MATH: _math,
}
