"""Reads from a waiting program the global variables that its extern functions use."""

from __future__ import annotations

import io
import re
import struct
from collections import Counter
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from .connection import Connection
from .messages import Stretch

_AT_ENTRY = 9  # in the auxiliary vector
_GUARD = "_ZGV"  # starts the symbol that says whether a static local is initialised


class Variables(NamedTuple):
    contents: tuple[tuple[int, bytes], ...]  # each with its offset in the library
    with_pointers: list[str]  # the identifiers of those that mean nothing in another process


class SharedVariables:
    """The writable variables that an executable and a library of the same sources both have."""

    def __init__(self, executable: Path, library: bytes) -> None:
        with executable.open("rb") as file:
            self._entry, self._own = ELFFile(file)["e_entry"], _variables(file)
        self._offsets = {
            name: place.address
            for name, place in _variables(io.BytesIO(library)).items()
            if name in self._own and self._own[name].size == place.size
        }

    def read(self, connection: Connection) -> Variables:
        process = Path(f"/proc/{connection.process_id}")
        auxiliary = dict(struct.iter_unpack("QQ", (process / "auxv").read_bytes()))
        base = auxiliary[_AT_ENTRY] - self._entry
        mappings = re.findall(rb"(?m)^(\w+)-(\w+) ", (process / "maps").read_bytes())
        ends = np.array([int(end, 16) for pair in mappings for end in pair], np.uint64)
        plain: dict[str, bytes] = {}
        for name in self._offsets:
            address, size = self._own[name]
            data = connection.read(Stretch(base + address, size))
            words = np.frombuffer(data, np.uint64, size // 8)
            if not (np.searchsorted(ends, words, "right") % 2).any():  # none is an address
                plain[name] = data
        contents = tuple(
            (self._offsets[name], data)
            for name, data in plain.items()
            if not name.startswith(_GUARD) or name.replace(_GUARD, "_Z", 1) in plain
        )
        others = (name for name in self._offsets if name not in plain and "halide_" not in name)
        return Variables(contents, sorted(filter(None, map(_identifier, others))))


def _variables(file: IO[bytes]) -> dict[str, Stretch]:
    """Leaves out a name that the static variables of several sources share."""
    elf = ELFFile(file)
    table = elf.get_section_by_name(".symtab")
    sections = {elf.get_section_index(name) for name in (".data", ".bss")}
    found = [
        (symbol.name, Stretch(symbol["st_value"], symbol["st_size"]))
        for symbol in (table.iter_symbols() if isinstance(table, SymbolTableSection) else ())
        if symbol["st_shndx"] in sections and symbol["st_size"]
    ]
    counts = Counter(name for name, _ in found)
    return {name: place for name, place in found if counts[name] == 1}


def _identifier(symbol: str) -> str:
    """`table`, of `_ZN2fxL5tableE`. Empty for what the compiler made."""
    if not symbol.startswith("_Z"):
        return symbol if re.fullmatch(r"[A-Za-z]\w*", symbol) else ""
    name, rest = "", symbol.replace("B5cxx11", "")
    while length := re.search(r"[1-9]\d*", rest):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end] or name, rest[end:]
    return name
