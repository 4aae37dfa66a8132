"""`lanescope [PATH]`: the IDE."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import shlex
import sys
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import LanescopeError
from ..base.files import cannot_read
from ..base.source import COMPILED_SUFFIXES


def command(
    path: Annotated[
        Path | None, typer.Argument(help="A program, a folder, a profile or a trace.")
    ] = None,
) -> None:
    """Open the IDE. F5 is Run & Profile."""
    if path is not None:
        try:
            path.stat()
        except OSError as error:
            raise cannot_read(path, error) from None
    if not _has_display():
        raise LanescopeError(
            "lanescope: there is no display, so the window cannot open",
            remedy=f"In a terminal, use `{_terminal_command(path)}`.",
        )
    _check_system_libraries()

    from ..ui.app import main

    raise typer.Exit(main(path))


def _check_system_libraries() -> None:
    """Qt aborts the process where its platform plugin lacks a library, so load that first."""
    package = importlib.util.find_spec("PySide6")
    if sys.platform != "linux" or package is None or package.origin is None:
        return
    default = "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb"
    platform = os.environ.get("QT_QPA_PLATFORM") or default
    plugin = Path(package.origin).parent / f"Qt/plugins/platforms/libq{platform}.so"
    try:
        if plugin.is_file():
            ctypes.CDLL(str(plugin))
    except OSError as error:
        needed = (resources.files("lanescope.resources") / "qt-packages.txt").read_text().split()
        raise LanescopeError(
            f"lanescope: the window needs a system library: {error}",
            remedy=f"On Debian or Ubuntu: sudo apt-get install {' '.join(needed)}",
        ) from None


def _has_display() -> bool:
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return sys.platform != "linux" or any(os.environ.get(name) for name in variables)


def _terminal_command(path: Path | None) -> str:
    if path is None or path.is_dir():
        return "lanescope run SCRIPT"
    is_program = path.suffix.lower() in (".py", *COMPILED_SUFFIXES)
    return f"lanescope {'run' if is_program else 'report'} {shlex.quote(str(path))}"
