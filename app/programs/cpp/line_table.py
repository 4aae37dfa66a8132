"""The line and column of each address in an executable, from its debug information."""

from __future__ import annotations

import bisect
import itertools
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from elftools.dwarf.lineprogram import LineProgram
from elftools.elf.elffile import ELFFile


class Point(NamedTuple):
    file: Path
    line: int
    byte: int  # in its line, from 0


class LineTable:
    """Knows only the code of `files`."""

    def __init__(self, executable: Path, files: Collection[Path]) -> None:
        self._rows: list[tuple[int, int, Point]] = []  # from one address up to another
        with executable.open("rb") as stream:
            debug = ELFFile(stream).get_dwarf_info(relocate_dwarf_sections=False)
            for unit in debug.iter_CUs():
                if program := debug.line_program_for_CU(unit):
                    self._add(program, files)
        self._rows.sort()

    def point_at(self, address: int) -> Point | None:
        index = bisect.bisect_right(self._rows, address, key=lambda row: row[0]) - 1
        return self._rows[index][2] if index >= 0 and address < self._rows[index][1] else None

    def _add(self, program: LineProgram, files: Collection[Path]) -> None:
        folders = list(program["include_directory"])
        first = 0 if program["version"] >= 5 else 1
        own = {}
        for number, entry in enumerate(program["file_entry"], first):
            folder = folders[entry.dir_index - first] if entry.dir_index >= first else b""
            path = Path(os.fsdecode(os.path.normpath(os.path.join(folder, entry.name))))
            if path in files:
                own[number] = path
        if not own:
            return
        states = [entry.state for entry in program.get_entries() if entry.state]
        is_dropped, is_first = False, True
        for state, following in itertools.pairwise(states):
            if is_first:  # the linker leaves a function that it has dropped at address 0
                is_dropped = state.address == 0
            is_first = state.end_sequence
            is_code = not (is_dropped or is_first) and following.address > state.address
            if is_code and state.file in own and state.line:
                point = Point(own[state.file], state.line, max(state.column - 1, 0))
                self._rows.append((state.address, following.address, point))
