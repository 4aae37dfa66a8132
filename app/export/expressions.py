"""Expressions as Halide source: few brackets, plain literals, and a name for what is shared."""

from __future__ import annotations

import linecache
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..engine.ir.expr import Expr, Op, const, node, postorder, rewrite
from ..engine.ir.pipeline import Image
from ..engine.ir.types import F16, F32, I32, I64, U64, Type
from ..schedule.names import NameTable
from .dialect import Dialect

LONGEST = 72  # characters of an expression, before its parts get names
_SHORTEST_SHARED = 16
# Python and C++ rank comparisons and bitwise operators differently, so these always get brackets.
LOOSE, SUM, PRODUCT, ATOM = range(4)

_OPERATORS = {
    Op.ADD: ("+", SUM), Op.SUB: ("-", SUM), Op.MUL: ("*", PRODUCT), Op.DIV: ("/", PRODUCT),
    Op.MOD: ("%", PRODUCT), Op.EQ: ("==", LOOSE), Op.NE: ("!=", LOOSE), Op.LT: ("<", LOOSE),
    Op.LE: ("<=", LOOSE), Op.GT: (">", LOOSE), Op.GE: (">=", LOOSE), Op.AND: ("&", LOOSE),
    Op.OR: ("|", LOOSE), Op.XOR: ("^", LOOSE), Op.SHL: ("<<", LOOSE), Op.SHR: (">>", LOOSE),
}  # fmt: skip
_FUNCTIONS = {
    Op.MIN: "min", Op.MAX: "max", Op.ABS: "abs", Op.ABSD: "absd", Op.LERP: "lerp",
    Op.STRICT: "strict_float", Op.LIKELY: "likely", Op.PROMISE: "unsafe_promise_clamped",
}  # fmt: skip


