"""Saving and opening by path. What a file is follows from its content, never from its name."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from ...base.files import FileError, PathLike, atomic_write, cannot_read
from ..recording import Recording
from . import lanes, limits
from .codec import Malformed, NewerFormat
from .json_report import MalformedReport


def save(recordings: Sequence[Recording], path: PathLike) -> None:
    """Writes a `.lanes` file atomically. Raises `FileError`."""
    with atomic_write(path) as file:
        lanes.write(recordings, file, compact=True)


def load(path: PathLike, progress: Callable[[float], None] | None = None) -> list[Recording]:
    """Reads a `.lanes` file, Chrome Trace Event JSON or a JSON report. Raises `FileError`.

    `progress` is called with the share done, from 0 to 1, and may raise to stop the reading.
    """
    name = os.fspath(path)
    report = progress or _ignore
    try:
        with open(path, "rb") as file:
            head = file.peek(len(lanes.MAGIC))
            if not head:
                raise FileError(f"{name}: the file is empty")
            is_profile = head.startswith(lanes.MAGIC)
            with _explained(name, "profile" if is_profile or name.endswith(".lanes") else "trace"):
                limits.check_size("its size", os.fstat(file.fileno()).st_size, limits.FILE_BYTES)
                if is_profile:
                    return _read_profile(file, report)

                from .chrome.reader import read_trace  # slow to load, and seldom needed

                return read_trace(file, Path(name), report)
    except OSError as error:
        raise cannot_read(path, error) from None


def decode(content: bytes) -> list[Recording]:
    """The inverse of `encode`. Raises `FileError`."""
    with _explained("recording", "profile"):
        return lanes.read(io.BytesIO(content), _ignore)


def _read_profile(file: BinaryIO, progress: Callable[[float], None]) -> list[Recording]:
    if file.seekable():
        return lanes.read(file, progress)
    with tempfile.TemporaryFile() as copy:  # an archive's index is at its end
        shutil.copyfileobj(file, copy)
        return lanes.read(copy, progress)


@contextlib.contextmanager
def _explained(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        kind = "JSON report" if isinstance(error, MalformedReport) else kind
        remedy = f"If it is a {kind}, it is damaged: copy or record it again."
        raise FileError(f"{name}: cannot be read as a {kind}: {error}", remedy=remedy) from None
    except limits.FileTooLarge as error:
        remedy = "If the file is sound, record a shorter stretch."
        raise FileError(f"{name}: {error}", remedy=remedy) from None
    except NewerFormat as error:
        raise FileError(f"{name}: {error}", remedy="Upgrade Lanescope to open it.") from None
    except MemoryError:
        raise FileError(f"{name}: there is not enough memory to open it") from None


def _ignore(done: float) -> None:
    return None
