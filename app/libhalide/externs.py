"""Loads a program's own extern functions, for Halide's code to call."""

from __future__ import annotations

import ctypes
import io
import os
from collections.abc import Collection
from functools import cache

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from ..base.errors import HalideError
from .recipes import Externs


@cache
def load_externs(externs: Externs, for_all: bool = False) -> ctypes.CDLL:
    """`for_all` lets the JIT find them. A lasting process would then keep those of an old edit."""
    descriptor = os.memfd_create("externs")  # it stays open, so its name stays its own
    with open(descriptor, "wb", closefd=False) as file:
        file.write(externs.library)
    try:
        mode = ctypes.RTLD_GLOBAL if for_all else ctypes.RTLD_LOCAL
        loaded = ctypes.CDLL(f"/proc/self/fd/{descriptor}", mode)
    except OSError as error:
        raise HalideError(f"the program's extern functions cannot be loaded: {error}") from None
    base = ctypes.c_size_t.from_address(loaded._handle).value  # a link map's first field
    for offset, content in externs.variables:
        ctypes.memmove(base + offset, content, len(content))
    return loaded


def extern_addresses(externs: Externs | None, object_code: bytes) -> dict[str, int]:
    """Of the functions that the object needs and the library has."""
    if externs is None:
        return {}
    loaded = load_externs(externs)
    return {
        name: ctypes.cast(loaded[name], ctypes.c_void_p).value or 0
        for name in _called_by(object_code)
        if hasattr(loaded, name)
    }


def missing_externs(object_code: bytes, given: Collection[str]) -> list[str]:
    """Those that the object needs, and that are neither given nor loaded in this process."""
    loaded = ctypes.CDLL(None)
    return [
        name for name in _called_by(object_code) if not (name in given or hasattr(loaded, name))
    ]


def _called_by(object_code: bytes) -> list[str]:
    """Leaves out Halide's runtime, and what the linker supplies."""
    table = ELFFile(io.BytesIO(object_code)).get_section_by_name(".symtab")
    symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
    needed = (each.name for each in symbols if each["st_shndx"] == "SHN_UNDEF" and each.name)
    return [name for name in needed if not name.startswith(("halide_", "_GLOBAL_OFFSET"))]
