"""Chooses which of a C++ file's Generators to build, and with what, as is done for Python's."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ... import halide as hl
from ...base.errors import HalideError, LanescopeError
from ...base.generator_settings import GeneratorSetting, port_setting
from ...halide.expressions.diagnostics import listed
from ...halide.generators.arguments import GeneratorArguments, check_names
from ...halide.generators.build import is_autoscheduler_param
from .expressions import type_of
from .messages import GeneratorDump, GeneratorParamDump, PortDump
from .toolchain import HalideBuild

_OF_PORTS = re.compile(r"(.*)\.(type|dim|size)")
_LEFT_OPEN = re.compile(r"specify '(\w+\.(type|dim|size))'")
_EXAMPLES = {"type": "uint8", "dim": "2", "size": "3"}
_TYPE_CALL = re.compile(r"(?:Halide::)?(Int|UInt|Float|BFloat)\((\d+)\)")


class Order(NamedTuple):
    """One Generator to build."""

    words: list[str]  # for the shim
    arguments: GeneratorArguments
    params: dict[str, str]  # its GeneratorParams, given or not


def settings_of(generator: GeneratorDump) -> list[GeneratorSetting]:
    return [*map(_param_setting, generator.params), *map(_port_setting, generator.ports)]


def _param_setting(param: GeneratorParamDump) -> GeneratorSetting:
    default, choices = param.default, tuple(re.findall(r'"(.*)"\},', param.declarations))
    type = re.sub(r"_t$|^std::|^Halide::", "", param.c_type)
    if choices:
        type, default = "enum", default.rpartition("::")[2]
    elif found := _TYPE_CALL.fullmatch(default):
        default = found[1].lower() + found[2]
    elif type == "float":
        default = default.removesuffix("f").removesuffix(".")
    elif type == "string":
        default = default[1:-1]
    elif type == "LoopLevel":
        default = next((each for each in ("root", "inlined") if each in default), "")
    return GeneratorSetting(param.name, "parameter", type, default, choices)


def _port_setting(port: PortDump) -> GeneratorSetting:
    types = map(type_of, port.types)
    return port_setting(port.name, port.is_input, port.is_scalar, types, port.dimensions)


def orders_for(
    generators: Sequence[GeneratorDump],
    given: Mapping[str, str],
    name: str | None,
    target: str,
    halide: HalideBuild,
) -> list[Order]:
    """For the named Generator, or else for each that is not an alias."""
    if name is not None and name not in (names := [each.name for each in generators]):
        raise HalideError(f"there is no generator called {name}", None, f"Try: {listed(names)}.")
    chosen = [each for each in generators if each.name == name or not (name or each.is_alias)]
    autoscheduler = given.get("autoscheduler", "")
    plugin = str(halide.plugin(autoscheduler) or "")
    if autoscheduler and not plugin:
        known = "Halide has Adams2019, Anderson2021, Li2018 and Mullapudi2016."
        raise HalideError(f"there is no autoscheduler called {autoscheduler}", None, known)
    orders = []
    for generator in chosen:
        arguments = GeneratorArguments(generator.name, given)
        params = _types_of_files(generator, arguments) | _params_of(generator, given)
        words = [word for pair in params.items() for word in pair]
        words = [generator.name, given.get("target", target), plugin, *words]
        defaults = {each.name: each.default for each in map(_param_setting, generator.params)}
        orders.append(Order(words, arguments, defaults | params))
    return orders


def check_arguments(
    generators: Sequence[GeneratorDump], built: Mapping[str, Sequence[str]], given: Sequence[str]
) -> None:
    """`built` has the ports of each that was built, with those that `configure` added."""
    declared = (
        each
        for generator in generators
        if generator.name in built
        for each in settings_of(generator)
    )
    accepted = [*(each.name for each in declared), *(p for ports in built.values() for p in ports)]
    check_names((key for key in given if key != "target"), list(built), accepted)


def in_generator(name: str, error: LanescopeError) -> HalideError:
    """Halide's error does not say whose it is, and has no line if a declaration is at fault."""
    found = _LEFT_OPEN.search(error.cause)
    remedy = f"Give it among the arguments: -- {found[1]}={_EXAMPLES[found[2]]}" if found else ""
    return HalideError(f"in the generator {name}: {error.cause}", error.span, remedy)


def _params_of(generator: GeneratorDump, given: Mapping[str, str]) -> dict[str, str]:
    params, ports = ({each.name for each in own} for own in (generator.params, generator.ports))

    def is_its_own(key: str) -> bool:
        of_port = _OF_PORTS.fullmatch(key)
        return key in params or is_autoscheduler_param(key) or bool(of_port and of_port[1] in ports)

    return {key: value for key, value in given.items() if is_its_own(key)}


def _types_of_files(generator: GeneratorDump, arguments: GeneratorArguments) -> dict[str, str]:
    """A file also gives the type and the dimensions that a declaration leaves open."""
    found = {}
    for port in generator.ports:
        if port.is_input and not port.is_scalar and (file := arguments.read_file(port.name)):
            if not port.types:
                found[f"{port.name}.type"] = str(hl.Buffer(file.array).type())
            if port.dimensions is None:
                found[f"{port.name}.dim"] = str(file.array.ndim)
    return found
