"""Each operation of the IR as an expression of OpenCL C.

C differs from Halide in four ways that matter here: it promotes narrow integers, leaves signed
overflow undefined, rounds division towards zero, and masks the counts of shifts. A float16 is held
in a `float` that is rounded after each operation, since few devices have `half` arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ....base.errors import CompilerFault
from ...ir.build import as_int
from ...ir.expr import Expr, Op
from ...ir.ranges import bounds, may_wrap
from ...ir.types import F16, F32, F64, I32, U32, Type
from . import helpers

# How tightly a piece of C binds.
ATOM, UNARY, PRODUCT, SUM, SHIFT, COMPARISON, BITS, BOTH, CHOICE = range(9, 0, -1)

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_SYMBOLS = {
    Op.ADD: ("+", SUM), Op.SUB: ("-", SUM), Op.MUL: ("*", PRODUCT), Op.DIV: ("/", PRODUCT),
    Op.MOD: ("%", PRODUCT), Op.AND: ("&", BITS), Op.OR: ("|", BITS), Op.XOR: ("^", BITS),
    Op.EQ: ("==", COMPARISON), Op.NE: ("!=", COMPARISON), Op.LT: ("<", COMPARISON),
    Op.LE: ("<=", COMPARISON), Op.SHL: ("<<", SHIFT), Op.SHR: (">>", SHIFT),
}  # fmt: skip
_FUNCTIONS = {
    "round": "rint",
    "fast_inverse": "native_recip",
    "fast_inverse_sqrt": "rsqrt",
    "is_nan": "isnan",
    "is_inf": "isinf",
    "is_finite": "isfinite",
}


class CText(NamedTuple):
    text: str
    binding: int = ATOM
    is_int: bool = False  # its C type is known to be `int`

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def value_type(type: Type) -> str:
    """The C type of a value."""
    if type.is_bool:
        return "bool"
    lanes = str(type.lanes) if type.lanes > 1 else ""
    if type.is_float:
        return ("double" if type.bits == 64 else "float") + lanes
    return ("" if type.is_signed else "u") + _INTEGERS[type.bits] + lanes


def variable_type(type: Type) -> str:
    """The C type of a named value. A narrower one than `int` would cost a mask at each use."""
    return "int" if _is_narrow(type) else value_type(type)


def _is_narrow(type: Type) -> bool:
    return type.lanes == 1 and not type.is_float and 1 < type.bits < 32


def memory_type(type: Type) -> str:
    """The C type of an element of a buffer."""
    return "uchar" if type.is_bool else "ushort" if type is F16 else value_type(type)


def call(function: str, *arguments: CText) -> CText:
    return CText(f"{function}({', '.join(argument.text for argument in arguments)})")


def cast(to: str, code: CText) -> CText:
    if to == "int" and code.is_int:
        return code
    return CText(f"({to}){code.within(UNARY)}", UNARY, to == "int")


def infix(op: Op, a: CText, b: CText) -> CText:
    symbol, binding = _SYMBOLS[op]
    # Below a sum, few readers know C's order by heart.
    left, right = (binding, binding + 1) if binding >= SUM else (PRODUCT, PRODUCT)
    if binding == COMPARISON:
        left = right = SUM
    return CText(f"{a.within(left)} {symbol} {b.within(right)}", binding)


def choice(condition: CText, a: CText, b: CText) -> CText:
    parts = (part.within(COMPARISON) for part in (condition, a, b))
    return CText("{} ? {} : {}".format(*parts), CHOICE)


def constant(type: Type, value: float) -> CText:
    if type.is_bool:
        return CText("true" if value else "false")
    if type.is_float:
        if not math.isfinite(value):
            text = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
            return CText(f"(double){text}" if type is F64 else text, UNARY)
        text = repr(value) if type is F64 else f"{np.float32(value)!s}f"
        return CText(text, UNARY if text[0] == "-" else ATOM)
    suffix = ("" if type.is_signed else "u") + "L" * (type.bits == 64) if type.bits >= 32 else ""
    if type.bits >= 32 and type.is_signed and value == type.lowest:
        return CText(f"{value + 1}{suffix} - 1", SUM)
    return CText(f"{value}{suffix}", UNARY if value < 0 else ATOM)


def _divided(op: Op, type: Type, a: CText, b: CText, k: int | None) -> CText:
    """Where C agrees with Halide: by a power of two, or with nothing negative or zero."""
    if k and not k & k - 1:
        if op is Op.DIV:
            return infix(Op.SHR, a, CText(str(k.bit_length() - 1)))
        return infix(Op.AND, a, constant(type, k - 1))
    return cast("int", infix(op, cast("uint", a), b)) if type is I32 else infix(op, a, b)


class Operations:
    """Spells operations, and gathers the helper functions that they turn out to need.

    The C type of a narrow integer's code may be `int`, but its value is always in range.
    """

    def __init__(self, runs_ptx: bool) -> None:
        self._runs_ptx = runs_ptx
        self.helpers: dict[str, str] = {}
        self.uses_float64 = self.uses_atomics64 = False
        self._spellers: dict[Op, Callable[[Expr, Sequence[CText]], CText]] = {
            **dict.fromkeys((Op.ADD, Op.SUB, Op.MUL), self._arithmetic),
            **dict.fromkeys((Op.DIV, Op.MOD), self._division),
            **dict.fromkeys((Op.MIN, Op.MAX), self._extreme),
            **dict.fromkeys((Op.SHL, Op.SHR), self._shift),
            **dict.fromkeys((Op.ABS, Op.ABSD), self._magnitude),
            **dict.fromkeys((Op.CAST, Op.SATURATE), self._conversion),
            **dict.fromkeys(
                (Op.EQ, Op.NE, Op.LT, Op.LE, Op.AND, Op.OR, Op.XOR),
                self._plain,
            ),
            Op.CONST: lambda e, args: constant(e.type, e.value),
            Op.SELECT: lambda e, args: choice(*args),
            Op.PROMISE: lambda e, args: args[0],
            Op.NOT: self._not,
            Op.REINTERPRET: self._reinterpretation,
            Op.MATH: self._math,
            Op.LINEAR: self._linear,
            Op.SHUFFLE: self._shuffle,
            Op.FIXED: self._packed,
        }

    def spell(self, e: Expr, args: Sequence[CText]) -> CText:
        if e.op not in self._spellers:
            raise CompilerFault(f"{e.op.name} reached the OpenCL back end")
        return self._spellers[e.op](e, args)

    def helper(self, name: str, definition: str, *arguments: CText, **words: str) -> CText:
        for word, text in {"NAME": name, **words}.items():
            definition = definition.replace(word, text)
        self.helpers.setdefault(name, definition)
        return call(name, *arguments)

    def coordinate(self, level: str, dimension: int) -> CText:
        place = CText(f"get_{level}_id({dimension})")
        return self.helper("ls_int", helpers.OPAQUE, place) if self._runs_ptx else place

    def fenced(self, type: Type, value: CText) -> CText:
        kind = variable_type(type)
        definition = helpers.WIDE_FENCE if type.bits == 64 else helpers.FENCE
        code = self.helper(f"ls_fence_{kind}", definition, value, TYPE=kind)
        return code._replace(is_int=kind == "int")

    def prefetch(self, address: CText) -> CText:
        if self._runs_ptx:
            return self.helper("ls_prefetch", helpers.PREFETCH_PTX, address)
        return call("prefetch", address, CText("1"))

    def from_memory(self, type: Type, stored: CText) -> CText:
        if type is F16:
            return self.helper("ls_from_half", helpers.FROM_HALF, stored)
        return infix(Op.NE, stored, CText("0")) if type.is_bool else stored

    def to_memory(self, type: Type, value: CText, source: Type = F32) -> CText:
        if type is not F16:
            return value
        kind = value_type(source)
        return self.helper(f"ls_half_of_{kind}", helpers.TO_HALF, value, TYPE=kind)

    def _rounded(self, type: Type, value: CText, source: Type = F32) -> CText:
        return self.from_memory(type, self.to_memory(type, value, source)) if type is F16 else value

    def _exact(self, op: Op, type: Type, a: CText, b: CText) -> CText:
        """One float operation that is never fused with another. NVIDIA ignores the pragma."""
        if type is F16:
            return self._rounded(type, infix(op, a, b))
        kind, name = value_type(type), op.name.lower()
        definition = helpers.EXACT_PTX if self._runs_ptx else helpers.EXACT
        spelled = f"{name}.rn.f{type.bits}" if self._runs_ptx else _SYMBOLS[op][0]
        words = {"TYPE": kind, "OP": spelled, "REG": kind[0]}
        return self.helper(f"ls_exact_{name}_{kind}", definition, a, b, **words)

    def _plain(self, e: Expr, args: Sequence[CText]) -> CText:
        if e.op is Op.AND and e.type.is_bool and not e.reads:
            sides = (a.text if a.binding == BOTH else a.within(COMPARISON) for a in args)
            return CText(" && ".join(sides), BOTH)
        return infix(e.op, *args)

    def _arithmetic(self, e: Expr, args: Sequence[CText]) -> CText:
        a, b = args
        type = e.type
        if type.is_float:
            return (
                self._exact(e.op, type, a, b)
                if e.strict
                else self._rounded(type, infix(e.op, a, b))
            )
        if type.is_bool:
            return infix(Op.AND if e.op is Op.MUL else Op.XOR, a, b)
        if not may_wrap(e) or (type.bits >= 32 and not type.is_signed):
            return infix(e.op, a, b)._replace(is_int=type.bits < 32)
        if type.bits >= 32 or (e.op is Op.MUL and type.bits == 16):
            a = cast("ulong" if type.bits == 64 else "uint", a)
        result = infix(e.op, a, b)
        return cast(value_type(type), result) if e.op is Op.ADD else self._wrapped(type, result)

    def _wrapped(self, type: Type, value: CText) -> CText:
        """Casts what may be a negation. NVIDIA does not extend the sign of a narrow one."""
        if self._runs_ptx and type.is_signed and type.bits < 32:
            value = self.helper("ls_int", helpers.OPAQUE, value)
        return cast(value_type(type), value)

    def _linear(self, e: Expr, args: Sequence[CText]) -> CText:
        offset, factors = e.linear
        reach = abs(offset) + sum(
            abs(factor) * max(map(abs, bounds(arg)))
            for factor, arg in zip(factors, e.args, strict=True)
        )
        wraps = reach > I32.highest  # a partial sum may, even where the total does not
        total: CText | None = None
        terms: list[tuple[CText | None, int]] = [*zip(args, factors, strict=True), (None, offset)]
        for atom, factor in sorted(terms, key=lambda term: (term[1] < 0, term[0] is None)):
            if factor == 0:
                continue
            size = constant(U32, U32.wrap(abs(factor))) if wraps else CText(str(abs(factor)))
            term = size if atom is None else atom
            if atom is not None and (wraps or abs(factor) != 1):
                term = cast("uint", atom) if abs(factor) == 1 else infix(Op.MUL, atom, size)
            if total is None:
                total = CText(f"-{term.within(ATOM)}", UNARY) if factor < 0 else term
            else:
                total = infix(Op.SUB if factor < 0 else Op.ADD, total, term)
        assert total is not None
        return cast("int", total) if wraps else total

    def _division(self, e: Expr, args: Sequence[CText]) -> CText:
        a, b = args
        type, is_div = e.type, e.op is Op.DIV
        if type.is_float:
            quotient = self._rounded(type, infix(Op.DIV, a, b))
            if is_div:
                return quotient
            return self._exact(
                Op.SUB, type, a, self._exact(Op.MUL, type, b, call("floor", quotient))
            )
        k, (low, high) = as_int(e.args[1]), bounds(e.args[0])
        is_power_of_two = bool(k and k > 0 and not k & k - 1)
        is_lifted = type is I32 or (type.bits < 32 and not is_power_of_two)
        if k and k > 0 and is_lifted and low < 0 and high - low < I32.highest - k:
            # Raising the dividend above 0 is cheap, and NVIDIA's assembler gets `-x >> n` wrong.
            lift = -(low // k)
            raised = _divided(e.op, I32, infix(Op.ADD, a, CText(str(lift * k))), b, k)
            return infix(Op.SUB, raised, CText(str(lift))) if is_div else raised
        if is_power_of_two or (low >= 0 and bounds(e.args[1])[0] > 0):
            return _divided(e.op, type, a, b, k)
        kind = value_type(type if type.bits >= 32 else I32)
        definition = helpers.DIVISIONS[e.op, kind[0] != "u"]
        result = self.helper(f"ls_{e.op.name.lower()}_{kind}", definition, a, b, TYPE=kind)
        return result if type.bits >= 32 else cast(value_type(type), result)

    def _extreme(self, e: Expr, args: Sequence[CText]) -> CText:
        name, type = e.op.name.lower(), e.type
        if not type.is_float:
            if type.bits < 32:
                args = [
                    a if arg.op is Op.CONST else cast("int", a)
                    for a, arg in zip(args, e.args, strict=True)
                ]
            if type.is_bool:
                return infix(Op.AND if e.op is Op.MIN else Op.OR, *args)
            return call(name, *args)._replace(is_int=type.bits < 32)
        if e.args[1].op is Op.CONST and not math.isnan(e.args[1].value):
            return call(f"f{name}", *args)
        kind, symbol = value_type(type), "<" if e.op is Op.MIN else ">"
        return self.helper(f"ls_{name}_{kind}", helpers.FLOAT_EXTREME, *args, TYPE=kind, OP=symbol)

    def _shift(self, e: Expr, args: Sequence[CText]) -> CText:
        a, count = args
        type = e.type
        low, high = bounds(e.args[1])
        kind = value_type(type if type.bits >= 32 else I32)
        unsigned = f"u{kind.removeprefix('u')}"
        if low >= 0 and high < type.bits:
            if e.op is Op.SHR:
                return infix(Op.SHR, a, count)
            return cast(value_type(type), infix(Op.SHL, cast(unsigned, a), count))
        counter = value_type(e.args[1].type if type.bits >= 32 else I32)
        count = self.helper(f"ls_count_{counter}", helpers.SHIFT_COUNT, count, TYPE=counter)
        if e.op is Op.SHR:
            count = CText(f"-{count.text}", UNARY)
        words = {"TYPE": kind, "UNSIGNED": unsigned}
        shifted = self.helper(f"ls_shift_{kind}", helpers.SHIFT, a, count, **words)
        return cast(value_type(type), shifted)

    def _not(self, e: Expr, args: Sequence[CText]) -> CText:
        flipped = CText(("!" if e.type.is_bool else "~") + args[0].within(UNARY), UNARY)
        return cast(value_type(e.type), flipped) if 1 < e.type.bits < 32 else flipped

    def _magnitude(self, e: Expr, args: Sequence[CText]) -> CText:
        type = e.args[0].type
        if type.is_float:
            value = args[0] if e.op is Op.ABS else self._rounded(type, infix(Op.SUB, *args))
            return call("fabs", value)
        kind = value_type(type if type.bits >= 32 else I32)
        other = args[1] if e.op is Op.ABSD else CText("0")
        if self._runs_ptx and type.bits <= 32:
            definition, words = helpers.DISTANCE_PTX, {"SIGN": "u" if type is U32 else "s"}
        else:
            definition, words = helpers.DISTANCE, {"UNSIGNED": f"u{kind.removeprefix('u')}"}
        result = self.helper(f"ls_distance_{kind}", definition, args[0], other, TYPE=kind, **words)
        return result if type.bits >= 32 else cast("int", result)

    def _conversion(self, e: Expr, args: Sequence[CText]) -> CText:
        (a,), source, type = args, e.args[0].type, e.type
        kind, saturates = value_type(type), e.op is Op.SATURATE
        if type.is_float:
            if type is F16 and source is not F64:
                a, source = cast("float", a), F32
            if saturates and type.bits < 64:
                largest = constant(
                    source if source.is_float else F32, float(np.finfo(repr(type)).max)
                )
                wide = value_type(source) if source.is_float else "float"
                a = self.helper(f"ls_limit_{wide}", helpers.LIMIT, a, largest, TYPE=wide)
            return self._rounded(type, a, source) if type is F16 else cast(kind, a)
        if type.is_bool:
            return infix(Op.LE, CText("1"), a) if saturates else infix(Op.NE, a, CText("0"))
        spelled = value_type(source)
        if saturates and source.is_float and 64 in (source.bits, type.bits):
            name = f"ls_saturate_{spelled}_to_{kind}"
            return self.helper(name, helpers.SATURATE, a, SOURCE=spelled, TYPE=kind)
        if saturates or (source.is_float and type.bits >= 32 and type.is_signed):
            return call(
                f"convert_{kind}_sat", cast(memory_type(source), a) if source.bits < 16 else a
            )
        if source.is_float and type.bits == 64:
            return self.helper(f"ls_ulong_of_{spelled}", helpers.TO_ULONG, a, TYPE=spelled)
        if source.is_float:
            a = call("convert_int_sat" if type.bits < 32 else "convert_long_sat", a)
        elif type.bits < 32 and not may_wrap(e):
            return cast("int", a) if source.bits > 32 or source is U32 else a
        elif source.bits <= 32:
            return self._wrapped(type, a)
        return cast(kind, a)

    def _reinterpretation(self, e: Expr, args: Sequence[CText]) -> CText:
        source = e.args[0].type
        stored = self.to_memory(source, args[0])
        exact = cast(memory_type(source), stored) if source.bits * source.lanes < 32 else stored
        return self.from_memory(e.type, call(f"as_{memory_type(e.type)}", exact))

    def _math(self, e: Expr, args: Sequence[CText]) -> CText:
        name, type = e.name, e.args[0].type
        if not type.is_float:
            unsigned = value_type(type.with_kind("uint"))
            bits = cast(unsigned, args[0])
            if name == "count_trailing_zeros":
                helper = f"ls_trailing_zeros_{unsigned}"
                count = self.helper(helper, helpers.TRAILING_ZEROS, bits, TYPE=unsigned)
            else:
                count = call("popcount" if name == "popcount" else "clz", bits)
            return cast(value_type(e.type), count)
        if name == "fast_inverse" and type is F64:
            return infix(Op.DIV, constant(type, 1.0), args[0])
        result = call(_FUNCTIONS.get(name, name), *args)
        return infix(Op.NE, result, CText("0")) if e.type.is_bool else self._rounded(type, result)

    def _packed(self, e: Expr, args: Sequence[CText]) -> CText:
        definition = helpers.PACKED_PTX if self._runs_ptx else helpers.PACKED_C
        operation = helpers.PACKED[e.name][self._runs_ptx]
        return self.helper(f"ls_{e.name}", definition, *(*args, CText("0"))[:3], OP=operation)

    def _shuffle(self, e: Expr, args: Sequence[CText]) -> CText:
        """Either one lane of a vector, or a vector of scalars."""
        if e.type.lanes == 1:
            return CText(f"{args[0].within(ATOM)}.s{e.picks[0]:x}")
        return CText(call(f"({value_type(e.type)})", *args).text, UNARY)
