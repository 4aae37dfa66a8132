"""Finds the installed Halide, without loading it into this process."""

from __future__ import annotations

import re
from importlib.machinery import PathFinder
from pathlib import Path

from ..base import system
from ..base.errors import HalideError, LanescopeError

MAJOR_VERSION = 21  # its statements, block names and serialised pipelines change between versions
_HAS_WHEEL = system.IS_X86 or not system.IS_LINUX
INSTALL = "pip install " + (
    f"'halide=={MAJOR_VERSION}.*'" if _HAS_WHEEL else f"FOLDER_OF_HALIDE_{MAJOR_VERSION}_SOURCES"
)
_VERSION_PART = re.compile(r"^#define HALIDE_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", re.MULTILINE)


def install_dir() -> Path:
    """The folder with Halide's headers, its library and its plugins."""
    spec = PathFinder.find_spec("halide")  # `sys.modules["halide"]` may be ours
    if spec is None or spec.origin is None:
        raise HalideError(
            "this needs Halide itself, which is not installed",
            remedy=f"Install it with: {INSTALL}",
        )
    return Path(spec.origin).parent


def require_halide() -> str:
    """The installed version. Raises where there is none, or one that we do not understand."""
    system.require_fork("running Halide itself")
    folder = install_dir()
    header = folder / "include" / "HalideRuntime.h"
    parts = _VERSION_PART.findall(header.read_text(errors="replace")) if header.is_file() else []
    version = ".".join(parts)
    if parts[:1] != [str(MAJOR_VERSION)]:
        found = f"is Halide {version}" if parts else "does not say which version it is"
        raise HalideError(
            f"Lanescope works with Halide {MAJOR_VERSION}, and the one in {folder} {found}",
            remedy=f"Install that with: {INSTALL}",
        )
    return version


def is_installed() -> bool:
    """Whether there is a Halide whose code we can run and examine."""
    try:
        require_halide()
    except LanescopeError:
        return False
    return system.IS_LINUX


def shipped_plugin(name: str) -> str | None:
    """The path for `autoschedule_adams2019` or for its file's name, if it comes with Halide."""
    file = name if "." in name else f"lib{name}.so"
    paths = (folder / file for folder in install_dir().glob("lib*"))
    return next((str(path) for path in paths if path.is_file()), None)