class ExprText(NamedTuple):
    text: str
    binding: int = ATOM
    is_expr: bool = True  # not a literal, a Var, a Param or a call, which only convert to one

    def __str__(self) -> str:
        return self.text

    def inside(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class ExpressionWriter:
    """Appends to `lines` the statements that name the parts of an expression."""

    def __init__(
        self,
        dialect: Dialect,
        names: NameTable,
        lines: list[str],
        buffer_name: Callable[[Image], str],
    ) -> None:
        self._dialect, self._names, self._lines = dialect, names, lines
        self._buffer_name = buffer_name
        self.variables: dict[str, str] = {}  # how the current stage writes each Var and RVar
        self.reads: dict[Expr, Expr] = {}  # what to write for Params that the program lacks
        self._texts: dict[Expr, ExprText] = {}

    def write(self, roots: Sequence[Expr]) -> list[ExprText]:
        done = dict(self.reads)
        roots = [rewrite(root, _tidied, done) for root in roots]
        plain = [root.plain for root in roots]
        order = list(postorder(plain))
        uses = Counter([*plain, *(arg for expr in order for arg in expr.args)])
        labels = _names_in_script(roots)
        texts = self._texts
        texts.clear()
        for expr in order:
            text = self._node(expr)
            for arg in sorted(expr.args, key=lambda arg: -len(texts[arg].text)):
                if len(text.text) > LONGEST and len(texts[arg].text) > _SHORTEST_SHARED:
                    self._name(arg, "t")
                    text = self._node(expr)
            texts[expr] = text
            is_shared = uses[expr] > 1 and expr.args and len(text.text) > _SHORTEST_SHARED
            if is_shared or expr in labels:
                self._name(expr, labels.get(expr, "t"))
        for root in sorted(plain, key=lambda root: -len(texts[root].text)):
            is_crowded = sum(len(texts[each].text) for each in plain) > LONGEST + _SHORTEST_SHARED
            if is_crowded and len(texts[root].text) > _SHORTEST_SHARED:
                self._name(root, "t")
        return [texts[root] for root in plain]

    def one(self, root: Expr) -> ExprText:
        return self.write([root])[0]

    def _name(self, expr: Expr, wanted: str) -> None:
        name, value = self._names.fresh(wanted), self.as_expr(self._texts[expr])
        self._lines.append(self._dialect.assign("Expr", name, value.text))
        self._texts[expr] = ExprText(name)

    def as_expr(self, text: ExprText) -> ExprText:
        return text if text.is_expr else ExprText(self._dialect.call("Expr", text))

    def _cast(self, kind: Type, value: object) -> ExprText:
        if kind.is_bool or kind is F16 or kind.kind == "handle":
            return ExprText(self._dialect.call("cast", self._dialect.type(kind), value))
        return ExprText(self._dialect.call(f"{kind.kind[0]}{kind.bits}", value))

    def _constant(self, kind: Type, value: float) -> ExprText:
        dialect = self._dialect
        if kind.is_float:
            return self._cast(kind, dialect.scalar(F32 if kind is F16 else kind, value))
        if kind is I32 and value > I32.lowest:
            return ExprText(str(value), ATOM if value >= 0 else PRODUCT, False)
        if I32.lowest < value <= I32.highest:
            return self._cast(kind, int(value))
        wide = dialect.call("Expr", dialect.scalar(I64, I64.wrap(int(value))))
        return self._cast(kind, self._cast(I64, wide) if kind is U64 else wide)

    def _literal(self, expr: Expr, beside: Expr) -> ExprText:
        """A constant takes the type of the other operand, so it needs no cast."""
        if expr.op is Op.CONST and beside.op is not Op.CONST and expr.type is beside.type:
            value, binding = expr.value, ATOM if expr.value >= 0 else PRODUCT
            if expr.type is F32 and math.isfinite(value) and float(str(np.float32(value))) == value:
                return ExprText(self._dialect.scalar(F32, value), binding, False)
            if not (expr.type.is_float or expr.type.is_bool) and abs(value) <= I32.highest:
                return ExprText(str(value), binding, False)
        return self._texts[expr]

    def _operator(self, expr: Expr) -> ExprText:
        (a, b), (symbol, binding), dialect = expr.args, _OPERATORS[expr.op], self._dialect
        left, right = self._literal(a, b), self._literal(b, a)
        if expr.op in (Op.SHL, Op.SHR):
            left, right = self.as_expr(self._texts[a]), self._texts[b]
        elif a.op is Op.CONST and b.op is Op.CONST:
            left = self.as_expr(left)
        if expr.op is Op.DIV and not expr.type.is_float:
            symbol = dialect.integer_division
        if expr.op in (Op.AND, Op.OR, Op.XOR):
            left, right = self.as_expr(self._texts[a]), self.as_expr(self._texts[b])
            if expr.type.is_bool and expr.op is not Op.XOR:
                symbol = dialect.logical_and if expr.op is Op.AND else dialect.logical_or
        is_bitwise = expr.op in (Op.SHL, Op.SHR, Op.AND, Op.OR, Op.XOR)
        least = PRODUCT if is_bitwise else SUM  # `a + b >> 1` is right, but reads wrongly
        text = (
            f"{left.inside(max(binding, least))} {symbol} {right.inside(max(binding + 1, least))}"
        )
        return ExprText(text, binding)

    def _node(self, expr: Expr) -> ExprText:
        op, dialect, names = expr.op, self._dialect, self._names
        args = [self._texts[arg] for arg in expr.args]
        if op in _OPERATORS:
            return self._operator(expr)
        if op is Op.CONST:
            return self._constant(expr.type, expr.value)
        if op is Op.VAR:
            return ExprText(self.variables[expr.name], ATOM, False)
        if op is Op.PARAM:
            return ExprText(names[expr.param], ATOM, False)
        if op is Op.IMAGE:
            return ExprText(dialect.index(names[expr.image], [arg.text for arg in args]))
        if op is Op.CALL:
            func, index = expr.callee
            call = dialect.index(names[func], [arg.text for arg in args])
            return ExprText(call + (f"[{index}]" if len(func.types) > 1 else ""), ATOM, False)
        if op is Op.SHAPE:
            image, field, d = expr.shape
            return ExprText(f"{self._buffer_name(image)}.dim({d}).{field}()")
        if op is Op.CAST:
            return self._cast(expr.type, args[0])
        if op is Op.NOT:
            operand = self.as_expr(args[0]).inside(ATOM)
            return ExprText(dialect.logical_not(operand) if expr.type.is_bool else f"~{operand}")
        return ExprText(self._function(expr, args))

    def _function(self, expr: Expr, args: list[ExprText]) -> str:
        op, dialect = expr.op, self._dialect
        if op in (Op.SATURATE, Op.REINTERPRET, Op.UNDEF):
            name = "saturating_cast" if op is Op.SATURATE else op.name.lower()
            return dialect.call(name, dialect.type(expr.type), *args)
        if op is Op.MAX and expr.args[0].op is Op.MIN and expr.type is I32:
            value, high = (self._texts[arg] for arg in expr.args[0].args)
            if not args[0].text.isidentifier():
                return dialect.call("clamp", value, args[1], high)
        if op is Op.SELECT:
            return dialect.call("select", args[0], self.as_expr(args[1]), args[2])
        if op is Op.MUX:
            return dialect.call("mux", args[0], dialect.listed([self.as_expr(args[1]), *args[2:]]))
        if op is Op.REQUIRE:
            return dialect.call("require", *args[:2], *self.message(expr.message.parts, args[2:]))
        if op is Op.PRINT:
            return dialect.call("print_when", args[0], *self.message(expr.message.parts, args[2:]))
        if op is Op.INTRINSIC:
            return dialect.call(expr.name, *map(self.as_expr, args))
        if all(arg.op is Op.CONST for arg in expr.args):
            args = [self.as_expr(args[0]), *args[1:]]
        return dialect.call(expr.name if op is Op.MATH else _FUNCTIONS[op], *args)

    def message(self, parts: Sequence[str | None], values: Sequence[ExprText]) -> list[str]:
        """The arguments of a print or a require. Halide puts the spaces and the preamble back."""
        remaining, dialect, args = iter(values), self._dialect, []
        for part in parts:
            if part is None:
                args.append(self.as_expr(next(remaining)).text)
            elif words := _without_preamble(part).strip():
                args.append(dialect.call("Expr", dialect.string(words)))
        return args


def _without_preamble(text: str) -> str:
    if not text.startswith("Requirement Failed: ("):
        return text
    depth = 0
    for at, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if character == ")" and depth == 0:
            return text[at + 1 :]
    return ""


def _tidied(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    """Drops our spelling of an intrinsic, and the arithmetic on constants that boundary
    conditions and rfactor leave behind.
    """
    if expr.op is Op.INTRINSIC:
        args = args[1:]
    if expr.type is I32 and expr.op in (Op.ADD, Op.SUB):
        if args[0].op is Op.CONST and args[1].op is Op.CONST:
            return const(I32, args[0].integer + args[1].integer * (1 if expr.op is Op.ADD else -1))
        if args[1].op is Op.CONST and args[1].integer == 0:
            return args[0]
        if expr.op is Op.ADD and args[1].op is Op.CONST and I32.lowest < args[1].integer < 0:
            return node(Op.SUB, I32, (args[0], const(I32, -args[1].integer)), None, expr.site)
    return node(expr.op, expr.type, args, expr.payload, expr.site)


def _names_in_script(roots: Sequence[Expr]) -> dict[Expr, str]:
    """One call may make many nodes at its site; only the last of them is what was assigned."""
    order = list(postorder(roots))
    unnamed = {arg for e in order for arg in e.args if arg.site == e.site}.union(roots)
    return {e.plain: name for e in order if e not in unnamed and (name := _name_in_script(e))}


def _name_in_script(expr: Expr) -> str | None:
    """`edge`, where the script says `edge = <this expression>`."""
    span = expr.site and expr.site.span
    if not span or not expr.args or span.line != span.end_line:
        return None
    line = linecache.getline(span.file, span.line)
    assigned = re.fullmatch(r"\s*(\w+) = ", line[: span.column])
    ends_line = line[span.end_column :].partition("#")[0].strip() == ""
    return assigned[1] if assigned and ends_line else None
