"""Decodes an object from any compiler, and finds the place of each instruction."""

from __future__ import annotations

import bisect
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import Symbol, SymbolTableSection

from ...base.errors import LanescopeError
from ...base.source import Site
from ..ir.program import Text
from .decoding import Decoded, Flow, decode

if TYPE_CHECKING:
    from ..codegen.llvm import ModulePart
    from .compiled import Compiled

_JUMPS = (Flow.BRANCH, Flow.JUMP)
# By ELF's name for a machine: what to add to a relocation's addend, for the address that it means.
_ADDEND_BIAS = {"EM_X86_64": 4, "EM_AARCH64": 0}


class InstructionPlace(NamedTuple):
    site: Site | None = None
    loop: str | None = None  # the innermost around it, where the compiler says


# Gives the place of each of a function's instructions.
Locate = Callable[[str, Sequence[Decoded]], Sequence[InstructionPlace]]


class Instruction(NamedTuple):
    decoded: Decoded  # its `ip` is `offset`
    offset: int  # in the objects' code sections, laid end to end
    function: str
    site: Site | None
    line: int  # in `Disassembly.text`, from 1
    symbol: str | None  # what the linker fills in: a callee, a task or a constant
    is_jump_target: bool
    loop: str | None


@dataclass
class Disassembly:
    instructions: list[Instruction]  # by offset
    sections: dict[str, range]  # their offsets
    functions: dict[str, range]
    text: Text


def can_disassemble(triple: str) -> bool:
    return triple.startswith(("x86_64", "aarch64")) and "linux" in triple


def disassemble(object_code: bytes, locate: Locate | None = None) -> Disassembly:
    return _disassemble_all([(object_code, locate)])


def disassemble_compiled(compiled: Compiled) -> Disassembly:
    return disassemble_parts(compiled.objects, compiled.module.parts)


def disassemble_parts(objects: Sequence[bytes], parts: Sequence[ModulePart]) -> Disassembly:
    """Our compiler writes the number of each Site as a debug line."""

    def locator(object_code: bytes, sites: Sequence[Site]) -> Locate:
        lines = debug_lines(object_code)
        return lambda function, _: [
            InstructionPlace(sites[n - 1] if 0 < n <= len(sites) else None)
            for _, n in lines[function]
        ]

    pairs = zip(objects, parts, strict=True)
    return _disassemble_all([(code, locator(code, part.sites)) for code, part in pairs])


def _disassemble_all(objects: Sequence[tuple[bytes, Locate | None]]) -> Disassembly:
    result, labels, end = Disassembly([], {}, {}, Text([], [])), dict[int, str](), 0
    for number, (object_code, locate) in enumerate(objects):
        elf = _open(object_code)
        layout = _lay_out(elf, end)
        end = len(layout.code)
        result.sections |= {
            name + f".{number}" * bool(number): span for name, span in layout.sections.items()
        }
        result.functions |= layout.functions
        writer = _Writer(result, dict(_relocations(elf, layout)), labels)
        for name, decoded in layout.decode():
            places = locate(name, decoded) if locate else [InstructionPlace()] * len(decoded)
            writer.add_function(name, decoded, places)
    return result


def debug_lines(object_code: bytes) -> dict[str, list[tuple[Decoded, int]]]:
    """Each function's instructions with their lines, or 0, in an object with one code section."""
    elf = _open(object_code)
    starts = _line_table(elf)
    functions: dict[str, list[tuple[Decoded, int]]] = {}
    for name, decoded in _lay_out(elf).decode():
        line = 0
        functions[name] = [(one, line := starts.get(one.ip, line)) for one in decoded]
    return functions


class _Layout(NamedTuple):
    code: bytes  # the code sections, end to end
    starts: dict[int, int]  # by a section's number
    sections: dict[str, range]
    functions: dict[str, range]
    symbols: list[Symbol]
    machine: str

    def decode(self) -> Iterator[tuple[str, list[Decoded]]]:
        for name, span in self.functions.items():
            yield name, decode(self.machine, self.code[span.start : span.stop], span.start)


