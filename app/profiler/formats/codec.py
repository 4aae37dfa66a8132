"""Dataclasses to JSON and back, which msgspec checks against their type hints.

A dataclass is an object and a named tuple is an array. A field that is missing takes its default
and a key that is unknown is ignored, so files outlive the addition of a field in both directions.
The text itself is left to `json`, since msgspec has no NaN, Infinity or lone surrogates.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar, get_args, get_type_hints

import msgspec
import numpy as np

from ...base.errors import LanescopeError
from ...base.source import Span

T = TypeVar("T")

_TYPE_WORDS = {
    "int": "a 64-bit whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
}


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


def check_version(document: object, newest: int) -> None:
    """Checks the "format" key that every stored document has."""
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise Malformed("it states no format version")
    if version > newest:
        raise NewerFormat(f"it has format {version}, and this release reads up to {newest}")


def to_json(value: object, store_array: Callable[[np.ndarray], object] = np.ndarray.tolist) -> str:
    def plain(item: object) -> object:
        if isinstance(item, np.ndarray):
            return store_array(item)
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, Path):
            return str(item)
        if isinstance(item, LanescopeError):
            return [item.cause, item.span and list(item.span), item.remedy]
        raise TypeError(f"a {type(item).__name__} cannot be stored")

    return json.dumps(msgspec.to_builtins(value, enc_hook=plain), separators=(",", ":"))


def parse_integer(text: str) -> int | float:
    """For `json.loads`. Past 64 bits it gives a float, which no field of whole numbers takes."""
    return number if len(text) <= 20 and -(2**63) <= (number := int(text)) < 2**64 else float(text)


def from_plain(
    kind: type[T], value: object, load_array: Callable[[object], np.ndarray] = np.asarray
) -> T:
    """Builds a `kind` from parsed JSON, or raises `Malformed`."""

    def special(wanted: type, plain: object) -> object:
        if wanted is Path:
            return Path(from_plain(str, plain))
        if wanted is LanescopeError:
            return LanescopeError(*from_plain(tuple[str, Span | None, str], plain))
        return load_array(plain)

    def convert(strict: bool) -> T:
        return msgspec.convert(value, kind, strict=strict, dec_hook=special)

    try:
        try:
            return convert(strict=True)
        except msgspec.ValidationError as error:
            if not re.match(r"Expected `int.*got `float`", str(error)):
                raise
            return convert(strict=False)  # JSON does not tell 3.0 from 3, so files hold both
    except msgspec.ValidationError as error:
        raise _explained(kind, error) from None
    except UnicodeEncodeError:
        raise Malformed("a key or a keyword is not valid text") from None


def _explained(kind: type, error: msgspec.ValidationError) -> BaseException:
    where = found[1] if (found := re.search(r" - at `\$([^`]*)`$", str(error))) else ""
    problem = str(error).removesuffix(f" - at `${where}`")
    if isinstance(cause := error.__cause__, Malformed):
        return cause.inside(where)
    if cause is not None and not isinstance(cause, UnicodeError):  # of `load_array`: a limit
        return cause
    if found := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return Malformed(f"{found[1]!r} is missing", where)
    if found := re.match(r"Invalid enum value (.{,40})", problem):
        choices = " or ".join(map(json.dumps, _choices(kind, re.findall(r"\.(\w+)", where))))
        return Malformed(f"expected {choices or 'another value'}, found {found[1]}", where)
    problem = problem.replace("Expected", "expected").replace(", got", ", found")
    return Malformed(re.sub(r"`([^`]*)`", _in_words, problem), where)


def _in_words(types: re.Match[str]) -> str:
    return " or ".join(_TYPE_WORDS.get(name, name) for name in types[1].split(" | "))


def _choices(hint: object, fields: list[str]) -> Iterator[str]:
    """The values of the `Literal` that a path of field names leads to."""
    if isinstance(hint, str):
        yield hint
    elif fields and hasattr(hint, "__dataclass_fields__"):
        yield from _choices(get_type_hints(hint).get(fields[0]), fields[1:])
    for part in get_args(hint):
        yield from _choices(part, fields)
