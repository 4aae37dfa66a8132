"""What a Generator takes, in Python or in C++."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class GeneratorSetting(NamedTuple):
    """Something that NAME=VALUE can set."""

    name: str
    kind: str  # "parameter", "input" or "output"
    type: str  # such as "int32", "bool", "string", "enum" or "uint8 buffer of 2 dimensions"
    default: str  # of a parameter
    choices: tuple[str, ...] = ()  # of an enum


SettingsByGenerator = dict[str, list[GeneratorSetting]]


def port_setting(
    name: str, is_input: bool, is_scalar: bool, types: Iterable[object], dimensions: int | None
) -> GeneratorSetting:
    """A declaration may leave the types and the dimensions open."""
    type = ", ".join(map(str, types))
    if not is_scalar:
        shape = "" if dimensions is None else f" of {dimensions} dimension{'s' * (dimensions != 1)}"
        type = f"{type} buffer{shape}".lstrip()
    return GeneratorSetting(name, "input" if is_input else "output", type, "")
