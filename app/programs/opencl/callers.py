"""From the calls in an executable or a library to the lines of the user's source."""

from __future__ import annotations

import os
import re
import shutil
from collections import defaultdict
from pathlib import Path

from ...base.compilers import run
from ...base.source import Span
from ...base.user_files import remember_python
from ...engine.runtime.opencl.layer_log import CallAddress
from ..cpp.texts import Texts

_PLACE = re.compile(r"(/.+):([1-9]\d*)(?: \(discriminator \d+\))?")
_SYSTEM = ("/usr/include/", "/usr/lib", "/usr/local/include/", "/lib/", "/lib64/")
_WRAPPERS = ("cl.hpp", "cl2.hpp", "opencl.hpp")  # which projects often keep a copy of
_BATCH = 2000  # addresses on one command line


class Callers:
    """Optimised code has its wrappers inlined, so that a line table alone would lead into
    opencl.hpp. addr2line gives the whole chain, and also finds separate debug files.
    """

    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self._lines: dict[str, list[str]] = {}
        self.newer: set[str] = set()  # sources that were changed after they were built

    def locate(self, frames: set[CallAddress]) -> dict[CallAddress, list[Span]]:
        addresses = defaultdict(list)
        for module, address in frames:
            if not module.startswith(_SYSTEM) and os.path.isfile(module):
                addresses[module].append(address)
        places: dict[CallAddress, list[Span]] = {}
        for module, wanted in addresses.items() if shutil.which("addr2line") else ():
            for first in range(0, len(wanted), _BATCH):
                words = map(hex, wanted[first : first + _BATCH])
                spans: list[Span] = []
                for line in run(["addr2line", "-a", "-i", "-e", module, *words]).output.split("\n"):
                    if line.startswith("0x"):
                        spans = places[CallAddress(module, int(line, 16))] = []
                    elif found := _PLACE.fullmatch(line):
                        spans += self._span(os.path.normpath(found[1]), int(found[2]), module)
        return places

    def _span(self, file: str, number: int, module: str) -> list[Span]:
        path = Path(file)
        if file.startswith(_SYSTEM) or path.name in _WRAPPERS or not self._texts.exists(path):
            return []
        if file not in self._lines:
            remember_python(file, text := self._texts.text(path))
            self._lines[file] = text.split("\n")
        if path.is_file() and path.stat().st_mtime > os.path.getmtime(module):
            self.newer.add(path.name)
        return [
            Span(file, number, len(line) - len(line.lstrip()), number, len(line.rstrip()))
            for line in self._lines[file][number - 1 : number]
        ]
