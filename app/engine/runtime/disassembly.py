"""Decodes the x86-64 object that runs, and finds the Site of each instruction."""

from __future__ import annotations

import bisect
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import iced_x86 as iced
from elftools.elf.elffile import ELFFile

from ...base.errors import LanescopeError
from ...base.source import Site
from ..ir.program import Text

_JUMPS = (iced.FlowControl.CONDITIONAL_BRANCH, iced.FlowControl.UNCONDITIONAL_BRANCH)


class Instruction(NamedTuple):
    decoded: iced.Instruction  # its `ip` is `offset`
    offset: int  # in the object's code section
    function: str
    site: Site | None
    line: int  # in `Disassembly.text`, from 1
    symbol: str | None  # what the linker fills in: a callee, a task or a constant
    is_jump_target: bool


@dataclass
class Disassembly:
    instructions: list[Instruction]  # by offset
    functions: dict[str, range]  # their offsets; `library[name]` less the start gives the base
    text: Text


def can_disassemble(triple: str) -> bool:
    return triple.startswith("x86_64") and "linux" in triple


def disassemble(object_code: bytes, sites: Sequence[Site]) -> Disassembly:
    """`sites` is `LlvmModule.sites`."""
    if not object_code.startswith(b"\x7fELF"):
        raise LanescopeError("machine code can be decoded only on Linux")
    elf: Any = ELFFile(io.BytesIO(object_code))
    if elf["e_machine"] != "EM_X86_64":
        raise LanescopeError("machine code can be decoded only for x86-64")
    code = elf.get_section_by_name(".text").data()
    symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
    functions = {
        symbol.name: range(symbol["st_value"], symbol["st_value"] + symbol["st_size"])
        for symbol in sorted(symbols, key=lambda symbol: symbol["st_value"])
        if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"]
    }
    writer = _Writer(functions, _relocations(elf, symbols), _line_table(elf), sites)
    for name, span in functions.items():
        decoder = iced.Decoder(64, code[span.start : span.stop], ip=span.start)
        writer.add_function(name, list(decoder))
    return writer.result


def _relocations(elf: Any, symbols: list[Any]) -> dict[int, str]:
    """The symbol that belongs at each offset of the code."""
    table = elf.get_section_by_name(".rela.text")
    found = {}
    for entry in table.iter_relocations() if table else ():
        symbol = symbols[entry["r_info_sym"]]
        name = symbol.name or elf.get_section(symbol["st_shndx"]).name
        found[entry["r_offset"]] = name
    return found


def _line_table(elf: Any) -> dict[int, int]:
    """The debug line that starts at each offset."""
    if elf.get_section_by_name(".debug_line") is None:
        return {}
    debug = elf.get_dwarf_info()
    starts = {}
    for unit in debug.iter_CUs():
        for entry in debug.line_program_for_CU(unit).get_entries():
            if entry.state is not None and not entry.state.end_sequence:
                starts[entry.state.address] = entry.state.line
    return starts


class _Writer:
    def __init__(
        self,
        functions: dict[str, range],
        relocations: dict[int, str],
        lines: dict[int, int],
        sites: Sequence[Site],
    ) -> None:
        self.result = Disassembly([], functions, Text([], []))
        self._starts = {span.start: name for name, span in functions.items()}
        self._relocations, self._relocated = relocations, sorted(relocations)
        self._lines, self._sites = lines, sites
        self._labels: dict[int, str] = {}
        self._formatter = formatter = iced.Formatter(iced.FormatterSyntax.INTEL)
        formatter.hex_prefix, formatter.hex_suffix = "0x", ""
        formatter.uppercase_hex = formatter.show_branch_size = False
        formatter.space_after_operand_separator = formatter.rip_relative_addresses = True

    def add_function(self, name: str, decoded: list[iced.Instruction]) -> None:
        targets = {one.near_branch_target for one in decoded if one.flow_control in _JUMPS}
        for target in sorted(targets - self._labels.keys()):
            self._labels[target] = f".L{len(self._labels) + 1}"
        text = self.result.text
        if text.lines:
            self._add_line("", None)
        self._add_line(f"{name}:", None)
        site = None
        for one in decoded:
            if (line := self._lines.get(one.ip)) is not None:
                site = self._sites[line - 1] if 0 < line <= len(self._sites) else None
            if one.ip in targets:
                self._add_line(f"{self._labels[one.ip]}:", None)
            symbol = self._symbol(one)
            self._add_line(f"    {self._format(one, symbol)}", site)
            self.result.instructions.append(
                Instruction(one, one.ip, name, site, len(text.lines), symbol, one.ip in targets)
            )

    def _add_line(self, line: str, site: Site | None) -> None:
        self.result.text.lines.append(line)
        self.result.text.sites.append(site)

    def _symbol(self, one: iced.Instruction) -> str | None:
        index = bisect.bisect_left(self._relocated, one.ip)
        if index < len(self._relocated) and self._relocated[index] < one.next_ip:
            return self._relocations[self._relocated[index]]
        if one.is_ip_rel_memory_operand:
            return self._starts.get(one.ip_rel_memory_address)
        return self._starts.get(one.near_branch_target) if one.is_call_near else None

    def _format(self, one: iced.Instruction, symbol: str | None) -> str:
        mnemonic = self._formatter.format_mnemonic(one)
        operands = self._formatter.format_all_operands(one)
        if symbol and one.is_ip_rel_memory_operand:
            before, _, rest = operands.partition("[rip")
            operands = f"{before}[rip+{symbol}]{rest.partition(']')[2]}"
        elif symbol and (one.is_call_near or one.flow_control in _JUMPS):
            operands = symbol
        elif one.flow_control in _JUMPS:
            operands = self._labels[one.near_branch_target]
        return f"{mnemonic} {operands}".rstrip()
