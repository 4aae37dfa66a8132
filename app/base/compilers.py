"""The system's C and C++ compilers."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from .errors import LanescopeError
from .files import PathLike
from .processes import Child

# The variable that names one, its usual names, and its Debian package.
_COMPILERS = {
    "C": ("CC", ("gcc", "cc", "clang"), "gcc"),
    "C++": ("CXX", ("g++", "c++", "clang++"), "g++"),
}


class Finished(NamedTuple):
    status: int
    output: str


class Compiler(NamedTuple):
    command: tuple[str, ...]
    version: str

    def run(self, arguments: Sequence[PathLike]) -> Finished:
        return run([*self.command, *arguments])

    def start(self, arguments: Sequence[PathLike]) -> Child:
        return _start([*self.command, *arguments])

    def has_library(self, name: str) -> bool:
        return _has_library(self, name)


def _start(command: Sequence[PathLike]) -> Child:
    # Its messages are parsed, so they must be in English.
    english = {"LC_ALL": "C.UTF-8", "LANGUAGE": "C"}
    return Child(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=english)


def run(command: Sequence[PathLike]) -> Finished:
    return finish(_start(command))


def finish(child: Child) -> Finished:
    with child:
        output = child.communicate()[0]
        return Finished(child.returncode, output.decode(errors="replace"))


def find_compiler(language: Literal["C", "C++"] = "C++") -> Compiler:
    """The one that CC or CXX names, or else the system's."""
    variable, names, package = _COMPILERS[language]
    if chosen := shlex.split(os.environ.get(variable, "")):
        if not (path := shutil.which(chosen[0])):
            raise LanescopeError(
                f"{variable} names the {language} compiler {chosen[0]}, which is not installed",
                remedy=f"Unset {variable}, or install a compiler: `sudo apt install {package}`.",
            )
        return _identified((os.path.abspath(path), *chosen[1:]))
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        raise LanescopeError(
            f"{language} programs need a {language} compiler, and there is none",
            remedy=f"Install one with `sudo apt install {package}`, or name yours in {variable}.",
        )
    return _identified((path,))


@lru_cache
def _identified(command: tuple[str, ...]) -> Compiler:
    status, output = run([*command, "--version"])
    if status:
        raise LanescopeError(f"the compiler {shlex.join(command)} does not run: {output}")
    return Compiler(command, output.partition("\n")[0])


@lru_cache
def _has_library(compiler: Compiler, name: str) -> bool:
    return os.path.isabs(compiler.run([f"-print-file-name=lib{name}.so"]).output.strip())
