"""`lanescope [PATH]`: the IDE."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..engine.errors import LanescopeError
from ..engine.files import cannot_read


def command(
    path: Annotated[
        Path | None, typer.Argument(help="A script, a folder, a profile or a trace.")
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
    try:
        from ..ui.app import main
    except ImportError as error:
        raise LanescopeError(
            f"lanescope: the window cannot be loaded: {error}",
            remedy="`lanescope doctor` says what is missing and how to install it.",
        ) from error
    raise typer.Exit(main(path))


def _has_display() -> bool:
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return sys.platform != "linux" or any(os.environ.get(name) for name in variables)


def _terminal_command(path: Path | None) -> str:
    if path is None or path.is_dir():
        return "lanescope run SCRIPT"
    return f"lanescope {'run' if path.suffix == '.py' else 'report'} {shlex.quote(str(path))}"
