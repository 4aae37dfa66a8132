"""What the user is asked before anything is put on a host."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import platformdirs

from ..base.files import FileError, cannot_write, write_atomically
from ..profiler.formats.units import format_bytes, plural


class Question(NamedTuple):
    text: str
    detail: str
    action: str  # "Install" or "Send"
    files: Sequence[Path] = ()

    def listing(self, most: int) -> list[str]:
        """Folder by folder. Of each, only so many names are given."""
        folders = defaultdict[Path, list[str]](list)
        for path in self.files:
            folders[path.parent].append(path.name)
        return [
            f"{folder}: {', '.join(names[:most])}"
            + f" and {len(names) - most:,} more" * (len(names) > most)
            for folder, names in folders.items()
        ]


Confirm = Callable[[Question], bool]  # it waits for the answer


def install_question(host: str, theirs: str, ours: str) -> Question:
    has = f"has Lanescope {theirs}, and this is {ours}" if theirs else "does not have Lanescope"
    return Question(
        f"{host} {has}. Install this version there?",
        "It goes into ~/.local/share/lanescope/worker, without Qt. The host's pip fetches the"
        " libraries that it needs, which take about 600 MB. Nothing else there changes.",
        "Install",
    )


def may_send(host: str, files: Sequence[Path], confirm: Confirm) -> bool:
    """Asks once for each host and folder."""
    marks = {_state() / _key(f"{host}\0{path.parent}") for path in files}
    if all(each.exists() for each in marks):
        return True
    size = format_bytes(sum(path.stat().st_size for path in files if path.exists()))
    question = Question(
        f"Send {plural(len(files), 'file')} ({size}) to {host}?",
        "They are the program's sources and the data that it names. They stay there, in"
        " ~/.local/share/lanescope/projects. Later runs send what has changed in these folders.",
        "Send",
        files,
    )
    if not confirm(question):
        return False
    with contextlib.suppress(OSError, FileError):  # the question then comes again
        _state().mkdir(parents=True, exist_ok=True)
        for each in marks:
            each.touch()
    return True


def client_name() -> str:
    """Keeps apart the files of two machines that use one account on a host."""
    path = _state() / "client"
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, os.urandom(16).hex())
        return _key(path.read_text(errors="replace"))[:12]
    except OSError as error:
        raise cannot_write(path, error) from None


def _state() -> Path:
    return platformdirs.user_state_path("lanescope", appauthor=False) / "hosts"


def _key(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]
