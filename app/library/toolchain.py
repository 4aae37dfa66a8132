"""The C compiler, archiver and emulator for a library's machine, at work in one folder."""

from __future__ import annotations

import itertools
import platform
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..base.compilers import Compiler, find_compiler, run
from ..base.errors import LanescopeError

_C_FLAGS = ("-std=gnu11", "-O2", "-fPIC")
_compiled: dict[object, bytes] = {}


class Toolchain:
    def __init__(self, machine: str, folder: Path) -> None:
        self.machine, self._folder = machine, folder
        self._is_native = machine == platform.machine()
        self._compiler = find_compiler("C") if self._is_native else _cross_compiler(machine)
        self._archiver = self._run("-print-prog-name=ar").strip()
        self._numbers = itertools.count()
        self.libraries: list[str] = []  # that the latest program needed

    @property
    def emulator(self) -> list[str] | None:
        """What runs its programs here: empty if nothing need, and None if nothing can."""
        if self._is_native:
            return []
        path = shutil.which(f"qemu-{self.machine}")
        return [path] if path else None

    def write(self, name: str, content: str | bytes) -> Path:
        """A file that C sources can include."""
        path = self._folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def compile(self, source: str, *flags: str) -> bytes:
        path = self.write("lanescope.c", source)
        self._run(*_C_FLAGS, *flags, "-I", self._folder, "-c", path, "-o", path.with_suffix(".o"))
        return path.with_suffix(".o").read_bytes()

    def compile_once(self, source: str, *flags: str) -> bytes:
        """For a source whose headers are the same for every library."""
        key = self._compiler.command, source, flags
        if key not in _compiled:
            _compiled[key] = self.compile(source, *flags)
        return _compiled[key]

    def archive(self, members: Mapping[str, bytes]) -> Path:
        path = self._folder / f"library{next(self._numbers)}.a"
        paths = [self.write(name, content) for name, content in members.items()]
        status, output = run([self._archiver, "rcsD", path, *paths])
        if status:
            raise LanescopeError(f"the archiver failed:\n{output.strip()}")
        return path

    def link(self, main: bytes, archives: Sequence[Path]) -> Path:
        """Static for another machine, so that the emulator needs none of its libraries."""
        path = self._folder / f"program{next(self._numbers)}"
        static = [] if self._is_native else ["-static"]
        words: list[str | Path] = [*static, "-o", path, self.write("main.o", main), *archives]
        self.libraries = ["-lpthread", "-ldl"]
        if self._compiler.run([*words, *self.libraries]).status:
            self.libraries.append("-lm")
            self._run(*words, *self.libraries)
        return path

    def _run(self, *arguments: str | Path) -> str:
        status, output = self._compiler.run(arguments)
        if status:
            raise LanescopeError(f"the C compiler failed:\n{output.strip()}")
        return output


def _cross_compiler(machine: str) -> Compiler:
    name = f"{machine}-linux-gnu-gcc"
    if not (path := shutil.which(name)):
        package = f"gcc-{machine.replace('_', '-')}-linux-gnu qemu-user"
        raise LanescopeError(
            f"a library for {machine} needs {name}, which is not installed",
            remedy=f"Install it with `sudo apt install {package}`.",
        )
    return Compiler((path,), name)
