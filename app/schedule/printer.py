"""Writes directives as Halide's Python or C++."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..engine.ir.types import BOOL, F32, I32, I64, type_of
from .directive import (
    ONLY,
    OPERATORS,
    Argument,
    BufferArg,
    Directive,
    EnumArg,
    ExprArg,
    FuncArg,
    LevelArg,
    LoopArg,
    ParamArg,
    ShapeArg,
    TypeArg,
    Value,
)
from .names import Naming
from .registry import DIRECTIVES

WIDTH = 96
_LONGEST_REPEATED = 32  # a longer condition gets a variable
_ARITHMETIC = {"add": 1, "sub": 1, "mul": 2, "floordiv": 2, "truediv": 2, "mod": 2}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def print_directives(
    directives: Iterable[Directive], naming: Naming, width: int = WIDTH
) -> list[str]:
    """Directives on one subject chain. In Python a full line ends the statement."""
    syntax = naming.syntax
    lines: list[str] = []
    chained = ""  # what the last line stands for, while it can take another call
    opened = ""  # the `specialize` that it ends with
    for directive in directives:
        condition = directive.args[0] if directive.name == "specialize" else None
        if isinstance(condition, ExprArg):
            definition = _Printer(directive, naming).definition(condition, width)
            lines, chained = lines + definition, "" if definition else chained
        subject, call = call_text(directive, naming)
        returns = DIRECTIVES[directive.name].returns
        lead = syntax.assign("Func", naming.made(directive.makes), "") if directive.makes else ""
        lead = lead.removesuffix(syntax.end)
        is_full = subject == chained and len(lead + _last_line(lines[-1]) + call) > width
        if is_full and syntax.continuation and not lead:
            call = syntax.continuation + call
        elif subject != chained or is_full:
            if subject == chained and opened:  # the branch moves to the next line as a whole
                lines[-1] = lines[-1].removesuffix(opened)
                if lines[-1] + opened.lstrip() == subject:
                    lines.pop()
            lines.append(subject)
        lines[-1] = lead + lines[-1] + call
        chained = {"subject": subject, "branch": subject + call.lstrip()}.get(returns, "")
        opened = call if returns == "branch" else ""
    return [line for statement in lines for line in (statement + syntax.end).split("\n")]


def _last_line(statement: str) -> str:
    return statement.rpartition("\n")[2]


def call_text(directive: Directive, naming: Naming) -> tuple[str, str]:
    """Such as `blur.update(0)` and `.parallel(y)`."""
    printer = _Printer(directive, naming)
    return printer.subject(), printer.call()


class _Printer:
    def __init__(self, directive: Directive, naming: Naming) -> None:
        self._directive, self._naming, self._syntax = directive, naming, naming.syntax
        self._is_on_dimension = DIRECTIVES[directive.name].subject == "dimension"

    def subject(self) -> str:
        directive = self._directive
        if self._is_on_dimension:
            return "{}.dim({})".format(*map(self.text, directive.args[:2]))
        # Halide gives the same branch each time that it is asked for one condition.
        branches = (f".specialize({self.text(condition)})" for condition in directive.branch)
        return self.text(FuncArg(directive.func, directive.stage)) + "".join(branches)

    def call(self) -> str:
        directive = self._directive
        args = directive.args[2:] if self._is_on_dimension else directive.args
        if len(args) > 1 and isinstance(args[0], FuncArg) and directive.name != "prefetch":
            owner = args[0]  # the loop of a level is that Func's
            stage = owner.stage if directive.name == "compute_with" else -1
            texts = [self.text(owner), self._loop_of(args[1], owner.key, stage)]
            texts += map(self.text, args[2:])
        else:
            texts = list(map(self.text, args))
        return f".{self._syntax.method(directive.name)}({', '.join(texts)})"

    def definition(self, condition: ExprArg, width: int) -> list[str]:
        """Gives a variable to a condition that is too long to repeat."""
        if len(self.text(condition)) <= _LONGEST_REPEATED:
            return []
        syntax, terms = self._syntax, _conjuncts(condition)
        first, *others = (self._conjunct(term) if terms[1:] else self.text(term) for term in terms)
        name = self._naming.condition(condition)
        lines = [syntax.assign("Expr", name, first).removesuffix(syntax.end)]
        for term in (f" {syntax.logical_and} {text}" for text in others):
            if len(_last_line(lines[-1]) + term) <= width:
                lines[-1] += term
            elif syntax.continuation:
                lines[-1] += syntax.continuation + term.lstrip()
            else:
                lines.append(f"{name} = {name}{term}")
        return lines

    def _conjunct(self, term: Argument) -> str:
        """Python's `&` binds tighter than a comparison, and C++'s `&&` does not."""
        is_comparison = isinstance(term, ExprArg) and term.operation in _COMPARISONS
        is_bare = is_comparison and self._syntax.logical_and == "&&"
        return self.text(term) if is_bare else self._operand(term, 3)

    def _loop_of(self, loop: Argument | None, func: str, stage: int) -> str:
        assert isinstance(loop, LoopArg)
        return self._naming.loop(loop, func, stage)

    def text(self, value: Argument) -> str:
        naming, syntax = self._naming, self._syntax
        match value:
            case LoopArg():
                return naming.loop(value, self._directive.func, self._directive.stage)
            case bool() | int() | float():
                kind = {bool: BOOL, int: I32 if abs(value) < 2**31 else I64, float: F32}
                return syntax.scalar(kind[type(value)], value)
            case str():
                return syntax.string(value)
            case tuple():
                return syntax.listed(
                    syntax.pair(*map(self.text, item))
                    if isinstance(item, tuple)
                    else self.text(item)
                    for item in value
                )
            case FuncArg(key, stage):
                return naming.func(key) + (f".update({stage - 1})" if stage else "")
            case LevelArg(func, loop, stage, is_inlined):
                if func is None:
                    return syntax.member("LoopLevel", "inlined()" if is_inlined else "root()")
                place = self.text(func), self._loop_of(loop, func.key, stage)
                return syntax.call("LoopLevel", *place, *[stage] * (stage >= 0))
            case EnumArg(enum, member):
                return syntax.member(enum, member)
            case TypeArg():
                return syntax.type(type_of(value.kind, value.bits))
            case BufferArg(key, int(index)) if value not in naming.known:
                buffer = "output_buffer()" if index == ONLY else f"output_buffers()[{index}]"
                return f"{naming.func(key)}.{buffer}"
            case ParamArg() | BufferArg():
                return naming.argument(value)
            case ShapeArg(buffer, 0 | 1 as dimension, "extent"):
                return f"{self.text(buffer)}.{('width', 'height')[dimension]}()"
            case ShapeArg(buffer, dimension, field):
                return f"{self.text(buffer)}.dim({dimension}).{field}()"
            case ExprArg(operation, operands):
                return naming.known.get(value) or self._expression(operation, operands)

    def _expression(self, operation: str, operands: Sequence[Value]) -> str:
        syntax = self._syntax
        if operation == "read":
            return syntax.index(self.text(operands[0]), list(map(self.text, operands[1:])))
        if operation == "logical_not":
            operand = operands[0]
            if not isinstance(operand, ExprArg):  # C++ would take `!param` for its own
                operand = ExprArg("Expr", (operand,))
            return syntax.logical_not(self.text(operand), operand.operation in OPERATORS)
        if operation not in OPERATORS:
            return syntax.call(operation, *map(self.text, operands))
        symbol = syntax.integer_division if operation == "floordiv" else OPERATORS[operation]
        if operation in ("and_", "or_") and any(map(_is_test, operands)):
            symbol = syntax.logical_and if operation == "and_" else syntax.logical_or
        # The two languages rank only arithmetic alike, so all else gets brackets.
        rank = _ARITHMETIC.get(operation, 1 if operation in _COMPARISONS else 3)
        left, right = operands
        right_rank = rank + (operation in _ARITHMETIC)
        return f"{self._operand(left, rank)} {symbol} {self._operand(right, right_rank)}"

    def _operand(self, value: Argument, least_rank: int) -> str:
        operation = value.operation if isinstance(value, ExprArg) else ""
        is_loose = operation in OPERATORS and _ARITHMETIC.get(operation, 0) < least_rank
        return f"({self.text(value)})" if is_loose else self.text(value)


def _conjuncts(value: Argument) -> list[Argument]:
    if isinstance(value, ExprArg) and value.operation == "and_":
        return [*_conjuncts(value.operands[0]), value.operands[1]]
    return [value]


def _is_test(value: Argument) -> bool:
    if not isinstance(value, ExprArg):
        return False
    is_logical = value.operation in ("and_", "or_") and any(map(_is_test, value.operands))
    return is_logical or value.operation in (*_COMPARISONS, "logical_not")
