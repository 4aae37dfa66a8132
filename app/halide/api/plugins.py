"""The installed Halide's folder, and the autoscheduler plugins that a script has asked for."""

from __future__ import annotations

import os
from ctypes.util import find_library

from ...base.errors import HalideError
from ...libhalide import installation
from ..expressions.diagnostics import mistake

loaded: list[str] = []


def install_dir() -> str:
    """The folder of the installed Halide, with its headers, its library and its plugins."""
    try:
        return str(installation.install_dir())
    except HalideError as error:
        remedy = f"{error.remedy}\nOr find a schedule with `lanescope tune`."
        raise mistake(error.cause, remedy) from None


def load_plugin(lib_name: str) -> None:
    """Makes a library's autoscheduler available. Halide's own four need no loading."""
    install_dir()
    path = installation.shipped_plugin(lib_name) or lib_name
    if os.sep in path:
        if not os.path.isfile(path):
            raise mistake(f"there is no plugin {path}", "Halide's own are under hl.install_dir().")
        path = os.path.abspath(path)
    elif not find_library(path.removeprefix("lib").partition(".")[0] if "." in path else path):
        raise mistake(f"there is no plugin called {path}", "Give the path of its library.")
    if path not in loaded:
        loaded.append(path)
