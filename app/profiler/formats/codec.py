"""Dataclasses to JSON and back, checked against their type hints.

A dataclass is an object and a named tuple is an array. A field that is missing takes its default
and a key that is unknown is ignored, so files outlive the addition of a field in both directions.
"""

from __future__ import annotations

import dataclasses
import json
import types
from collections.abc import Callable
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

T = TypeVar("T")
Converter = Callable[[Any], Any]


class Malformed(ValueError):
    """Data that breaks its format. `where` leads to the value at fault."""

    def __init__(self, problem: str, where: str = "") -> None:
        super().__init__(problem, where)
        self.problem, self.where = problem, where

    def inside(self, step: str) -> Malformed:
        return Malformed(self.problem, step + self.where)

    def __str__(self) -> str:
        return f"{self.where.lstrip('.')}: {self.problem}" if self.where else self.problem


class NewerFormat(ValueError):
    """A file from a later release."""


def check_version(document: Any, newest: int) -> None:
    """Checks the "format" key that every stored document has."""
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise Malformed("it states no format version")
    if version > newest:
        raise NewerFormat(f"it has format {version}, and this release reads up to {newest}")


def to_json(value: object, store_array: Callable[[np.ndarray], Any] = np.ndarray.tolist) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return store_array(item)
        if isinstance(item, np.generic):
            return item.item()
        return {name: getattr(item, name) for name in _field_names(type(item))}

    return json.dumps(value, default=plain, separators=(",", ":"))


def from_plain(kind: type[T], value: Any, load_array: Converter = np.asarray) -> T:
    """Builds a `kind` from parsed JSON, or raises `Malformed`."""
    return _Converters(load_array).of(kind)(value)


_FIELD_NAMES: dict[type, tuple[str, ...]] = {}
_HINTS: dict[type, dict[str, Any]] = {}


def _field_names(kind: type) -> tuple[str, ...]:
    if kind not in _FIELD_NAMES:
        _FIELD_NAMES[kind] = tuple(field.name for field in dataclasses.fields(kind) if field.init)
    return _FIELD_NAMES[kind]


def _hints(kind: type) -> dict[str, Any]:
    if kind not in _HINTS:
        _HINTS[kind] = get_type_hints(kind)
    return _HINTS[kind]


class _Converters:
    """Makes one checking function for each type, so that hints are not walked for each value."""

    def __init__(self, load_array: Converter) -> None:
        self._made: dict[Any, Converter] = {
            np.ndarray: load_array,
            Any: lambda value: value,
            str: _exactly(str, "text"),
            bool: _exactly(bool, "true or false"),
            type(None): _exactly(type(None), "null"),
            int: _integer,
            float: _number,
        }

    def of(self, hint: Any) -> Converter:
        if hint not in self._made:
            self._made[hint] = lambda value: self._made[hint](value)  # for types that nest
            self._made[hint] = self._make(hint)
        return self._made[hint]

    def _make(self, hint: Any) -> Converter:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Literal:
            return _one_of(arguments)
        if origin in (Union, types.UnionType):
            return self._union(arguments)
        if origin is list or (origin is tuple and arguments[-1:] == (...,)):
            return _sequence(origin, self.of(arguments[0]))
        if origin is tuple:
            return _row([self.of(part) for part in arguments], len(arguments), lambda *row: row)
        if origin is dict and arguments[0] is str:
            return _mapping(self.of(arguments[1]))
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            return _record(hint, {name: self.of(_hints(hint)[name]) for name in _field_names(hint)})
        if hasattr(hint, "_fields"):
            parts = [self.of(_hints(hint)[name]) for name in hint._fields]
            return _row(parts, len(parts) - len(hint._field_defaults), hint)
        raise TypeError(f"{hint} cannot be stored")

    def _union(self, options: tuple[Any, ...]) -> Converter:
        unchanged = {option for option in options if option in (str, bool, float, type(None))}
        converters = [self.of(option) for option in options if option is not type(None)]

        def convert(value: Any) -> Any:
            if type(value) in unchanged:
                return value
            for converter in converters[:-1]:
                try:
                    return converter(value)
                except Malformed:
                    continue
            return converters[-1](value)

        return convert


def _expected(what: str, value: Any) -> Malformed:
    if isinstance(value, list | dict):
        found = "a list" if isinstance(value, list) else "an object"
    else:
        found = json.dumps(value, default=str)
    return Malformed(f"expected {what}, found {found[:40]}")


def _exactly(kind: type, what: str) -> Converter:
    def convert(value: Any) -> Any:
        if type(value) is not kind:
            raise _expected(what, value)
        return value

    return convert


def _integer(value: Any) -> int:
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not int or not -(2**63) <= value < 2**64:
        raise _expected("a 64-bit whole number", value)
    return value


def _number(value: Any) -> float:
    if type(value) is float or (type(value) is int and value.bit_length() < 1000):
        return float(value)
    raise _expected("a number", value)


def _one_of(choices: tuple[Any, ...]) -> Converter:
    def convert(value: Any) -> Any:
        if value not in choices:
            raise _expected(" or ".join(map(json.dumps, choices)), value)
        return value

    return convert


def _sequence(kind: Any, item: Converter) -> Converter:
    def convert(value: Any) -> Any:
        if type(value) is not list:
            raise _expected("a list", value)
        items = []
        try:
            for element in value:
                items.append(item(element))
        except Malformed as error:
            raise error.inside(f"[{len(items)}]") from None
        return kind(items)

    return convert


def _row(parts: list[Converter], least: int, build: Callable[..., Any]) -> Converter:
    def convert(value: Any) -> Any:
        if type(value) is not list or len(value) < least:
            raise _expected(f"a list of {len(parts)}", value)
        return build(*[part(element) for part, element in zip(parts, value, strict=False)])

    return convert


def _mapping(item: Converter) -> Converter:
    def convert(value: Any) -> Any:
        if type(value) is not dict:
            raise _expected("an object", value)
        items = {}
        for key, element in value.items():
            try:
                items[key] = item(element)
            except Malformed as error:
                raise error.inside(f"[{key[:40]!r}]") from None
        return items

    return convert


def _record(kind: Any, parts: dict[str, Converter]) -> Converter:
    required = [
        field.name
        for field in dataclasses.fields(kind)
        if field.init and field.default is field.default_factory is dataclasses.MISSING
    ]

    def convert(value: Any) -> Any:
        if type(value) is not dict:
            raise _expected("an object", value)
        for name in required:
            if name not in value:
                raise Malformed(f"{name!r} is missing")
        fields = {}
        for name, part in parts.items():
            if name in value:
                try:
                    fields[name] = part(value[name])
                except Malformed as error:
                    raise error.inside(f".{name}") from None
        return kind(**fields)

    return convert
