"""Tells an OpenCL host program from a Halide one, without compiling it."""

from __future__ import annotations

from pathlib import Path

from ...base.errors import LanescopeError
from ...base.source import SOURCE_SUFFIXES
from ..cpp.project import project_of
from ..cpp.texts import Texts
from ..program import Program

_HEADERS = frozenset({"cl.h", "opencl.h", "cl.hpp", "cl2.hpp", "opencl.hpp", "compute.hpp"})


def is_executable(path: Path) -> bool:
    try:
        if path.is_file():  # and no pipe, which can be read only once
            with path.open("rb") as file:
                return file.read(4) == b"\x7fELF"
    except OSError:
        pass
    return False


def is_host_program(program: Program) -> bool:
    """C, an executable, or C++ that includes OpenCL's headers and not Halide.h."""
    path = program.path
    if path.suffix == ".c" or is_executable(path):
        return True
    if path.suffix.lower() not in SOURCE_SUFFIXES:
        return False
    texts = Texts({Path(name): text for name, text in program.texts.items()})
    names: set[str] = set()
    try:
        sources = [path, *program.more_paths]
        for unit in project_of(sources, program.flags, program.folder or path.parent).units:
            folders = [folder for _, folder in unit.flags.folders]
            names |= texts.included_by(unit.source, folders)[0]
            if "Halide.h" in names:
                return False
    except LanescopeError:  # building it will say what is wrong
        return False
    return not _HEADERS.isdisjoint(names)