def _lay_out(elf: ELFFile, start: int = 0) -> _Layout:
    code, sections, starts = bytearray(start), {}, {}
    for number, section in enumerate(elf.iter_sections()):
        if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR and section["sh_size"]:
            starts[number] = len(code)
            code += section.data()
            sections[section.name] = range(starts[number], len(code))
    tables = (each for each in elf.iter_sections() if isinstance(each, SymbolTableSection))
    symbols = [symbol for table in tables for symbol in table.iter_symbols()]
    found = sorted(
        (starts[symbol["st_shndx"]] + symbol["st_value"], symbol["st_size"], symbol.name)
        for symbol in symbols
        if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_shndx"] in starts
    )
    functions = {name: range(start, start + size) for start, size, name in found if size}
    return _Layout(bytes(code), starts, sections, functions, symbols, elf["e_machine"])


def _open(object_code: bytes) -> ELFFile:
    if not object_code.startswith(b"\x7fELF"):
        raise LanescopeError("machine code can be decoded only on Linux")
    elf = ELFFile(io.BytesIO(object_code))
    if elf["e_machine"] not in _ADDEND_BIAS:
        raise LanescopeError("machine code can be decoded only for x86-64 and AArch64")
    return elf


def _relocations(elf: ELFFile, layout: _Layout) -> Iterator[tuple[int, str]]:
    """The symbol that belongs at each offset of the code."""
    symbols, starts = layout.symbols, layout.starts
    by_start = {span.start: name for name, span in layout.functions.items()}
    for table in elf.iter_sections():
        if not isinstance(table, RelocationSection) or table["sh_info"] not in starts:
            continue
        for entry in table.iter_relocations():
            symbol = symbols[entry["r_info_sym"]]
            name, section = symbol.name, symbol["st_shndx"]
            if not name and section in starts:  # a local function
                offset = entry["r_addend"] + _ADDEND_BIAS[layout.machine]
                name = by_start.get(starts[section] + offset, "")
            yield (
                starts[table["sh_info"]] + entry["r_offset"],
                name or elf.get_section(section).name,
            )


def _line_table(elf: ELFFile) -> dict[int, int]:
    """The debug line that starts at each offset, in an object with one code section."""
    if elf.get_section_by_name(".debug_line") is None:
        return {}
    debug = elf.get_dwarf_info()
    starts = {}
    for unit in debug.iter_CUs():
        program = debug.line_program_for_CU(unit)
        for entry in program.get_entries() if program else ():
            if entry.state is not None and not entry.state.end_sequence:
                starts[entry.state.address] = entry.state.line
    return starts


class _Writer:
    def __init__(
        self, result: Disassembly, relocations: dict[int, str], labels: dict[int, str]
    ) -> None:
        self.result = result
        self._starts = {span.start: name for name, span in result.functions.items()}
        self._relocations, self._relocated = relocations, sorted(relocations)
        self._labels = labels

    def add_function(
        self, name: str, decoded: list[Decoded], places: Sequence[InstructionPlace]
    ) -> None:
        jumps = (one for one in decoded if one.flow in _JUMPS and not self._symbol(one))
        targets = {one.target or 0 for one in jumps}
        for target in sorted(targets - self._labels.keys()):
            self._labels[target] = f".L{len(self._labels) + 1}"
        text = self.result.text
        if text.lines:
            self._add_line("", None)
        self._add_line(f"{name}:", None)
        for one, (site, loop) in zip(decoded, places, strict=True):
            if is_target := one.ip in targets:
                self._add_line(f"{self._labels[one.ip]}:", None)
            symbol = self._symbol(one)
            label = self._labels[one.target or 0] if one.flow in _JUMPS and not symbol else None
            self._add_line(f"    {one.text(symbol or label)}", site)
            self.result.instructions.append(
                Instruction(one, one.ip, name, site, len(text.lines), symbol, is_target, loop)
            )

    def _add_line(self, line: str, site: Site | None) -> None:
        self.result.text.lines.append(line)
        self.result.text.sites.append(site)

    def _symbol(self, one: Decoded) -> str | None:
        index = bisect.bisect_left(self._relocated, one.ip)
        if index < len(self._relocated) and self._relocated[index] < one.ip + one.size:
            return self._relocations[self._relocated[index]]
        target = None if one.flow in _JUMPS else one.target
        return None if target is None else self._starts.get(target)
