"""Named schedules: those of `blur.py` are the schedule files in `blur.schedules/`.

Those of `blur.cpp`, which may lie beside it, are in `blur.cpp.schedules/`.
"""

from __future__ import annotations

import re
from pathlib import Path

from ..base.errors import LanescopeError
from ..base.files import write_atomically
from ..base.source import SOURCE_SUFFIXES
from .store import make_folder

_SUFFIX = ".schedules"


def _folder_of(script: Path) -> Path:
    return script.with_name(
        (script.name if script.suffix in SOURCE_SUFFIXES else script.stem) + _SUFFIX
    )


def schedule_names(script: Path) -> list[str]:
    return sorted(path.stem for path in _folder_of(script).glob("*.py"))


def schedule_path(script: Path, name: str) -> Path:
    return _folder_of(script) / f"{name}.py"


def script_of(path: Path) -> Path | None:
    """The script that a schedule file belongs to; None for any other file."""
    if path.parent.suffix != _SUFFIX:
        return None
    named = path.parent.with_suffix("")
    return named if named.suffix in SOURCE_SUFFIXES else path.parent.with_suffix(".py")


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
