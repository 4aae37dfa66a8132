"""What differs between Halide's Python and its C++, and the names that are safe in both."""

from __future__ import annotations

import keyword
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..engine.ir.expr import MATH_FUNCTIONS
from ..engine.ir.pipeline import Shape
from ..engine.ir.types import Type

_CPP_WORDS = """
    alignas alignof and_eq asm auto bitand bitor bool case catch char compl concept const constexpr
    const_cast decltype default delete do double enum errno explicit export extern false float
    friend goto inline int linux long mutable namespace new noexcept not_eq nullptr operator or_eq
    private protected public register requires short signed sizeof static static_assert static_cast
    std stderr stdin stdout struct switch template this throw true typedef typeid typename union
    unix unsigned using virtual void volatile xor xor_eq
"""
_OUR_WORDS = """
    abs absd cast clamp gather hl lerp likely max min mux np pipeline print print_when reinterpret
    require saturating_cast scatter select strict_float undef unsafe_promise_clamped
"""
_RESERVED = {*keyword.kwlist, *_CPP_WORDS.split(), *_OUR_WORDS.split(), *MATH_FUNCTIONS}
_RESERVED |= {f"{kind}{bits}" for kind in "iuf" for bits in (8, 16, 32, 64)}


class Names:
    """Gives each thing an identifier of its own, as near to its name as can be."""

    def __init__(self) -> None:
        self._given: dict[Hashable, str] = {}
        self._taken = set(_RESERVED)

    def __contains__(self, thing: Hashable) -> bool:
        return thing in self._given

    def __getitem__(self, thing: Hashable) -> str:
        return self._given[thing]

    def fresh(self, wanted: str) -> str:
        plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
        base = re.sub(r"[\W_]+", "_", plain).strip("_")
        # Halide's classes and the C library's macros start with a capital.
        base = base.lower() if base[:1].isalpha() else f"v{base}"
        name, count = base, 1
        while name in self._taken:
            count += 1
            name = f"{base}_{count}"
        self._taken.add(name)
        return name

    def give(self, thing: Hashable, wanted: str) -> str:
        if thing not in self._given:
            self._given[thing] = self.fresh(wanted)
        return self._given[thing]


class BufferSpec(NamedTuple):
    identifier: str  # also names its data file
    type: Type
    shape: Shape


@dataclass
class Written:
    """The parts that a dialect puts together into a program."""

    name: str
    body: list[str]  # statements that leave the result in `pipeline`
    inputs: list[BufferSpec]
    outputs: list[BufferSpec]
    params: list[str]
    features: list[str]  # members of Halide's enum of target features


class Dialect(ABC):
    prefix: str  # of Halide's names
    scope: str  # between a class and its member
    brackets: str  # around the coordinates of a call
    braces: str  # around a list
    end: str  # of a statement
    comment: str
    integer_division: str
    logical_and: str
    logical_or: str
    true: str
    asynchronous: str  # the directive, whose name Python reserves

    def call(self, function: str, *args: object) -> str:
        return f"{self.prefix}{function}({', '.join(map(str, args))})"

    def member(self, kind: str, name: str) -> str:
        return f"{self.prefix}{kind}{self.scope}{name}"

    def listed(self, items: Iterable[object]) -> str:
        return self.braces[0] + ", ".join(map(str, items)) + self.braces[1]

    def type(self, kind: Type) -> str:
        if kind.is_bool or kind.kind == "handle":
            return self.call("Bool" if kind.is_bool else "Handle")
        return self.call({"int": "Int", "uint": "UInt", "float": "Float"}[kind.kind], kind.bits)

    def string(self, text: str) -> str:
        """Octal escapes mean the same in both languages."""
        escaped = re.sub(r'["\\]', r"\\\g<0>", text)
        return '"' + re.sub(r"[\0-\x1f\x7f]", lambda m: f"\\{ord(m[0]):03o}", escaped) + '"'

    def index(self, name: str, coordinates: list[str]) -> str:
        inside = ", ".join(coordinates) or ("()" if self.brackets == "[]" else "")
        return name + self.brackets[0] + inside + self.brackets[1]

    @abstractmethod
    def construct(self, kind: str, name: str, *args: object) -> str:
        """Declares an object of one of Halide's classes."""

    @abstractmethod
    def assign(self, kind: str, name: str, value: str) -> str: ...

    @abstractmethod
    def parameter(self, name: str, kind: Type, label: str, value: str) -> list[str]: ...

    @abstractmethod
    def pipeline(self, outputs: str) -> str: ...

    @abstractmethod
    def tuple(self, items: list[str]) -> str: ...

    @abstractmethod
    def pair(self, first: str, second: str) -> str: ...

    @abstractmethod
    def range(self, low: str, extent: str) -> str: ...

    @abstractmethod
    def scalar(self, kind: Type, value: float) -> str:
        """A number of the host language that holds a value of the type exactly."""

    @abstractmethod
    def logical_not(self, operand: str) -> str: ...

    @abstractmethod
    def program(self, written: Written) -> str: ...
