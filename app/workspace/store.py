"""The IDE's saved state: small versioned JSON files that several IDEs may use at once."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from ..base.files import FileError, cannot_read, cannot_write, locked, write_atomically

FORMAT = 1
Record = dict[str, Any]
Value = TypeVar("Value")


def state_folder() -> Path:
    return platformdirs.user_state_path("lanescope", appauthor=False)


def data_folder() -> Path:
    return platformdirs.user_data_path("lanescope", appauthor=False)


def key_for(path: Path) -> str:
    """A file name that stands for a path."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:20]


def make_folder(folder: Path, mode: int = 0o777) -> None:
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from None


def read_record(path: Path) -> Record:
    """Empty where the file is missing, damaged, or written by a later release."""
    try:
        return _read(path) or {}
    except FileError:
        return {}


def write_record(path: Path, record: Record) -> None:
    make_folder(path.parent)
    write_atomically(path, json.dumps({"format": FORMAT, **record}, indent=1), durable=False)


def update_record(path: Path, change: Callable[[Record], object]) -> Record:
    """Applies `change` to what is on disk now, so that another IDE's changes and unknown keys stay.

    A damaged file is kept beside the new one. Raises `FileError`.
    """
    make_folder(path.parent)
    with locked(path.parent):
        record = _read(path)
        if record is None:
            with contextlib.suppress(OSError):
                path.replace(path.with_suffix(".damaged"))
            record = {}
        change(record)
        write_record(path, record)
    return record


def typed(record: Record, key: str, default: Value) -> Value:
    """The value under `key` if it has the type of `default`. People edit these files."""
    value = record.get(key)
    return value if type(value) is type(default) else default


def _read(path: Path) -> Record | None:
    """None where the file is damaged."""
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise cannot_read(path, error) from None
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        return None
    if record["format"] > FORMAT:
        raise FileError(f"{path}: a later Lanescope wrote this, so it is left as it is")
    return record
