"""The content of the files that a host is sent."""

from __future__ import annotations

import functools
import hashlib
import io
import json
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from ..base.files import cannot_read
from ..base.source import SOURCE_SUFFIXES
from ..programs import Program
from ..programs.cpp.project import database_of
from .mirror import Mirror

Content = Path | bytes


def contents_of(files: Iterable[Path], program: Program, mirror: Mirror) -> dict[str, Content]:
    """By the host's path."""
    found: dict[str, Content] = {mirror.path(each): each for each in files if each.is_file()}
    if program.path.suffix.lower() in (".c", *SOURCE_SUFFIXES):
        found |= _database(program, mirror)
    return found


def opened(content: Content) -> io.BufferedIOBase:
    if isinstance(content, bytes):
        return io.BytesIO(content)
    try:
        return content.open("rb")
    except OSError as error:
        raise cannot_read(content, error) from None


def digest_of(content: Content) -> str:
    """Empty for a file that is not there."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    try:
        status = content.stat()
    except OSError:
        return ""
    return _digest(content, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(1 << 15)
def _digest(path: Path, *version: int) -> str:
    with opened(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _database(program: Program, mirror: Mirror) -> dict[str, Content]:
    """A CMake project's compile_commands.json and link lines, with the host's paths."""
    entries, found = database_of(program.path), dict[str, Content]()
    for link in {each.target / "link.txt" for each in entries if each.target}:
        if link.is_file():
            words = map(mirror.word, shlex.split(link.read_text(errors="surrogateescape")))
            found[mirror.path(link)] = os.fsencode(shlex.join(words))
    there = [
        {
            "directory": mirror.path(Path(each.directory)),
            "file": mirror.path(each.source),
            "arguments": [mirror.word(word) for word in each.words],
        }
        for each in entries
    ]
    if there:
        beside = program.path.with_name("compile_commands.json")
        found[mirror.path(beside)] = json.dumps(there).encode()
    return found
