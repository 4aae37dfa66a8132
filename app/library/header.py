"""The library's header."""

from __future__ import annotations

import re

from ..libhalide.installation import install_dir
from .interface import Argument, Interface
from .runtime import resource

_HEADER = """\
// Written by `lanescope build`.
#ifndef LANESCOPE_LIBRARY_{name}_H
#define LANESCOPE_LIBRARY_{name}_H
#include <stdbool.h>
#include <stdint.h>

struct halide_buffer_t;
struct halide_filter_metadata_t;

#ifndef HALIDE_FUNCTION_ATTRS
#define HALIDE_FUNCTION_ATTRS
#endif

#ifdef __cplusplus
extern "C" {{
#endif

HALIDE_FUNCTION_ATTRS
{prototype};

HALIDE_FUNCTION_ATTRS
int {name}_argv(void **args);

HALIDE_FUNCTION_ATTRS
const struct halide_filter_metadata_t *{name}_metadata(void);

#ifdef __cplusplus
}}
#endif

{runtime}
#endif
"""
_HALIDES_IF_ANY = """\
#ifdef __has_include
#if __has_include("HalideRuntime.h")
#include "HalideRuntime.h"
#endif
#endif
"""


def header_text(interface: Interface, name: str, has_halide: bool, has_runtime: bool) -> str:
    """As Halide's does, it declares the runtime if the library holds one."""
    runtime = ""
    if has_runtime and has_halide:
        runtime = (install_dir() / "include" / "HalideRuntime.h").read_text(encoding="utf-8")
    elif has_runtime:
        runtime = _HALIDES_IF_ANY + resource("abi.h")
    declared = prototype(interface, name, parameter_names(interface))
    return _HEADER.format(name=name, prototype=declared, runtime=runtime)


def parameter_names(interface: Interface) -> list[str]:
    names: list[str] = []
    for each in interface.public:
        word = re.sub(r"\W", "_", each.name, flags=re.ASCII)
        word = "_" * (word[0] != "_") + word + "_buffer" * (each.dimensions is not None)
        names.append(word + f"_{len(names)}" * (word in names))
    return names


def prototype(interface: Interface, name: str, parameters: list[str]) -> str:
    pairs = zip(interface.public, parameters, strict=True)
    return f"int {name}({', '.join(_c_type(each) + word for each, word in pairs)})"


def _c_type(argument: Argument) -> str:
    type = argument.slot.type
    if argument.dimensions is not None:
        return "struct halide_buffer_t *"
    if type.kind == "handle":
        return "void const *"
    if type.is_float:
        return "float " if type.bits == 32 else "double "
    return "bool " if type.is_bool else f"{'' if type.is_signed else 'u'}int{type.bits}_t "
