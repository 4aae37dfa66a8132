"""One step of a schedule, as plain data.

    blur.update(0).split(x, xo, xi, 8)

is `Directive("split", "blur", 1, (LoopArg("x"), LoopArg("xo"), LoopArg("xi"), 8))`. The arguments
are Halide's own, by position. Directives are read from files that anyone may have written, so each
name that will be looked up in Halide's module is checked here.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

from ..base.source import Span
from ..engine.ir.expr import MATH_FUNCTIONS
from ..engine.ir.types import Kind
from .registry import DIRECTIVES, ENUMS

# By their names in Python's `operator` module. The rest of an ExprArg's operations are Halide's.
OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "floordiv": "//", "truediv": "/", "mod": "%",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
    "and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
}  # fmt: skip
_FUNCTIONS = MATH_FUNCTIONS | {
    "Expr", "abs", "absd", "cast", "lerp", "logical_not", "max", "min", "reinterpret",
    "saturating_cast", "select",
}  # fmt: skip


ONLY = -1  # in place of a number: the buffer of an output that is no Tuple


class _Arg(Struct, frozen=True, omit_defaults=True, tag=lambda name: name[:-3].lower()):
    pass


class LoopArg(_Arg, frozen=True):
    """A Var or an RVar."""

    name: str
    is_reduction: bool = False


class FuncArg(_Arg, frozen=True):
    """A Func by its key, or one of its updates."""

    key: str
    stage: int = 0


class LevelArg(_Arg, frozen=True):
    """A LoopLevel. With no Func it is the root, or inlined."""

    func: FuncArg | None = None
    loop: LoopArg | None = None
    stage: int = -1  # -1: each stage that has the loop
    is_inlined: bool = False


class EnumArg(_Arg, frozen=True):
    enum: str
    member: str

    def __post_init__(self) -> None:
        is_known = self.enum in ENUMS and re.fullmatch(r"[A-Z]\w*", self.member, re.ASCII)
        _require(bool(is_known), f"{self.enum}.{self.member}", "choice")


class TypeArg(_Arg, frozen=True):
    kind: Kind
    bits: int


class ParamArg(_Arg, frozen=True):
    name: str


class BufferArg(_Arg, frozen=True):
    """An input by its name, or one of the buffers of the output Func with this key."""

    name: str
    output: int | None = None


class ShapeArg(_Arg, frozen=True):
    buffer: BufferArg
    dimension: int
    field: Literal["min", "extent", "stride"]


class ExprArg(_Arg, frozen=True):
    """An operator, a function of Halide's, or "read", whose operands are a buffer and a point."""

    operation: str
    operands: tuple[Value, ...]

    def __post_init__(self) -> None:
        is_known = self.operation in OPERATORS or self.operation in _FUNCTIONS
        _require(is_known or self.operation == "read", self.operation, "operation")


Value: TypeAlias = (
    bool | int | float | str
    | LoopArg | FuncArg | LevelArg | EnumArg | TypeArg | ParamArg | BufferArg | ShapeArg | ExprArg
)  # fmt: skip
Argument: TypeAlias = Value | tuple[Value | tuple[Value, Value], ...]  # a list may hold pairs


@dataclass(frozen=True)
class Directive:
    """One on a buffer's dimension has the BufferArg and the dimension as its first arguments."""

    name: str
    func: str  # the Func's key, as in a schedule file
    stage: int = 0  # 0 is the pure definition, and the whole Func
    args: tuple[Argument, ...] = ()
    span: Span | None = field(default=None, compare=False)
    branch: tuple[Value, ...] = ()  # the conditions of the specializations that it lies in
    makes: str = ""  # the key of the Func that it returns

    def __post_init__(self) -> None:
        _require(self.name in DIRECTIVES, self.name, "directive")

    def values(self) -> Iterator[Value]:
        """Each part of its conditions and arguments, at any depth."""
        return parts_of((*self.branch, *self.args))

    def mapped(self, change: Callable[[Value], Value]) -> Directive:
        """With each argument changed, and each item of one that is a list."""

        def item(old: Value | tuple[Value, Value]) -> Value | tuple[Value, Value]:
            return (change(old[0]), change(old[1])) if isinstance(old, tuple) else change(old)

        args = (tuple(map(item, a)) if isinstance(a, tuple) else change(a) for a in self.args)
        return replace(self, args=tuple(args))


class FuncSignature(NamedTuple):
    """What a Func of the algorithm offers to a schedule."""

    label: str  # what the user calls it
    args: tuple[str, ...]
    rvars: tuple[tuple[str, ...], ...] = ()  # of each update


def parts_of(arguments: Iterable[Argument | None]) -> Iterator[Value]:
    """Each before its own parts."""
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from parts_of(argument)
        elif argument is not None:
            yield argument
            if type(argument) is ExprArg:
                yield from parts_of(argument.operands)
            elif type(argument) is LevelArg:
                yield from parts_of((argument.func, argument.loop))
            elif type(argument) is ShapeArg:
                yield argument.buffer


def _require(is_known: bool, name: str, what: str) -> None:
    if not is_known:
        raise ValueError(f"{name!r} is no {what} that a schedule can have")
