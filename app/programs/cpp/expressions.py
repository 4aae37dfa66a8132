"""Halide's expressions as those of our language. Halide has already promoted their types."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Sequence
from typing import Protocol

from ... import halide as hl
from ...base.source import CallChain, Span
from ...engine.ir.expr import FLOAT_FUNCTIONS, FLOAT_TESTS, Format, Op, const
from ...engine.ir.expr import Expr as Node
from ...engine.ir.types import BOOL, HANDLE, Type
from ...halide.expressions import nodes
from ...halide.expressions.datatypes import engine_type, public_type
from ...halide.expressions.diagnostics import mistake
from ...halide.expressions.expr import to_node, to_node_or_text, wrap
from ...halide.expressions.locations import attributed_to
from .messages import HalideType, IRNode

_TYPE_MAKERS = (hl.Int, hl.UInt, hl.Float, lambda _, lanes: hl.Handle(lanes), hl.BFloat)
_BINARY = {
    "Add": (Op.ADD, "+"), "Sub": (Op.SUB, "-"), "Mul": (Op.MUL, "*"), "Div": (Op.DIV, "/"),
    "Mod": (Op.MOD, "%"), "Min": (Op.MIN, ""), "Max": (Op.MAX, ""), "EQ": (Op.EQ, "=="),
    "NE": (Op.NE, "!="), "LT": (Op.LT, "<"), "LE": (Op.LE, "<="), "GT": (Op.GT, ">"),
    "GE": (Op.GE, ">="), "And": (Op.AND, "&&"), "Or": (Op.OR, "||"),
    "bitwise_and": (Op.AND, "&"), "bitwise_or": (Op.OR, "|"), "bitwise_xor": (Op.XOR, "^"),
    "shift_left": (Op.SHL, "<<"), "shift_right": (Op.SHR, ">>"),
}  # fmt: skip
_STRICT = {f"strict_{kind.lower()}": kind for kind in _BINARY if kind[0].isupper()}
# Our language has a function of the same name and operands.
_ALIKE = frozenset({
    "abs", "absd", "count_leading_zeros", "count_trailing_zeros", "div_round_to_zero",
    "halving_add", "halving_sub", "lerp", "likely", "likely_if_innermost", "mod_round_to_zero",
    "mul_shift_right", "popcount", "round", "rounding_halving_add", "rounding_mul_shift_right",
    "rounding_shift_left", "rounding_shift_right", "saturating_add", "saturating_sub",
    "target_bits", "unsafe_promise_clamped", "widen_right_add", "widen_right_mul",
    "widen_right_sub", "widening_add", "widening_mul", "widening_shift_left",
    "widening_shift_right", "widening_sub",
})  # fmt: skip
_OTHERS: dict[str, Callable[[hl.Type, list[hl.Expr]], hl.Expr]] = {
    "bitwise_not": lambda _, args: ~args[0],
    "concat_bits": lambda _, args: hl.concat_bits(args),
    "extract_bits": lambda type, args: hl.extract_bits(type, *args),
    "get_user_context": lambda _, args: hl.user_context_value(),
    "memoize_expr": lambda _, args: hl.memoize_tag(*args),
    "mux": lambda _, args: hl.mux(args[0], args[1:]),
    "promise_clamped": lambda _, args: hl.unsafe_promise_clamped(*args),
    "saturating_cast": lambda type, args: hl.saturating_cast(type, *args),
    "scatter_gather": lambda _, args: hl.gather(args),
    "sorted_avg": lambda _, args: args[0] + ((args[1] - args[0]) >> 1),
    "target_arch_is": lambda _, args: hl.target_arch_is(hl.TargetArch(_number(args))),
    "target_has_feature": lambda _, args: hl.target_has_feature(hl.TargetFeature(_number(args))),
    "target_natural_vector_size": lambda _, args: hl.target_natural_vector_size(args[0].type()),
    "target_os_is": lambda _, args: hl.target_os_is(hl.TargetOS(_number(args))),
    "undef": lambda type, _: hl.undef(type),
}
_MESSAGES = ("stringify", "halide_print", "halide_error_requirement_failed")
_MATHS = re.compile(r"(\w+)_f(?:16|32|64)")
_CONSTANTS = {"inf": math.inf, "neg_inf": -math.inf, "nan": math.nan}


class Resolver(Protocol):
    """Gives meaning to the names in an expression."""

    def reference(self, described: IRNode, args: tuple[Node, ...]) -> Node: ...

    def span_of(self, site: int, operator: str) -> Span | None: ...

    def chain_of(self, site: int) -> CallChain: ...


def type_of(described: HalideType) -> Type:
    return engine_type(_TYPE_MAKERS[described.code](described.bits, described.lanes))


def is_builtin(extern: str) -> bool:
    """Whether our language has this function, which Halide calls by name."""
    found = _MATHS.fullmatch(extern)
    known = (*FLOAT_FUNCTIONS, *FLOAT_TESTS, *_CONSTANTS)
    return extern in _MESSAGES or bool(found and found[1] in known)


class Expressions:
    """Builds a whole list of nodes. One with no site of its own gets the span that is current."""

    def __init__(self, listed: Sequence[IRNode], scope: Resolver, span: Span) -> None:
        self._listed, self._scope = listed, scope
        self._made: dict[int, Node] = {}
        for index, each in enumerate(listed):
            if each.kind in ("Intrinsic", "Extern") and each.name in _MESSAGES:
                continue
            kind = _STRICT.get(each.name, each.name) if each.kind == "Intrinsic" else each.kind
            operator = _BINARY[kind][1] if kind in _BINARY else ""
            with attributed_to(
                scope.span_of(each.site, operator) or span, scope.chain_of(each.site)
            ):
                self._made[index] = self._build(each)

    def __getitem__(self, index: int) -> Node:
        if index not in self._made:
            raise mistake(f"it uses {self._listed[index].name} as a value")
        return self._made[index]

    def requirement(self, condition: Node, value: Node, error: int) -> Node:
        failure = self._listed[error]
        if failure.name != "halide_error_requirement_failed":
            return self._message(Op.REQUIRE, condition, value, ["Requirement Failed"])
        text, details = (self._words(each) for each in failure.args)
        words = ["Requirement Failed: (", *text, ") ", *details]
        return self._message(Op.REQUIRE, condition, value, words)

    def _build(self, each: IRNode) -> Node:
        type = type_of(each.type)
        if each.kind == "Intrinsic" and (special := self._with_message(each)):
            return special
        args = tuple(self[index] for index in each.args)
        match each.kind:
            case "Int":
                return const(type, int(each.name))
            case "Float":
                return const(type, struct.unpack("d", struct.pack("Q", int(each.name)))[0])
            case "String":
                return to_node_or_text(each.name)
            case "Cast":
                return args[0] if type is args[0].type is HANDLE else nodes.cast(type, args[0])
            case "Reinterpret":
                return to_node(hl.reinterpret(public_type(type), wrap(args[0])))
            case "Not":
                return nodes.make(Op.NOT, BOOL, *args)
            case "Select":
                return nodes.select(*args)
            case "Intrinsic":
                return nodes.cast(type, _intrinsic(each.name, type, args))
            case "Extern":
                return _extern(each.name, type, args)
            case "Lowered":
                raise mistake("it has a vector or a load that was made with Halide's internals")
            case kind if kind in _BINARY:
                return nodes.binary(_BINARY[kind][0], *args)
        return self._scope.reference(each, args)

    def _with_message(self, each: IRNode) -> Node | None:
        """Halide spells `print` and `require` with calls of its runtime."""
        if each.name == "require":
            condition = self[each.args[0]]
            condition = condition.args[0] if condition.op is Op.LIKELY else condition
            return self.requirement(condition, self[each.args[1]], each.args[2])
        if each.name != "return_second":
            return None
        first, value = self._listed[each.args[0]], self[each.args[1]]
        if first.name != "halide_print":
            return value
        return self._message(Op.PRINT, const(BOOL, 1), value, self._words(first.args[0]))

    def _words(self, index: int) -> list[str | Node]:
        each = self._listed[index]
        if each.kind == "Intrinsic" and each.name == "stringify":
            return [word for arg in each.args for word in self._words(arg)]
        return [each.name if each.kind == "String" else self[index]]

    @staticmethod
    def _message(op: Op, condition: Node, value: Node, words: Sequence[str | Node]) -> Node:
        parts: list[str | None] = [""]
        for word in words:
            if isinstance(word, str):
                parts[-1] = f"{parts[-1]}{word}"
            else:
                parts += [None, ""]
        parts[-1] = f"{parts[-1]}".removesuffix("\n")  # ours ends each message itself
        values = [word for word in words if not isinstance(word, str)]
        message = Format(tuple(part for part in parts if part != ""))
        return nodes.make(op, value.type, condition, value, *values, payload=message)


def _number(args: Sequence[hl.Expr]) -> int:
    return int(to_node(args[0]).value)


def _intrinsic(name: str, type: Type, args: tuple[Node, ...]) -> Node:
    if name in _BINARY:
        return nodes.binary(_BINARY[name][0], *args)
    if name in _STRICT:
        plain = (arg.args[0] if arg.op is Op.STRICT else arg for arg in args)
        return to_node(hl.strict_float(wrap(nodes.binary(_BINARY[_STRICT[name]][0], *plain))))
    if name == "if_then_else":
        return _if_then_else(type, *args)
    if name == "abs" and args[0].type.kind == "uint":
        return args[0]
    operands = [wrap(arg) for arg in args]
    if name in _ALIKE:
        return to_node(getattr(hl, name)(*operands))
    if name in _OTHERS:
        return to_node(_OTHERS[name](public_type(type), operands))
    if name == "signed_integer_overflow":
        raise mistake("arithmetic on constants overflows here")
    raise mistake(f"it calls {name}, one of Halide's internal intrinsics")


def _if_then_else(type: Type, condition: Node, if_true: Node, if_false: Node | None = None) -> Node:
    if if_true.op is Op.PRINT and if_false and if_true.args[1].plain is if_false.plain:
        return nodes.with_args(if_true, (condition, *if_true.args[1:]))  # print_when
    return nodes.select(condition, if_true, if_false or const(type, 0))


def _extern(name: str, type: Type, args: tuple[Node, ...]) -> Node:
    if not is_builtin(name):
        raise mistake(f"it calls the extern function {name}")
    function = name.rpartition("_")[0]
    if function in _CONSTANTS:
        return const(type, _CONSTANTS[function])
    return nodes.make(Op.MATH, type, *args, payload=function)
