"""What a generator class declares: parameters, inputs and outputs.

A declaration inherits from the class that will replace it, so that editors offer its methods.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..api.func import Func
from ..api.images import ImageParam
from ..buffers.parameters import Param
from ..expressions.datatypes import BFloat, Bool, Float, Handle, Int, Type, UInt
from ..expressions.diagnostics import mistake
from ..expressions.enums import ArgInfoDirection, ArgInfoKind
from ..expressions.locations import calling_span

_TYPE_MAKERS = {"int": Int, "uint": UInt, "float": Float, "bfloat": BFloat}
_PYTHON_TYPES = {bool: Bool(), int: Int(32), float: Float(32), type(None): Type()}


class ArgInfo:
    """Describes one input or output of a generator."""

    def __init__(
        self,
        name: str = "",
        dir: ArgInfoDirection = ArgInfoDirection.Input,
        kind: ArgInfoKind = ArgInfoKind.Scalar,
        types: Sequence[Type] = (),
        dimensions: int = 0,
    ) -> None:
        self.name, self.dir, self.kind = name, dir, kind
        self.types, self.dimensions = list(types), dimensions


def parse_type(text: str) -> Type:
    if text in ("bool", "handle"):
        return Bool() if text == "bool" else Handle()
    found = re.fullmatch(r"(int|uint|float|bfloat)(\d+)", text)
    if found is None:
        raise mistake(f'"{text}" is not a type', "Write one such as uint8, int32 or float32.")
    return _TYPE_MAKERS[found[1]](int(found[2]))


def to_types(given: Type | Sequence[Type] | str | None) -> list[Type]:
    """Empty where the types are left open."""
    if isinstance(given, str):
        return [parse_type(each.strip()) for each in given.split(",")]
    types: list[Any] = (
        [] if given is None else list(given) if isinstance(given, Sequence) else [given]
    )
    types = [_PYTHON_TYPES.get(each, each) if isinstance(each, type) else each for each in types]
    if not all(isinstance(each, Type) for each in types):
        raise mistake(f"{given!r} is not a Halide type", "Write one such as hl.UInt(8), or None.")
    return [each for each in types if each.bits()]


class GeneratorParam:
    """A value that is fixed when the generator runs: a bool, an int, a float, a str or a Type."""

    def __init__(self, value: Any) -> None:
        self._default = value

    def _converted(self, name: str, value: Any) -> Any:
        kind = type(self._default)
        try:
            if not isinstance(value, str) or kind is str:
                return value if isinstance(value, kind) else kind(value)
            if kind is bool:
                return {"true": True, "false": False}[value.lower()]
            return parse_type(value) if kind is Type else kind(value)
        except (KeyError, TypeError, ValueError):
            raise mistake(
                f"{value!r} is not a value of the GeneratorParam {name}",
                f"Give it a value like its default, {self._default!r}.",
            ) from None

    # Inside `generate`, the attribute holds the value itself.
    def __get__(self, instance: object, owner: object = None) -> Any:
        return self


class Port:
    """An input or an output, with its types and dimensions where the class fixes them."""

    _is_input = True

    def _fix(self, types: Type | Sequence[Type] | None, dimensions: int | None) -> None:
        self._types = to_types(types)
        self._dimensions = None if dimensions is None or dimensions < 0 else dimensions
        self._declared_at = calling_span()

    def __repr__(self) -> str:
        return f"<halide.{self.__class__.__name__}>"

    def dimensions(self) -> int:
        return -1 if self._dimensions is None else self._dimensions

    def type(self) -> Type:
        return self._types[0] if self._types else Type()


class InputBuffer(Port, ImageParam):
    """Becomes an ImageParam. None leaves the type or the dimensions to `NAME.type`, `NAME.dim`."""

    def __init__(self, type: Type | None, dimensions: int | None) -> None:
        self._fix(type, dimensions)
        self._held = None


class InputScalar(Port, Param):
    """Becomes a Param."""

    def __init__(self, type: Type | None) -> None:
        self._fix(type, 0)


class OutputBuffer(Port, Func):
    """Becomes a Func, which `generate` must define."""

    _is_input = False

    def __init__(self, types: Type | Sequence[Type] | None, dimensions: int | None) -> None:
        self._fix(types, dimensions)


class OutputScalar(OutputBuffer):
    """Becomes a Func of no dimensions, defined as `g.total[()] = ...`."""

    def __init__(self, types: Type | Sequence[Type] | None) -> None:
        super().__init__(types, 0)


def fields_of(cls: type) -> dict[str, GeneratorParam | Port]:
    """In the order of their declarations, those of base classes first."""
    members = {name: each for base in reversed(cls.__mro__) for name, each in vars(base).items()}
    return {name: each for name, each in members.items() if isinstance(each, GeneratorParam | Port)}
