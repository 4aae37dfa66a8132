"""The Halide that a C++ program is built against."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ...base.errors import LanescopeError
from ...libhalide.installation import MAJOR_VERSION, install_dir

ROOT_VARIABLES = ("HALIDE_ROOT", "Halide_ROOT")
_LIBRARY_FOLDERS = ("lib64", "lib", "lib/*-linux-gnu", "bin", "src")
_TOOL_FOLDERS = ("share/tools", "share/Halide/tools", "tools", "../tools")
_USE_THE_EXTRA = (
    f"Set HALIDE_ROOT to a shared build of Halide {MAJOR_VERSION}. The `halide` extra has one:"
    " `HALIDE_ROOT=$(python -c 'import halide; print(halide.install_dir())')`."
)


class HalideBuild(NamedTuple):
    """A shared build of Halide of the right version."""

    include: Path
    library: Path
    tools: tuple[Path, ...]  # the folders of halide_image_io.h and its kin

    @property
    def identity(self) -> str:
        found = [(path, path.stat()) for path in (self.include / "Halide.h", self.library)]
        return repr([(str(path), each.st_size, each.st_mtime_ns) for path, each in found])

    @property
    def compile_flags(self) -> list[str]:
        return [word for each in (self.include, *self.tools) for word in ("-isystem", str(each))]

    @property
    def link_flags(self) -> list[str]:
        return [str(self.library), "-Xlinker", "-rpath", "-Xlinker", str(self.library.parent)]

    def plugin(self, autoscheduler: str) -> Path | None:
        """Beside the library, or where a build tree has it."""
        name, folder = autoscheduler.lower(), self.library.parent
        places = (
            each / f"libautoschedule_{name}.so"
            for each in (folder, folder / "autoschedulers" / name)
        )
        return next(filter(Path.is_file, places), None)


def find_halide(include_folders: Iterable[Path] = ()) -> HalideBuild:
    """The one that HALIDE_ROOT names, that the program's flags name, or else the extra's."""
    for variable in ROOT_VARIABLES:
        if root := os.environ.get(variable):
            include = Path(os.path.abspath(root), "include")
            if not (include / "Halide.h").is_file():
                raise LanescopeError(
                    f"{variable} is {root}, but there is no {include / 'Halide.h'}",
                    remedy=_USE_THE_EXTRA,
                )
            return _checked(include)
    for folder in include_folders:
        if (folder / "Halide.h").is_file():
            return _checked(folder)
    return _checked(install_dir() / "include")


def _checked(include: Path) -> HalideBuild:
    root = include.parent
    if not (include / "Halide.h").is_file():
        raise LanescopeError(f"the Halide in {root} has no Halide.h", remedy=_USE_THE_EXTRA)
    header = (include / "Halide.h").read_bytes()
    stated = re.search(rb"#define HALIDE_VERSION_MAJOR (\d+)", header)
    if not stated or int(stated[1]) != MAJOR_VERSION:
        found = f"version {int(stated[1])}" if stated else "older than version 17"
        raise LanescopeError(
            f"the Halide in {root} is {found}, and C++ programs open only with {MAJOR_VERSION}",
            remedy=_USE_THE_EXTRA,
        )

    def libraries(name: str) -> list[Path]:
        return [path for folder in _LIBRARY_FOLDERS for path in root.glob(f"{folder}/{name}")]

    if not (shared := libraries("libHalide.so")):
        has = "only a static library" if libraries("libHalide.a") else "no libHalide.so"
        raise LanescopeError(
            f"the Halide in {root} has {has}, and Lanescope can only observe a shared one",
            remedy=_USE_THE_EXTRA,
        )
    folders = (Path(os.path.normpath(root / each)) for each in _TOOL_FOLDERS)
    tools = tuple(each for each in folders if (each / "halide_image_io.h").is_file())
    return HalideBuild(include, shared[0], tools)
