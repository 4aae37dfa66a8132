"""Constructors that simplify scalar expressions as they build them.

int32 arithmetic on coordinates becomes LINEAR. On loaded values it stays as written, since
multiplying it out would undo the sharing that the user chose.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

from ...base.source import Site
from .expr import Expr, Linear, Op, Payload, const, node, postorder, rewrite
from .fold import fold
from .linear import Terms, accumulate, combine, from_terms, greatest_difference, terms_of
from .ranges import alignment, bounds, may_wrap
from .stmt import Storage, Variable
from .types import BOOL, I32, Type

Operand = Expr | int | float
Args = tuple[Expr, ...]
Rule = Callable[[Op, Type, Args, Payload, Site | None], Expr | None]
TRUE, FALSE = const(BOOL, 1), const(BOOL, 0)
ZERO, ONE = const(I32, 0), const(I32, 1)


def make(op: Op, type: Type, args: Args, payload: Payload = None, site: Site | None = None) -> Expr:
    if type.lanes == 1 and op is not Op.LOAD:
        for arg in args:
            if arg.op is not Op.CONST:
                break
        else:
            folded = fold(op, type, args, payload) if args else None
            if folded is not None:
                return folded
        rule = _RULES.get(op)
        simpler = rule(op, type, args, payload, site) if rule else None
        if simpler is not None:
            return simpler
    return node(op, type, args, payload, site)


def rebuild(e: Expr, args: Args) -> Expr:
    return e if args == e.args else make(e.op, e.type, args, e.payload, e.site)


def substitute(e: Expr, values: Mapping[Any, Expr], done: dict[Expr, Expr] | None = None) -> Expr:
    """Replaces Variables and Parameters, all at once."""

    def visit(old: Expr, args: Args) -> Expr:
        return rebuild(old, args) if args else values[old.symbol]

    return rewrite(e, visit, done, lambda old: not old.free.isdisjoint(values))


def index(var: Variable) -> Expr:
    return const(I32, var.low) if var.low == var.high else node(Op.INDEX, I32, (), var)


def load(storage: Storage, coordinates: Args, site: Site | None = None) -> Expr:
    return node(Op.LOAD, storage.type, coordinates, storage, site)


def as_int(e: Expr) -> int | None:
    return e.integer if e.op is Op.CONST and not e.type.is_float else None


def _binary(op: Op, result: Type | None = None) -> Callable[..., Expr]:
    def construct(a: Operand, b: Operand, site: Site | None = None) -> Expr:
        if not isinstance(a, Expr):
            a = const(b.type if isinstance(b, Expr) else I32, a)
        if not isinstance(b, Expr):
            b = const(a.type, b)
        return make(op, result or a.type, (a, b), None, site)

    return construct


add, sub, mul, div, mod = map(_binary, (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD))
minimum, maximum, shl, shr = map(_binary, (Op.MIN, Op.MAX, Op.SHL, Op.SHR))
and_, or_, xor = map(_binary, (Op.AND, Op.OR, Op.XOR))
eq, ne, lt, le = (_binary(op, BOOL) for op in (Op.EQ, Op.NE, Op.LT, Op.LE))


def not_(a: Expr) -> Expr:
    return make(Op.NOT, a.type, (a,))


def select(condition: Expr, a: Expr, b: Expr, site: Site | None = None) -> Expr:
    return make(Op.SELECT, a.type, (condition, a, b), None, site)


def cast(type: Type, a: Expr, site: Site | None = None) -> Expr:
    return make(Op.CAST, type, (a,), None, site)


def clamp(a: Operand, low: Operand, high: Operand, site: Site | None = None) -> Expr:
    return maximum(minimum(a, high, site), low, site)


def all_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(and_, conditions, TRUE)


def operands(op: Op, e: Expr) -> list[Expr]:
    """The leaves of a tree of one associative operation, left to right."""
    leaves: list[Expr] = []
    stack = [e]
    while stack:
        current = stack.pop()
        if current.op is op and len(leaves) + len(stack) < 32:
            stack.extend(reversed(current.args))
        else:
            leaves.append(current)
    return leaves


def _is(e: Expr, value: float) -> bool:
    return e.op is Op.CONST and e.value == value


def _is_index(type: Type, args: Args) -> bool:
    return type is I32 and not args[0].reads and not args[1].reads


def _linear(op: Op, type: Type, args: Args, payload: Payload, site: Site | None) -> Expr:
    assert isinstance(payload, Linear)
    terms: Terms = {}
    constant = payload.constant
    for n, arg in enumerate(args):
        constant += accumulate(terms, arg, payload.factors[n])
    return rejoined(from_terms(constant, terms, site))


def rejoined(e: Expr) -> Expr:
    """`k * (a / k) + a % k` is `a`: two fused loops that cover dense storage."""
    if e.op is not Op.LINEAR:
        return e
    for n, atom in enumerate(e.args):
        k = as_int(atom.args[1]) if atom.op is Op.MOD and not atom.reads else None
        if k is not None and k > 0 and any(other.op is Op.DIV for other in e.args):
            a, factor = atom.args[0], e.linear.factors[n]
            parts = (e, 1), (atom, -factor), (a, factor), (div(a, k, atom.site), -factor * k)
            joined = combine(*parts, site=e.site)
            if not may_wrap(a) and _divisions(joined) <= _divisions(e) - 2:
                return rejoined(joined)
    return e


def _divisions(e: Expr) -> int:
    return sum(atom.op in (Op.DIV, Op.MOD) for atom in terms_of(e)[1])


def _add(op: Op, type: Type, args: Args, strict: Payload, site: Site | None) -> Expr | None:
    a, b = args
    if _is_index(type, args):
        return combine((a, 1), (b, 1 if op is Op.ADD else -1), site=site)
    if strict:
        return None
    if _is(b, 0):
        return a
    if op is Op.ADD and _is(a, 0):
        return b
    outer = _offset(op, args) if type.is_float else None
    if outer and _may_reorder(outer[0]) and (inner := _offset(outer[0].op, outer[0].args)):
        total = inner[1] + outer[1]
        # Constants that cancel are there for their rounding.
        if _is_ordinary(total) and 2 * abs(total) >= max(abs(inner[1]), abs(outer[1])):
            return add(inner[0], total, site)
    return None


def _offset(op: Op, args: Args) -> tuple[Expr, float] | None:
    """The value and the constant of `value + constant`."""
    if op is Op.ADD or op is Op.SUB:
        a, b = args[::-1] if op is Op.ADD and args[0].op is Op.CONST else args
        if b.op is Op.CONST:
            return a, b.value if op is Op.ADD else -b.value
    return None


def _may_reorder(e: Expr) -> bool:
    """Only on loaded values: on coordinates, bounds inference must get the same value."""
    is_arithmetic = e.op in (Op.ADD, Op.SUB, Op.MUL) and not e.strict
    return is_arithmetic and bool(e.reads) and e.type.is_float and e.type.bits > 16


def _is_ordinary(number: float) -> bool:
    return 1e-30 < abs(number) < 1e30


def _rescaled(a: Expr, factor: float, site: Site | None) -> Expr | None:
    """`a * factor` with one operation less, where `a` is itself scaled by a constant."""
    if not _may_reorder(a):
        return None
    if a.op is Op.MUL:
        is_scaled = a.args[1].op is Op.CONST and _is_ordinary(a.args[1].value * factor)
        return mul(a.args[0], a.args[1].value * factor, site) if is_scaled else None
    value, offset = _offset(a.op, a.args) or (a, 0)
    if value.op is Op.MUL and _is_ordinary(offset * factor):
        return (scaled := _rescaled(value, factor, site)) and add(scaled, offset * factor, site)
    return None


def _mul(op: Op, type: Type, args: Args, strict: Payload, site: Site | None) -> Expr | None:
    a, b = args
    if a.op is Op.CONST:
        return make(op, type, (b, a), strict, site)
    if b.op is not Op.CONST:
        return None
    if _is_index(type, args):
        return combine((a, b.integer), site=site)
    if _is(b, 1):
        return a
    if strict:
        return None
    return b if _is(b, 0) else _rescaled(a, b.value, site)


def _divide(op: Op, type: Type, args: Args, strict: Payload, site: Site | None) -> Expr | None:
    a, b = args
    if b.op is not Op.CONST:
        return None
    k = b.value
    if type.is_float:
        if op is Op.DIV and not strict and type.bits > 16 and _is_ordinary(k):
            return mul(a, 1 / k, site)
        return None
    if k == 0:
        return b
    if k < 0:
        if -k > type.highest:
            return None
        return mod(a, -k, site) if op is Op.MOD else sub(0, div(a, -k, site), site)
    if k == 1:
        return a if op is Op.DIV else const(type, 0)
    low, high = bounds(a)
    if low // k == high // k and not a.reads:
        return const(type, low // k) if op is Op.DIV else sub(a, low // k * k, site)
    if type is not I32 or may_wrap(a):
        return None
    return _divide_index(op, a, k, site)


def _divide_index(op: Op, a: Expr, k: int, site: Site | None) -> Expr | None:
    """Takes multiples of k out of the dividend: (2x + y + 5) / 2 is x + 2 + (y + 1) / 2."""
    modulus, remainder = alignment(a)
    if op is Op.MOD and modulus % k == 0:
        return const(I32, remainder % k)
    if op is Op.DIV and a.op is Op.DIV and 0 < (as_int(a.args[1]) or 0) * k <= I32.highest:
        return div(a.args[0], a.args[1].integer * k, site)
    constant, terms = terms_of(a)
    whole = {atom: factor // k for atom, factor in terms.items() if factor % k == 0}
    rest = {atom: factor for atom, factor in terms.items() if factor % k}
    # Where the rest moves in steps that divide k, a constant below one step changes nothing.
    kept = constant % k
    if op is Op.DIV and rest:
        modulus, remainder = alignment(from_terms(0, rest))
        kept = max(0, kept - (kept + remainder) % math.gcd(modulus, k))
    if not whole and kept == constant:
        return None
    inner = from_terms(kept, rest, a.site)
    if may_wrap(inner):
        return None
    if op is Op.MOD:
        return mod(inner, k, site)
    quotient = div(inner, k, site)
    return from_terms(constant // k + accumulate(whole, quotient, 1), whole, site)


def _extreme(op: Op, type: Type, args: Args, payload: Payload, site: Site | None) -> Expr | None:
    a, b = args
    if a.plain is b.plain:
        return a
    if a.op is Op.CONST:  # a NaN gives the second operand, so a clamp always gives a number
        return make(op, type, (b, a), None, site)
    if type.is_float:
        return None

    def beats(first: Expr, second: Expr) -> bool:
        pair = (first, second) if op is Op.MIN else (second, first)
        return first.plain is second.plain or greatest_difference(*pair) <= 0

    if beats(a, b):
        return a
    if beats(b, a):
        return b
    if not _is_index(type, args) or (a.op is not op and b.op is not op):
        return None
    kept = operands(op, a)
    count = len(kept)
    for candidate in operands(op, b):
        count += 1
        if not any(beats(other, candidate) for other in kept):
            kept = [other for other in kept if not beats(candidate, other)] + [candidate]
    if len(kept) == count:
        return None
    return reduce(lambda left, right: node(op, type, (left, right), None, site), kept)


def _compare(op: Op, type: Type, args: Args, payload: Payload, site: Site | None) -> Expr | None:
    a, b = args
    if a.plain is b.plain and (op is Op.LT or not a.type.is_float):  # a NaN differs from itself
        return FALSE if op is Op.LT or op is Op.NE else TRUE
    if a.type.is_float:
        return None
    high, low = greatest_difference(a, b), -greatest_difference(b, a)
    if op is Op.LT or op is Op.LE:
        limit = -1 if op is Op.LT else 0
        return TRUE if high <= limit else FALSE if low > limit else None
    if low == high == 0:
        return TRUE if op is Op.EQ else FALSE
    if low > 0 or high < 0:
        return FALSE if op is Op.EQ else TRUE
    return None


def _bitwise(op: Op, type: Type, args: Args, payload: Payload, site: Site | None) -> Expr | None:
    a, b = (args[1], args[0]) if args[0].op is Op.CONST else args
    if a.plain is b.plain and op is not Op.XOR:
        return a
    if b.op is not Op.CONST:
        return None
    if b.integer == 0:
        return b if op is Op.AND else a
    if b.integer == type.wrap(-1) and op is not Op.XOR:
        return a if op is Op.AND else b
    mask = b.integer
    if op is Op.AND and _is_index(type, args) and 0 < mask < 1 << 30 and not mask & mask + 1:
        return mod(a, mask + 1, site)
    return None


def _not(op: Op, type: Type, args: Args, payload: Payload, site: Site | None) -> Expr | None:
    a = args[0]
    if a.op is Op.NOT:
        return a.args[0]
    if type is I32 and not a.reads:
        return combine((a, -1), constant=-1, site=site)
    if a.op in _OPPOSITE and not a.args[0].type.is_float:
        return make(_OPPOSITE[a.op], type, a.args[::-1], None, a.site)
    return None


def _shift(op: Op, type: Type, args: Args, payload: Payload, site: Site | None) -> Expr | None:
    a, count = args[0], as_int(args[1])
    if count is None:
        return None
    if count == 0:
        return a
    if count < 0:
        reverse = Op.SHL if op is Op.SHR else Op.SHR
        return make(reverse, type, (a, const(type, min(-count, type.bits))), None, site)
    if _is_index(type, args) and count < 31:
        return (mul if op is Op.SHL else div)(a, 1 << count, site)
    return None


def _select(op: Op, type: Type, args: Args, payload: Payload, site: Site | None) -> Expr | None:
    condition, a, b = args
    if condition.op is Op.CONST:
        return a if condition.integer else b
    if a.plain is b.plain:
        return a
    if not _is_index(type, args[1:]) or a.free.isdisjoint(b.free) or may_wrap(a) or may_wrap(b):
        return None
    # Terms that both arms share move outside, where they can cancel.
    (a_constant, a_terms), (b_constant, b_terms) = terms_of(a), terms_of(b)
    shared = {atom: factor for atom, factor in a_terms.items() if b_terms.get(atom) == factor}
    zeros = dict.fromkeys(shared, 0)
    arms = from_terms(a_constant, a_terms | zeros), from_terms(b_constant, b_terms | zeros)
    if not shared or any(map(may_wrap, arms)):
        return None
    return from_terms(accumulate(shared, select(condition, *arms, site), 1), shared, site)


def _cast(op: Op, type: Type, args: Args, payload: Payload, site: Site | None) -> Expr | None:
    a = args[0]
    if a.type is type:
        return a
    if a.type.lanes > 1:  # a few lanes, read as one word
        return None
    if op is Op.REINTERPRET and {type.kind, a.type.kind} == {"int", "uint"}:
        return cast(type, a, site)
    if op is Op.CAST and type.is_bool:
        return ne(and_(cast(I32, a, site) if a.type.is_float else a, 1, site), 0, site)
    if a.type.is_float or op is Op.REINTERPRET:
        return None
    if op is Op.SATURATE:
        if type.is_float:
            return None
        low, high = max(type.lowest, a.type.lowest), min(type.highest, a.type.highest)
        return cast(type, clamp(a, low, high, site), site)
    if a.op is Op.CAST and not a.args[0].type.is_float:
        narrows_again = not type.is_float and type.bits <= a.type.bits
        if narrows_again or not may_wrap(a):
            return cast(type, a.args[0], site)
    return None


def _abs(op: Op, type: Type, args: Args, payload: Payload, site: Site | None) -> Expr | None:
    return cast(type, args[0], site) if not type.is_float and bounds(args[0])[0] >= 0 else None


def _promise(op: Op, type: Type, args: Args, payload: Payload, site: Site | None) -> Expr | None:
    value, low, high = args
    if low is high and not (value.reads or low.reads or any(map(may_wrap, postorder((low,))))):
        return low  # the plain form of an average, once nothing in it can overflow
    varies = any(a.reads or any(isinstance(var, Variable) for var in a.free) for a in args)
    return None if varies else args[0]


_OPPOSITE = {Op.LT: Op.LE, Op.LE: Op.LT, Op.EQ: Op.NE, Op.NE: Op.EQ}
_RULES: dict[Op, Rule] = {
    Op.LINEAR: _linear,
    Op.MUL: _mul,
    Op.NOT: _not,
    Op.SELECT: _select,
    Op.ABS: _abs,
    Op.PROMISE: _promise,
    **dict.fromkeys((Op.ADD, Op.SUB), _add),
    **dict.fromkeys((Op.DIV, Op.MOD), _divide),
    **dict.fromkeys((Op.MIN, Op.MAX), _extreme),
    **dict.fromkeys(_OPPOSITE, _compare),
    **dict.fromkeys((Op.AND, Op.OR, Op.XOR), _bitwise),
    **dict.fromkeys((Op.SHL, Op.SHR), _shift),
    **dict.fromkeys((Op.CAST, Op.SATURATE, Op.REINTERPRET), _cast),
}
