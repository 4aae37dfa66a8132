"""Named schedules: those of `blur.py` are the schedule files in `blur.schedules/`."""

from __future__ import annotations

import re
from pathlib import Path

from ..base.errors import LanescopeError
from ..base.files import write_atomically
from .store import make_folder

_SUFFIX = ".schedules"


def schedule_names(script: Path) -> list[str]:
    return sorted(path.stem for path in script.with_suffix(_SUFFIX).glob("*.py"))


def schedule_path(script: Path, name: str) -> Path:
    return script.with_suffix(_SUFFIX) / f"{name}.py"


def script_of(path: Path) -> Path | None:
    """The script that a schedule file belongs to; None for any other file."""
    return path.parent.with_suffix(".py") if path.parent.suffix == _SUFFIX else None


def check_new_name(script: Path, name: str) -> None:
    if not re.fullmatch(r"\w[\w .+-]{0,63}", name):
        raise LanescopeError(
            f"{name!r} cannot name a schedule",
            remedy="Use up to 64 letters, digits, spaces and the marks _ . + -",
        )
    if schedule_path(script, name).exists():
        raise LanescopeError(f"{script.name} already has a schedule named {name!r}")


def create_schedule(script: Path, name: str, text: str) -> Path:
    check_new_name(script, name)
    path = schedule_path(script, name)
    make_folder(path.parent)
    write_atomically(path, text)
    return path
