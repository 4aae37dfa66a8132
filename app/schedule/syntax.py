"""What differs between Halide's Python and its C++."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from ..engine.ir.types import F32, Type


class Syntax(ABC):
    prefix: str  # of Halide's names
    scope: str  # between a class and its member
    brackets: str  # around the coordinates of a call
    braces: str  # around a list
    end: str  # of a statement
    comment: str
    integer_division: str
    logical_and: str
    logical_or: str
    continuation = ""  # starts a further line of one statement, where that needs no brackets

    def __init__(self, prefix: str | None = None) -> None:
        """`prefix` is for a program that reaches Halide otherwise, as `halide.` or `Halide::`."""
        self.prefix = self.prefix if prefix is None else prefix

    def call(self, function: str, *args: object) -> str:
        return f"{self.prefix}{function}({', '.join(map(str, args))})"

    def member(self, kind: str, name: str) -> str:
        return f"{self.prefix}{kind}{self.scope}{name}"

    def listed(self, items: Iterable[object]) -> str:
        return self.braces[0] + ", ".join(map(str, items)) + self.braces[1]

    def type(self, kind: Type) -> str:
        if kind.is_bool or kind.kind == "handle":
            return self.call("Bool" if kind.is_bool else "Handle")
        names = {"int": "Int", "uint": "UInt", "float": "Float", "bfloat": "BFloat"}
        return self.call(names[kind.kind], kind.bits)

    def string(self, text: str) -> str:
        """Octal escapes mean the same in both languages."""
        escaped = re.sub(r'["\\]', r"\\\g<0>", text)
        return '"' + re.sub(r"[\0-\x1f\x7f]", lambda m: f"\\{ord(m[0]):03o}", escaped) + '"'

    def index(self, name: str, coordinates: list[str]) -> str:
        inside = ", ".join(coordinates) or ("()" if self.brackets == "[]" else "")
        return name + self.brackets[0] + inside + self.brackets[1]

    @abstractmethod
    def method(self, name: str) -> str:
        """A directive's name, given that of Halide's Python."""

    @abstractmethod
    def construct(self, kind: str, name: str, *args: object) -> str:
        """Declares an object of one of Halide's classes."""

    @abstractmethod
    def assign(self, kind: str, name: str, value: str) -> str: ...

    @abstractmethod
    def pair(self, first: str, second: str) -> str: ...

    @abstractmethod
    def scalar(self, kind: Type, value: float) -> str:
        """A number of the host language that holds a value of the type exactly."""

    @abstractmethod
    def logical_not(self, operand: str, is_loose: bool = False) -> str: ...


class PythonSyntax(Syntax):
    prefix, scope, brackets, braces, end, comment = "hl.", ".", "[]", "[]", "", "#"
    integer_division, logical_and, logical_or = "//", "&", "|"

    def method(self, name: str) -> str:
        return name

    def construct(self, kind: str, name: str, *args: object) -> str:
        return f"{name} = {self.call(kind, *args)}"

    def assign(self, kind: str, name: str, value: str) -> str:
        return f"{name} = {value}"

    def pair(self, first: str, second: str) -> str:
        return f"({first}, {second})"

    def scalar(self, kind: Type, value: float) -> str:
        if not kind.is_float:
            return repr(bool(value) if kind.is_bool else int(value))
        if not math.isfinite(value):
            return f'float("{value}")'
        return str(np.float32(value)) if kind is F32 else repr(float(value))

    def logical_not(self, operand: str, is_loose: bool = False) -> str:
        return self.call("logical_not", operand)


class CppSyntax(Syntax):
    prefix, scope, brackets, braces, end, comment = "", "::", "()", "{}", ";", "//"
    integer_division, logical_and, logical_or = "/", "&&", "||"
    continuation = "\n    "

    def method(self, name: str) -> str:
        return name.removesuffix("_")

    def construct(self, kind: str, name: str, *args: object) -> str:
        return f"{self.prefix}{kind} {name}({', '.join(map(str, args))});"

    def assign(self, kind: str, name: str, value: str) -> str:
        return f"{self.prefix}{kind} {name} = {value};"

    def pair(self, first: str, second: str) -> str:
        return self.listed((first, second))

    def scalar(self, kind: Type, value: float) -> str:
        if kind.is_bool:
            return "true" if value else "false"
        name = self.scalar_type(kind)
        if not kind.is_float:
            return str(value) if abs(value) < 2**31 else f"{name}({int(value) % 2**64}ULL)"
        if not math.isfinite(value):
            limit = "quiet_NaN" if math.isnan(value) else "infinity"
            return f"{'-' * (value < 0)}std::numeric_limits<{name}>::{limit}()"
        return f"{np.float32(value)!s}f" if kind is F32 else f"{name}({float(value)})"

    def scalar_type(self, kind: Type) -> str:
        if kind.is_float:
            return {16: "float16_t", 32: "float", 64: "double"}[kind.bits]
        return "bool" if kind.is_bool else f"{kind}_t"

    def call(self, function: str, *args: object) -> str:
        if function == "f64" and str(args[0]).lstrip("-").startswith(("double(", "std::")):
            function = "Expr"  # a double does not convert by itself
        return super().call(function, *args)

    def logical_not(self, operand: str, is_loose: bool = False) -> str:
        return f"!({operand})" if is_loose else f"!{operand}"


PYTHON, CPP = PythonSyntax(), CppSyntax()
